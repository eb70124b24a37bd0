"""The outside programs that tests run. `.ci/programs` installs them."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

NODE_MODULES = Path(__file__).parents[1] / "node_modules"


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed; .ci/programs installs it")


def current_bpy():
    """A Python that has Blender as a module. It needs an environment of its own, since it is tied to NumPy 1."""
    return os.environ.get("CHROMEBALL_BPY") or pytest.skip("CHROMEBALL_BPY does not name a Python that has bpy")


def node_package(name):
    if not (NODE_MODULES / name).is_dir():
        pytest.skip(f"the npm package {name} is not installed; .ci/programs installs it")
    return NODE_MODULES / name


@contextmanager
def chromium_page():
    """A page in headless Chromium, and the list of addresses off this computer that it asked for, in vain."""
    from playwright.sync_api import sync_playwright

    executable, outside = program("chromium"), []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--enable-unsafe-swiftshader", "--use-angle=swiftshader"]
        browser = playwright.chromium.launch(executable_path=executable, args=flags)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.route(lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"), refuse)
        yield page, outside
        browser.close()
