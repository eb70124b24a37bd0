"""The options of relighting, for the API and the command line alike. Imports nothing heavy."""

import re
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args

from chromeball.checks import changed_fields, check_ranges, finite_tuple, flag, require_text, use_plain_numbers
from chromeball.errors import require
from chromeball.estimators.settings import check_fov
from chromeball.progress import log

Side = Literal["left", "right", "top", "bottom"]
AnySide = Literal[Side, "front", "back"]
Model = Literal["fc", "fcon", "fbc"]
MethodName = Literal["auto", "ic-light", "physical"]
SurfaceModel = Literal["scene", "marigold"]
Size = tuple[int, int]
LONGEST_SIDE = 2048
"""Of either pass."""


@dataclass(frozen=True, kw_only=True)
class ICLightSettings:
    """The options of IC-Light's two passes. The defaults are the authors'."""

    size: str | float | Size | None = None
    """The size of IC-Light's first pass in pixels, as WxH in multiples of 8.
    By default it has the subject's shape, and as many pixels as 512x640. For `physical`, give one number:
    the subject's longer side in metres, as it stands in the background.
    """
    seed: int = 12345
    """The seed of the noise. The same seed draws the same noise on any device."""
    steps: int | None = None
    """The number of denoising steps in each pass. By default 25, or 20 with fbc, or 28 with a Flux checkpoint."""
    guidance: float | None = None
    """The classifier-free guidance scale. By default 2, or 7 with fbc."""
    added_prompt: str = "best quality"
    """The words that are added to the end of the prompt."""
    negative_prompt: str = "lowres, bad anatomy, bad hands, cropped, worst quality"
    """The prompt that guidance steers away from."""
    lowres_denoise: float = 0.9
    """How far the first pass may depart from the gradient that stands for --light, from 0.1 to 1."""
    highres_scale: float = 1.5
    """The size of the second pass, as a multiple of the first's."""
    highres_denoise: float = 0.5
    """How far the second pass may depart from the first, from 0.1 to 1."""

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        check_ranges(self, {"seed": (0, 2**62), "highres_scale": (1.0, 3.0)})
        check_ranges(self, dict.fromkeys(("lowres_denoise", "highres_denoise"), (0.1, 1.0)))
        check_ranges(self, {"steps": (1, 200), "guidance": (0.0, 100.0)}, optional=True)
        require_text(added_prompt=self.added_prompt, negative_prompt=self.negative_prompt)
        self._check_size()

    def sizes(self, aspect: float) -> tuple[Size, Size]:
        """Of both passes, for a subject of this width over height."""
        if self.size is None:
            longest = LONGEST_SIDE / self.highres_scale // 64 * 64
            width, height = (_rounded(min((512 * 640 * shape) ** 0.5, longest)) for shape in (aspect, 1 / aspect))
        else:
            width, height = _parse_size(self.size)
        second = _rounded(width * self.highres_scale), _rounded(height * self.highres_scale)
        require(
            max(second) <= LONGEST_SIDE,
            f"--size {width}x{height} takes the second pass past {LONGEST_SIDE} pixels; "
            "use a smaller one: the result has the subject's size anyway",
        )
        return (width, height), second

    def steps_with(self, model: Model) -> int:
        """Of each pass."""
        return self.steps or (20 if model == "fbc" else 25)

    def _check_size(self) -> None:
        self.sizes(1.0)

    def trained_size(self, aspect: float, side: int, multiple: int) -> Size:
        """Of the one pass of a model that was trained on squares of this side: by default, as many pixels."""
        wanted = self.sizes(aspect)[0] if self.size else (side * aspect**0.5, side / aspect**0.5)
        width, height = (_rounded(min(each, LONGEST_SIDE), multiple) for each in wanted)
        return width, height


@dataclass(frozen=True, kw_only=True)
class Material:
    """The subject's surface for `physical`, in the terms of Blender's Principled BSDF."""

    roughness: float = 0.5
    """The subject's roughness for `physical`, from 0.1 to 1. GGX's alpha is its square."""
    specular: float = 0.5
    """The subject's specular level for `physical`.
    At 0.5 it reflects 4% head-on, like skin or plastic, and at 0 it is Lambertian.
    """
    metallic: float = 0.0
    """How metallic the subject is, for `physical`. At 1 the albedo colours the reflection, and nothing is diffuse."""

    def __post_init__(self) -> None:
        check_ranges(self, {"roughness": (0.1, 1.0), "specular": (0.0, 1.0), "metallic": (0.0, 1.0)})


@dataclass(frozen=True, kw_only=True)
class _Inputs:
    """A picture is a path, a Pillow image or an array, and a probe is a `Probe` or a path."""

    method: MethodName = "auto"
    """The method that relights.
    `ic-light` redraws the subject, and `physical` computes its shading in seconds. `auto` takes `physical`
    on a CPU, unless there is a prompt or another of IC-Light's options.
    """
    prompt: str = ""
    """The subject and its light in words, such as "a vase, sunshine from a window". It may be long, or empty."""
    light: AnySide | None = None
    """The side that the light comes from. By default the prompt decides. Front and back need `physical`."""
    background: Any = None
    """A picture to stand the subject in. Without a probe, it also gives the light."""
    probe: Any = None
    """The light, as a probe or any 2:1 HDR panorama."""
    checkpoint: Any = None
    """A folder that `train relight` wrote. Its model takes IC-Light's place, and reads the probe's map itself."""
    turn: float = 0.0
    """The angle in degrees to turn the probe to the right by."""
    strength: float = 1.0
    """A factor on the probe's brightness."""
    matte: Any = None
    """A picture that is white on the subject, or `auto` to have a model find the subject."""
    cutout: bool | None = None
    """Keep the matte as alpha, with no background. By default, only `physical` does, for a picture with alpha."""
    raw: bool = False
    """Give IC-Light's own picture, at the size of its second pass."""
    model: Model | None = None
    """The IC-Light model to run.
    By default it is fbc with a background or a probe, and else fc. fcon is fc trained with offset noise.
    """
    normals: Any = None
    """The subject's normal pass in the camera's space, for `physical`. By default it is estimated."""
    albedo: Any = None
    """The subject's albedo pass, for `physical`. By default it is estimated."""
    surfaces: SurfaceModel = "scene"
    """The model that estimates normals and albedo for `physical`. `scene` is built in, and `marigold` is a download."""
    at: tuple[float, float] | None = None
    """The background's pixel, counted right and down, that `physical` stands the subject on.
    By default, open ground.
    """
    scale: float | None = None
    """A factor on the subject's size in pixels when `physical` stands it in a background, in place of --size."""
    fov: float | None = None
    """The field of view in degrees across the longer side, for `physical`.
    By default it is read from EXIF, or else the subject is taken to be far away.
    """


@dataclass(frozen=True, kw_only=True)
class RelightSettings(Material, ICLightSettings, _Inputs):
    """The options of one relighting. `relight` and `Relighter` take each field as a keyword."""

    def __post_init__(self) -> None:
        ICLightSettings.__post_init__(self)
        Material.__post_init__(self)
        check_fov(self.fov)
        require_text(prompt=self.prompt)
        require(0 < self.strength <= 1e6, f"--strength must be above 0, and a million at most, not {self.strength}")
        for name, kind in (("method", MethodName), ("light", AnySide), ("model", Model), ("surfaces", SurfaceModel)):
            value, choices = getattr(self, name), get_args(kind)
            require(value in (None, *choices), f"--{name} is one of {', '.join(choices)}, not {value!r}")
        require(not (self.raw and self.cutout), "--raw is the model's own opaque picture; leave out it or --cutout")
        require(not self.light or self.probe is None, "give the light once: --light or --probe")
        check_ranges(self, {"scale": (1e-4, 1e4)}, optional=True)
        require(self.scale is None or self.metres is None, "give the subject's size once: --size or --scale")
        if self.at is not None:
            object.__setattr__(self, "at", finite_tuple(self.at, 2, "--at"))
        if self.method == "auto":
            return  # `with_method` checks the rest
        if self.method == "physical":
            self._check_physical()
        else:
            self._check_redrawing()
        ignored = self._changed(self._unused()) + ["--size"] * (self.method == "physical" and self.has_pass_size)
        if ignored:
            log.warning("these have no effect here: %s", ", ".join(ignored))

    def with_method(self, prefer_physical: bool) -> "RelightSettings":
        """With `auto` settled. An option that only one method reads chooses that method."""
        if self.method != "auto":
            return self
        needs_physical = self._physical_options()
        needs_ic_light = self._changed({*_IC_LIGHT_OPTIONS, "raw", "checkpoint"}) or self.has_pass_size
        if needs_ic_light or not (prefer_physical or needs_physical):
            return replace(self, method="ic-light")
        return replace(self, method="physical", light=self.light or (None if self._pictured else "left"))

    @property
    def chosen_model(self) -> Model:
        return self.model or ("fbc" if self._pictured else "fc")

    @property
    def metres(self) -> float | None:
        """`size`, if it is one number."""
        with suppress(TypeError, ValueError):
            return float(self.size)  # type: ignore[arg-type]
        return None

    @property
    def has_pass_size(self) -> bool:
        return self.size is not None and self.metres is None

    @property
    def is_staged(self) -> bool:
        """Whether the subject is stood in the background, which keeps its size. Otherwise the subject keeps its own."""
        has_background = self.method == "physical" and self.background is not None and not self.cutout
        return has_background and (self.probe is None or self._is_placed)

    def estimates_surfaces_by(self, model: SurfaceModel) -> bool:
        return self.method == "physical" and self.surfaces == model and (self.normals is None or self.albedo is None)

    @property
    def _is_placed(self) -> bool:
        return (self.at, self.scale, self.metres) != (None, None, None)

    @property
    def _pictured(self) -> bool:
        return self.background is not None or self.probe is not None

    def _check_size(self) -> None:
        if self.metres is None:
            super()._check_size()
        else:
            require(0 < self.metres < 1e6, f"--size must be above 0 metres, and under a million, not {self.size}")

    def _changed(self, names: set[str]) -> list[str]:
        """Those that are not at their defaults, as flags."""
        return [flag(name) for name in sorted(names.intersection(changed_fields(self)))]

    def _physical_options(self) -> list[str]:
        """Those given that no other method takes."""
        flags = self._changed({"normals", "albedo", "surfaces", "at", "scale"})
        flags += [f"--light {self.light}"] if self.light in ("front", "back") else []
        flags += ["--light with --background"] if self.light and self.background is not None else []
        return flags + (["--size in metres"] if self.metres is not None else [])

    def _check_physical(self) -> None:
        require(self.light or self._pictured, "--method physical needs the light as --probe, --background or --light")
        require(not self._is_placed or self.is_staged, "--at, --size and --scale need --background, and no --cutout")
        require(not self.raw, "--raw is for IC-Light; leave it out with --method physical")
        require(self.checkpoint is None, "--method physical runs no relighter; leave out it or --checkpoint")

    def _check_redrawing(self) -> None:
        flags = self._physical_options()
        require(not flags, f"these need --method physical: {', '.join(flags)}")
        require(self.checkpoint is None or self.probe is not None, "--checkpoint needs the light as --probe FILE")
        require(self.checkpoint is None or not self.model, "name the model once: --checkpoint or --model")
        require(self.model != "fbc" or self._pictured or self.light, "fbc needs --background, --probe or --light")
        require(self.chosen_model == "fbc" or not self._pictured, "only fbc takes --background or --probe")

    def _unused(self) -> set[str]:
        """The names of the options that the chosen method does not read."""
        of_shading = {"fov", *(field.name for field in fields(Material))}
        if self.method == "physical":
            return _IC_LIGHT_OPTIONS - ({"seed"} if self.surfaces == "marigold" else set())
        if self.checkpoint is not None:
            return of_shading | (_IC_LIGHT_OPTIONS - {"seed", "steps"})
        return of_shading | {"turn", "strength"} if self.probe is None else of_shading


_IC_LIGHT_OPTIONS = {"prompt", "model", *(field.name for field in fields(ICLightSettings))} - {"size"}


def _parse_size(size: str | float | Size) -> Size:
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    found = re.fullmatch(r"(\d{1,6})[xX](\d{1,6})", text)
    width, height = map(int, found.groups()) if found else (0, 0)
    require(
        min(width, height) >= 64 and width % 8 == height % 8 == 0,
        f"--size takes WxH in multiples of 8 from 64, such as 512x640, not {text!r}",
    )
    return width, height


def _rounded(side: float, multiple: int = 64) -> int:
    """Halves go to even, as in the authors' code."""
    return multiple * max(round(side / multiple), 1)
