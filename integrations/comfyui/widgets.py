"""Inputs, as ComfyUI's `INPUT_TYPES` spells them."""

from typing import Any

Input = tuple[Any, dict[str, Any]]


def number(default: float, low: float, high: float, step: float, tooltip: str) -> Input:
    return "FLOAT", {"default": default, "min": low, "max": high, "step": step, "tooltip": tooltip}


def integer(default: int, low: int, high: int, step: int, tooltip: str) -> Input:
    return "INT", {"default": default, "min": low, "max": high, "step": step, "tooltip": tooltip}


def switch(default: bool, tooltip: str) -> Input:
    return "BOOLEAN", {"default": default, "tooltip": tooltip}


def choice(options: list[str], tooltip: str) -> Input:
    return options, {"default": options[0], "tooltip": tooltip}


def link(kind: str, tooltip: str) -> Input:
    return kind, {"tooltip": tooltip}


def seed(default: int) -> Input:
    return "INT", {"default": default, "min": 0, "max": 2**50, "control_after_generate": "fixed"}
