import numpy as np
import pytest

import chromeball
from benchmarks.relight import subject as soft_disc
from tests.relighting.standins import write_hub


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    return write_hub(tmp_path_factory.mktemp("relighting"))


@pytest.fixture(scope="session")
def relighter(hub):
    return chromeball.Relighter("cpu", hub)


@pytest.fixture
def subject():
    """RGBA, with a soft edge, and a shape that no pass has."""
    return np.array(soft_disc(0, (93, 101)))
