import pillow_heif
import pytest

pillow_heif.register_heif_opener()  # so that tests can write HEIC; chromeball reads it without this


@pytest.fixture(scope="session")
def samples(shared):
    return shared / "samples" / "pictures"
