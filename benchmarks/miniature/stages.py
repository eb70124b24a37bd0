"""A run as named stages. A finished one is not run again, and an interrupted one resumes."""

import contextlib
import io
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chromeball.cli import app
from chromeball.files.atomic import write_text


def stage(work: Path, name: str, run: Callable[[], Any]) -> Any:
    """What `run` returns, which must fit JSON. It is kept in `work/stages`, with the CPU time that it took."""
    record = work / "stages" / f"{name}.json"
    if not record.exists():
        print(f"stage: {name}", flush=True)
        start = time.process_time()
        result = run()
        write_text(record, json.dumps({"cpu_seconds": time.process_time() - start, "result": result}))
    return json.loads(record.read_text())["result"]


def chromeball(*arguments: object) -> str:
    """Runs the command line in this process, and gives what it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if status := app([str(argument) for argument in arguments]):
            raise SystemExit(status)
    return output.getvalue()
