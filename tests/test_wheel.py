import subprocess
import sys
import zipfile
from pathlib import Path

from chromeball import Probe


def test_the_wheel_runs_outside_the_checkout(tmp_path, photo):
    root = Path(__file__).parents[1]
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, root], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    script = """
import chromeball.cli, chromeball.finish.sun as sun
print(sun.__file__, len(sun.shipped_prior()), sep="\\n")
chromeball.cli.main()
"""
    command = [sys.executable, "-c", script, "estimate", photo, "--method", "instant"]
    result = subprocess.run(command, cwd=tmp_path / "site", check=True, capture_output=True, text=True)
    assert Path(result.stdout.splitlines()[0]).is_relative_to(tmp_path / "site")
    assert Probe.load(photo.with_suffix(".exr")).record.method == "instant"
