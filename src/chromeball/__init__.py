"""One ordinary photo in, its HDR lighting out.

Public names resolve on first use, so importing the package loads no heavy library.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Camera": "light.camera",
    "ChromeballError": "errors",
    "Estimator": "estimators.estimator",
    "Light": "light.lights",
    "Lighting": "probe.lighting",
    "Plate": "files.plates",
    "Probe": "probe.probe",
    "Relighter": "relighting.relighter",
    "Settings": "estimators.settings",
    "Track": "probe.track",
    "adjust": "probe.lighting",
    "edit": "probe.editing",
    "estimate": "estimators.estimator",
    "estimate_clip": "estimators.estimator",
    "estimate_folder": "batch.folders",
    "evaluate": "evaluation.evaluate",
    "export": "exports.export",
    "exposure_dataset": "training.balls.exposure",
    "find_lights": "probe.lighting",
    "info": "probe.summary",
    "insert": "insertion.insert",
    "level": "probe.lighting",
    "mix": "relighting.mixing",
    "normals": "relighting.relighter",
    "open_service": "service.server",
    "open_studio": "studio.server",
    "relight": "relighting.relighter",
    "relight_dataset": "training.pairs.dataset",
    "resize": "probe.lighting",
    "save_onnx": "onnx_export.export",
    "save_preview": "probe.preview",
    "train_exposure": "training.balls.lora",
    "train_instant": "training.instant.train",
    "train_relight": "training.relight.recipe",
    "train_turbo": "training.balls.lora",
    "turbo_dataset": "training.balls.turbo",
    "unwrap": "estimators.unwrap",
    "verify": "evaluation.verify",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
