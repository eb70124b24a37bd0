import pytest

import chromeball
from benchmarks.relight_checkpoints import write_ic_light
from tests.programs import chromium_page
from tests.studio.driver import Driver


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return write_ic_light(tmp_path_factory.mktemp("models"), tiny=True)


@pytest.fixture(scope="module")
def address(models):
    with chromeball.open_studio(method="instant", width=128, models=models) as address:
        yield address


@pytest.fixture(scope="module")
def page():
    with chromium_page() as (page, outside):
        yield page
    assert not outside


@pytest.fixture
def studio(page, address):
    """A page that is freshly loaded, and must raise no error."""
    errors = []

    def note(error):
        errors.append(error)

    page.on("pageerror", note)
    yield Driver(page, address)
    page.remove_listener("pageerror", note)
    assert not errors
