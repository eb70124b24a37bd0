"""A cut-out, relit from a side and stood in the example photo, with physical relighting's defaults."""

from pathlib import Path

import mitsuba as mi
import numpy as np
from PIL import Image

import chromeball
from benchmarks.edits import developed, rgb
from benchmarks.pictures import chess
from benchmarks.pictures.drawing import beside, captioned, save
from chromeball.synthetic.example import example_photo

_SIZE = (260, 420)


def cut_out() -> Image.Image:
    """A clay pawn under a white sky."""
    mi.set_variant("scalar_rgb")
    chess.pawn().export("pawn.ply")
    paint = {"type": "diffuse", "reflectance": rgb((0.45, 0.2, 0.08))}
    film = {"type": "hdrfilm", "width": _SIZE[0], "height": _SIZE[1], "pixel_format": "rgba"}
    pose = mi.ScalarTransform4f().look_at((0, 1.3, 3), (0, 0.35, 0), (0, 1, 0))
    scene = {
        "type": "scene",
        "integrator": {"type": "path", "max_depth": 3, "hide_emitters": True},
        "camera": {"type": "perspective", "fov": 9.5, "to_world": pose, "film": film},
        "sky": {"type": "constant"},
        "pawn": {"type": "ply", "filename": "pawn.ply", "bsdf": paint},
    }
    colour, alpha = np.split(np.array(mi.render(mi.load_dict(scene), spp=64)), [3], axis=-1)
    opacity = (255 * alpha.clip(0, 1)).round().astype(np.uint8)
    return Image.fromarray(np.dstack([developed(colour / alpha.clip(min=1e-3)), opacity]))


def on_grey(picture: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", picture.size, (70, 70, 70)), picture)


def main() -> None:
    subject = Path("pawn.png")
    cut_out().save(subject)
    from_left = chromeball.relight(subject, method="physical", light="left").image
    photo = example_photo()
    standing = chromeball.relight(subject, method="physical", background=photo, at=(340, 440), size=1.15).image
    row = beside(
        captioned(on_grey(Image.open(subject)), "The cut-out"),
        captioned(on_grey(from_left), "--light left"),
        captioned(standing.resize((560, _SIZE[1]), Image.Resampling.LANCZOS), "--background"),
    )
    save(row, "relight")
