"""The README's picture: the example photo, its estimated light, and objects under that light, uncorrected."""

from pathlib import Path

from PIL import Image

import chromeball
from benchmarks.pictures import chess
from benchmarks.pictures.drawing import GAP, above, beside, captioned, save
from chromeball.probe.preview import map_picture
from chromeball.synthetic.example import example_photo

_SHOWN = (0, 90, 1280, 930)
_HEIGHT, _SMALL_WIDTH, _LETTERS = 720, 600, 28


def main() -> None:
    photo = example_photo(1280)
    probe = chromeball.estimate(photo, method="instant", width=1024)
    pieces = chess.save_pieces(
        Path("pieces.glb"),
        (chess.pawn(), chess.RED, (0.86, 0.12)),
        (chess.ball(0.33, 0.33), chess.CHROME, (0.08, 0.3)),
        (chess.queen(), chess.GOLD, (-0.66, -0.55)),
    )
    result = chromeball.insert(photo, pieces, probe, at=(680, 772), size=2.2, quality="best", clean=True)

    light = map_picture(chromeball.level(probe), _SMALL_WIDTH // 2)
    before = photo.resize((_SMALL_WIDTH, _HEIGHT - GAP - light.height), Image.Resampling.LANCZOS, _SHOWN)
    after = result.image.resize((_HEIGHT * 1280 // 840, _HEIGHT), Image.Resampling.LANCZOS, _SHOWN)
    inputs = above(captioned(before, "One photo in", _LETTERS), captioned(light, "Its HDR light out", _LETTERS))
    save(beside(inputs, captioned(after, "Your objects, in that light", _LETTERS)), "hero")
