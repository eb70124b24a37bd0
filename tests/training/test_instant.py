import csv

import pytest
import torch

import chromeball
from chromeball import Probe
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.frame import angle_between, direction, resize, spot
from chromeball.synthetic.example import example_panorama
from chromeball.training.instant.developing import develop
from chromeball.training.instant.dice import Dice
from chromeball.training.instant.losses import true_light
from chromeball.training.instant.panoramas import Panoramas
from chromeball.training.instant.renders import Renders, SceneMaker
from chromeball.training.instant.views import views_of_panoramas, views_of_renders

CPU = torch.device("cpu")


def dice(photos, seed=0):
    return Dice(photos, torch.Generator().manual_seed(seed), CPU)


def test_a_head_learns_from_a_users_folder_with_no_assets(run, tmp_path, light_hub, picture):
    sunny = example_panorama(64)
    overcast = resize(resize(sunny.clamp(max=0.6), 8), 64).mean(-1, keepdim=True).expand(-1, -1, 3)
    Probe(sunny.numpy()).save(tmp_path / "in/sunny.exr")
    Probe(overcast.numpy()).save(tmp_path / "in/deep/overcast.hdr")
    (tmp_path / "in/broken.exr").write_bytes(b"no")
    command = ["train", "instant", tmp_path / "in", "-o", tmp_path / "out", "--models", light_hub]
    command += ["--from-scratch", "--photos", 8, "--steps", 24, "--batch-size", 3, "--learning-rate", 1e-3]
    status, output, messages = run(*command)
    assert (status, output) == (0, f"{tmp_path / 'out/head.safetensors'}\n")
    assert "broken.exr" in messages

    (log,) = (tmp_path / "out").glob("run-*/losses.csv")
    losses = [float(row["loss"]) for row in csv.DictReader(log.read_text().splitlines())]
    assert sum(losses[8:12]) < 0.9 * sum(losses[:4])
    assert chromeball.estimate(picture, "instant", head=tmp_path / "out", models=light_hub).radiance.max() > 0

    head = (tmp_path / "out/head.safetensors").read_bytes()
    status, _, messages = run(*command)
    assert (status, (tmp_path / "out/head.safetensors").read_bytes()) == (0, head)
    assert "already made" in messages and "resuming after step 24" in messages


def test_a_view_of_a_panorama_shows_its_sun_where_its_truth_says(tmp_path):
    sun = spot(direction(torch.tensor(2.0), torch.tensor(0.2)), 1, 256)[..., None]
    Probe((0.1 + sun).expand(-1, -1, 3).numpy()).save(tmp_path / "sun.exr")
    views = views_of_panoramas(Panoramas([tmp_path / "sun.exr"]).bank(CPU), 4 / 3, (2, 2), dice(40))
    views = views.mirrored(dice(40, 1).happens(0.5))
    in_frame = (views.linear.amax((1, 2, 3)) > 1000).nonzero()[:, 0]
    assert len(in_frame) > 3
    for index in in_frame:
        fov, pitch, roll = views.camera[index].tolist()
        camera = Camera(fov, 4 / 3, pitch, roll)
        seen = camera.rays(pixel_centres(240, 320).flatten(0, 1)[views.linear[index, 1].argmax()])
        assert angle_between(camera.to_level() @ seen, true_light(views).towards_key[index]).rad2deg() < 1.5


@pytest.mark.parametrize("aspect", [4 / 3, 9 / 16])
def test_in_a_turned_zoomed_and_mirrored_render_the_ground_is_level_and_the_exposure_is_the_photos(aspect):
    renders = Renders.from_samples(SceneMaker([], [], 0, None).samples(None, 1), 1, CPU)
    views = views_of_renders(renders, torch.arange(8), aspect, (24, 32), dice(8)).mirrored(dice(8, 1).happens(0.5))
    ups = torch.stack([Camera(fov, aspect, pitch, roll).to_level()[1] for fov, pitch, roll in views.camera.tolist()])
    tilts = angle_between(views.normals, ups[:, None, None]).rad2deg()
    assert tilts[views.ground > 0.99].median() < 1

    brighter = views._replace(linear=8 * views.linear, fill=8 * views.fill)
    (photo, exposed), (same_photo, same) = (
        develop(each, (42, 56), dice(8)) for each in (views, brighter._replace(sun=8 * views.sun))
    )
    assert (photo - same_photo).abs().max() < 2 / 255
    assert torch.allclose(exposed.fill, same.fill, rtol=1e-3)


def test_a_cameras_shoulder_holds_back_the_light_from_above_and_keeps_its_shadows(tmp_path):
    """A low sun behind the camera lights things far more than it does the ground that sets the exposure."""
    sun = spot(direction(torch.tensor(3.0), torch.tensor(0.2)), 1, 256)[..., None]
    Probe((0.05 + sun).expand(-1, -1, 3).numpy()).save(tmp_path / "sun.exr")
    views = views_of_panoramas(Panoramas([tmp_path / "sun.exr"]).bank(CPU), 4 / 3, (2, 2), dice(96))
    _, exposed = develop(views, (42, 56), dice(96, 1))
    gains = exposed.fill[..., 0, 1] / views.fill[..., 0, 1]
    above, below = gains[:, 0], gains[:, -1]
    assert torch.allclose(exposed.sun[:, 1] / views.sun[:, 1], above, rtol=1e-3)
    assert (above / below).max() == pytest.approx(1)
    assert 0.3 < (above / below).min() < 0.6
