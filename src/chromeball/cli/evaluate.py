from json import dumps
from pathlib import Path
from typing import Literal

import chromeball
from chromeball.cli.options import Options, Output, keywords


def evaluate(
    panoramas: Path,
    /,
    *,
    predictions: Path | None = None,
    protocol: Literal["composite", "three-spheres", "sphere-array", "random-camera"] = "three-spheres",
    views: int | None = None,
    output: Output = Path("evaluation"),
    json: bool = False,
    force: bool = False,
    options: Options | None = None,
) -> None:
    """Score a method, or another tool's maps, against true panoramas.

    Parameters
    ----------
    panoramas
        A folder of level .exr or .hdr panoramas.
    predictions
        A folder of maps named SCENE__yawDDD.exr, to score in place of a method.
    protocol
        The way to score. `composite` scores what a composite shows, and the others are the DiffusionLight paper's.
    views
        The number of photos to cut from each panorama. By default 4, but 10 for sphere-array and 1 for random-camera.
    output
        A folder for scores.json, rows.csv, sheet.png and the input photos.
    json
        Print JSON in place of the table.
    force
        Replace any file that is in the way.
    """
    report = chromeball.evaluate(
        panoramas,
        predictions=predictions,
        protocol=protocol,
        views=views,
        output=output,
        force=force,
        **keywords(options),
    )
    print(dumps(report.as_json()) if json else report.table())
