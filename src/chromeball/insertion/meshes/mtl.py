"""Wavefront MTL materials, with the roughness, metalness and emission that exporters have added to the format."""

import functools
import re
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from chromeball.insertion.meshes.sidecars import Bitmap, Sidecars
from chromeball.insertion.meshes.surfaces import Paint, Texture
from chromeball.insertion.objects import PbrMaterial

_MAPS = {
    "map_kd": "colour",
    "map_d": "opacity",
    "map_ke": "emission",
    "map_pr": "roughness",
    "map_pm": "metalness",
    "bump": "normal",
    "map_bump": "normal",
    "map_kn": "normal",
    "norm": "normal",
}
_OTHER_MAPS = {"map_ks": "specular maps", "map_ns": "specular maps", "disp": "displacement", "map_ps": "sheen"}
_OPTION = re.compile(
    r"-(?P<name>[ost]|mm)(?P<numbers>(?:\s+[-+]?[\d.]+){1,3})\s+"  # options that take up to three numbers
    r"|-(?P<key>[a-zA-Z]+)\s+(?P<word>\S+)\s+"
)


def read_materials(sidecars: Sidecars, statements: list[tuple[str, str]], used: set[str | None]) -> dict[str, Paint]:
    materials: dict[str, dict[str, str]] = {}
    current: dict[str, str] = {}
    for keyword, text in statements:
        if keyword == "newmtl":
            current = materials[" ".join(text.split())] = {}
        else:
            current[keyword] = text

    @functools.cache
    def bitmap(name: str) -> Bitmap | None:
        return sidecars.bitmap(name, sidecars.read(name))

    return {name: _paint(sidecars, settings, bitmap) for name, settings in materials.items() if name in used}


def _paint(sidecars: Sidecars, settings: dict[str, str], bitmap: Callable[[str], Bitmap | None]) -> Paint:
    for keyword in settings.keys() & _OTHER_MAPS.keys():
        sidecars.leave_out(_OTHER_MAPS[keyword])
    factors = _constants(settings)
    textures = {}
    for keyword, name in _MAPS.items():
        if keyword not in settings:
            continue
        options, file_name = _split_options(settings[keyword])
        picture = bitmap(file_name)
        if picture is None:
            continue
        texels = _texels(picture, name)
        if name == "normal" and (texels[..., 2] - texels[..., 0]).mean() < 0.2:  # normal maps are blue, these grey
            sidecars.leave_out("bump maps")
            continue
        textures[name] = _placed(Texture(texels), options)
        # A map takes the place of its constant, which exporters leave at anything from 0 to 1.
        bumpiness = float(options.get("bm", ["1"])[0])
        factors[name] = torch.tensor([bumpiness, bumpiness, 1]) if name == "normal" else torch.ones(texels.shape[-1])
    return Paint(PbrMaterial(factors["colour"]).with_values(factors), textures)


def _constants(settings: dict[str, str]) -> dict[str, Tensor]:
    def numbers(keyword: str, default: str, width: int = 1) -> Tensor:
        words = re.findall(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?", settings.get(keyword, default).replace(",", "."))
        return torch.tensor([float(word) for word in words[:width] or [default]]).expand(width)

    factors = {"colour": numbers("kd", "0.5", 3)}
    opacity = numbers("d", "1") if "d" in settings else 1 - numbers("tr", "0")
    if 0 < opacity < 1:  # exporters disagree on which end is clear, and nobody means an invisible object
        factors["opacity"] = opacity
    if (emission := numbers("ke", "0", 3)).any():
        factors["emission"] = emission
    if settings.keys() & {"pr", "pm", "map_pr", "map_pm"}:
        factors |= {"roughness": numbers("pr", "0.5"), "metalness": numbers("pm", "0")}
    return factors


def _split_options(text: str) -> tuple[dict[str, list[str]], str]:
    """`-s 2 2 -clamp on old oak.png` as its options and the file's name."""
    options = {}
    while option := _OPTION.match(text):
        options[option["name"] or option["key"]] = (option["numbers"] or option["word"]).split()
        text = text[option.end() :]
    return options, text.strip('"')


def _texels(picture: Bitmap, name: str) -> Tensor:
    if name in ("colour", "emission"):
        return picture.colour()
    if name == "normal":
        return 2 * picture.data("rgb") - 1
    if name == "opacity" and picture.data("a").min() < 1:
        return picture.data("a")
    return picture.data("g")


def _placed(texture: Texture, options: dict[str, list[str]]) -> Texture:
    scale_u, scale_v = map(float, [*options.get("s", ()), 1, 1][:2])
    offset_u, offset_v = map(float, [*options.get("o", ()), 0, 0][:2])
    # The options count v from the bottom, and our coordinates from the top.
    transform = torch.tensor([[scale_u, 0, offset_u], [0, scale_v, 1 - scale_v - offset_v]])
    clamped = options.get("clamp") == ["on"]
    return replace(texture, transform=transform, wrap=("clamp", "clamp") if clamped else texture.wrap)
