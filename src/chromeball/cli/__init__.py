"""The command line. Commands import the heavy libraries only when they run, so help comes at once."""

import logging
import sys
from collections.abc import Callable
from importlib.metadata import version

from cyclopts import App, Parameter

from chromeball.cli import estimate, evaluate, example, export, insert, normals, relight, studio, train, unwrap, verify
from chromeball.errors import ChromeballError
from chromeball.progress import log

app = App(
    name="chromeball",
    help="One ordinary photo in, its HDR lighting out.",
    version=lambda: version("chromeball"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
_COMMANDS: list[Callable[..., object]] = [
    estimate.estimate,
    unwrap.unwrap,
    export.export,
    insert.insert,
    relight.relight,
    normals.normals,
    studio.studio,
    evaluate.evaluate,
    verify.verify,
    train.train,
    example.example,
]
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)


def main(arguments: list[str] | None = None) -> None:
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        status = app(arguments)
    except ChromeballError as error:
        log.error("error: %s", error)
        status = 1
    finally:
        log.removeHandler(handler)
    sys.exit(status or 0)
