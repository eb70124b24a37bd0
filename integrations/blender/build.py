"""Packs the Blender extension. Needs only Python 3.11 or later.

python3 integrations/blender/build.py [FOLDER]    writes chromeball_light-VERSION.zip, by default into dist/
"""

import sys
import tomllib
import zipfile
from pathlib import Path

SOURCE = Path(__file__).resolve().with_name("chromeball_light")
ROOT = SOURCE.parents[2]


def build(folder: Path) -> Path:
    manifest = SOURCE / "blender_manifest.toml"
    facts = tomllib.loads(manifest.read_text(encoding="utf-8"))
    path = folder / f"{facts['id']}-{facts['version']}.zip"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in (manifest, *sorted(SOURCE.glob("*.py")), ROOT / "LICENSE"):
            archive.write(file, file.name)
    return path


if __name__ == "__main__":
    if len(sys.argv) > 2 or sys.argv[-1].startswith("-"):
        sys.exit(__doc__)
    print(build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "dist"))
