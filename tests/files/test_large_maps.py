import numpy as np
import OpenImageIO as oiio
import pytest

from chromeball import ChromeballError
from chromeball.files.hdr import read_hdr, write_hdr


@pytest.mark.parametrize(("precision", "compression"), [(np.float32, "none"), (np.float16, "zip")])
def test_a_map_is_compressed_only_where_that_pays(tmp_path, precision, compression):
    path, linear = tmp_path / "map.exr", np.random.default_rng(0).random((1281, 64, 3)).astype(precision)
    write_hdr(path, linear, ".exr")
    assert oiio.ImageBuf(str(path)).spec().getattribute("compression") == compression
    assert np.array_equal(read_hdr(path), linear)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(ChromeballError, match="damaged"):
        read_hdr(path)
