"""Exports in a renderer's scene language: USD and Mitsuba."""

from collections.abc import Iterable

import torch
from torch import Tensor

from chromeball.exports.scene import ExportScene, numbers
from chromeball.files.marks import BLANK_MARK
from chromeball.probe.track import NO_TRANSLATION

_NOTE = "Linear Rec. 709; a radiance of {white:.7g} is white in the photo. The key lights are not in the map."
_SENSOR_WIDTH = 0.36
"""36 mm. USD measures lenses in tenths of the scene's unit, which here is the metre."""


def usd(scene: ExportScene) -> str:
    up = scene.frame.up[1]
    dome = [f"asset inputs:texture:file = @./{scene.map_name}@", 'token inputs:texture:format = "latlong"']
    if up == "Z":  # a dome's pole is its own +Y. DomeLight_1 can follow the stage unaided, but Blender tips that over
        dome += ["float xformOp:rotateX = 90", 'uniform token[] xformOpOrder = ["xformOp:rotateX"]']
    prims = [
        _prim("DomeLight", "Ambient", dome),
        _prim("Camera", "Camera", _usd_lens(scene) + _transform(scene.camera_pose) + _usd_animation(scene)),
    ]
    for number, light in enumerate(scene.lighting.lights, 1):
        inputs = [
            f"color3f inputs:color = ({_listed(light.colour)})",
            f"float inputs:intensity = {numbers(light.strength)}",
            f"float inputs:angle = {numbers(light.angular_diameter_degrees)}",
            "bool inputs:normalize = 1",
        ]
        prims.append(_prim("DistantLight", f"Key{number}", inputs + _transform(scene.light_pose(light))))
    body = "\n".join(prims)
    return f"""#usda 1.0
# {BLANK_MARK}
(
    doc = "{_NOTE.format(white=scene.white)}"
    defaultPrim = "Lighting"
    metersPerUnit = 1
    upAxis = "{up}"
{_usd_timeline(scene)})

def Xform "Lighting"
{{
{body}}}
"""


def mitsuba(scene: ExportScene) -> str:
    pose = scene.camera_pose * torch.tensor([-1, 1, -1, 1])  # its cameras look along +Z
    lights = "".join(
        f"""    <emitter type="directional" id="key{number}">
        <vector name="direction" value="{_listed(-torch.tensor(light.direction))}"/>
        <rgb name="irradiance" value="{_listed(light.irradiance)}"/>
    </emitter>
"""
        for number, light in enumerate(scene.lighting.lights, 1)
    )
    return f"""<?xml version="1.0" encoding="utf-8"?>
<!-- {BLANK_MARK} -->
<!-- {_NOTE.format(white=scene.white)} +Y is up, and the ground is y = 0. -->
<scene version="3.0.0">
    <default name="spp" value="64"/>
    <default name="width" value="{scene.size[0]}"/>
    <default name="height" value="{scene.size[1]}"/>
    <integrator type="path"/>
    <sensor type="perspective" id="camera">
        <float name="fov" value="{numbers(scene.fovs_degrees[0])}"/>
        <transform name="to_world"><matrix value="{_listed(pose.flatten())}"/></transform>
        <sampler type="independent"><integer name="sample_count" value="$spp"/></sampler>
        <film type="hdrfilm"><integer name="width" value="$width"/><integer name="height" value="$height"/></film>
    </sensor>
    <emitter type="envmap" id="ambient">
        <string name="filename" value="{scene.map_name}"/>
    </emitter>
{lights}</scene>
"""


def _usd_lens(scene: ExportScene) -> list[str]:
    half_width, half_height = scene.camera.half_extent
    focal_length = _SENSOR_WIDTH / (2 * max(half_width, half_height))
    return [
        f"float focalLength = {numbers(focal_length)}",
        f"float horizontalAperture = {numbers(2 * half_width * focal_length)}",
        f"float verticalAperture = {numbers(2 * half_height * focal_length)}",
        "float2 clippingRange = (0.01, 10000)",
    ]


def _usd_timeline(scene: ExportScene) -> str:
    if scene.track is None:
        return ""
    first, last = scene.track.frame_numbers[[0, -1]].tolist()
    fps = scene.track.fps
    values = {"startTimeCode": first, "endTimeCode": last, "timeCodesPerSecond": fps, "framesPerSecond": fps}
    return "".join(f"    {name} = {round(value, 6)}\n" for name, value in values.items())


def _usd_animation(scene: ExportScene) -> list[str]:
    """A camera's `exposure` is in stops."""
    if not (frames := list(scene.animation())):
        return []
    return [
        f"# Translation is {NO_TRANSLATION}.",
        "matrix4d xformOp:transform.timeSamples = {",
        *(f"    {number}: {_matrix(pose)}," for number, pose, _ in frames),
        "}",
        "float exposure.timeSamples = {",
        *(f"    {number}: {numbers(stops)}," for number, _, stops in frames),
        "}",
    ]


def _prim(kind: str, name: str, lines: list[str]) -> str:
    return f'    def {kind} "{name}"\n    {{\n' + "".join(f"        {line}\n" for line in lines) + "    }\n"


def _transform(pose: Tensor) -> list[str]:
    return [f"matrix4d xformOp:transform = {_matrix(pose)}", 'uniform token[] xformOpOrder = ["xformOp:transform"]']


def _matrix(pose: Tensor) -> str:
    return "(" + ", ".join(f"({_listed(row)})" for row in pose.T.tolist()) + ")"


def _listed(values: Iterable[float] | Tensor) -> str:
    return ", ".join(map(str, numbers(values)))
