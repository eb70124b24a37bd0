"""What the page sends. It holds all its own state, and names its files by their tickets on the shelf."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from chromeball.probe.edits import Edits, Pair


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Dropped(_Request):
    file: str


class Lit(_Request):
    """A photo, its estimate, and the corrections so far."""

    photo: str
    probe: str
    edits: Edits


class Thing(_Request):
    kind: Literal["balls", "chrome", "grey", "glass", "mesh"]
    mesh: str | None = None
    up: Literal["y", "z"] = "y"


class Placed(Thing):
    at: Pair | None = None
    size: float | None = None
    spin: float = 0.0
    plane: bool = False
    holdout: str | None = None


class Composite(_Request):
    light: Lit
    object: Placed
    passes: bool = False


class Export(_Request):
    light: Lit
    to: str


class RelightChoices(_Request):
    method: Literal["ic-light", "physical"]
    prompt: str | None = None
    light: str | None = None
    seed: int | None = None
    steps: int | None = None
    size: str | float | None = None
    at: Pair | None = None
    turn: float | None = None
    cutout: bool | None = None
    roughness: float | None = None
    metallic: float | None = None

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class Relighting(_Request):
    subject: str
    files: dict[Literal["probe", "background", "normals", "albedo"], str]
    choices: RelightChoices
    light: Lit | None = None
    """In place of a probe's file."""
