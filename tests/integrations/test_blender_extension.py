"""The extension's zip, installed in a headless Blender, with the real command on tiny random weights."""

import json
import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import torch

from chromeball import Camera, Light, Probe
from chromeball.light.frame import directions
from chromeball.probe.record import Record
from tests.exports.chart import degrees
from tests.programs import current_bpy

ROOT = Path(__file__).parents[2]
SUN = (-0.5, 0.5**0.5, -0.5)  # 45 degrees to the left, and 45 up


@pytest.fixture
def archive(tmp_path):
    command = [sys.executable, ROOT / "integrations/blender/build.py", tmp_path]
    return subprocess.check_output(command, text=True).strip()


def glow_direction(sky):
    """In our frame, from a map that is rolled for Blender."""
    brightness = torch.tensor(sky).sum(-1)
    brightness = brightness.roll(brightness.shape[1] // 4, 1)
    weights = (brightness - brightness.max() / 2).clamp(min=0)
    return (weights[..., None] * directions(len(brightness))).sum((0, 1))


def test_the_zip_has_the_project_s_version(archive):
    manifest = tomllib.loads(zipfile.ZipFile(archive).read("blender_manifest.toml").decode())
    assert manifest["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_a_whole_sitting(tmp_path, archive, picture, light_hub):
    python, photo, program = current_bpy(), tmp_path / '-a "b" $c é.png', tmp_path / "chromeball"
    picture.save(photo)
    options = ["--models", str(light_hub), "--head", str(light_hub), "--device", "cpu"]
    program.write_text(
        f"#!{sys.executable}\nimport sys\nfrom chromeball.cli import main\n"
        f"main(sys.argv[1:] + {options!r} * (sys.argv[1] == 'estimate'))\n"
    )
    program.chmod(0o700)
    glow = (20 * (directions(32) @ torch.tensor(SUN) - 1)).exp()[..., None].expand(-1, -1, 3)
    key = Light(SUN, (3.0, 3.0, 3.0), 0.53)
    probe = Probe.from_parts(0.2 + glow, key, Camera(60, 4 / 3), Record(method="test")).save(tmp_path / "probe.exr")

    command = [python, Path(__file__).with_name("rig_extension.py"), archive, program, photo, probe]
    environment = os.environ | {"BLENDER_USER_RESOURCES": str(tmp_path / "blender")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    facts = json.loads((tmp_path / "facts.json").read_text())

    assert "was not found" in facts["no program"] and "Choose a photo" in facts["no photo"]
    assert Path(archive).name in facts["not a photo"]
    assert "Cancel" in facts["while working"] and facts["cancelled"] == [True, False, 3]
    assert facts["objects on return"] == 3 and facts["timer calls"] > 10
    assert {"Photo camera", "Photo light", "Shadow catcher"} <= set(facts["estimated"])
    assert any("field of view" in line for line in facts["report"])
    assert facts["objects"] == ["Key 1", "Photo camera", "Photo light", "Shadow catcher"]
    assert {"azimuth", "elevation", "angle", "energy", "color"} <= set(facts["controls"])
    assert facts["bearing"] == pytest.approx([-45, 45], abs=0.1)
    assert degrees(glow_direction(facts["sky"]), SUN) < 5

    assert facts["moved key"] == pytest.approx([0.75**0.5, 0, 0.5], abs=1e-4)
    assert degrees(glow_direction(facts["moved sky"]), (0.75**0.5, 0.5, 0)) < 5
    assert facts["strength"] == 7 and facts["backdrop"] == [160, 120]
    assert not facts["left behind"]
