import numpy as np
import pytest
import torch

from chromeball.errors import ChromeballError, OutOfMemory, explain_out_of_memory, require_extra


@pytest.mark.parametrize("allocate", [bytearray, np.empty, torch.empty])
def test_each_librarys_failed_allocation_is_explained(allocate):
    with (
        pytest.raises(OutOfMemory, match=r"^a\.exr: out of memory on cpu; shrink it$"),
        explain_out_of_memory("the outer remedy"),
        explain_out_of_memory("shrink it", device="cpu", file="a.exr"),
    ):
        allocate(2**58)


def test_other_failures_are_not_blamed_on_memory():
    with pytest.raises(RuntimeError, match="size"), explain_out_of_memory("shrink it"):
        torch.ones(2) + torch.ones(3)


def test_a_missing_extra_names_only_what_is_missing():
    require_extra("this", "any", "json")
    with pytest.raises(ChromeballError, match=r"^this needs an extra: install chromeball\[any\] \(for absent_one\)$"):
        require_extra("this", "any", "json", "absent_one")
