"""The command line. Commands import the heavy libraries only when they run, so help comes at once."""

import io
import logging
import os
import sys
from collections.abc import Callable
from importlib.metadata import version

from cyclopts import App, Parameter

from chromeball.cli import (
    edit,
    estimate,
    evaluate,
    example,
    export,
    info,
    insert,
    normals,
    onnx,
    relight,
    serve,
    studio,
    unwrap,
    verify,
)
from chromeball.cli.options import joined_points, lists_last
from chromeball.cli.process import own_process
from chromeball.errors import ChromeballError, cause, explain_out_of_memory
from chromeball.progress import log

app = App(
    name="chromeball",
    help="One ordinary photo in, its HDR lighting out.",
    version=lambda: version("chromeball"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
_COMMANDS: list[Callable[..., object]] = [
    estimate.estimate,
    edit.edit,
    info.info,
    unwrap.unwrap,
    export.export,
    insert.insert,
    relight.relight,
    normals.normals,
    studio.studio,
    serve.serve,
    onnx.onnx,
    evaluate.evaluate,
    verify.verify,
    example.example,
]
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)
_GROUPS = {
    "dataset": (
        "Make training data from panoramas or photos.",
        {"exposure": "ball_datasets:exposure", "turbo": "ball_datasets:turbo", "relight": "relight_dataset:relight"},
    ),
    "train": (
        "Train a LoRA, a relighter, or a head for instant.",
        {
            "exposure": "ball_training:exposure",
            "turbo": "ball_training:turbo",
            "relight": "relight_training:relight",
            "instant": "instant_training:instant",
        },
    ),
}
for order, (name, (summary, members)) in enumerate(_GROUPS.items(), len(_COMMANDS)):
    group = App(name=name, help=summary, sort_key=order)
    for member, place in members.items():
        group.command(f"{__name__}.{place}", name=member)
    app.command(group)


def main(arguments: list[str] | None = None) -> None:
    """Runs a command and exits. Without `arguments` it takes the process's own, and treats the process as its own."""
    if arguments is not None:
        sys.exit(_run(arguments))
    with own_process():
        sys.exit(_run(sys.argv[1:]))


def _run(arguments: list[str]) -> int:
    """The exit status. An error that a user can mend becomes one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected one may have a code page that lacks a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with explain_out_of_memory("close other programs, or ask for less, as with a smaller --width or --size"):
            status = app(lists_last(joined_points(arguments)))
    except ChromeballError as error:
        log.error("error: %s", error)
        status = 1
    except BrokenPipeError:  # as after `| head`. Python would meet it again as it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except OSError as error:  # even a look at a path fails in a folder that may not be entered
        log.error("error: %s%s", f"{error.filename}: " if error.filename else "", cause(error))
        status = 1
    except KeyboardInterrupt as stop:
        log.error("interrupted%s", f": {stop}" if stop.args else "")
        status = 130
    finally:
        log.removeHandler(handler)
    return status or 0
