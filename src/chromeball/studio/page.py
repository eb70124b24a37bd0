"""The page's controls, each wired to a call of the API."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image

import chromeball
from chromeball.errors import require
from chromeball.exports.export import TARGETS
from chromeball.files.plates import Plate, read_plate
from chromeball.insertion.objects import BALLS
from chromeball.probe.preview import balls_picture, map_picture
from chromeball.probe.probe import Probe
from chromeball.studio.relight import add_relighting
from chromeball.studio.widgets import picture, preview, reported

THEME = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
"""The default one fetches its fonts from the web."""
_PREVIEW_MAP_WIDTH = 512
_MESH = "mesh file"


@dataclass(frozen=True, eq=False)
class Work:
    """One visitor's photo and its light, and small copies of both for previews."""

    photo: Path
    probe: Probe
    size: tuple[int, int]
    small_photo: Image.Image
    small_probe: Probe


def build_page(estimator: Callable[[Path], Probe], relighter: Callable[..., Plate], folder: Path) -> gr.Blocks:
    """Results are written under `folder`."""
    with gr.Blocks(title="chromeball studio", analytics_enabled=False) as page:
        work, spot = gr.State(), gr.State()
        gr.Markdown("## chromeball studio")
        tabs = gr.Tabs()
        with tabs, gr.Tab("Insert"):
            gr.Markdown("Drop a photo, then click on its ground to place the object.")
            with gr.Row():
                with gr.Column(scale=3):
                    scene = picture("Result", "scene", height=520)
                    with gr.Row():
                        light_map, balls = picture("Light", "map", height=190), picture("Balls", "balls", height=190)
                with gr.Column(scale=2):
                    upload = gr.File(label="Photo", elem_id="photo", height=140)
                    turn = gr.Slider(-180, 180, 0, step=1, label="Turn the light (degrees)")
                    stops = gr.Slider(-4, 4, 0, step=0.1, label="Strength (stops)")
                    pitch = gr.Slider(-90, 90, 0, step=0.5, label="Camera pitch (degrees)")
                    with gr.Row():
                        kind = gr.Dropdown([*BALLS, _MESH], label="Object", min_width=100)
                        size = gr.Number(0, minimum=0, step=0.05, label="Size (m; 0 fits)", min_width=100)
                        spin = gr.Number(0, step=15, label="Spin (degrees)", min_width=100)
                    mesh = gr.File(label="Mesh: GLB, PLY, STL or OBJ", elem_id="mesh", height=120, visible=False)
                    with gr.Row(equal_height=True):
                        target = gr.Dropdown(list(TARGETS), value="blender", label="Export for", min_width=140)
                        export = gr.Button("Export", min_width=100)
                        finish = gr.Button("Render full size", variant="primary", min_width=100)
                    result = gr.File(label="Download", elem_id="result", interactive=False, visible=False)

        def lit(probe: Probe, values: dict) -> Probe:
            tilted = replace(probe, camera=replace(probe.camera, pitch_degrees=values[pitch] or 0))
            return chromeball.adjust(tilted, values[turn] or 0, 2.0 ** (values[stops] or 0))

        def inserted(values: dict, photo: Any, probe: Probe, pixels: tuple[int, int], **options: Any) -> Any:
            at = values[spot] and (values[spot][0] * pixels[0], values[spot][1] * pixels[1])
            chosen = values[mesh] if values[kind] == _MESH else values[kind]
            require(chosen, "drop a mesh file, or choose a ball")
            options |= {"at": at, "size": values[size] or None, "spin": values[spin] or 0, "expose": False}
            return chromeball.insert(photo, chosen, lit(probe, values), **options)

        def load(path: str | None, progress: gr.Progress = gr.Progress(track_tqdm=True)) -> tuple:  # noqa: B008
            with reported(folder):
                require(path, "drop a photo first")
                progress(None, "Estimating the light")
                plate, probe = read_plate(str(path)), estimator(Path(str(path)))
                small = preview(plate)
                small_probe = chromeball.resize(probe, _PREVIEW_MAP_WIDTH).as_shown()
                loaded = Work(Path(str(path)), probe, plate.size, small, small_probe)
                return loaded, None, small, 0, 0, probe.camera.pitch_degrees, gr.File(None, visible=False)

        def show_light(values: dict) -> Any:
            if not values[work]:
                return gr.skip()
            probe = lit(values[work].small_probe, values)
            return map_picture(probe), balls_picture(probe)

        def show_scene(values: dict) -> Any:
            if not (loaded := values[work]) or (values[kind] == _MESH and not values[mesh]):
                return gr.skip()
            try:
                with reported(folder):
                    photo = loaded.small_photo
                    return inserted(values, photo, loaded.small_probe, photo.size, quality="draft").image
            except gr.Error as error:  # the photo stays, so that another point can be clicked
                gr.Warning(error.message)
                return photo

        def choose_spot(loaded: Work | None, click: gr.SelectData) -> Any:
            if not loaded:
                return gr.skip()
            return tuple((pixel + 0.5) / side for pixel, side in zip(click.index, loaded.small_photo.size, strict=True))

        def render(values: dict, progress: gr.Progress = gr.Progress(track_tqdm=True)) -> tuple:  # noqa: B008
            with reported(folder):
                require(loaded := values[work], "drop a photo first")
                progress(None, "Rendering")
                plate = inserted(values, loaded.photo, loaded.probe, loaded.size, output=tempfile.mkdtemp(dir=folder))
                return plate.srgb_image().resize(loaded.small_photo.size), gr.File(str(plate.path), visible=True)

        def download(values: dict) -> gr.File:
            with reported(folder):
                require(loaded := values[work], "drop a photo first")
                into = Path(tempfile.mkdtemp(dir=folder))
                main, *_ = chromeball.export(
                    lit(loaded.probe, values), values[target], into / "files", photo=loaded.photo
                )
                return gr.File(shutil.make_archive(str(into / main.stem), "zip", main.parent), visible=True)

        def photo_light(values: dict) -> Probe:
            require(values[work], "drop a photo on the Insert tab first")
            return lit(values[work].small_probe, values)

        light: set[Any] = {work, turn, stops, pitch}
        with tabs, gr.Tab("Relight"):
            add_relighting(relighter, folder, light, photo_light)
        everything: set[Any] = light | {spot, kind, size, spin, mesh}
        private: dict[str, Any] = {"api_visibility": "private"}
        live: dict[str, Any] = {"trigger_mode": "always_last", "show_progress": "hidden", **private}
        fresh = [work, spot, scene, turn, stops, pitch, result]
        loading = upload.upload(load, upload, fresh, show_progress_on=scene, **private)
        for ended in (loading.success, loading.failure):  # emptied, the box takes the next photo
            ended(lambda: None, None, upload, **live)
        gr.on([control.change for control in light], show_light, light, [light_map, balls], **live)
        gr.on(
            [control.change for control in everything], show_scene, everything, scene, concurrency_id="render", **live
        )
        scene.select(choose_spot, work, spot, **live)
        kind.change(lambda chosen: gr.File(visible=chosen == _MESH), kind, mesh, **live)
        finish.click(render, everything, [scene, result], concurrency_id="render", **private)
        export.click(download, light | {target}, result, show_progress_on=[scene], **private)
    return page
