"""The options of relighting, for the API and the command line alike. Imports nothing heavy."""

import re
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from chromeball.checks import use_plain_numbers
from chromeball.errors import require, require_text
from chromeball.estimators.settings import check_fov, check_ranges
from chromeball.progress import log

Side = Literal["left", "right", "top", "bottom"]
Model = Literal["fc", "fcon", "fbc"]
MethodName = Literal["ic-light", "physical"]
Size = tuple[int, int]
LONGEST_SIDE = 2048
"""Of either pass."""


@dataclass(frozen=True, kw_only=True)
class ICLightSettings:
    """IC-Light's two passes. The defaults are the authors'."""

    size: str | Size | None = None
    """WxH of the first pass, in multiples of 8. By default as many pixels as 512x640, in the subject's shape."""
    seed: int = 12345
    """The same seed draws the same noise on any device."""
    steps: int | None = None
    """Of each pass. By default 25, or 20 with fbc, or 28 with a Flux checkpoint."""
    guidance: float | None = None
    """The classifier-free guidance scale. By default 2, or 7 with fbc."""
    added_prompt: str = "best quality"
    """Follows the prompt."""
    negative_prompt: str = "lowres, bad anatomy, bad hands, cropped, worst quality"
    """The prompt of the unguided branch."""
    lowres_denoise: float = 0.9
    """How far the first pass may depart from the gradient that stands for --light."""
    highres_scale: float = 1.5
    """The second pass's size over the first's."""
    highres_denoise: float = 0.5
    """How far the second pass may depart from the first."""

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        check_ranges(self, {"seed": (0, 2**62), "highres_scale": (1.0, 3.0)})
        check_ranges(self, dict.fromkeys(("lowres_denoise", "highres_denoise"), (0.1, 1.0)))
        check_ranges(self, {"steps": (1, 200), "guidance": (0.0, 100.0)}, optional=True)
        require_text(added_prompt=self.added_prompt, negative_prompt=self.negative_prompt)
        self.sizes(1.0)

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

    def trained_size(self, aspect: float, side: int, multiple: int) -> Size:
        """Of the one pass of a model that was trained on squares of this side: by default, as many pixels."""
        wanted = self.sizes(aspect)[0] if self.size else (side * aspect**0.5, side / aspect**0.5)
        width, height = (_rounded(min(each, LONGEST_SIDE), multiple) for each in wanted)
        return width, height


@dataclass(frozen=True, kw_only=True)
class Material:
    """As Blender's Principled BSDF names them."""

    roughness: float = 0.5
    """From 0.1 to 1. GGX's alpha is its square."""
    specular: float = 0.5
    """0.5 reflects 4% head-on, like skin or plastic; 0 is Lambertian."""
    metallic: float = 0.0
    """At 1, the albedo colours the reflection and nothing is diffuse."""

    def __post_init__(self) -> None:
        check_ranges(self, {"roughness": (0.1, 1.0), "specular": (0.0, 1.0), "metallic": (0.0, 1.0)})


@dataclass(frozen=True, kw_only=True)
class _Inputs:
    """A picture is a path, a Pillow image or an array, and a probe is a `Probe` or a path."""

    method: MethodName = "ic-light"
    """`physical` shades normals and albedo under a probe, with no diffusion."""
    prompt: str = ""
    """The subject and its light, such as "a vase, sunshine from a window". It may be long, or empty."""
    light: Side | None = None
    """The side that the light comes from. By default the prompt decides."""
    background: Any = None
    """A picture to stand the subject in. Without a probe, it also gives the light."""
    probe: Any = None
    """The light, as a probe or any 2:1 HDR panorama."""
    checkpoint: Any = None
    """A folder that `train relight` wrote. Its model takes IC-Light's place, and reads the probe's map itself."""
    turn: float = 0.0
    """Degrees to turn the probe to the right."""
    strength: float = 1.0
    """A factor on the probe."""
    matte: Any = None
    """A picture that is white on the subject, or auto for the model's."""
    cutout: bool = False
    """Keep the matte as alpha, with no background."""
    raw: bool = False
    """IC-Light's own picture, at the second pass's size."""
    model: Model | None = None
    """By default fbc with a background or a probe, and else fc. fcon is fc trained with offset noise."""
    normals: Any = None
    """For `physical`: a normal pass in the camera's space. By default, Marigold's."""
    albedo: Any = None
    """For `physical`: an albedo pass. By default, Marigold's."""
    fov: float | None = None
    """For `physical`: degrees across the longer side. By default from EXIF; else the subject is far away."""


@dataclass(frozen=True, kw_only=True)
class RelightSettings(Material, ICLightSettings, _Inputs):
    """All the options of one relighting."""

    def __post_init__(self) -> None:
        ICLightSettings.__post_init__(self)
        Material.__post_init__(self)
        check_fov(self.fov)
        require_text(prompt=self.prompt)
        require(0 < self.strength <= 1e6, f"--strength must be above 0, and a million at most, not {self.strength}")
        for name, kind in (("method", MethodName), ("light", Side), ("model", Model)):
            value, choices = getattr(self, name), get_args(kind)
            require(value in (None, *choices), f"--{name} is one of {', '.join(choices)}, not {value!r}")
        require(not (self.raw and self.cutout), "--raw is the model's own opaque picture; leave out it or --cutout")
        require(not (self.light and self._pictured), "give the light once: --light, or else --background or --probe")
        if self.method == "physical":
            self._check_physical()
        else:
            self._check_redrawing()
        ignored = [name for name in sorted(self._unused()) if getattr(self, name) != getattr(RelightSettings, name)]
        if ignored:
            log.warning("these have no effect here: %s", ", ".join(f"--{name.replace('_', '-')}" for name in ignored))

    @property
    def chosen_model(self) -> Model:
        return self.model or ("fbc" if self._pictured else "fc")

    @property
    def _pictured(self) -> bool:
        return self.background is not None or self.probe is not None

    def _check_physical(self) -> None:
        require(self.probe is not None, "--method physical needs the light as --probe FILE")
        require(not self.raw, "--raw is for IC-Light; leave it out with --method physical")
        require(self.checkpoint is None, "--method physical runs no relighter; leave out it or --checkpoint")

    def _check_redrawing(self) -> None:
        require(self.normals is None and self.albedo is None, "--normals and --albedo need --method physical")
        require(self.checkpoint is None or self.probe is not None, "--checkpoint needs the light as --probe FILE")
        require(self.checkpoint is None or not self.model, "name the model once: --checkpoint or --model")
        require(self.model != "fbc" or self._pictured or self.light, "fbc needs --background, --probe or --light")
        require(self.chosen_model == "fbc" or not self._pictured, "only fbc takes --background or --probe")

    def _unused(self) -> set[str]:
        """The names of the options that the chosen method does not read."""
        of_ic_light = {"prompt", "model", *(field.name for field in fields(ICLightSettings))}
        of_shading = {"fov", *(field.name for field in fields(Material))}
        if self.method == "physical":
            return of_ic_light - {"seed"}
        if self.checkpoint is not None:
            return of_shading | (of_ic_light - {"size", "seed", "steps"})
        return of_shading | {"turn", "strength"} if self.probe is None else of_shading


def _parse_size(size: str | Size) -> Size:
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
