import pytest
import torch

from chromeball.files.photos import Photo
from chromeball.files.pictures import to_image
from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.frame import direction, directions, sample
from chromeball.light.lights import Light

SKY, GROUND = torch.tensor([0.3, 0.45, 0.8]), torch.tensor([0.2, 0.17, 0.1])


class Stage:
    """Makes photos and evidence by hand, so that the finish step is tested with no model."""

    camera = Camera(65, 4 / 3, -6, 2)
    points = pixel_centres(240, 320)

    @staticmethod
    def towards(azimuth, elevation):
        return direction(*torch.tensor([azimuth, elevation], dtype=torch.float32).deg2rad())

    def rays(self):
        """Of the photo's pixels, in the level frame."""
        return self.camera.rays(self.points) @ self.camera.to_level().T

    def noise(self, rows, seed):
        return sample(torch.rand(rows, rows, 1, generator=torch.Generator().manual_seed(seed)), self.points)

    def field(self, seed=0):
        """Linear light: rough ground, and a dark ragged hedge against the sky."""
        rise = self.rays()[..., 1:2]
        hedge = torch.tensor([0.03, 0.06, 0.02]) * (0.5 + self.noise(40, seed))
        above = torch.where(rise < 0.25 * self.noise(7, seed + 1), hedge, SKY)
        return torch.where(rise < 0, GROUND * (0.5 + self.noise(60, seed + 2)), above)

    def room(self, seed=0):
        return torch.tensor([0.2, 0.17, 0.14]) * (0.4 + self.noise(9, seed).round())

    def glow(self, towards, strength=0.004):
        """A light's disc and the glare around it, which falls with the square of the angle."""
        return strength / (self.rays() - towards).square().sum(-1, keepdim=True).clamp(min=1e-5)

    def photo(self, linear):
        return Photo(to_image(to_bytes(linear_to_srgb(linear))), 4 / 3)

    def evidence(self, *, sun=(100, 40), sunny=0.9, outdoors=1.0, colour=(3.0, 2.8, 2.5), gain=1.0, **more):
        """A blurred sky and ground, with a vague belief that the key is where `sun` says."""
        rise = directions(32) @ self.camera.to_level()[1]
        radiance = torch.lerp(GROUND, SKY if outdoors else 1.5 * GROUND, (6 * rise).sigmoid()[..., None])
        towards = self.towards(*sun)
        distribution = (2 * directions(16) @ towards).flatten().softmax(0).view(16, 32)
        lights = [Light(tuple(towards.tolist()), colour, size).scaled(gain) for size in (0.53, 30)]
        key = KeyEvidence(distribution, sunny, lights[0], lights[1].scaled(0.3))
        fields = {"calibrated": True, "smooth": True, "outdoor_probability": outdoors} | more
        return Evidence(radiance * gain, self.camera, key, **fields)


@pytest.fixture(scope="session")
def stage():
    return Stage()
