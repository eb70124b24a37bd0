import json

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, FlowMatchEulerDiscreteScheduler, FluxPipeline, FluxTransformer2DModel
from diffusers.pipelines.flux.pipeline_flux import calculate_shift

from chromeball.models.loading import load_model
from chromeball.models.table import FLUX
from chromeball.relighting.trained.flux import GUIDANCE, PARTS, MappedFlux
from chromeball.relighting.trained.model import map_autoencoder


@pytest.fixture
def stock(hub):
    return load_model(FluxTransformer2DModel, hub / FLUX.repo / "transformer")


@pytest.fixture
def model(hub):
    torch.manual_seed(0)
    return MappedFlux(load_model(FluxTransformer2DModel, hub / FLUX.repo / "transformer"), 8)


@pytest.fixture
def inputs():
    torch.manual_seed(1)
    return torch.randn(2, 16, 4, 6), torch.randn(2, 16, 4, 6), torch.rand(2, 32, 32, 3), torch.tensor([900.0, 200])


def stored(model, inputs):
    """The output, and the elements that autograd keeps for the way back: within each part, and in all."""
    total, counts, marks = [0], [0, 0, 0], []

    def keep(tensor):
        total[0] += tensor.numel()
        return tensor

    def left(part):
        counts[part] += total[0] - marks.pop()

    hooks = []
    for part, blocks in enumerate(model.parts()):
        for block in blocks:
            hooks.append(block.register_forward_pre_hook(lambda *_: marks.append(total[0])))
            hooks.append(block.register_forward_hook(lambda *_, part=part: left(part)))
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        output = model(*inputs)
    for hook in hooks:
        hook.remove()
    return output, counts, total[0]


def test_before_training_it_samples_as_diffusers_pipeline_does(hub, model, stock, inputs):
    vae = load_model(AutoencoderKL, hub / FLUX.repo / "vae")
    scheduler = FlowMatchEulerDiscreteScheduler(shift=3.0, use_dynamic_shifting=True)
    pipeline = FluxPipeline(scheduler, vae, None, None, None, None, stock)
    noise = torch.randn(16, 4, 6, generator=torch.Generator().manual_seed(5))[None]
    subject, maps = inputs[1][:1], inputs[2][:1]
    expected = pipeline(
        prompt_embeds=model.encoder(maps).detach(),
        pooled_prompt_embeds=torch.zeros(1, 6),
        latents=pipeline._pack_latents(noise, *noise.shape),
        **{"height": 16, "width": 24, "num_inference_steps": 4, "guidance_scale": GUIDANCE, "output_type": "pt"},
    ).images
    ours = map_autoencoder(vae).decode(model.sample(subject, maps, 5, 4)) * (127.5 / 127)
    assert expected.std() > 0.02 and torch.allclose(ours.clamp(0, 1), expected.movedim(1, -1), atol=1e-4)


@pytest.mark.parametrize("part", PARTS)
def test_frozen_parts_get_no_gradient_and_store_no_activations(model, inputs, part):
    model.train_only(PARTS)
    whole, everywhere, most = stored(model, inputs)
    model.train_only([part])
    output, counts, total = stored(model, inputs)
    assert torch.equal(output, whole)
    assert all(everywhere) and [count > 0 for count in counts] == [each == part for each in PARTS]
    assert total - counts[part] <= most - sum(everywhere)
    output.square().sum().backward()
    for each, blocks in enumerate(model.parts()):
        assert all((weight.grad is not None) == (each == part) for block in blocks for weight in block.parameters())
    assert all((weight.grad is not None) == weight.requires_grad for weight in model.parameters())
    for layer in (model.encoder.layers[0], model.denoiser.x_embedder):
        assert layer.weight.grad.any() if part == 0 else layer.weight.grad is None


def test_a_gradient_passes_straight_through_the_trailing_parts(model, inputs):
    arrived = {}

    def watch(name, tensor):
        tensor.register_hook(lambda gradient: arrived.update({name: gradient}))

    model.train_only([0])
    model.parts()[0][-1].register_forward_hook(lambda _, given, streams: watch("first part", streams[1]))
    model.denoiser.norm_out.register_forward_pre_hook(lambda _, given: watch("output", given[0]))
    model(*inputs).square().sum().backward()
    assert arrived["output"].any() and torch.equal(arrived["first part"], arrived["output"])


def test_recomputing_activations_stores_fewer_and_keeps_the_gradients(model, inputs):
    model.train_only([1])
    results = []
    for _ in range(2):
        output, _, total = stored(model, inputs)
        results.append((total, *torch.autograd.grad(output.square().sum(), model.parts()[1][0].proj_mlp.weight)))
        model.denoiser.enable_gradient_checkpointing()
    assert results[1][0] < results[0][0] / 2 and torch.allclose(results[0][1], results[1][1])


def test_the_target_is_the_velocity_that_leads_back_to_the_picture(model, inputs):
    clean, noise = inputs[:2]
    noisy, times, velocity = model.corrupt(clean, noise, torch.tensor([0.0, 0.9]))
    assert times[0] == 0 and torch.allclose(noisy - velocity * times.view(-1, 1, 1, 1) / 1000, clean, atol=1e-5)
    model.forward = lambda noisy, subject, maps, times: (noisy - clean) / times.view(-1, 1, 1, 1) * 1000
    assert torch.allclose(model.sample(clean, inputs[2], 0, 3), clean, atol=1e-5)


def test_the_published_configuration(shared):
    folder = shared / "reference/hub-configs" / FLUX.repo
    shards = json.loads((folder / "transformer/diffusion_pytorch_model.safetensors.index.json").read_text())
    with torch.device("meta"):
        config = FluxTransformer2DModel.load_config(folder / "transformer")
        model = MappedFlux(FluxTransformer2DModel.from_config(config), 4096)
        latents = torch.empty(1, 16, 128, 128)
        model.train_only([1])
        assert model(latents, latents, torch.empty(1, 32, 32, 3), torch.empty(1)).shape == latents.shape
    assert [len(blocks) for blocks in model.parts()] == [19, 19, 19]
    assert model.denoiser.state_dict().keys() == shards["weight_map"].keys()
    assert {f"transformer/{name}" for name in shards["weight_map"].values()} < FLUX.files.keys()
    scheduler = FlowMatchEulerDiscreteScheduler.from_pretrained(folder / "scheduler")
    ends = [scheduler.config[key] for key in ("base_image_seq_len", "max_image_seq_len", "base_shift", "max_shift")]
    for side in (64, 128):
        scheduler.set_timesteps(sigmas=np.linspace(1, 1 / 28, 28), mu=calculate_shift(side**2 // 4, *ends))
        assert np.allclose(model.schedule(28, torch.empty(1, 16, side, side)).timesteps, scheduler.timesteps, atol=0.01)
