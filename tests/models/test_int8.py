import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from chromeball.models import int8
from chromeball.models.attention import attend
from chromeball.models.int8 import InputRanges, Int8Linear, has_int8

needs_int8 = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="needs an x86 processor with AVX2")


def layer_and_inputs(seed, outlier=1.0):
    generator = torch.Generator().manual_seed(seed)
    weight, bias = torch.randn(48, 96, generator=generator) / 10, torch.randn(48, generator=generator)
    inputs = F.gelu(torch.randn(200, 96, generator=generator))
    inputs[0, 0] *= outlier
    return weight, bias, inputs


def relative_error(layer, weight, bias, inputs):
    exact = F.linear(inputs, weight, bias)
    return float((layer(inputs) - exact).norm() / (exact - bias).norm())


@needs_int8
@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), outlier=st.sampled_from([1.0, 8.0]))
def test_it_is_close_to_floats_even_where_one_channel_is_far_wider(seed, outlier):
    weight, bias, inputs = layer_and_inputs(seed, outlier)
    layer = Int8Linear(weight.clone(), bias, InputRanges.of(inputs), torch.float32)
    assert relative_error(layer, weight, bias, inputs) < 0.05


def test_a_channel_of_massive_values_keeps_its_layer_in_floats():
    usual, massive = (InputRanges.of(layer_and_inputs(0)[2] * torch.eye(96)[0].mul(gain).add(1)) for gain in (0, 30))
    assert (usual.suit_int8(), massive.suit_int8()) == (True, False)


@needs_int8
def test_a_row_does_not_depend_on_its_neighbours():
    weight, bias, inputs = layer_and_inputs(0)
    layer = Int8Linear(weight, bias, InputRanges.of(inputs), torch.float32)
    assert torch.equal(layer(inputs)[:3], layer(inputs[:3]))


@needs_int8
def test_an_input_past_its_range_is_clipped_and_does_not_wrap():
    ranges = InputRanges(-torch.ones(16), torch.ones(16), torch.zeros(16))
    layer = Int8Linear(torch.eye(16), torch.zeros(16), ranges, torch.float32)
    outputs = layer(torch.tensor([[-50.0], [50.0]]).expand(-1, 16))
    assert outputs[:, 0].tolist() == pytest.approx([-1, 1], abs=0.01)


@needs_int8
def test_the_largest_products_do_not_overflow_without_vnni():
    """oneDNN is held to AVX2, which it reads once, so this takes a process of its own."""
    script = f"""
import torch
from {int8.__name__} import InputRanges, Int8Linear
torch.cpu.get_capabilities = lambda: {{"avx2": True}}
ranges = InputRanges(torch.zeros(64), torch.ones(64), torch.zeros(64))
print(float(Int8Linear(torch.ones(16, 64), torch.zeros(16), ranges, torch.float32)(torch.ones(4, 64)).mean()))
"""
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=120)
    assert float(printed) == pytest.approx(64, rel=0.01)


def test_attention_in_bfloat16_is_the_same_attention():
    parts = torch.randn(3, 2, 20, 64, generator=torch.Generator().manual_seed(0))
    parts = parts.bfloat16().float()
    exact = attend(*parts, heads=2)
    torch.testing.assert_close(attend(*parts.bfloat16(), heads=2).float(), exact, atol=0.03, rtol=0)
