"""The law behind --fast, against diffusers' own models."""

import copy

import pytest
import torch
from diffusers import ControlNetModel, UNet2DConditionModel, UniPCMultistepScheduler
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.checkpoints import scheduler
from chromeball.diffusion.canvas import Placement
from chromeball.diffusion.denoiser import Conditions, Denoiser
from chromeball.diffusion.inpainting import inpaint
from chromeball.diffusion.loop import Schedule, denoise
from chromeball.diffusion.memory import place
from chromeball.diffusion.refreshing import WindowPredictor, refresh_spans
from chromeball.diffusion.window import LatentWindow
from chromeball.models import table
from chromeball.models.loading import load_model
from chromeball.models.lora import LoraSwitch

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def models(tiny_hub):
    stock = [
        load_model(UNet2DConditionModel, tiny_hub / table.SDXL.repo / "unet").float(),
        load_model(ControlNetModel, tiny_hub / table.CONTROLNET.repo).float(),
    ]
    ours = copy.deepcopy(stock)
    place(ours, CPU, torch.float32)
    return *stock, Denoiser(*ours, LoraSwitch({}, CPU, torch.float32, False), 256, 0.5, graphs=False)


@st.composite
def placements(draw):
    size = draw(st.sampled_from([16, 40, 64, 130, 256]))
    corners = st.one_of(st.just(0), st.just(256 - size), st.integers(0, 256 - size))
    return Placement(256, size, draw(corners), draw(corners))


@given(placements(), st.sampled_from([(1, 1), (3, 1), (3, 3)]))
@torch.no_grad()
def test_the_window_equals_the_full_frame(models, placement, sharing):
    (unet, controlnet, denoiser), (members, copies), groups = models, sharing, 2
    torch.manual_seed(0)
    latents, control = torch.randn(groups, 1, 4, 32, 32), torch.rand(groups, 3, 256, 256)
    tokens, pooled = torch.randn(2, groups, 1, 77, 16), torch.randn(2, groups, 1, 8)
    sample, text = latents[:, 0].repeat(2, 1, 1, 1), tokens.flatten(0, 2)
    extra = {"text_embeds": pooled.flatten(0, 2), "time_ids": torch.tensor([[256, 256, 0, 0, 256, 256]] * 4)}
    down, middle = controlnet(
        sample, 700, text, control.repeat(2, 1, 1, 1), 0.5, added_cond_kwargs=extra, return_dict=False
    )
    residuals = {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}
    expected = unet(sample, 700, text, added_cond_kwargs=extra, **residuals).sample.view(2, groups, 1, 4, 32, 32)

    window = LatentWindow.around(placement.latent_mask(32), 4)
    prompts = (each.repeat_interleave(members, 2) for each in (tokens, pooled))
    denoiser.start(Conditions(*prompts, denoiser.embed_control(control), window))
    denoiser.use("none")
    denoiser.state.copies = copies
    latents = latents.repeat_interleave(members, 1)
    assert (denoiser(latents, 700, "frame") - expected).abs().max() < 1e-4
    assert (denoiser(latents, 700, "record") - expected).abs().max() < 1e-4
    assert (denoiser(latents, 700, "window") - window.crop(expected)).abs().max() < 1e-4
    if members > 1:  # those that share a recording do not disturb each other
        latents[:, 0] += 1
        found = denoiser(latents, 700, "window") - window.crop(expected)
        assert found[:, :, 1:].abs().max() < 1e-4 < 1e-2 < found[:, :, 0].abs().max()


def test_the_default_ball_has_the_published_masks_and_a_window_of_40():
    placement = Placement(1024, 256, 384, 384)
    mask = placement.latent_mask(128)
    assert [int((mask == value).sum()) for value in (1, 0.75, 0.25)] == [920, 8, 8]
    assert placement.depth_disc().sum() == 51_433
    assert LatentWindow.around(mask, 4) == (44, 84, 44, 84, 128)


def test_noise_moves_with_the_ball():
    noise = torch.randn(4, 128, 128)
    assert torch.equal(Placement(1024, 256, 384, 384).carry(noise), noise)
    assert torch.equal(Placement(1024, 256, 64, 704).carry(noise)[:, 88:120, 8:40], noise[:, 48:80, 48:80])


@given(st.integers(0, 12), st.integers(1, 30), st.integers(1, 50))
def test_refreshes_come_at_the_start_and_the_swap_and_number_as_asked(first, second, count):
    spans = refresh_spans(["turbo"] * first + ["exposure"] * second, count)
    assert [step for span in spans for step in span] == list(range(first + second))
    assert first in {span.start for span in spans}
    assert len(spans) == max(min(count, first + second), len({0, first}))


def test_a_model_that_knows_its_picture_has_each_spans_middle_step_foreseen():
    solver = UniPCMultistepScheduler.from_config(scheduler().config, final_sigmas_type="sigma_min")
    schedule, window = Schedule.trace(solver, 12, 0, CPU), LatentWindow(2, 6, 2, 6, 8)
    clean, noise, picture = torch.randn(3, 4, 8, 8, generator=torch.Generator().manual_seed(0))
    mask = torch.zeros(8, 8)
    mask[3:5, 3:5] = 1
    seen = {"record": {}, "window": {}}

    def guided(latents, step, mode):
        seen[mode][step] = latents
        signal, spread = schedule.levels[step]
        found = (latents - signal * picture) / spread
        return found if mode == "record" else window.crop(found)

    spans = [range(3), range(3, 8), range(8, 12)]
    inpaint(WindowPredictor(guided, schedule, spans, clean, noise, mask, window), schedule, clean, noise, mask)
    assert list(seen["record"]) == [1, 5, 10]
    errors = {step: (latents - seen["window"][step]).abs() for step, latents in seen["record"].items()}
    assert errors[5].max() < 1e-4 and errors[10].max() < 1e-4
    assert (errors[1] * (1 - mask)).max() < 1e-4  # before the first guess, only the surroundings are known


@given(st.integers(1, 30), st.floats(0, 0.99))
def test_a_traced_schedule_steps_as_its_scheduler_does(steps, skipped):
    solver = UniPCMultistepScheduler.from_config(scheduler().config, final_sigmas_type="sigma_min")
    skip, start = int(steps * skipped), torch.linspace(-2, 2, 8).view(2, 4)
    traced = denoise(lambda latents, step: (latents + step).sin(), Schedule.trace(solver, steps, skip, CPU), start)
    solver.set_timesteps(steps)
    for step, timestep in enumerate(solver.timesteps[skip:]):
        start = solver.step((start + step).sin(), timestep, start).prev_sample
    assert torch.allclose(traced, start, atol=1e-3)
