"""`instant`: a small head of our own on a frozen DINOv2."""
