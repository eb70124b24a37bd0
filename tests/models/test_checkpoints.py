import json
import shutil

import pytest
import torch
from diffusers import UNet2DConditionModel
from safetensors.torch import load_file, save_file

import chromeball
from benchmarks.checkpoints import FULL
from chromeball import ChromeballError
from chromeball.models import table
from chromeball.models.loading import load_model
from chromeball.models.lora import LoraSwitch, read_lora


@pytest.fixture
def hub(tiny_hub, tmp_path):
    return shutil.copytree(tiny_hub, tmp_path / "hub")


@pytest.fixture
def unet(tiny_hub):
    return load_model(UNet2DConditionModel, tiny_hub / table.SDXL.repo / "unet")


def lora_path(hub, checkpoint=table.TURBO_LORA):
    return hub / checkpoint.repo / table.LORA_FILE


def test_the_benchmarks_architectures_have_the_published_sizes():
    published = {"unet": 2_567_463_684, "controlnet": 1_251_014_160, "vae": 83_653_863, "depth": 122_377_985}
    with torch.device("meta"):
        assert {name: getattr(FULL, name)().num_parameters() for name in published} == published


@pytest.mark.parametrize(
    "rename",
    [
        lambda key: key.removeprefix("unet."),
        lambda key: key.removeprefix("unet.unet."),
        lambda key: key.replace("lora.down", "lora_A").replace("lora.up", "lora_B"),
    ],
)
def test_every_spelling_of_a_lora_is_the_same_lora(tiny_hub, unet, tmp_path, rename):
    save_file({rename(key): value for key, value in load_file(lora_path(tiny_hub)).items()}, tmp_path / "a")
    published, renamed = read_lora(lora_path(tiny_hub), unet, 0.75), read_lora(tmp_path / "a", unet, 0.75)
    assert len(published) == len(load_file(tmp_path / "a")) // 2
    assert all(torch.equal(published[layer].up, renamed[layer].up) for layer in published)


def test_a_lora_saved_by_diffusers_keeps_its_alpha(unet, tmp_path):
    from peft import LoraConfig

    trained = UNet2DConditionModel.from_config(unet.config)
    trained.add_adapter(LoraConfig(r=2, lora_alpha=6, target_modules=["to_q"], init_lora_weights=False))
    trained.save_lora_adapter(tmp_path)
    name = "mid_block.attentions.0.transformer_blocks.0.attn1.to_q"
    up, down = read_lora(tmp_path / table.LORA_FILE, unet, 1)[unet.get_submodule(name)]
    assert torch.allclose(up @ down, trained.get_submodule(name).get_delta_weight("default"), atol=1e-6)


@pytest.mark.parametrize("fault", ["unknown layer", "half a pair", "wrong shape"])
def test_a_lora_that_matches_in_part_is_an_error(tiny_hub, unet, tmp_path, fault):
    tensors = load_file(lora_path(tiny_hub))
    key = next(iter(tensors))
    first = tensors.pop(key)
    tensors |= {
        "unknown layer": {key: first, key.replace("attn", "nope"): first.clone()},
        "wrong shape": {key: first[:, 1:].clone()},
    }.get(fault, {})
    save_file(tensors, tmp_path / "a")
    with pytest.raises(ChromeballError, match="layers match"):
        read_lora(tmp_path / "a", unet, 1)


@pytest.mark.parametrize("resident", [False, True])
def test_swapping_in_half_precision_never_drifts(tiny_hub, unet, resident):
    original = {name: weight.clone() for name, weight in unet.state_dict().items()}
    loras = {"a": table.TURBO_LORA, "b": table.EXPOSURE_LORA}
    loras = {name: read_lora(lora_path(tiny_hub, checkpoint), unet, 1) for name, checkpoint in loras.items()}
    switch = LoraSwitch(loras, torch.device("cpu"), torch.float16, resident)
    switch.use("a")
    first = {name: weight.clone() for name, weight in unet.state_dict().items()}
    for name in "ba" * 50:
        switch.use(name)
    torch.testing.assert_close(dict(unet.state_dict()), first, rtol=0, atol=0)
    switch.use("none")
    torch.testing.assert_close(dict(unet.state_dict()), original, rtol=0, atol=0)
    assert any(not torch.equal(first[name], original[name]) for name in first)


def cut(path):
    path.write_bytes(path.read_bytes()[:1000])


def drop_a_tensor(path):
    save_file({key: value.clone() for key, value in list(load_file(path).items())[1:]}, path, {"format": "pt"})


def poison(path):
    save_file({key: value * torch.nan for key, value in load_file(path).items()}, path, {"format": "pt"})


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (f"{table.SDXL.repo}/tokenizer_2/vocab.json", lambda path: path.unlink(), "vocabulary"),
        (f"{table.SDXL.repo}/tokenizer/vocab.json", lambda path: path.write_text(json.dumps({"a": 0})), "vocabulary"),
        (f"{table.SDXL.repo}/unet/diffusion_pytorch_model.fp16.safetensors", cut, "unet.*damaged"),
        (f"{table.SDXL.repo}/text_encoder/model.fp16.safetensors", drop_a_tensor, "lacks 1 of its tensors"),
        (f"{table.DEPTH.repo}/pytorch_model.bin", cut, "dpt.*damaged"),
        (f"{table.EXPOSURE_LORA.repo}/{table.LORA_FILE}", poison, "denoising gave NaN"),
    ],
)
def test_a_damaged_checkpoint_is_named(hub, quick, picture, name, damage, cause):
    damage(hub / name)
    with pytest.raises(ChromeballError, match=cause):
        chromeball.estimate(picture, "turbo", **quick | {"models": hub})
