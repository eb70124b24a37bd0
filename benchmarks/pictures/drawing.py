"""Captions, marks and saving, which all the pictures share."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from chromeball.probe.guides import KEY_COLOUR, label

DOCS = Path(__file__).resolve().parents[2] / "docs"
GAP = 6
_PAPER = (24, 24, 24)


def save(picture: Image.Image, name: str, quality: int = 84) -> None:
    picture.convert("RGB").save(DOCS / "images" / f"{name}.jpg", quality=quality, optimize=True, subsampling=0)


def captioned(picture: Image.Image, text: str, letters: int = 16) -> Image.Image:
    """A copy with the text on a dark tab in its top left corner."""
    result = picture.convert("RGB")
    draw, font = ImageDraw.Draw(result, "RGBA"), ImageFont.load_default(letters)
    margin = letters // 2
    right = 3 * margin + draw.textlength(text, font)
    draw.rounded_rectangle((margin, margin, right, 3 * margin + letters), margin // 2, (*_PAPER, 215))
    draw.text((2 * margin, 2 * margin + letters // 2), text, "white", font, anchor="lm")
    return result


def marked(picture: Image.Image, marks: dict[str, tuple[float, float]], letters: int = 14) -> Image.Image:
    """A copy with a named dot at each pixel."""
    result = picture.convert("RGB")
    draw = ImageDraw.Draw(result)
    for text, (across, down) in marks.items():
        draw.circle((across, down), 0.3 * letters, KEY_COLOUR, "black")
        label(draw, (across, down + 1.2 * letters), text, KEY_COLOUR, letters)
    return result


def beside(*pictures: Image.Image) -> Image.Image:
    width = sum(picture.width + GAP for picture in pictures) - GAP
    row, left = Image.new("RGB", (width, pictures[0].height), _PAPER), 0
    for picture in pictures:
        row.paste(picture, (left, 0))
        left += picture.width + GAP
    return row


def above(top: Image.Image, bottom: Image.Image) -> Image.Image:
    column = Image.new("RGB", (top.width, top.height + GAP + bottom.height), _PAPER)
    column.paste(top, (0, 0))
    column.paste(bottom, (0, top.height + GAP))
    return column
