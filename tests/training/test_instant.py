import torch

import chromeball
from chromeball import Probe
from chromeball.evaluation.protocols import PROTOCOLS, take_photo
from chromeball.light.frame import resize
from chromeball.light.measures import contrast_stops
from chromeball.synthetic.example import example_panorama


def test_a_head_learns_from_a_users_folder(run, tmp_path):
    sunny = example_panorama(64)
    overcast = resize(resize(sunny.clamp(max=0.6), 8), 64).mean(-1, keepdim=True).expand(-1, -1, 3)
    Probe(sunny.numpy()).save(tmp_path / "in/sunny.exr")
    Probe(overcast.numpy()).save(tmp_path / "in/deep/overcast.hdr")
    (tmp_path / "in/broken.exr").write_bytes(b"no")
    command = (
        "train",
        "instant",
        tmp_path / "in",
        "-o",
        tmp_path / "out",
        "--photos",
        16,
        "--steps",
        70,
        "--members",
        1,
    )
    status, output, messages = run(*command)
    assert (status, output) == (0, f"{tmp_path / 'out/head.safetensors'}\n")
    assert "broken.exr" in messages

    camera = PROTOCOLS["three-spheres"].camera("", 0)
    estimator = chromeball.Estimator("instant", head=tmp_path / "out")
    probes = estimator([take_photo(panorama, 17, camera) for panorama in (sunny, overcast)])
    hard, soft = contrast_stops(torch.stack([probe.tensor for probe in probes]))
    assert hard > soft + 1
    assert "--force" in run(*command)[2]
