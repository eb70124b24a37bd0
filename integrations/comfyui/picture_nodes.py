"""The nodes that change pictures."""

from pathlib import Path
from typing import Any, get_args

import folder_paths
from torch import Tensor

import chromeball
from chromeball.errors import require
from chromeball.files.hashes import content_hash
from chromeball.insertion.meshes.reading import MESH_SUFFIXES
from chromeball.insertion.objects import BALLS
from chromeball.insertion.quality import QUALITIES
from chromeball.probe.probe import Probe
from chromeball.relighting.settings import AnySide, MethodName, RelightSettings

from .batches import PROBES, as_batch, each_item, ordinary_tensors
from .loading import KEEP_LOADED, ModelHolder
from .widgets import choice, integer, link, number, seed, switch

_NO_SIDE = "from the other inputs"


def _meshes() -> dict[str, Path]:
    """Those in `input/3d`, where ComfyUI's own 3D nodes keep them. A workflow can name no other file."""
    folder = Path(folder_paths.get_input_directory())
    paths = sorted(path for path in (folder / "3d").rglob("*") if path.suffix.lower() in MESH_SUFFIXES)
    return {path.relative_to(folder).as_posix(): path for path in paths}


class Insert:
    DESCRIPTION = "Stands a ball or a mesh in each image, under its probe's light, with its shadow."
    CATEGORY, FUNCTION = "chromeball", "run"
    RETURN_TYPES, RETURN_NAMES = ("IMAGE",), ("images",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        required = {
            "images": link("IMAGE", "The photos."),
            "probes": link(PROBES, "The light: one probe for each image, or one for all."),
            "object": choice([*BALLS, *_meshes()], "A ball, or a mesh from the folder input/3d."),
            "find_ground": switch(True, "Stand it on open ground, and ignore x and y."),
            "x": number(0.5, 0, 1, 0.01, "Where it stands, as a share of the width from the left."),
            "y": number(0.8, 0, 1, 0.01, "Where it stands, as a share of the height from the top."),
            "size": number(0, 0, 1000, 0.01, "Its longest side in metres. 0 fits it to the picture."),
            "spin": number(0, -180, 180, 1, "Degrees anticlockwise, as seen from above."),
            "up": choice(["y", "z"], "The mesh's up axis."),
            "quality": (list(QUALITIES), {"default": "normal"}),
        }
        return {"required": required, "optional": {"holdout": link("MASK", "1 where the photo is in front of it.")}}

    @classmethod
    def IS_CHANGED(cls, object: str = "", **_: Any) -> str:
        """So that a mesh that was saved again is rendered again."""
        mesh = _meshes().get(object)
        return content_hash(mesh) if mesh else ""

    @ordinary_tensors
    def run(
        self,
        images: Tensor,
        probes: list[Probe],
        object: str,
        find_ground: bool,
        x: float,
        y: float,
        size: float,
        spin: float,
        up: str,
        quality: str,
        holdout: Tensor | None = None,
    ) -> tuple[Tensor]:
        source = object if object in BALLS else _meshes().get(object)
        require(source, f"{object!r} is neither a ball nor a mesh in the folder input/3d")
        height, width = images.shape[1:3]
        at = None if find_ground else (x * (width - 1), y * (height - 1))
        options = {"at": at, "size": size or None, "spin": spin, "up": up, "quality": quality}
        items = each_item(images=images, probes=probes, holdout=holdout)
        pictures = [
            chromeball.insert(image, source, probe, holdout=mask, **options).image for image, probe, mask in items
        ]
        return (as_batch(pictures),)


class Relight(ModelHolder):
    DESCRIPTION = "Relights the subject of each image: from a prompt, a side, a background or a probe."
    CATEGORY, FUNCTION = "chromeball", "run"
    RETURN_TYPES, RETURN_NAMES = ("IMAGE",), ("images",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        required = {
            "images": link("IMAGE", "The subjects."),
            "method": choice(list(get_args(MethodName)), "physical takes no prompt. auto chooses it on a CPU."),
            "prompt": ("STRING", {"default": "", "multiline": True, "tooltip": "The subject and its light."}),
            "light": choice([_NO_SIDE, *get_args(AnySide)], "The side that the light comes from."),
            "steps": integer(0, 0, 200, 1, "The number of denoising steps in each pass. 0 takes the model's own."),
            "seed": seed(RelightSettings.seed),
            "keep_loaded": KEEP_LOADED,
        }
        optional = {
            "probes": link(PROBES, "The new light: one probe for each image, or one for all."),
            "background": link("IMAGE", "Pictures to stand the subjects in."),
            "matte": link("MASK", "1 on the subject, so invert Load Image's. Without it, a model finds the subject."),
        }
        return {"required": required, "optional": optional}

    @ordinary_tensors
    def run(
        self,
        images: Tensor,
        method: MethodName,
        prompt: str,
        light: str,
        steps: int,
        seed: int,
        keep_loaded: bool,
        probes: list[Probe] | None = None,
        background: Tensor | None = None,
        matte: Tensor | None = None,
    ) -> tuple[Tensor]:
        options = {
            "method": method,
            "light": None if light == _NO_SIDE else light,
            "steps": steps or None,
            "seed": seed,
        }
        items = each_item(images=images, probes=probes, background=background, matte=matte)
        with self.loaded(chromeball.Relighter, keep_loaded, is_large=True) as relighter:
            pictures = [
                relighter(image, prompt, probe=probe, background=behind, matte=mask, **options).image
                for image, probe, behind, mask in items
            ]
        return (as_batch(pictures),)
