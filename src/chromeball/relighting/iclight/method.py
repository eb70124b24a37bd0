"""IC-Light as a way of relighting: a prompt, a side, a background or a probe gives the light."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from PIL import Image
from torch import Tensor

from chromeball.files.plates import Plate
from chromeball.files.subjects import Subject
from chromeball.models.table import Checkpoint, ic_light_checkpoints
from chromeball.progress import log
from chromeball.relighting.composite import covering
from chromeball.relighting.conditions import Picture, cover, glow, stretch
from chromeball.relighting.method import RelightInputs
from chromeball.relighting.redrawing import ModelSlot, apply_redrawing, shown_subject
from chromeball.relighting.settings import ICLightSettings, Model, RelightSettings, Side

if TYPE_CHECKING:
    from chromeball.relighting.iclight.model import ICLight


class ICLightMethod:
    def __init__(self, slot: ModelSlot, models: Path | None, base: str | None, compile: bool) -> None:
        self.slot, self.models, self.base, self.compile = slot, models, base, compile

    def checkpoints(self, settings: RelightSettings) -> list[Checkpoint]:
        return ic_light_checkpoints(settings.chosen_model, self.base)

    def relight(self, inputs: RelightInputs, settings: RelightSettings, result: Plate) -> Plate:
        background = inputs.background
        if background and not settings.raw:
            background = covering(background, result.size)
        light = cast("Picture | Side | None", settings.light)  # the settings refuse front and back
        if inputs.probe:
            light = partial(stretch, glow(inputs.probe.tensor, settings.strength))
        elif background:
            light = partial(cover if settings.raw else stretch, background.srgb_image())
        model, subject = settings.chosen_model, inputs.subject
        (redrawn,), shown = self.draw(model, subject, [light], settings.prompt, settings, settings.raw)
        return apply_redrawing(result, subject, shown, redrawn, background, settings)

    def draw(
        self,
        model: Model,
        subject: Subject,
        lights: Sequence[Picture | Side | None],
        prompt: str,
        settings: ICLightSettings,
        raw: bool,
        lift: int = 0,
    ) -> tuple[Tensor, Image.Image]:
        """A picture under each light, in display values, and the subject as the second pass saw it."""
        shown = shown_subject(subject, raw, lift)
        aspect = subject.plate.photo.aspect
        first, second = settings.sizes(aspect)
        stretching = first[0] / first[1] / aspect
        if not raw and not 0.8 < stretching < 1.25:
            log.warning("the first pass, %dx%d, has another shape than the subject, which is stretched to it", *first)
        with self.slot.explain_out_of_memory():
            pictures = self.load(model)(shown, lights, prompt, (first, second), settings)
        return pictures.cpu(), shown(second)

    def load(self, model: Model) -> "ICLight":
        from chromeball.relighting.iclight.model import ICLight  # diffusers takes seconds to import

        load = partial(ICLight, model, self.slot.device, self.models, self.base, self.compile)
        return self.slot.get(f"IC-Light {model}", load)
