"""How quickly the studio's picture follows a drag, in headless Chromium with no GPU.

python -m benchmarks.studio [--mesh FILE]       times the drags, on the example photo
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import CDPSession, Page, sync_playwright

import chromeball
from chromeball.synthetic.example import save_example

_MOVES = 20
_DRAGGED = {
    "the shadow": ".handle.shadow",
    "Pitch": "#pitch [type=range]",
    "the sky chart": "#dome .sun",
}
_WATCH = """async () => {
    const { sketches } = await import("./sketches.js");
    window.nextMove = (needsServer) => (window.followed = new Promise((resolve) => {
        addEventListener("pointermove", ({ timeStamp }) => {
            const drawn = new MutationObserver(() => {
                if (needsServer && !sketches.isCurrent) return;
                drawn.disconnect();
                setTimeout(() => resolve(performance.now() - timeStamp));  // after the frame
            });
            drawn.observe(document.getElementById("picture"), { attributeFilter: ["data-shows"] });
        }, { once: true, capture: true });
        setTimeout(() => resolve(5000), 5000);
    }), null);
}"""


@contextmanager
def open_page(**options: Any) -> Iterator[Page]:
    """The studio with `instant`, at 1280x800. `options` are `open_studio`'s."""
    with sync_playwright() as playwright, chromeball.open_studio(method="instant", **options) as address:
        local = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=local)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(600_000)
        page.goto(address)
        yield page
        browser.close()


def wait_for_draft(page: Page) -> None:
    page.wait_for_timeout(50)
    page.locator("#picture[data-shows=draft]").wait_for()


def cpu_seconds(session: CDPSession) -> float:
    """Of the page's thread and of the server. Unlike the clock, it holds where other work shares the cores."""
    metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
    return metrics["TaskDuration"] + time.process_time()


def time_drag(page: Page, session: CDPSession, selector: str) -> str:
    """From each move of the pointer to the frame that shows it, and from the last to the draft."""
    box = page.locator(selector).first.bounding_box()
    across, down = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    is_slider = "range" in selector  # its effect is known only from the server
    session.send("Network.setBlockedURLs", {"urls": ["*/draft"]})  # a busy machine's moves would count as rests
    page.mouse.move(across, down)
    page.mouse.down()
    page.wait_for_timeout(100)
    delays, cpu_start = [], cpu_seconds(session)
    for move in range(_MOVES):
        page.evaluate("(needsServer) => nextMove(needsServer)", is_slider)
        page.mouse.move(across - 2 * (1 + move % 6), down)
        delays.append(page.evaluate("() => followed"))

    start, cpu_moved = time.perf_counter(), cpu_seconds(session)
    session.send("Network.setBlockedURLs", {"urls": []})
    page.mouse.move(across + 4, down)
    page.mouse.up()
    wait_for_draft(page)
    cpu_a_move = 1000 * (cpu_moved - cpu_start) / _MOVES
    moves = f"median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms, {cpu_a_move:.0f} CPU ms a move"
    return f"{moves}; draft after {time.perf_counter() - start:.1f} s, {cpu_seconds(session) - cpu_moved:.1f} CPU s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mesh", type=Path, help="to drag in place of the balls")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, open_page() as page:
        page.locator("#photo input").set_input_files(save_example(Path(folder, "example.png"), False))
        wait_for_draft(page)
        if given.mesh:
            page.locator("#mesh input").set_input_files(given.mesh)
            page.locator("#mesh.filled").wait_for()
            wait_for_draft(page)
        page.evaluate(_WATCH)
        session = page.context.new_cdp_session(page)
        session.send("Network.enable")
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        for name, selector in _DRAGGED.items():
            print(f"{name}: {time_drag(page, session, selector)}", flush=True)


if __name__ == "__main__":
    main()
