"""What the page's tabs share."""

import html
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gradio as gr
from PIL import Image

from chromeball.errors import ChromeballError
from chromeball.files.plates import Plate

_PREVIEW_SIDE = 800


def picture(label: str, name: str, height: int) -> gr.Image:
    return gr.Image(label=label, elem_id=name, height=height, interactive=False, format="jpeg", buttons=[])


def preview(plate: Plate) -> Image.Image:
    """Small, and grey where it is transparent."""
    small = plate.srgb_image()
    small.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
    return Image.alpha_composite(Image.new("RGBA", small.size, "grey"), small.convert("RGBA")).convert("RGB")


@contextmanager
def reported(folder: Path) -> Iterator[None]:
    """Shows a failure on the page, as text, naming uploads without the folders that Gradio keeps them in."""
    try:
        yield
    except ChromeballError as error:
        message = re.sub(re.escape(str(folder)) + r"[/\\]\w+[/\\]", "", str(error))
        raise gr.Error(html.escape(message), print_exception=False) from error
