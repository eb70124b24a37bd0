"""A local page over the Python API."""
