"""Sets up .venv in this checkout, then runs something in it. Needs only Python 3.11 or later.

python3 dev.py demo           estimates the light of an example photo
python3 dev.py test [ARGS]    runs the tests; ARGS go to pytest
python3 dev.py check          runs ruff, mypy and the check of the import order
python3 dev.py docs           builds the manual into build/site, and fails on a broken link
python3 dev.py pictures       makes the manual's pictures again
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENV = ROOT / ".venv"
PYTHON = ENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*command: object) -> None:
    if status := subprocess.call([str(part) for part in command], cwd=ROOT):
        sys.exit(status)


def install(target: str) -> None:
    """Once for each target, and again whenever the requirements change."""
    requirements = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = ENV / f"installed-{hashlib.sha256(requirements + target.encode()).hexdigest()[:16]}"
    if not stamp.exists():
        print(f"installing {target} into {ENV.name}; this takes a few minutes", file=sys.stderr)
        venv.create(ENV, with_pip=True, symlinks=os.name != "nt")
        run(PYTHON, "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", target)
        stamp.touch()


def main(task: str = "", *arguments: str) -> None:
    if task not in ("demo", "test", "check", "docs", "pictures") or sys.version_info < (3, 11):
        sys.exit(__doc__)
    install("." if task == "demo" else ".[dev]")
    if task == "demo":
        run(PYTHON, "-m", "chromeball", "example")
        run(PYTHON, "-m", "chromeball", "estimate", "example.png", "--method", "instant", "--preview")
    elif task == "test":
        run(PYTHON, "-m", "pytest", "--numprocesses", "auto", "--maxprocesses", "4", "--dist", "worksteal", *arguments)
    elif task == "docs":
        run(PYTHON, "-m", "sphinx", "--fresh-env", "--fail-on-warning", "--quiet", "docs", "build/site")
    elif task == "pictures":
        run(PYTHON, "-m", "benchmarks.pictures", *arguments)
    else:
        for tool, *options in (("ruff", "check"), ("ruff", "format", "--check"), ("mypy",), ("lint-imports",)):
            run(PYTHON.with_name(tool), *options)


if __name__ == "__main__":
    main(*sys.argv[1:])
