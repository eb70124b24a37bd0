"""A contact sheet of a dataset's samples."""

from PIL import Image

from chromeball.files.pictures import to_image
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.probe.preview import montage
from chromeball.training.dataset import Dataset

_ROWS, _HEIGHT = 10, 160


def contact_sheet(data: Dataset) -> Image.Image:
    """Random samples. A map is darkened until its peak, which its caption gives, is no more than white."""
    rows = []
    for sample in (data.draw(0, row) for row in range(min(len(data), _ROWS))):
        about, peak = sample["json"], float(sample["map.npy"].max())
        pictures = {
            "target.png": about["source"][-26:],
            "degraded.png": f"degraded: {about.get('albedo') or about['degraded']}",
            "mask.png": "mask",
        }
        maps = {"map.npy": f"L: {about['map']}, peak {peak:.2g}", "l1.npy": "L1", "l2.npy": "L2"}
        sample |= {key: to_bytes(linear_to_srgb(sample[key] / max(peak, 1))) for key in maps}
        rows.append([(caption, to_image(sample[key]).convert("RGB")) for key, caption in (pictures | maps).items()])
    return montage(rows, _HEIGHT)
