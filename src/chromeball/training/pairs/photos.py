"""Pairs from photos in the wild: the photo is the target, its light is estimated, and its other picture is made up."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from chromeball.errors import ChromeballError, explain_out_of_memory
from chromeball.estimators.estimator import Estimator
from chromeball.estimators.settings import CENTRE, Settings
from chromeball.estimators.shading import SIDE, Shaded, ShadingEngine
from chromeball.files.photos import check_not_panorama
from chromeball.files.pictures import to_image, to_tensor
from chromeball.files.subjects import read_subject
from chromeball.light.colour import linear_to_srgb, srgb_to_linear, to_bytes
from chromeball.light.frame import resize
from chromeball.models.devices import choose_device
from chromeball.models.fetch import fetch
from chromeball.models.marigold import Target
from chromeball.models.matte import Matting, matte_checkpoints
from chromeball.models.surfaces import Passes, read_passes
from chromeball.relighting.conditions import over_grey
from chromeball.relighting.trained.maps import conditioning_map
from chromeball.training.pairs.degrade import ALBEDOS, degrade
from chromeball.training.pairs.frames import shown, square_field, square_mask, square_picture
from chromeball.training.pairs.layout import Files
from chromeball.training.pairs.needs import Needs, uses_ball
from chromeball.training.pairs.settings import Pairing
from chromeball.training.pairs.shadows import Shadows
from chromeball.training.pairs.smoothing import WEIGHT, l0_smooth, l1_flatten
from chromeball.training.samples import Sample

_SMALLEST_POOL = 8


class ModelError(ChromeballError):
    """It would befall every photo, so it is no reason to skip one."""


class Survey(NamedTuple):
    files: Files
    passes: Passes
    """With normals and a matte."""
    mask: Tensor
    radiance: Tensor
    """In the units of the photo's linear sRGB."""


class Photos:
    """Loads each model when a photo first needs it."""

    def __init__(self, pairing: Pairing, ball: Settings, shadows: Sequence[Path], needs: Needs) -> None:
        self.pairing, self.ball, self.shadows, self.needs = pairing, ball, Shadows(shadows), needs
        self.has_fetched = False
        self.device = choose_device(ball.device)
        self.shading = ShadingEngine(Settings(method="shading", width=2 * SIDE, models=ball.models), self.device)
        self.lights: dict[str, Tensor | None] = {}

    @cached_property
    def estimator(self) -> Estimator:
        return Estimator(**vars(replace(self.ball, device=str(self.device))))

    @cached_property
    def matting(self) -> Matting:
        return Matting(self.ball.models)

    def survey(self, files: Files) -> Survey:
        subject = read_subject(files.picture, files.beside.get("mask"))
        check_not_panorama(subject.plate.photo, files.picture, "crop it a little")
        subject, normals, albedo = read_passes(subject, files.beside.get("normals"), files.beside.get("albedo"))
        needs_matte = subject.found is None and bool(subject.matte.min() == 1)
        self._fetch_once(needs_matte)
        if needs_matte:
            with _models():
                matte = self.matting(subject.image)
            subject = subject.within(matte, subject.name)
        mask, passes = square_mask(subject, self.pairing.size), Passes(subject, normals, albedo)
        passes = passes._replace(normals=self._pass(passes, "normals"))
        if (radiance := self.lights.get(files.name)) is None:
            estimate = self._ball if uses_ball(files, self.pairing, self.ball) else self._shaded
            radiance = self.lights[files.name] = estimate(passes)
        return Survey(files, passes, mask, radiance)

    def samples(self, survey: Survey, block: Sequence[Files], rng: random.Random) -> Iterator[Sample]:
        """The random maps are those of the photos in `block`: mostly earlier ones, which are known already."""
        subject, size = survey.passes.subject, self.pairing.size
        self.lights = {files.name: self.lights[files.name] for files in block if files.name in self.lights}
        light_pool = block[: max(block.index(survey.files) + 1, _SMALLEST_POOL)]
        assert survey.passes.normals is not None
        normals = F.normalize(square_field(survey.passes.normals, size), dim=-1)
        target = square_picture(shown(subject), size)
        light = conditioning_map(survey.radiance)
        albedo = cache(partial(self._albedo, survey.passes))
        matte = survey.mask / 255
        random_light = partial(self._random_light, light_pool, rng)
        random_shadow = partial(self.shadows, size, rng)
        for _ in range(self.pairing.repeats):
            choice = rng.choices(list(ALBEDOS), list(ALBEDOS.values()))[0]
            linear = degrade(albedo(choice), normals, matte, random_light, random_shadow, rng)
            method = self.ball.method if uses_ball(survey.files, self.pairing, self.ball) else "normals"
            yield {
                "target.png": target,
                "degraded.png": to_tensor(over_grey(to_image(to_bytes(linear_to_srgb(linear))), matte)),
                "mask.png": survey.mask,
                "map.npy": light,
                "json": {"kind": "photo", "map": method, "albedo": choice},
            }

    def _fetch_once(self, needs_matte: bool) -> None:
        """All of the job's downloads, in one go."""
        if not self.has_fetched:
            with _models():
                matte = matte_checkpoints() if needs_matte or self.needs.matte else []
                fetch([*matte, *self.needs.checkpoints], self.ball.models)
            self.has_fetched = True

    def _pass(self, passes: Passes, name: Target) -> Tensor:
        if (own := getattr(passes, name)) is not None:
            return own
        with _models():
            return self.shading.surfaces.marigold(name)(passes.subject.image, self.ball.seed)

    def _ball(self, passes: Passes) -> Tensor:
        with _models():
            estimator = self.estimator
        photo = estimator.read(shown(passes.subject), fov=passes.subject.plate.photo.fov_degrees)
        with _models():
            return resize(estimator.probe(photo, job=self.needs.photos).tensor, SIDE)

    def _shaded(self, passes: Passes) -> Tensor:
        """Always over the learned albedo: the other choices keep most of the shading, and would leave a flat map."""
        photo = passes.subject.plate.photo
        shaded = Shaded(**vars(photo), passes=passes._replace(albedo=self._pass(passes, "albedo")))
        return self.shading.predict([shaded], [CENTRE])[0].radiance

    def _random_light(self, light_pool: Sequence[Files], rng: random.Random) -> Tensor:
        while True:  # it ends, since the photo that asks is in the pool
            files = rng.choice(light_pool)
            if files.name not in self.lights:
                try:
                    self.survey(files)
                except ModelError:
                    raise
                except ChromeballError:  # it is named when its own turn comes
                    self.lights[files.name] = None
            if (radiance := self.lights[files.name]) is not None:
                return radiance

    def _albedo(self, passes: Passes, choice: str) -> Tensor:
        subject, size = passes.subject, self.pairing.size
        if choice == "learned" and passes.albedo is None:
            return square_field(self._pass(passes, "albedo"), size)
        inside = (subject.matte > 0)[..., None].float()  # beyond it, a render is black, which would darken its edge
        colours = self._pass(passes, "albedo") if choice == "learned" else to_tensor(subject.image) / 255
        colours = square_field(colours * inside, size) / square_field(inside, size).clamp(min=1e-6)
        if choice in ("l0", "l1"):
            smooth = l0_smooth if choice == "l0" else l1_flatten
            device = self.device if self.device.type == "cuda" else "cpu"
            colours = smooth(colours.to(device), WEIGHT * size / 512).cpu()
        return colours if choice == "learned" else srgb_to_linear(colours)


@contextmanager
def _models() -> Iterator[None]:
    try:
        with explain_out_of_memory("close other programs that use the device, or give --method instant"):
            yield
    except ChromeballError as error:
        raise ModelError(*error.args) from error
