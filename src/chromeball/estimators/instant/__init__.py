"""`instant`: a small network of our own on DINOv2."""
