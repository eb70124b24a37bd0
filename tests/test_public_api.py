"""The API reference is generated from these docstrings."""

import inspect
from dataclasses import fields, is_dataclass
from functools import cached_property

import docstring_parser
import pytest

import chromeball
from chromeball.batch.folders import Tally
from chromeball.evaluation.report import Report, Score
from chromeball.evaluation.verify import Verification
from chromeball.probe.record import Record
from chromeball.relighting.cost import Cost

OFFERED = [getattr(chromeball, name) for name in chromeball.__all__]
RETURNED = [Cost, Record, Report, Score, Tally, Verification]
CLASSES = [each for each in OFFERED + RETURNED if inspect.isclass(each)]


def is_record(cls):
    return is_dataclass(cls) or issubclass(cls, tuple)


def members():
    """The methods and properties of each class, as functions."""
    for cls in CLASSES:
        for name, member in vars(cls).items():
            if name.startswith("_") and name != "__call__":
                continue
            if isinstance(member, property):
                yield member.fget
            elif isinstance(member, cached_property):
                yield member.func
            elif inspect.isroutine(member) and callable(getattr(cls, name)):
                yield getattr(cls, name)


CALLED = [each for each in OFFERED if not (inspect.isclass(each) and (is_record(each) or issubclass(each, Exception)))]


@pytest.mark.parametrize("function", [*CALLED, *members()], ids=lambda each: each.__qualname__)
def test_a_function_documents_each_parameter(function):
    docstring = docstring_parser.parse(function.__doc__ or "", docstring_parser.Style.NUMPYDOC)
    assert docstring.short_description and docstring.short_description.endswith(".")
    documented = [each.arg_name.lstrip("*") for each in docstring.params if each.description]
    assert documented == [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize("cls", list(filter(is_record, CLASSES)), ids=lambda each: each.__name__)
def test_a_class_documents_each_field(cls):
    assert not cls.__doc__.startswith(f"{cls.__name__}("), "this is the docstring that Python makes up"
    documented = {each.arg_name for each in docstring_parser.parse_from_object(cls).params if each.description}
    assert documented == ({field.name for field in fields(cls)} if is_dataclass(cls) else set(cls._fields))
