"""Our materials as Mitsuba's BSDFs, in three roles.

| Role | Is the object as |
|---|---|
| seen | The camera sees it |
| stand-in | The ground sees it. Sharp reflections would speckle the ground, so they are blurred |
| blocker | Light on its way to the ground meets it. It reflects nothing |

In the last two, glass lets light straight through, as paths almost never find a sun through a lens.
"""

from typing import Any, Literal

import mitsuba as mi
from torch import Tensor

from chromeball.insertion.objects import Part, PbrMaterial, matched

Plugin = dict[str, Any]
Role = Literal["seen", "stand-in", "blocker"]

VERTEX_PREFIX = "vertex_"
_LEAST_ROUGHNESS, _STAND_IN_ROUGHNESS = 0.05, 0.4
_CLEAR_ROUGHNESS, _CLEAR_COLOUR = 0.2, 0.7
"""Thin glass that is smoother and paler than these shows the photo itself."""
_THROUGH_SOLID_GLASS = 0.75
"""The share of light that stays in a solid's shadow, for each face that it crosses. The rest is bent away."""
BLACK: Plugin = {"type": "conductor", "specular_reflectance": 0.0}
"""Paths end at it. As it is a mirror, they do not first look for a light."""


def part_bsdf(part: Part, role: Role) -> Plugin:
    """The material of a `part`, in one of the roles above."""
    material, stand_in = part.material, role != "seen"
    bsdf = BLACK if role == "blocker" else _opaque(part, _STAND_IN_ROUGHNESS if stand_in else _LEAST_ROUGHNESS)
    if material.transmission is not None:
        share = material.transmission
        if material.metalness is not None:
            share, metalness = matched(share, material.metalness)
            share = share * (1 - metalness)
        glass = _glass(part, stand_in)
        weight = texture(part, share.clamp(0, 1))
        bsdf = glass if share.min() >= 1 else {"type": "blendbsdf", "weight": weight, "a": bsdf, "b": glass}
    if material.normal is not None and not stand_in:
        bsdf = {"type": "normalmap", "normalmap": texture(part, (material.normal + 1) / 2), "bsdf": bsdf}
    if material.opacity is not None:
        bsdf = {"type": "mask", "opacity": texture(part, material.opacity.clamp(0, 1), "opacity"), "bsdf": bsdf}
    return bsdf


def texture(part: Part, values: Tensor, name: str = "colour") -> Plugin | float:
    """One of a part's values. If it has a row for each corner, the mesh holds those under its `name`."""
    if values.ndim == 3:
        sampling = {"wrap_mode": part.wrap, "filter_type": "nearest" if part.nearest else "bilinear"}
        return {"type": "bitmap", "bitmap": mi.Bitmap(values.contiguous().numpy()), "raw": True, **sampling}
    if values.ndim == 2:
        return {"type": "mesh_attribute", "name": VERTEX_PREFIX + name}
    return {"type": "rgb", "value": values.tolist()} if len(values) == 3 else float(values)


def _opaque(part: Part, least_roughness: float) -> Plugin:
    material = part.material
    if material.roughness is None or material.metalness is None:
        return {"type": "twosided", "bsdf": {"type": "diffuse", "reflectance": _colour(part)}}
    bsdf = {
        "type": "principled",
        "base_color": _colour(part),
        "roughness": texture(part, material.roughness.clamp(least_roughness, 1)),
        "metallic": texture(part, material.metalness.clamp(0, 1)),
        "eta": _ior(material),
    }
    return {"type": "twosided", "bsdf": bsdf}


def _glass(part: Part, stand_in: bool) -> Plugin:
    material = part.material
    pane = {"type": "thindielectric", "int_ior": _ior(material), "ext_ior": 1.0}
    if stand_in:
        tint = material.colour.reshape(-1, 3).mean(0).clamp(0, 1)
        passing = tint.sqrt() * _THROUGH_SOLID_GLASS if material.solid else tint
        return pane | {"specular_transmittance": texture(part, passing), "specular_reflectance": 0.0}
    roughness = material.roughness if material.roughness is not None else material.colour.new_zeros(1)
    if not material.solid and roughness.mean() < _CLEAR_ROUGHNESS and material.colour.min() > _CLEAR_COLOUR:
        return pane
    return {
        "type": "principled" if material.solid else "principledthin",
        "base_color": _colour(part),
        "roughness": texture(part, roughness.clamp(0.01, 1)),
        "spec_trans": 1.0,
        "eta": _ior(material),
    }


def _colour(part: Part) -> Plugin | float:
    colour = part.material.colour
    return texture(part, colour.clamp(0, 1) if colour.ndim == 1 else colour)


def _ior(material: PbrMaterial) -> float:
    return min(max(float(material.ior), 1.01), 4.0)
