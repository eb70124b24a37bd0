"""The studio's page, with the example photo."""

from pathlib import Path

from PIL import Image

from benchmarks.pictures.drawing import save
from benchmarks.studio import open_page, wait_for_draft
from chromeball.synthetic.example import save_example


def main() -> None:
    with open_page() as page:
        page.locator("#photo input").set_input_files(save_example(Path("example.png"), False))
        wait_for_draft(page)
        page.screenshot(path="studio.png")
    save(Image.open("studio.png"), "studio")
