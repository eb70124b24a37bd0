"""A small relighter, trained on rendered shapes with and without the consistency loss, and tried on unseen maps.

Errors are mean absolute differences in linear light, over the pixels that a shape covers wholly. Additivity is that
between I(L1) + I(L2) and I(L1 + L2), all from one noise. The claim is judged on the paper's split, a random mask on
the convolved map. The second split masks the panorama itself, so that its parts are lights that could exist.
"""

import random
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, UNet2DConditionModel
from torch import Tensor

from benchmarks.miniature.fitting import fit
from benchmarks.miniature.lit_shapes import Item, load_skies, varied, write_subjects
from benchmarks.miniature.stages import chromeball, stage
from chromeball.evaluation.report import summarise
from chromeball.files.pictures import to_image, to_tensor
from chromeball.light.colour import linear_to_srgb, srgb_to_linear, to_bytes
from chromeball.models import table
from chromeball.models.loading import load_model
from chromeball.relighting.conditions import GREY, over_grey
from chromeball.relighting.trained.checkpoint import FILE, TrainedRelighter
from chromeball.relighting.trained.maps import conditioning_map, split
from chromeball.relighting.trained.model import map_autoencoder
from chromeball.training.dataset import Dataset

SUBJECTS, LIGHTINGS, VAE_STEPS, STEPS, VIEWS = 600, 4, 700, 5400, 4
DEVIATION = 0.35
"""Of the latents. At Stable Diffusion's 1, the noisy latents give more away, and a short run heeds its inputs less."""
OPTIONS = ("--learning-rate", 1e-3, "--batch-size", 16, "--encoder-width", 64, "--no-gradient-checkpointing")
RUNS = {"before": (1, 0.0), "plain": (STEPS, 0.0), "consistent": (STEPS, 0.1)}
"""Steps, and the weight of the consistency loss."""
ROWS = {
    "input": "Error of the degraded input",
    "vae": "Error of the truth, through the VAE",
    "before error": "Error after one step",
    "plain error": "Error, trained without the consistency loss",
    "consistent error": "Error, trained with it",
    "consistent wrong": "Error, trained with it, given another scene's map",
    "error change": "Error: with it, less without",
    "plain additivity": "Additivity error without it",
    "consistent additivity": "Additivity error with it",
    "additivity change": "Additivity error: with it, less without",
    "plain physical": "Additivity error of split panoramas, without it",
    "consistent physical": "Additivity error of split panoramas, with it",
    "physical change": "Additivity error of split panoramas: with it, less without",
    "level": "Mean of the truth, for scale",
}


class Cases(NamedTuple):
    scenes: list[str]
    subjects: Tensor
    truths: Tensor
    inside: Tensor
    maps: Tensor
    """`(6, cases, 32, 32, 3)`: the true map, another scene's, and the parts of each split."""


def replicate(work: Path, panoramas: Path) -> list[list[Any]]:
    """Each row's label, mean and 95% interval over scenes. It also writes `relighter/relighter.png`.

    That shows the input, the map and the truth; then I(L1 + L2) and I(L1) + I(L2), without the loss and with it.
    """
    own = work / "relighter"
    stage(work, "relight-shapes", partial(write_subjects, own / "shapes", panoramas / "train", SUBJECTS, LIGHTINGS))
    making = ("dataset", "relight", own / "shapes", "-o", own / "data", "--size", 32, "--repeats", LIGHTINGS - 1)
    stage(work, "relight-dataset", partial(chromeball, *making))
    stage(work, "relight-base", partial(write_base, own, work / "models" / table.SDXL_VAE.repo))
    for name, (steps, weight) in RUNS.items():
        training = ("train", "relight", own / "data", "-o", own / name, "--models", own / "models", *OPTIONS)
        stage(work, f"relight-{name}", partial(chromeball, *training, "--steps", steps, "--consistency", weight))
    scores = stage(work, "relight-scores", partial(evaluate, own, panoramas / "test"))
    return [[label, *scores[name]] for name, label in ROWS.items()]


def write_base(own: Path, trained_vae: Path) -> None:
    """An untrained UNet of Stable Diffusion 1.5's kind, and the miniature VAE, tuned: it garbles such flat pictures."""
    base, data = own / "models" / table.SD15.repo, Dataset(own / "data", "relight")
    vae = load_model(AutoencoderKL, trained_vae)
    pictures = torch.stack([data.draw(0, position)["target.png"] for position in range(1024)])

    def loss(step: int) -> Tensor:
        pixels = (pictures[torch.randint(len(pictures), (8,))] / GREY - 1).permute(0, 3, 1, 2)
        posterior = vae.encode(pixels).latent_dist
        return F.smooth_l1_loss(vae.decode(posterior.sample()).sample, pixels, beta=0.02) + 3e-6 * posterior.kl().mean()

    fit(vae, loss, VAE_STEPS, 2e-3, own / "vae.pt")
    latents = map_autoencoder(vae).encode(pictures[:256]).mean
    vae.register_to_config(scaling_factor=vae.config.scaling_factor * DEVIATION / float(latents.std()))
    vae.save_pretrained(base / "vae")
    torch.manual_seed(0)
    UNet2DConditionModel(
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        block_out_channels=(32, 48),
        layers_per_block=1,
        norm_num_groups=2,
        attention_head_dim=2,
        cross_attention_dim=32,
    ).save_pretrained(base / "unet")


def make_cases(skies: dict[str, Tensor]) -> Cases:
    cases = []
    for scene in skies:
        for view in range(VIEWS):
            chance = random.Random(f"{scene} {view}")
            item, generator = Item.random(chance), torch.Generator().manual_seed(chance.getrandbits(32))
            others = chance.sample([name for name in skies if name != scene], 2)
            sky, old, wrong = (varied(skies[name], chance) for name in (scene, *others))
            cutouts, seen = [item.cutout(each) for each in (old, sky)], item.seen(sky)
            subject, truth = (to_tensor(over_grey(to_image(each[..., :3]), each[..., 3] / 255)) for each in cutouts)
            share = F.interpolate(torch.rand(1, 1, 2, 4, generator=generator).round(), seen.shape[:2])[0, 0, ..., None]
            light, other, *parts = conditioning_map(
                torch.stack([seen, item.seen(wrong), seen * share, seen * (1 - share)])
            )
            maps = torch.stack([light, other, *split(light, generator), *parts])
            cases.append((scene, subject, truth, cutouts[0][..., 3:] == 255, maps))
    scenes, subjects, truths, inside, maps = zip(*cases, strict=True)
    return Cases(list(scenes), torch.stack(subjects), torch.stack(truths), torch.stack(inside), torch.stack(maps, 1))


def relit(trained: TrainedRelighter, cases: Cases, maps: Tensor) -> Tensor:
    """In linear light. A scene's views have different seeds."""
    pictures = [trained(cases.subjects[view::VIEWS], maps[view::VIEWS], view) for view in range(VIEWS)]
    return srgb_to_linear(torch.stack(pictures, 1).flatten(0, 1))


def evaluate(own: Path, panoramas: Path) -> dict[str, Any]:
    cases = make_cases(load_skies(panoramas))
    subjects, truths = (srgb_to_linear(each / 255) for each in (cases.subjects, cases.truths))

    def gap(first: Tensor, second: Tensor | float) -> Tensor:
        return ((first - second).abs() * cases.inside).mean((1, 2, 3)) / cases.inside.float().mean((1, 2, 3))

    values, sheet = {"input": gap(subjects, truths), "level": gap(truths, 0)}, [subjects, cases.maps[0], truths]
    for name in RUNS:
        trained = TrainedRelighter.load(own / name / FILE, torch.device("cpu"))
        whole = relit(trained, cases, cases.maps[0])
        values[f"{name} error"] = gap(whole, truths)
        if name != "before":
            wrong, *parts = (relit(trained, cases, maps) for maps in cases.maps[1:])
            values[f"{name} wrong"] = gap(wrong, truths)
            values[f"{name} additivity"] = gap(parts[0] + parts[1], whole)
            values[f"{name} physical"] = gap(parts[2] + parts[3], whole)
            sheet += [whole, torch.where(cases.inside, parts[0] + parts[1], whole)]
    restored = trained.autoencoder.decode(trained.autoencoder.encode(cases.truths).mean)
    values["vae"] = gap(srgb_to_linear(restored.clamp(0, 1)), truths)
    for name in ("error", "additivity", "physical"):
        values[f"{name} change"] = values[f"consistent {name}"] - values[f"plain {name}"]
    shown = to_bytes(linear_to_srgb(torch.cat(sheet, 1)[:: 2 * VIEWS])).transpose(0, 1).flatten(1, 2)
    to_image(shown.repeat_interleave(2, 0).repeat_interleave(2, 1)).save(own / "relighter.png")
    rows = [
        {"scene": scene} | {name: float(each[row]) for name, each in values.items()}
        for row, scene in enumerate(cases.scenes)
    ]
    return summarise(rows, list(values), median=False)
