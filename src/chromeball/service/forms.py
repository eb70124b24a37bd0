"""The fields of each request. The corrections and relighting's options come from the library's own definitions."""

import re
from collections.abc import Callable, Collection
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from docstring_parser import parse_from_object
from fastapi import UploadFile
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model, model_validator

from chromeball.exports.export import TARGETS
from chromeball.probe.edits import EDIT_NAMES, Edits, Pair
from chromeball.relighting.settings import RelightSettings


def _pairs(text: str, count: int) -> Any:
    """One pair of numbers, or a tuple of several."""
    numbers = [float(word) for word in re.split(r"[,\s]+", text.strip())]
    if len(numbers) != 2 * count:
        raise ValueError(f"give {2 * count} numbers, such as {' '.join(['120,55'] * count)}")
    pairs: list[Pair] = list(zip(numbers[::2], numbers[1::2], strict=True))
    return pairs[0] if count == 1 else tuple(pairs)


OnePair = Annotated[str, AfterValidator(partial(_pairs, count=1))]
TwoPairs = Annotated[str, AfterValidator(partial(_pairs, count=2))]
ThreePairs = Annotated[str, AfterValidator(partial(_pairs, count=3))]


def _for_trying_out(schema: dict[str, Any]) -> None:
    """Has the documentation's page show the files first, and leave blank what it would fill with 0 or "string"."""
    properties = schema["properties"]
    for each in properties.values():
        if each.get("default") is None:
            each["examples"] = [[] if each.get("type") == "array" else ""]
    schema["properties"] = {name: properties[name] for name in schema.get("required", [])} | properties


class _Form(BaseModel):
    model_config = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, json_schema_extra=_for_trying_out
    )

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, values: Any) -> Any:
        """A browser's form sends its empty fields too."""
        return {name: value for name, value in values.items() if value not in ("", [""])}

    def given(self, keep: Callable[[str], bool] = lambda name: True) -> dict[str, Any]:
        """The fields that the client filled in, or that have a default here."""
        return {name: value for name, value in self if keep(name) and value not in (None, [])}

    def edits(self) -> dict[str, Any]:
        """They are checked here, so that a wrong one does not wait its turn."""
        return Edits.among(self.given()).given()


def _form_of(options: type, types: dict[str, Any], without: Collection[str] = ()) -> Any:
    """A dataclass's fields, all optional, with their docstrings. `types` replaces the types of some."""
    docstrings = [parse_from_object(each) for each in options.__mro__[:-1]]
    described = {param.arg_name: param.description for docstring in docstrings for param in docstring.params}
    members: dict[str, Any] = {
        each.name: (types.get(each.name, each.type), Field(None, description=described.get(each.name)))
        for each in fields(options)
        if each.name not in without
    }
    return create_model(options.__name__, __base__=_Form, **members)


_RELIGHT_FILES = [each.name for each in fields(RelightSettings) if each.type is Any]
if TYPE_CHECKING:

    class _EditsForm(_Form): ...

    class _RelightOptionsForm(_Form): ...

else:
    _EditsForm = _form_of(
        Edits,
        dict.fromkeys(EDIT_NAMES, float)
        | {
            "key": OnePair,
            "key_at": OnePair,
            "shadow": list[ThreePairs],
            "match_shadow": TwoPairs,
            "horizon": TwoPairs,
        },
    )
    _RelightOptionsForm = _form_of(
        RelightSettings,
        dict.fromkeys(_RELIGHT_FILES, UploadFile) | {"size": str, "at": OnePair},
        without=["checkpoint"],  # it names a folder
    )


class EstimateForm(_EditsForm):
    photo: UploadFile
    """A photo in any format that chromeball reads."""


class InfoForm(_Form):
    probe: UploadFile
    """A probe, or any 2:1 HDR panorama."""


class EditForm(_EditsForm, InfoForm):
    photo: UploadFile | None = None
    """The probe's photo. `match_shadow` needs it."""
    undo: bool = False
    """First take back the last edit."""
    reset: bool = False
    """First take back every edit."""


class ExportForm(_EditsForm, InfoForm):
    to: str = Field("json", json_schema_extra={"enum": list(TARGETS)})
    """The program or format."""
    photo: UploadFile | None = None
    """For the picture's size and the backdrop."""
    track: UploadFile | None = None
    """The track that came with a clip's probe, for a camera that moves."""
    up: Literal["y", "z"] = "y"
    """The up axis of a USD stage."""
    cube: bool = False
    """Also give the map as six cube faces."""
    width: int | None = Field(None, le=8192)
    """The map's width in texels. By default, the probe's own."""
    max_lights: int = 4
    """The most key lights to take out of the map."""
    transparent: bool = False
    """Set Blender to render on a transparent film."""


class InsertForm(EstimateForm):
    probe: UploadFile | None = None
    """The light. By default it is estimated from the photo."""
    object: Literal["balls", "chrome", "grey", "glass"] = "balls"
    """What to insert, if there is no mesh."""
    mesh: list[UploadFile] = Field(default_factory=list)
    """A GLB, glTF, OBJ, PLY or STL file. Repeat the field for its materials, buffers and textures."""
    at: OnePair | None = None
    """The pixel to stand on, as X,Y. By default, open ground."""
    size: float | None = None
    """The object's longest side in metres. By default it suits the picture."""
    spin: float = 0.0
    """Degrees to spin the object, anticlockwise from above."""
    up: Literal["y", "z"] = "y"
    """The mesh's up axis."""
    expose: bool | None = None
    """Match the light's brightness to the photo. By default, only if the probe was not made from it."""
    holdout: UploadFile | None = None
    """A mask that is white where the photo is in front of the object."""
    passes: bool = False
    """Answer with a ZIP of the picture and its layers as linear EXR."""
    clean: bool = False
    """Keep the object free of the photo's softness and grain."""
    plane: bool = False
    """Take the whole photo for bare ground."""
    quality: Literal["draft", "normal", "best"] = "normal"
    """How many rays to trace."""


class RelightForm(_RelightOptionsForm):
    subject: UploadFile
    """A picture of the subject, best with its matte as alpha."""
