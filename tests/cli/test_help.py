"""The commands' reference is generated from their help."""

import re

import pytest

from chromeball.cli import app

FRAGMENT = re.compile(r"(Of|For|From|With|In|At|To|By|As|And|Or|Those|Another|Its?|They|Zero|[`\w]+'s[,.])(?!\w)")
"""How a line starts that only goes on from its option's name, as "Of `iterative`." does."""
FEWEST_WORDS = 3


def commands(parent, words=()):
    for name in parent:
        if not name.startswith("-"):
            yield pytest.param(parent[name], id=" ".join([*words, name]))
            yield from commands(parent[name], (*words, name))


def stands_alone(line):
    first_sentence = re.split(r"\.\s", line)[0]
    is_sentence = line[:1].isupper() and line.rstrip().endswith(".")
    return is_sentence and len(first_sentence.split()) >= FEWEST_WORDS and not FRAGMENT.match(line)


@pytest.mark.parametrize("line", ["", "Of `iterative`, for each exposure.", "AdamW's, at its peak.", "The photo."])
def test_a_fragment_is_noticed(line):
    assert not stands_alone(line)


@pytest.mark.parametrize("command", list(commands(app)))
def test_each_line_of_help_stands_alone(command):
    lines = {"summary": command.help.splitlines()[0]}
    if command.default_command:
        arguments = command.assemble_argument_collection(parse_docstring=True)
        lines |= {each.name: each.parameter.help or "" for each in arguments if each.show}
    assert {name: line for name, line in lines.items() if not stands_alone(line)} == {}
