"""Pictures in, relit pictures out."""

import gc
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from chromeball.errors import explain_out_of_memory, require
from chromeball.files.passes import label
from chromeball.files.photos import PhotoSource, fitted_size
from chromeball.files.pictures import strips, to_image, to_tensor
from chromeball.files.plates import Plate
from chromeball.files.subjects import Subject, read_subject
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import srgb_to_linear, to_bytes
from chromeball.light.fields import enlarged
from chromeball.light.frame import lookup
from chromeball.models.devices import choose_device, describe
from chromeball.models.matte import Matting
from chromeball.models.surfaces import Surfaces, read_passes
from chromeball.probe.lighting import adjust
from chromeball.probe.probe import Probe
from chromeball.progress import log
from chromeball.relighting.composite import Rows, backdrop, blank, covering, fill, read_background
from chromeball.relighting.conditions import cover, glow, over_grey, stretch, truncated
from chromeball.relighting.detail import Change
from chromeball.relighting.iclight.normals import LIFT, SIDES, blend, flattened
from chromeball.relighting.physical.shader import Shader
from chromeball.relighting.settings import Model, Request, Sampling, Side, check_text
from chromeball.relighting.trained.maps import conditioning_map

if TYPE_CHECKING:
    from chromeball.relighting.iclight.model import ICLight, Lights, Picture
    from chromeball.relighting.trained.checkpoint import Trained

Output = str | os.PathLike[str] | None


class Relighter:
    """Loads each model at its first use, and keeps it. Of IC-Light's three and trained ones, it keeps the last."""

    def __init__(
        self,
        device: str | None = None,
        models: str | os.PathLike[str] | None = None,
        base: str | os.PathLike[str] | None = None,
        compile: bool = False,
    ) -> None:
        self.device, self.models = choose_device(device), None if models is None else Path(models)
        self.base, self.compile = None if base is None else str(base), compile
        self.surfaces = Surfaces(self.device, self.models)
        self._loaded: Any = None
        self._loaded_name: object = None

    def __call__(
        self, subject: PhotoSource, prompt: str | None = "", output: Output = None, force: bool = False, **options: Any
    ) -> Plate:
        """The subject in new light, saved as well if there is an `output` file or folder. Options are `Request`'s."""
        request = Request(prompt="" if prompt is None else prompt, **options)
        read = self._read(subject, request.matte)
        result = blank(read, request.cutout, linear=request.method == "physical")
        if request.raw:
            result = Plate(np.empty((0, 0, 3), np.uint8), result.photo, kind=result.kind)
        path = None if output is None else result.destination(output, force)
        require(
            not (request.cutout and path and path.suffix.lower() in (".jpg", ".jpeg")),
            f"{path}: JPEG has no alpha; save a cutout as .png",
        )
        probe = None if request.probe is None else adjust(request.probe, request.turn)
        background = None if request.background is None else read_background(request.background)
        if request.method == "physical":
            assert probe
            self._shade(result, read, probe, background, request)
        else:
            result = self._redraw(result, self._matted(read, request.matte), probe, background, request)
        return replace(result, path=path and result.save(path, force))

    def normals(
        self,
        subject: PhotoSource,
        prompt: str | None = "",
        output: Output = None,
        force: bool = False,
        *,
        matte: PhotoSource | None = None,
        lit: Sequence[PhotoSource] | None = None,
        raw: bool = False,
        **sampling: Any,
    ) -> Plate:
        """A normal map of the subject's size, holding (n + 1) / 2. Other keywords are `Sampling`'s.

        `lit` gives four pictures, lit from the left, right, bottom and top, in place of IC-Light's.
        """
        check_text(prompt=(prompt := "" if prompt is None else prompt))
        settings, read = Sampling(**sampling), self._read(subject, matte)
        result = Plate(np.empty((*read.matte.shape, 3), np.uint8), read.plate.photo, kind="normals")
        path = None if output is None else result.destination(output, force)
        if lit is None:
            read = self._matted(read, matte)
            pictures, _ = self._draw("fbc", read, SIDES, prompt, settings, raw, LIFT)
        else:
            pictures = _four(read, lit)
        vectors = blend(pictures)
        if raw:
            inside = to_tensor(cover(to_image(truncated(read.matte)), (vectors.shape[1], len(vectors)))) / 255
            result = replace(result, pixels=truncated(flattened(vectors, inside) / 2 + 0.5).numpy())
        for rows in () if raw else strips(result.size):
            full = flattened(enlarged(vectors, result.size, rows), read.matte[rows])
            result.pixels[rows] = to_bytes(F.normalize(full, dim=-1) / 2 + 0.5).numpy()
        return replace(result, path=path and result.save(path, force))

    def ic_light(self, model: Model) -> "ICLight":
        from chromeball.relighting.iclight.model import ICLight  # diffusers takes seconds to import

        return self._kept(
            f"IC-Light {model}", partial(ICLight, model, self.device, self.models, self.base, self.compile)
        )

    def trained(self, checkpoint: str | os.PathLike[str]) -> "Trained":
        from chromeball.relighting.trained.checkpoint import Trained, locate

        path = locate(checkpoint)
        return self._kept(str(path), partial(Trained.load, path, self.device), path.stat().st_mtime_ns)

    @cached_property
    def matting(self) -> Matting:
        return Matting(self.models)

    def _kept(self, name: str, load: Callable[[], Any], version: int = 0) -> Any:
        if self._loaded_name != (name, version):
            log.info("%s on %s", name, describe(self.device))
            self._loaded = self._loaded_name = None
            gc.collect()  # its caches refer to it, and two need not fit
            self._loaded, self._loaded_name = load(), (name, version)
        return self._loaded

    def _read(self, source: PhotoSource, matte: PhotoSource | None) -> Subject:
        subject = read_subject(source, None if _is_auto(matte) else matte)
        if subject.plate.photo.panorama:
            log.warning("%s: looks like a 360-degree panorama, not a subject; light goes in --probe", subject.name)
        return subject

    def _matted(self, subject: Subject, matte: PhotoSource | None) -> Subject:
        if _is_auto(matte) or (subject.alpha is None and subject.found is None):
            return subject.within(self.matting(subject.image), subject.name)
        if subject.found is None and subject.matte.min() == 1:
            log.warning("%s: its alpha is opaque, so all of it is the subject; --matte auto finds one", subject.name)
        return subject

    def _draw(
        self,
        model: Model,
        subject: Subject,
        lights: "Lights",
        prompt: str,
        sampling: Sampling,
        raw: bool,
        lift: int = 0,
    ) -> tuple[Tensor, Image.Image]:
        """IC-Light's pictures, and the subject as its second pass saw it."""
        shown = _shown(subject, raw, lift)
        sizes, aspect = sampling.sizes(subject.plate.photo.aspect), subject.plate.photo.aspect
        if not raw and not 0.8 < sizes[0][0] / sizes[0][1] / aspect < 1.25:
            log.warning(
                "the first pass, %dx%d, has another shape than the subject, which is stretched to it", *sizes[0]
            )
        with self._memory():
            return self.ic_light(model)(shown, lights, prompt, sizes, sampling).cpu(), shown(sizes[1])

    def _draw_trained(self, subject: Subject, probe: Probe, request: Request) -> tuple[Tensor, Image.Image]:
        with self._memory():
            trained = self.trained(request.checkpoint)
            size = request.trained_size(subject.plate.photo.aspect, trained.size, trained.codec.multiple)
            shown, light = _shown(subject, request.raw)(size), conditioning_map(probe.tensor * request.strength)
            return trained(to_tensor(shown)[None], light[None], request.seed, request.steps).cpu(), shown

    def _memory(self) -> AbstractContextManager[None]:
        return explain_out_of_memory("close other programs that use it, or choose a smaller --size", device=self.device)

    def _redraw(
        self, result: Plate, subject: Subject, probe: Probe | None, background: Plate | None, request: Request
    ) -> Plate:
        if background and not request.raw:
            background = covering(background, result.size)
        if probe and request.checkpoint is not None:
            (picture,), shown = self._draw_trained(subject, probe, request)
        else:
            light = _light(probe, background, request)
            (picture,), shown = self._draw(request.chosen_model, subject, [light], request.prompt, request, request.raw)
        if request.raw:
            return replace(result, pixels=truncated(picture).numpy())
        change, plate = Change.between(subject, shown, srgb_to_linear(picture)), subject.plate
        if not (background or request.cutout):
            background = Plate(np.array(stretch(to_image(to_bytes(picture)), result.size)), result.photo)
        behind = backdrop(result, background) if background and not request.cutout else None
        fill(result, subject.matte, lambda rows: change.applied(plate.decode(plate.pixels[rows]), rows), behind)
        return result

    def _shade(self, result: Plate, subject: Subject, probe: Probe, background: Plate | None, request: Request) -> None:
        passes = read_passes(subject, request.normals, request.albedo)
        subject = self._matted(passes.subject, request.matte)
        normals, albedo = self.surfaces(passes, request.seed)
        radiance, size = probe.tensor * request.strength, result.size
        colours: Rows = albedo.__getitem__
        if passes.albedo is None:  # an estimate is small and soft, so it takes the photo's detail
            change = Change.between(subject, stretch(subject.image, (albedo.shape[1], len(albedo))), albedo)
            colours = lambda rows: change.applied(subject.plate.rec709(rows), rows).clamp_(max=1)  # noqa: E731
        fov = request.fov or result.photo.fov_degrees
        camera = Camera(fov or probe.camera.fov_degrees, size[0] / size[1])
        rays = camera.rays(pixel_centres(*fitted_size(*size, min(max(size), 1024))[::-1]))
        shader = Shader(radiance, request)

        def lit(rows: slice) -> Tensor:
            views = -F.normalize(enlarged(rays, size, rows), dim=-1) if fov else None
            return shader(F.normalize(enlarged(normals, size, rows), dim=-1), colours(rows), views)

        behind = covering(background, size).rec709 if background else partial(enlarged, lookup(radiance, rays), size)
        fill(result, subject.matte, lit, None if request.cutout else behind)


def relight(subject: PhotoSource, prompt: str | None = "", output: Output = None, **options: Any) -> Plate:
    """One call of a `Relighter`, with its keywords too. For several pictures, keep one, which loads its models once."""
    return _relighter(options)(subject, prompt, output, **options)


def normals(subject: PhotoSource, prompt: str | None = "", output: Output = None, **options: Any) -> Plate:
    """One call of `Relighter.normals`, with the `Relighter`'s keywords too."""
    return _relighter(options).normals(subject, prompt, output, **options)


def _relighter(options: dict[str, Any]) -> Relighter:
    return Relighter(**{name: options.pop(name) for name in ("device", "models", "base", "compile") if name in options})


def _shown(subject: Subject, raw: bool, lift: int = 0) -> "Picture":
    return cache(partial(cover if raw else stretch, over_grey(subject.image, subject.matte, lift)))


def _light(probe: Probe | None, background: Plate | None, request: Request) -> "Picture | Side | None":
    """As the published weights take it."""
    if probe:
        return partial(stretch, glow(probe.tensor, request.strength))
    return partial(cover if request.raw else stretch, background.srgb_image()) if background else request.light


def _is_auto(matte: PhotoSource | None) -> bool:
    return label(matte, "") == "auto"


def _four(subject: Subject, sources: Sequence[PhotoSource]) -> Tensor:
    require(len(sources) == len(SIDES), f"--lit takes four pictures, lit from the {', '.join(SIDES)}")
    pictures = [to_tensor(read_subject(source).image) for source in sources]
    for source, side, picture in zip(sources, SIDES, pictures, strict=True):
        subject.check_fits(picture, label(source, f"the picture lit from the {side}"))
    return torch.stack(pictures) / 255
