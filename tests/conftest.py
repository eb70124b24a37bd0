import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(max(1, torch.get_num_threads() // int(os.environ["PYTEST_XDIST_WORKER_COUNT"])))


@pytest.fixture(scope="session")
def shared():
    """The folder of reference material: golden cases, panoramas and an independent scorer."""
    if "CHROMEBALL_REFERENCE" not in os.environ:
        pytest.skip("CHROMEBALL_REFERENCE does not name the folder of reference material")
    return Path(os.environ["CHROMEBALL_REFERENCE"])


@pytest.fixture
def run(capfd):
    """Runs the command line in this process; gives its exit status, output and messages."""
    from chromeball.cli import main

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capfd.readouterr()

    return run
