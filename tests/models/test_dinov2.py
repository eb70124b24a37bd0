import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import Dinov2Model

from chromeball import ChromeballError
from chromeball.models.dinov2 import Dinov2
from chromeball.models.fetch import fetch
from chromeball.models.table import DINOV2, DINOV2_SMALL

CPU = torch.device("cpu")


@pytest.mark.parametrize("size", [(168, 224), (98, 42)])
@pytest.mark.parametrize(("checkpoint", "dtype"), [(DINOV2_SMALL, torch.float32), (DINOV2, torch.float64)])
@torch.no_grad()
def test_every_layer_equals_transformers_on_the_real_weights(checkpoint, dtype, size):
    """The base model has a few very large activations, which rounding in float32 moves by more than the limit."""
    (folder,) = fetch([checkpoint], None)
    pixels = torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(0)).to(dtype)
    theirs = Dinov2Model.from_pretrained(folder).to(dtype)(pixels, output_hidden_states=True).hidden_states
    model = Dinov2(folder, CPU)
    model.weights = {name: values.to(dtype) for name, values in model.weights.items()}
    model = model.with_linears(linear.to(dtype) for linear in model.linears)
    for ours, expected in zip(model(pixels), theirs, strict=True):
        torch.testing.assert_close(ours, expected, atol=1e-3, rtol=1e-4)


def test_a_missing_tensor_is_reported_on_loading(tmp_path):
    (folder,) = fetch([DINOV2_SMALL], None)
    shutil.copy(folder / "config.json", tmp_path)
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.layer.11.mlp.fc2.bias"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(ChromeballError, match=r"incomplete or damaged.*layer\.11\.mlp\.fc2\.bias"):
        Dinov2(tmp_path, CPU)
