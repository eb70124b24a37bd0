"""glTF 2.0 materials."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from chromeball.insertion.meshes.gltf_data import GltfData, Json, extension
from chromeball.insertion.meshes.surfaces import Paint, Texture
from chromeball.insertion.objects import GLASS_IOR, PbrMaterial, Wrap, matched

_SPECULAR_GLOSSINESS = "KHR_materials_pbrSpecularGlossiness"
_PICTURE_EXTENSIONS = ("EXT_texture_webp", "EXT_texture_avif")
MATERIAL_EXTENSIONS = {
    *_PICTURE_EXTENSIONS,
    _SPECULAR_GLOSSINESS,
    "KHR_materials_emissive_strength",
    "KHR_materials_ior",
    "KHR_materials_transmission",
    "KHR_materials_volume",
    "KHR_texture_transform",
}
_WRAPS: dict[int, Wrap] = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
_NEAREST = 9728
_DIELECTRIC_REFLECTANCE = 0.04


def read_paint(data: GltfData, material: Json) -> Paint:
    surface = material.get("pbrMetallicRoughness", {})
    glossy = extension(material, _SPECULAR_GLOSSINESS)
    glass = extension(material, "KHR_materials_transmission")
    volume = extension(material, "KHR_materials_volume")
    alpha_mode = material.get("alphaMode", "OPAQUE")

    owner, prefix = (glossy, "diffuse") if glossy else (surface, "baseColor")
    rgba = _values(owner.get(f"{prefix}Factor", [1, 1, 1, 1]))
    glow = extension(material, "KHR_materials_emissive_strength").get("emissiveStrength", 1)
    emission = glow * _values(material.get("emissiveFactor", [0, 0, 0]))
    transmission = _values([glass.get("transmissionFactor", 0)])
    bumpiness = material.get("normalTexture", {}).get("scale", 1)
    factors = PbrMaterial(
        colour=rgba[:3] * _tint_of(volume) if transmission.any() else rgba[:3],
        roughness=_values([surface.get("roughnessFactor", 1)]),
        metalness=_values([surface.get("metallicFactor", 1)]),
        opacity=None if alpha_mode == "OPAQUE" else rgba[3:],
        transmission=transmission if transmission.any() else None,
        emission=emission if emission.any() else None,
        normal=_values([bumpiness, bumpiness, 1]),
        ior=extension(material, "KHR_materials_ior").get("ior", GLASS_IOR),
        solid=volume.get("thicknessFactor", 0) > 0,
        two_sided=material.get("doubleSided", False),
    )
    sources = {
        "colour": (owner.get(f"{prefix}Texture"), "srgb"),
        "opacity": (owner.get(f"{prefix}Texture"), "a"),
        "roughness": (surface.get("metallicRoughnessTexture"), "g"),
        "metalness": (surface.get("metallicRoughnessTexture"), "b"),
        "transmission": (glass.get("transmissionTexture"), "r"),
        "emission": (material.get("emissiveTexture"), "srgb"),
        "normal": (material.get("normalTexture"), "normal"),
    }
    textures = {name: texture for name in factors.values() if (texture := _texture(data, *sources[name]))}
    if sources["metalness"][0] and "metalness" not in textures:  # the factor alone, usually 1, would make it all metal
        factors = replace(factors, metalness=torch.zeros(1))
    if sources["emission"][0] and "emission" not in textures:  # likewise, it would glow all over
        factors = replace(factors, emission=None)
    cutoff = material.get("alphaCutoff", 0.5) if alpha_mode == "MASK" else None
    paint = Paint(factors, textures, cutoff)
    return _with_specular_glossiness(data, paint, glossy) if glossy else paint


def _texture(data: GltfData, use: Json | None, content: str) -> Texture | None:
    """`content` is `srgb`, `normal`, or the letters of the channels to take as they are."""
    if use is None:
        return None
    texture = data.json["textures"][use["index"]]
    source = extension(texture, *_PICTURE_EXTENSIONS).get("source", texture.get("source"))
    bitmap = None if source is None else data.bitmap(source)
    if bitmap is None:
        return None
    if content == "normal":
        texels = 2 * bitmap.data("rgb") - 1
    else:
        texels = bitmap.colour() if content == "srgb" else bitmap.data(content)
    sampler = data.json["samplers"][texture["sampler"]] if "sampler" in texture else {}
    moved = extension(use, "KHR_texture_transform")
    return Texture(
        texels,
        uv_set=(use | moved).get("texCoord", 0),
        transform=_transform(moved),
        wrap=(_WRAPS.get(sampler.get("wrapS", 0), "repeat"), _WRAPS.get(sampler.get("wrapT", 0), "repeat")),
        nearest=sampler.get("magFilter") == _NEAREST,
    )


def _transform(moved: Json) -> Tensor:
    angle = moved.get("rotation", 0)
    rotation = torch.tensor([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    linear = rotation * _values(moved.get("scale", [1, 1]))
    return torch.cat([linear, _values(moved.get("offset", [0, 0]))[:, None]], 1)


def _tint_of(volume: Json) -> Tensor:
    """The colour that white light has after the volume's stated thickness."""
    depth = volume.get("thicknessFactor", 0) / (volume.get("attenuationDistance") or math.inf)
    return _values(volume.get("attenuationColor", [1, 1, 1])) ** depth


def _with_specular_glossiness(data: GltfData, paint: Paint, glossy: Json) -> Paint:
    """The older workflow as roughness and metalness: a surface is metal as far as it reflects more than it scatters."""
    factors, textures = paint.factors, dict(paint.textures)
    use = glossy.get("specularGlossinessTexture")
    specular_map, gloss_map = _texture(data, use, "srgb"), _texture(data, use, "a")
    diffuse = factors.colour * (textures["colour"].texels if "colour" in textures else 1)
    specular = _values(glossy.get("specularFactor", [1, 1, 1])) * (specular_map.texels if specular_map else 1)
    gloss = _values([glossy.get("glossinessFactor", 1)]) * (gloss_map.texels if gloss_map else 1)

    diffuse, specular = matched(diffuse, specular)
    metallic_colour = (specular - _DIELECTRIC_REFLECTANCE).clamp(min=0)
    colour = diffuse * (1 - specular.amax(-1, keepdim=True)) + metallic_colour
    metalness = metallic_colour.sum(-1, keepdim=True) / colour.sum(-1, keepdim=True).clamp(min=1e-6)

    layout = textures.get("colour") or specular_map
    constants = {}
    for name, value in {"colour": colour, "metalness": metalness, "roughness": 1 - gloss}.items():
        textures.pop(name, None)
        if layout and value.ndim == 3:
            textures[name] = replace(layout, texels=value)
        constants[name] = torch.ones(value.shape[-1]) if value.ndim == 3 else value
    return replace(paint, factors=factors.with_values(constants), textures=textures)


def _values(numbers: list[float]) -> Tensor:
    return torch.tensor(numbers, dtype=torch.float32)
