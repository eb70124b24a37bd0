"""Uses the studio's page as a person would."""

import base64
import io
import time

import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import expect

from chromeball.progress import track

PATIENCE_SECONDS = 150
expect.set_options(timeout=PATIENCE_SECONDS * 1000)

_DROP = """(target, files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, text] of files) {
        dataTransfer.items.add(new File([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))], name));
    }
    const options = { dataTransfer, bubbles: true, cancelable: true };
    return ["dragover", "drop"].map((kind) => target.dispatchEvent(new DragEvent(kind, options)));
}"""


class Driver:
    def __init__(self, page, address):
        self.page = page
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.goto(address)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def drop(self, *paths, on="#stage"):
        files = [(path.name, base64.b64encode(path.read_bytes()).decode()) for path in paths]
        assert self[on].evaluate(_DROP, files) == [False, False], "the browser would have left the page"

    def open(self, photo, on="#stage"):
        self.drop(photo, on=on)
        expect(self["#photo"]).to_contain_text(photo.name)
        return self.rest()

    def rest(self):
        """Waits for the draft, and gives it."""
        self.next_frame()
        expect(self["#picture"]).to_have_attribute("data-shows", "draft")
        return self.picture()

    def next_frame(self):
        self.page.evaluate("() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def picture(self):
        encoded = self["#picture"].evaluate("(canvas) => canvas.toDataURL()").partition(",")[2]
        return levels(io.BytesIO(base64.b64decode(encoded)))

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def number(self, label):
        return self.page.get_by_role("spinbutton", name=label, exact=True)

    def value(self, label):
        return float(self.number(label).input_value())

    def set(self, label, value):
        self.number(label).fill(str(value))
        self.number(label).press("Enter")

    def on_screen(self, pixel):
        """Where a pixel of a photo no larger than the page's picture is."""
        box = self["#picture"].bounding_box()
        zoom = box["width"] / int(self["#picture"].get_attribute("width"))
        return box["x"] + zoom * pixel[0], box["y"] + zoom * pixel[1]

    def mark(self, button, *pixels):
        self.press(button)
        for pixel in pixels:
            self.page.mouse.click(*self.on_screen(pixel))

    def grab(self, selector):
        box = self[selector].first.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        self.page.mouse.down()

    def download(self, action):
        with self.page.expect_download() as started:
            action()
        saved = started.value.path()
        return saved.rename(saved.with_name(started.value.suggested_filename))

    def wait_until(self, condition, seconds=PATIENCE_SECONDS):
        end = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < end
            self.page.wait_for_timeout(50)


def levels(file):
    return np.array(Image.open(file).convert("RGB"), int)


def endless_render(*arguments, **options):
    """For a worker process, which imports it from here."""
    for _ in track(range(6000), "rendering"):
        time.sleep(0.1)


def workers():
    """The processes that render and relight."""
    found = []
    for child in psutil.Process().children():
        if child.status() != psutil.STATUS_ZOMBIE and "chromeball.service.worker" in child.cmdline():
            found.append(child)
    return found
