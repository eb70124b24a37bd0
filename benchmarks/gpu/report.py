"""The finished steps' results, as Markdown tables."""

from collections.abc import Iterator, Mapping
from typing import Any

_CONTENDERS = {
    "plain": "The authors' procedure (plain)",
    "compiled": "The same compiled, with resident LoRAs",
    "exact-uncompiled": "`turbo`",
    "exact": "`turbo`, compiled",
    "fast-uncompiled": "`--fast`",
    "fast": "`--fast`, compiled",
}
_RELIGHTERS = {
    "plain": "Plain",
    "raw": "`--raw`",
    "default": "Default",
    "raw-compiled": "`--raw`, compiled",
    "default-compiled": "Default, compiled",
}
_FOLDERS = {"folder": "Four photos a batch", "folder-singly": "One photo at a time"}
_PRECISIONS = {"no": "float32", "fp16": "float16", "bf16": "bfloat16"}


def tables(results: Mapping[str, Any]) -> str:
    machine = results["models"]
    weights = "tiny random models, which only try the steps" if machine["tiny"] else "random weights at full size"
    return "\n\n".join([f"On {machine['device']} with torch {machine['torch']}, and {weights}.", *_tables(results)])


def _tables(results: Mapping[str, Any]) -> Iterator[str]:
    if tests := results.get("tests"):
        yield f"The GPU's tests: {tests}."
    first = {"first_photo_seconds": "First photo, seconds", "peak_gb": "Peak GB"}
    if speed := results.get("speed"):
        columns = {
            "seconds": "Seconds a photo, warm",
            "times_plain": "Against plain",
            "times_plain_without_reloads": "Against plain, less its reloads",
            "times_compiled": "Against compiled",
            "mean_levels_from_plain": "Levels from plain",
        }
        yield _table("One photo", columns | first, {label: speed[name] for name, label in _CONTENDERS.items()})
    if folders := {label: results[name] for name, label in _FOLDERS.items() if name in results}:
        yield _table("`--fast` on a folder, compiled", {"seconds": "Seconds a photo", **first}, folders)
    if cold := results.get("cold"):
        columns = {"first_seconds": "Seconds, the first time", "seconds": "Later"}
        yield _table("A cold command", columns, {"`estimate --preview`": cold})
    if memory := results.get("memory"):
        columns = {"streamed_gb": "GB of weights kept on the host", "tiled": "Tiled VAE", "device_gb": "Peak GB"}
        rows = {
            name: row | row["plan"] | {"streamed_gb": row["plan"]["streamed"] / 1e9} for name, row in memory.items()
        }
        yield _table("Under a cap of 7 GB", columns, rows)
    if relight := results.get("relight"):
        columns = {
            "seconds": "Seconds a picture",
            "times_plain": "Against plain",
            "mean_levels_from_plain": "Levels from plain",
            "first_seconds": "First picture, seconds",
        }
        yield _table("IC-Light", columns, {label: relight[name] for name, label in _RELIGHTERS.items()})
    if instant := results.get("instant"):
        columns = {"table_only": "`--table-only`", "with_maps": "With maps"}
        yield _table("`instant` on 1024x768 JPEGs", columns, {"Photos a second": instant})
    runs = {_PRECISIONS[name]: row for name, row in results.get("precisions", {}).items()}
    runs |= {f"float16, {count} GPUs": row for count, row in results.get("several-gpus", {}).items()}
    if runs:
        yield _table("`train exposure`", {"seconds": "Seconds a step", "mean_loss": "Mean loss"}, runs)
    if results.get("several-gpus") == {}:
        yield "Training on several GPUs was not measured: there are not two here."


def _table(title: str, columns: Mapping[str, str], rows: Mapping[str, Mapping[str, Any]]) -> str:
    lines = [[title, *columns.values()], ["---"] * (1 + len(columns))]
    lines += [[label, *(_cell(key, row.get(key)) for key in columns)] for label, row in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(key: str, value: float | None) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return (f"{value:.0f}" if value >= 100 else f"{value:.3g}") + "x" * key.startswith("times_")
