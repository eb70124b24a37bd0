"""The two ways to score a batch of estimates: by the paper's renders, and by what a composite shows."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from PIL import Image
from torch import Tensor

from chromeball.evaluation import composite, scoring
from chromeball.evaluation.scenes import HEIGHT, Scene
from chromeball.files.pictures import to_image
from chromeball.light.camera import Camera
from chromeball.light.colour import to_bytes
from chromeball.light.rotation import rotate
from chromeball.probe.preview import balls_picture, map_picture
from chromeball.probe.probe import Probe

Strip = list[tuple[str, Image.Image]]
"""Captioned pictures, for a row of the contact sheet."""
_PICTURE_HEIGHT = 96
_CONSTANT_LEVEL = 0.6
"""Three times a metered photo's mean, which is about the best that one number can do."""


class View(NamedTuple):
    scene: str
    yaw: int
    camera: Camera
    truth: Tensor
    guess: Tensor
    """In the camera's frame."""


class Scores(NamedTuple):
    """Each tensor has a value for each view."""

    estimate: dict[str, Tensor]
    constant: dict[str, Tensor]
    """The errors of a constant white map."""
    true_sun_share: Tensor
    estimated_sun_share: Tensor


class Scorer(Protocol):
    def score(self, views: Sequence[View]) -> Scores: ...

    def pictures(self, view: View) -> Strip:
        """The truth and the estimate, each with what it does to objects."""


class RenderScorer:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.white = scoring.light(scene, [torch.ones(2, 4, 3)])

    def score(self, views: Sequence[View]) -> Scores:
        truth = scoring.light(self.scene, [view.truth for view in views])
        guess = scoring.light(self.scene, [view.guess for view in views])
        estimate, constant = (scoring.errors(self.scene, each, truth) for each in (guess, self.white))
        return Scores(estimate, constant, truth.sun, guess.sun)

    def pictures(self, view: View) -> Strip:
        strip = []
        for label, radiance in (("truth", view.truth), ("estimate", view.guess)):
            strip.append((label, map_picture(Probe(radiance.numpy()), _PICTURE_HEIGHT, auto_exposure=True)))
            for name, pixels in self.scene.render(radiance).items():
                strip.append((name, to_image(to_bytes(self.scene.picture(name, pixels)))))
        return strip


class CompositeScorer:
    def __init__(self) -> None:
        self.white = composite.measure(torch.full((1, HEIGHT, 2 * HEIGHT, 3), _CONSTANT_LEVEL))

    def score(self, views: Sequence[View]) -> Scores:
        to_level = torch.stack([view.camera.to_level() for view in views])
        truth = composite.measure(torch.stack([view.truth for view in views]))
        guess = composite.measure(torch.stack([view.guess for view in views]), to_level)
        estimate, constant = (composite.errors(each, truth) for each in (guess, self.white))
        return Scores(estimate, constant, truth.sun_share, guess.sun_share)

    def pictures(self, view: View) -> Strip:
        """Level, and at the photo's exposure."""
        strip = []
        for label, radiance in (("truth", view.truth), ("estimate", rotate(view.guess, view.camera.to_level()))):
            probe = Probe(radiance.numpy())
            strip += [(label, map_picture(probe, _PICTURE_HEIGHT)), ("", balls_picture(probe))]
        return strip
