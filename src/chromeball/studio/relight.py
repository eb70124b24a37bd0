"""The tab that relights a subject."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import gradio as gr

from chromeball.errors import require
from chromeball.files.plates import Plate, read_plate
from chromeball.probe.probe import Probe
from chromeball.relighting.settings import RelightSettings, Side
from chromeball.studio.widgets import picture, preview, reported

_PROMPT, _BACKGROUND, _PHOTO, _PANORAMA = "the prompt", "the background", "the Insert tab's photo", "a panorama"
_SOURCES = {
    "ic-light": [_PROMPT, *get_args(Side), _BACKGROUND, _PHOTO, _PANORAMA],
    "physical": [_PHOTO, _PANORAMA],
}


def add_relighting(
    relighter: Callable[..., Plate], folder: Path, controls: set[Any], photo_light: Callable[[dict], Probe]
) -> None:
    """`photo_light` makes the other tab's probe from the values of its `controls`."""
    with gr.Row():
        with gr.Column(scale=3):
            shown = picture("Result", "relit", height=620)
            result = gr.File(label="Download", elem_id="relit-file", interactive=False, visible=False)
        with gr.Column(scale=2):
            subject = _upload("Subject", "subject")
            with gr.Row():
                method = gr.Dropdown(list(_SOURCES), label="Method", min_width=100)
                source = gr.Dropdown(_SOURCES["ic-light"], label="Light from", min_width=100)
            with gr.Row() as drawn:
                prompt = gr.Textbox(label="Prompt", placeholder="a vase, sunshine from a window", scale=3)
                seed = gr.Number(RelightSettings.seed, label="Seed", precision=0, min_width=90)
            with gr.Column(visible=False) as shaded:
                with gr.Row():
                    normals, albedo = (_upload(f"{name.title()} (optional)", name) for name in ("normals", "albedo"))
                with gr.Row():
                    roughness = gr.Slider(0.1, 1, RelightSettings.roughness, step=0.05, label="Roughness")
                    metallic = gr.Slider(0, 1, RelightSettings.metallic, step=0.05, label="Metallic")
            with gr.Column(visible=False) as mapped:
                panorama = _upload("Panorama: EXR or HDR", "panorama")
                turn = gr.Slider(-180, 180, 0, step=1, label="Rotate the panorama (degrees)")
            with gr.Column(visible=False) as backed:
                background = _upload("Background", "background")
            with gr.Row(equal_height=True):
                cutout = gr.Checkbox(label="Cut out")
                start = gr.Button("Relight", variant="primary", elem_id="relight")

    def arrange(chosen: str, light: str) -> tuple:
        light = light if light in _SOURCES[chosen] else _PANORAMA
        physical, pictured = chosen == "physical", light in (_BACKGROUND, _PHOTO, _PANORAMA)
        groups = (gr.update(visible=each) for each in (not physical, physical, light == _PANORAMA, pictured))
        return gr.update(choices=_SOURCES[chosen], value=light), *groups

    def lighting(values: dict) -> dict[str, Any]:
        light, behind = values[source], {"background": values[background]}
        if light == _PHOTO:
            return {"probe": photo_light(values), **behind}
        if light == _PANORAMA:
            require(values[panorama], "drop a panorama first")
            return {"probe": values[panorama], "turn": values[turn] or 0.0, **behind}
        require(light != _BACKGROUND or values[background], "drop a background first")
        return {_BACKGROUND: behind, _PROMPT: {}}.get(light, {"light": light})

    def show(path: str) -> tuple:
        with reported(folder):
            return preview(read_plate(path)), gr.File(None, visible=False)

    def relight(values: dict, progress: gr.Progress = gr.Progress(track_tqdm=True)) -> tuple:  # noqa: B008
        with reported(folder):
            require(values[subject], "drop a subject first")
            progress(None, "Relighting")
            own = by_method[values[method]] | {"method": method, "cutout": cutout}
            options = {name: values[control] for name, control in own.items() if values[control] is not None}
            plate = relighter(values[subject], output=tempfile.mkdtemp(dir=folder), **options, **lighting(values))
            return preview(plate), gr.File(str(plate.path), visible=True)

    by_method: dict[str, dict[str, Any]] = {
        "ic-light": {"prompt": prompt, "seed": seed},
        "physical": {"normals": normals, "albedo": albedo, "roughness": roughness, "metallic": metallic},
    }
    inputs = {subject, method, source, panorama, turn, background, cutout, *controls}
    inputs |= {control for own in by_method.values() for control in own.values()}
    arranged: list[Any] = [source, drawn, shaded, mapped, backed]
    gr.on([method.change, source.change], arrange, [method, source], arranged, api_visibility="private")
    subject.upload(show, subject, [shown, result], api_visibility="private")
    gr.on([start.click, prompt.submit], relight, inputs, [shown, result], api_visibility="private")


def _upload(label: str, name: str) -> gr.File:
    return gr.File(label=label, elem_id=name, height=120, min_width=120)
