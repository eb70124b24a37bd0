"""Training `instant`."""
