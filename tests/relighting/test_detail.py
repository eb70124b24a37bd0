"""A label with fine text, and a model that relights it correctly but redraws it badly."""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter

from chromeball.files.pictures import to_tensor
from chromeball.files.subjects import read_subject
from chromeball.light.camera import pixel_centres
from chromeball.light.colour import linear_to_srgb, srgb_to_linear
from chromeball.relighting.conditions import over_grey, stretch
from chromeball.relighting.detail import LightChange

SIDE, SMALL = 1024, 384


def label():
    picture = Image.new("RGB", (SIDE, SIDE), (225, 215, 190))
    draw = ImageDraw.Draw(picture)
    for top in range(40, 700, 14):
        draw.text((30, top), "Net weight 250 g. Keep cool and dry. " * 5, (20, 20, 60), font_size=11)
    draw.rectangle((0, 760, SIDE, SIDE), (30, 90, 160))
    draw.ellipse((500, 860, 524, 884), (200, 30, 30))
    return picture


def light(side):
    """Warm from the left, and two stops darker and cooler on the right."""
    across = pixel_centres(side, side)[..., :1] / 2 + 0.5
    return torch.lerp(torch.tensor([1.2, 1.0, 0.7]), torch.tensor([0.25, 0.27, 0.35]), across)


def linear(image):
    return srgb_to_linear(to_tensor(image) / 255)


def psnr(first, second):
    return float(-10 * (linear_to_srgb(first) - linear_to_srgb(second)).square().mean().log10())


def test_lettering_and_small_colours_survive_while_the_light_changes():
    original = label()
    shown = stretch(original, (SMALL, SMALL))
    redrawn = shown.filter(ImageFilter.GaussianBlur(0.6)).transform(shown.size, Image.AFFINE, (1, 0, 0.49, 0, 1, 0.49))
    ImageDraw.Draw(redrawn).ellipse((187, 322, 196, 331), (30, 120, 30))
    after = linear(redrawn) * light(SMALL)
    result = LightChange.between(read_subject(original), shown, after).applied(linear(original), slice(None))
    truth, enlarged = linear(original) * light(SIDE), linear(stretch(redrawn, original.size)) * light(SIDE)
    print(f"carried {psnr(result, truth):.1f} dB, enlarged {psnr(enlarged, truth):.1f} dB")
    assert psnr(result, truth) > 35 and max(psnr(enlarged, truth), psnr(linear(original), truth)) < 22
    assert result[872, 512, 0] > 10 * result[872, 512, 1]


def test_the_old_background_leaves_no_fringe():
    matte = torch.linspace(-9.5, 10.5, 200).clamp(0, 1).expand(200, 200)
    colour = torch.tensor([0.5, 0.1, 0.1])
    mixed = torch.lerp(torch.tensor([0.0, 0.8, 0]), colour, matte[..., None])
    subject = read_subject(linear_to_srgb(mixed).numpy(), np.ascontiguousarray(matte))
    shown = over_grey(subject.image, subject.matte)
    result = LightChange.between(subject, shown, linear(shown)).applied(mixed, slice(None))
    assert (mixed[100, 100] - colour).abs().max() > 0.25 and (result[100, 100] - colour).abs().max() < 0.1
