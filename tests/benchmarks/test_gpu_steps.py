"""The runner of `benchmarks.gpu`. `--tiny` tries the steps themselves, which takes minutes."""

import sys

import pytest

from benchmarks.gpu import __main__ as runner
from benchmarks.gpu.steps import STEPS


def test_a_failed_step_stops_no_other_and_is_the_only_one_run_again(tmp_path, monkeypatch, capsys):
    results = {"models": {"device": "cpu", "torch": "2", "tiny": True}, "cold": {"first_seconds": 123.4, "seconds": 9}}
    started = []

    def step(name):
        started.append(name)
        return results[name]

    def main(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu", *map(str, arguments)])
        return runner.main()

    def in_this_process(command, **unused):
        try:
            return main(*command[3:])
        except KeyError:
            return 1

    for name in STEPS:
        monkeypatch.setitem(STEPS, name, lambda bench, name=name: step(name))
    monkeypatch.setattr(runner.subprocess, "call", in_this_process)
    command = (tmp_path, "--tiny", "--only", "instant", "cold")

    assert main(*command) == 1
    printed = capsys.readouterr().out
    assert "| `estimate --preview` | 123 | 9 |" in printed and "instant" in printed.partition("Not measured yet")[2]
    results["instant"] = {"table_only": 20, "with_maps": 10}
    assert main(*command) == 0
    assert started == ["models", "instant", "cold", "instant"]
    assert "| Photos a second | 20 | 10 |" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main(tmp_path)  # it would report tiny models' times as full-size ones
