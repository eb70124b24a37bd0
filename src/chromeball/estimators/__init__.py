"""Ways to get from a photo to a probe."""
