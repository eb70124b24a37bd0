"""chromeball's models, beside ComfyUI's, which does not know of them and cannot unload them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from comfy import model_management

from .widgets import switch

KEEP_LOADED = switch(False, "Keep the models in memory between runs, where ComfyUI cannot free them.")


def _device() -> str:
    device = model_management.get_torch_device()
    return str(device) if device.type in ("cuda", "mps") else "cpu"  # chromeball runs on no other kind of GPU


class ModelHolder:
    """For a node that runs a model. ComfyUI keeps a node's object from run to run."""

    _kept: tuple[Any, Any] | None = None

    @contextmanager
    def loaded(self, make: Callable[..., Any], keep: bool, is_large: bool, **settings: Any) -> Iterator[Any]:
        """`make(**settings)` on ComfyUI's device, or the one that was kept from a run with the same settings."""
        if self._kept is None or self._kept[0] != settings:
            self._kept = None
            if is_large:
                model_management.unload_all_models()
                model_management.soft_empty_cache()
            self._kept = settings, make(device=_device(), **settings)
        try:
            yield self._kept[1]
        finally:
            if not keep:
                self._kept = None
