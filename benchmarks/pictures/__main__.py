"""Makes the manual's pictures: `python -m benchmarks.pictures [NAME...]`. It needs Blender and Chromium.

`miniature.png` comes from `benchmarks.miniature`, which takes hours.
"""

import argparse
import contextlib
import tempfile

from benchmarks.pictures import hero, relighting, remedies, studio, tutorial

MAKERS = {
    "hero": hero.main,
    "tutorial": tutorial.main,
    "relighting": relighting.main,
    "remedies": remedies.main,
    "studio": studio.main,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(MAKERS)}; by default, all")
    for name in parser.parse_args().names or MAKERS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            MAKERS[name]()


if __name__ == "__main__":
    main()
