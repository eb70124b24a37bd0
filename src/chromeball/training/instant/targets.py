"""What the head should have said for each example, and how far it is from that."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.estimators.instant.sky import Sky, likeliest, node_directions, node_weights, soft_light
from chromeball.evaluation.scenes import ThreeSpheres
from chromeball.light.colour import PAPER_GAMMA
from chromeball.light.frame import energy, resize
from chromeball.light.measures import SUNNY_SHARE, contrast_stops, key_direction, sun_share
from chromeball.synthetic.snapshots import oriented
from chromeball.training.instant.examples import Examples

_HEIGHT = 32
_WEIGHTS = {
    "si_rmse": {"diffuse": 2.2, "matte": 0.9, "mirror": 0.5},
    "angular": {"diffuse": 0.14, "matte": 0.1, "mirror": 0.08},
    "norm_rmse": {"diffuse": 1.5, "matte": 0.8, "mirror": 0.8},
}
"""About a third over each error's usual size, so that all nine count alike."""


class Targets:
    """The true light of every example, in its camera's level frame, rendered once."""

    def __init__(self, examples: Examples, load: Callable[[int], Tensor], device: torch.device) -> None:
        self.spheres = ThreeSpheres(14, 36, _HEIGHT, device)
        self.truths: dict[str, Tensor] = {}
        for scene in examples.scene.unique().tolist():
            panorama, rows = load(scene), (examples.scene == scene).nonzero()[:, 0]
            small = resize(panorama, 128).to(device)
            turned = [oriented(small, float(examples.yaw_degrees[row]), bool(examples.mirrored[row])) for row in rows]
            maps = torch.stack(turned) * examples.gain[rows, None, None].to(device)
            coarse = resize(maps, _HEIGHT)
            truths = self.spheres.render(maps) | {
                "logs": (resize(maps ** (1 / PAPER_GAMMA), _HEIGHT // 2) + 1e-3).log() * PAPER_GAMMA,
                "key": key_direction(coarse),
                "contrast": contrast_stops(coarse),
                "sunny": (10 * (sun_share(panorama) - SUNNY_SHARE)).sigmoid().expand(len(rows)).to(device),
            }
            for name, values in truths.items():
                if name not in self.truths:
                    self.truths[name] = values.new_empty(len(examples.scene), *values.shape[1:])
                self.truths[name][rows] = values

    def loss(self, sky: Sky, rows: Tensor) -> Tensor:
        truth = {name: values[rows] for name, values in self.truths.items()}
        maps, _ = soft_light(sky, likeliest(sky.key.detach()), _HEIGHT)
        errors = self.spheres.errors(self.spheres.render(maps), truth)
        shading = sum(
            weight * errors[f"{metric}/{sphere}"] for metric, row in _WEIGHTS.items() for sphere, weight in row.items()
        )
        logs = F.avg_pool2d(maps.log().movedim(-1, 1), 2).movedim(1, -1)
        layout = energy((logs - truth["logs"]).abs()).mean(-1) / (4 * torch.pi)
        near_key = 20 * truth["key"] @ node_directions(rows.device).T + node_weights(rows.device).log()
        key = -(near_key.softmax(-1) * sky.key).sum(-1)
        contrast = F.smooth_l1_loss(sky.contrast_stops, truth["contrast"], reduction="none", beta=0.3)
        sunny = F.binary_cross_entropy_with_logits(sky.sunny, truth["sunny"], reduction="none")
        return (shading + 0.5 * layout + key + 0.7 * contrast + 0.3 * sunny).mean()
