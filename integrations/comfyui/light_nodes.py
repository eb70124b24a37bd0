"""The nodes that make, change, show and save probes."""

from pathlib import Path
from typing import Any, get_args

import folder_paths
from torch import Tensor

import chromeball
from chromeball.estimators.settings import Method
from chromeball.exports.export import TARGETS
from chromeball.probe.preview import map_picture, preview
from chromeball.probe.probe import Probe
from chromeball.probe.summary import describe

from .batches import PROBES, as_batch, each_item, ordinary_tensors
from .loading import KEEP_LOADED, ModelHolder
from .widgets import choice, integer, link, number, seed, switch

_PROBES = link(PROBES, "The light: one probe for each image, or one for all.")


class Estimate(ModelHolder):
    DESCRIPTION = "Estimates the HDR light and the camera of each image."
    CATEGORY, FUNCTION = "chromeball", "run"
    RETURN_TYPES, RETURN_NAMES = (PROBES,), ("probes",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        methods = ["instant", *(method for method in get_args(Method) if method not in ("instant", "auto"))]
        required = {
            "images": link("IMAGE", "The photos."),
            "method": choice(methods, "instant is small and quick. turbo downloads 10 GB, and needs a GPU."),
            "fov": number(0, 0, 170, 1, "The field of view in degrees across the longer side. 0 estimates it."),
            "width": integer(512, 64, 8192, 64, "The width of the map in texels."),
            "seed": seed(0),
            "keep_loaded": KEEP_LOADED,
        }
        return {"required": required}

    @ordinary_tensors
    def run(
        self, images: Tensor, method: Method, fov: float, width: int, seed: int, keep_loaded: bool
    ) -> tuple[list[Probe]]:
        is_large = method != "instant"
        settings = {"method": method, "width": width, "seed": seed if is_large else 0}
        with self.loaded(chromeball.Estimator, keep_loaded, is_large, **settings) as estimator:
            return ([estimator(image, fov or None) for (image,) in each_item(images=images)],)


class Edit:
    DESCRIPTION = "Corrects the key light and the camera. As it starts, it changes nothing."
    CATEGORY, FUNCTION = "chromeball", "run"
    RETURN_TYPES, RETURN_NAMES = (PROBES,), ("probes",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        required = {
            "probes": _PROBES,
            "move_key": switch(False, "Put the key light at this azimuth and elevation."),
            "azimuth": number(0, -180, 180, 1, "Degrees to the right of the camera's heading."),
            "elevation": number(45, -90, 90, 1, "Degrees above the horizon."),
            "key_size": number(0, 0, 180, 0.01, "The key's width in degrees; the sun's is 0.53. 0 keeps it."),
            "key_strength": number(1, 0, 100, 0.05, "A factor on the key light."),
            "key_kelvin": number(0, 0, 40000, 100, "The key's colour temperature, from 1000. 0 keeps it."),
            "fill": number(1, 0, 100, 0.05, "A factor on all the light but the key."),
            "turn": number(0, -180, 180, 1, "Degrees to turn all the light to the right."),
            "strength": number(1, 0.01, 100, 0.01, "A factor on all the light."),
            "camera_height": number(0, 0, 1000, 0.05, "The camera's height above the ground in metres. 0 keeps it."),
        }
        return {"required": required}

    @ordinary_tensors
    def run(
        self, probes: list[Probe], move_key: bool, azimuth: float, elevation: float, **widgets: float
    ) -> tuple[list[Probe]]:
        """The other widgets are named as `chromeball.edit`'s keywords, and change nothing at their defaults."""
        inputs = self.INPUT_TYPES()["required"]
        edits: dict[str, Any] = {name: value for name, value in widgets.items() if value != inputs[name][1]["default"]}
        if move_key:
            edits["key"] = (azimuth, elevation)
        return ([chromeball.edit(probe, **edits) if edits else probe for (probe,) in each_item(probes=probes)],)


class Preview:
    DESCRIPTION = "Draws each probe: a sheet with its horizon, key light, shadows and balls; and its map alone."
    CATEGORY, FUNCTION = "chromeball", "run"
    RETURN_TYPES, RETURN_NAMES = ("IMAGE", "IMAGE", "STRING"), ("sheets", "maps", "summary")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"probes": _PROBES}, "optional": {"images": link("IMAGE", "The photos, to draw on.")}}

    @ordinary_tensors
    def run(self, probes: list[Probe], images: Tensor | None = None) -> tuple[Tensor, Tensor, str]:
        sheets, maps, lines = [], [], []
        for probe, image in each_item(probes=probes, images=images):
            sheets.append(preview(probe, image))
            maps.append(map_picture(probe.as_shown(), len(probe.radiance)))
            lines.append(describe(probe))
        return as_batch(sheets), as_batch(maps), "\n".join(lines)


class Save:
    DESCRIPTION = "Saves each probe in the output folder, as an HDR map or as a scene for another program."
    CATEGORY, FUNCTION = "chromeball", "run"
    RETURN_TYPES, OUTPUT_NODE = (), True

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        required = {
            "probes": _PROBES,
            "filename_prefix": ("STRING", {"default": "chromeball/light"}),
            "format": choice(["exr", "hdr", *TARGETS], "A probe's file, or the target of an export."),
        }
        return {"required": required, "optional": {"images": link("IMAGE", "The photos, for an export's backdrop.")}}

    @ordinary_tensors
    def run(
        self, probes: list[Probe], filename_prefix: str, format: str, images: Tensor | None = None
    ) -> dict[str, Any]:
        height, width = probes[0].radiance.shape[:2]
        output = folder_paths.get_output_directory()
        folder, name, first, subfolder, _ = folder_paths.get_save_image_path(filename_prefix, output, width, height)
        written = []
        for count, (probe, image) in enumerate(each_item(probes=probes, images=images), first):
            stem = f"{name}_{count:05}_"  # ComfyUI finds the next number in names of this form
            if format in TARGETS:
                written += chromeball.export(probe, format, Path(folder, stem + TARGETS[format].suffix), photo=image)
            else:
                written.append(probe.save(Path(folder, f"{stem}.{format}")))
        return {
            "ui": {"files": [{"filename": path.name, "subfolder": subfolder, "type": "output"} for path in written]}
        }
