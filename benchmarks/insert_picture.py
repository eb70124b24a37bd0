"""Makes the README's picture: the example photo with the three balls, all by default.

python -m benchmarks.insert_picture
"""

from pathlib import Path

import chromeball
from chromeball.synthetic.example import example_photo

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "insert.jpg"

if __name__ == "__main__":
    composite = chromeball.insert(example_photo(1280), method="instant")
    composite.image.save(PICTURE, quality=88, optimize=True)
