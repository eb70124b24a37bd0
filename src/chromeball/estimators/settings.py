"""Every option of an estimator, for the API and the command line alike. Imports nothing heavy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, get_args

from chromeball.checks import changed_fields, check_ranges, require_text, use_plain_numbers
from chromeball.errors import require

if TYPE_CHECKING:
    from chromeball.files.inputs import PhotoSource

Method = Literal["auto", "instant", "turbo", "single", "iterative", "turbo-sdedit", "turbo-pred", "shading"]
REDRAWING_METHODS = ("iterative", "turbo-sdedit", "turbo-pred")
"""Those that paint over an earlier ball, as strongly as `strength` says."""
CENTRE = (0.5, 0.5)
"""The ball's default position, in shares of the photo's width and height."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of an estimator. `Estimator` and `estimate` take each field as a keyword.

    The painting methods are `turbo`, `single`, `iterative`, `turbo-sdedit` and `turbo-pred`. They paint a
    chrome ball into the photo with SDXL, and the fields from `fast` on are theirs alone.
    """

    method: Method = "auto"
    """The method that estimates the light. `auto` takes `turbo` on a CUDA GPU with 7 GB free, and else `instant`."""
    seed: int = 0
    """The seed of the noise in the painting methods and in Marigold. `instant` draws no noise."""
    width: int = 512
    """The width of the map in texels. Its height is half that."""
    finish: bool = True
    """Restore the sun, allow for perspective, and match the photo. Without this, the map is DiffusionLight's."""
    exif_sun: bool = True
    """Let the place, time and heading in a photo's EXIF correct the direction of its sun."""
    device: str | None = None
    """The device that runs the models: cpu, cuda, cuda:N or mps. By default, the best one available."""
    models: Path | None = None
    """A folder of models in OWNER/NAME subfolders, which are used in place of downloads."""
    head: Path | None = None
    """A head from `chromeball train instant`, to use in place of the shipped one.
    It also guides the finish step of the painting methods.
    """
    normals: Any = None
    """The photo's normal pass in the camera's space, for `shading`. By default, Marigold estimates it."""
    albedo: Any = None
    """The photo's albedo pass, for `shading`. By default, Marigold estimates it."""
    fast: bool = False
    """Denoise only a window around the ball. This is an approximation, whose cost `chromeball verify` measures."""
    ev: Sequence[float] = (0.0, -2.5, -5.0)
    """The exposures at which to paint the ball, in stops."""
    steps: int = 30
    """The number of denoising steps for each ball."""
    guidance: float = 5.0
    """The classifier-free guidance scale."""
    prompt: str = "a perfect mirrored reflective chrome ball sphere"
    """The prompt that describes the ball at EV 0."""
    dark_prompt: str = "a perfect black dark mirrored reflective chrome ball sphere"
    """The prompt that describes the ball at EV -5. Other exposures blend it with the prompt at EV 0."""
    negative_prompt: str = "matte, diffuse, flat, dull"
    """The prompt that guidance steers away from."""
    base: str | None = None
    """An SDXL checkpoint to use in place of the published one, as a hub id or a folder in diffusers' layout."""
    controlnet: str | None = None
    """A depth ControlNet to use in place of the published one, as a hub id or a folder."""
    control_scale: float = 0.5
    """The weight of the depth ControlNet."""
    turbo_lora: str | None = None
    """A Turbo LoRA to use in place of the published one, as a file, a folder or a hub id."""
    turbo_lora_scale: float = 1.0
    """The weight of the Turbo LoRA. Zero leaves it out."""
    exposure_lora: str | None = None
    """An Exposure LoRA to use in place of the published one, as a file, a folder or a hub id."""
    exposure_lora_scale: float = 0.75
    """The weight of the Exposure LoRA. Zero leaves it out."""
    swap_timestep: int = 800
    """The timestep, counted down from 1000, at which the Exposure LoRA takes over from the Turbo LoRA."""
    canvas: int = 1024
    """The side in pixels of the square that the ball is painted on. The published LoRAs need 1024."""
    ball_size: int | None = None
    """The ball's diameter in pixels. By default, a quarter of the canvas."""
    rounds: int = 2
    """The number of rounds in which `iterative` paints balls and takes their median."""
    balls_per_round: int = 30
    """The number of balls that `iterative` paints in each round, for each exposure."""
    strength: float = 0.8
    """The share of the denoising steps, from 0 to 1, that paint over an earlier ball or a median."""
    refreshes: int = 6
    """The number of steps in which --fast still denoises the whole canvas, for each ball."""
    separate_contexts: bool = False
    """Give each exposure its own surroundings under --fast. This is slower, and nearer to the exact result."""
    compile: bool | None = None
    """Compile the models. By default they are compiled on CUDA, when the job is long enough to repay it."""

    def __post_init__(self) -> None:
        self._convert()
        require(
            self.method in get_args(Method), f"unknown method {self.method!r}; use one of {', '.join(get_args(Method))}"
        )
        require(
            self.method == "shading" or (self.normals is None and self.albedo is None),
            "--normals and --albedo need --method shading",
        )
        require_text(prompt=self.prompt, dark_prompt=self.dark_prompt, negative_prompt=self.negative_prompt)
        check_exposures(self.ev)
        check_width(self.width)
        check_ranges(self, _RANGES)
        require(self.canvas % 32 == 0, f"--canvas must be a multiple of 32, not {self.canvas}")
        require(
            16 <= self.diameter <= self.canvas, f"--ball-size must be from 16 to {self.canvas}, not {self.diameter}"
        )
        if self.method in REDRAWING_METHODS:
            require(
                self.steps * self.strength + 1e-9 >= 1,
                f"--strength {self.strength:g} leaves none of the {self.steps} steps",
            )
        if self.method == "turbo-pred":
            first = 1000 // (self.steps + 1) * self.steps + 1
            require(
                self.swap_timestep <= first, f"--swap-timestep must be at most {first}, where {self.steps} steps start"
            )

    @property
    def diameter(self) -> int:
        """The ball's diameter in pixels of the canvas."""
        return self.canvas // 4 if self.ball_size is None else self.ball_size

    @property
    def paints(self) -> bool:
        """Whether the method paints a chrome ball."""
        return self.method not in _UNPAINTED

    @property
    def takes_batches(self) -> bool:
        """Whether the method can work on several photos at once."""
        return self.method in ("instant", "turbo", "single")

    def changed(self) -> list[str]:
        """The names of the fields that are not at their defaults."""
        return changed_fields(self)

    def used(self) -> set[str]:
        """The names of the fields that the method reads."""
        unused = set(_PASSES)
        unused |= set() if self.finish and self.head else {"head"}
        unused |= set() if self.fast else {"refreshes", "separate_contexts"}
        unused |= set() if self.method == "iterative" else {"rounds", "balls_per_round"}
        unused |= {"strength"} if self.method in ("turbo", "single") else set()
        unused |= set() if self.method.startswith("turbo") else {"turbo_lora", "turbo_lora_scale", "swap_timestep"}
        return _UNPAINTED.get(self.method) or {field.name for field in fields(self)} - unused

    def recorded(self) -> dict[str, Any]:
        """The fields that shape the map, as JSON values. A file or folder is named without its path."""
        names = self.used() - {"method", "seed", "device", "models", "compile"}
        names -= {"exif_sun"} if self.exif_sun else set()
        values = {name: getattr(self, name) for name in sorted(names)}
        for name in values.keys() & _PASSES:
            if values[name] is not None:
                values[name] = Path(values[name]).name if isinstance(values[name], str | Path) else "given"
        for name in values.keys() & {"head", *_SOURCES}:
            if values[name] is not None and Path(values[name]).exists():
                values[name] = Path(values[name]).resolve().name
        return values | {"ev": list(self.ev), "ball_size": self.diameter} if self.paints else values

    def own_files(self) -> dict[str, Path]:
        """The weights and passes that the user gave as files or folders."""
        given = {name: getattr(self, name) for name in ("head", *_SOURCES, *_PASSES)}
        paths = {name: Path(value) for name, value in given.items() if isinstance(value, str | Path)}
        return {name: path for name, path in paths.items() if path.exists()}

    def absolute(self) -> "Settings":
        """A copy with absolute paths, for a process with another working folder."""
        paths: dict[str, Any] = {name: path.absolute() for name, path in self.own_files().items()}
        return replace(self, **paths, models=self.models and self.models.absolute())

    def _convert(self) -> None:
        """The API takes strings for paths and the reverse, NumPy's numbers, and one number for a list of them."""
        use_plain_numbers(self)
        converted: dict[str, Any] = {
            "ev": tuple(map(float, [self.ev] if isinstance(self.ev, int | float) else self.ev))
        }
        for names, kind in ((("models", "head"), Path), (("device", *_SOURCES), str)):
            converted |= {name: kind(value) for name in names if (value := getattr(self, name)) is not None}
        for name, value in converted.items():
            object.__setattr__(self, name, value)


class EstimatorOptions(TypedDict, total=False):
    """The keywords of `Estimator`, and of whatever makes one. `Settings` explains them and holds their defaults."""

    seed: int
    width: int
    finish: bool
    exif_sun: bool
    device: str | None
    models: str | Path | None
    head: str | Path | None
    normals: "PhotoSource | None"
    albedo: "PhotoSource | None"
    fast: bool
    ev: float | Sequence[float]
    steps: int
    guidance: float
    prompt: str
    dark_prompt: str
    negative_prompt: str
    base: str | Path | None
    controlnet: str | Path | None
    control_scale: float
    turbo_lora: str | Path | None
    turbo_lora_scale: float
    exposure_lora: str | Path | None
    exposure_lora_scale: float
    swap_timestep: int
    canvas: int
    ball_size: int | None
    rounds: int
    balls_per_round: int
    strength: float
    refreshes: int
    separate_contexts: bool
    compile: bool | None


_PASSES = ("normals", "albedo")
_COMMON = ("method", "seed", "width", "device", "models")
_UNPAINTED = {"instant": {*_COMMON, "finish", "exif_sun", "head"}, "shading": {*_COMMON, *_PASSES}}
_SOURCES = ("base", "controlnet", "turbo_lora", "exposure_lora")
_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**62),
    "steps": (1, 500),
    "guidance": (0.0, 100.0),
    "control_scale": (0.0, 10.0),
    "turbo_lora_scale": (0.0, 10.0),
    "exposure_lora_scale": (0.0, 10.0),
    "swap_timestep": (0, 1000),
    "canvas": (64, 2048),
    "rounds": (1, 100),
    "balls_per_round": (1, 1000),
    "strength": (0.0, 1.0),
    "refreshes": (1, 500),
}


def ball_label(ev: float) -> str:
    return f"ev{ev + 0:g}"


def check_exposures(evs: Sequence[float]) -> None:
    require(len(evs), "--ev needs at least one exposure")
    require(
        all(math.isfinite(ev) and abs(ev) <= 30 for ev in evs), f"--ev must lie within 30 stops of 0, not {list(evs)}"
    )
    require(len(set(evs)) == len(evs), f"--ev repeats an exposure: {list(evs)}")


def check_fov(degrees: float | None) -> None:
    require(degrees is None or 1 <= degrees <= 170, f"--fov must be from 1 to 170 degrees, not {degrees}")


def check_position(position: Sequence[float]) -> tuple[float, float]:
    require(
        len(position) == 2 and all(0 <= share <= 1 for share in position),
        f"the position {tuple(position)} is outside the picture; give shares of its width and height, from 0 to 1",
    )
    return float(position[0]), float(position[1])


def check_width(width: int) -> None:
    require(
        isinstance(width, Integral) and 16 <= width <= 8192 and width % 2 == 0,
        f"--width must be even, from 16 to 8192, not {width!r}",
    )
