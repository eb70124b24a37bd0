"""Rendered scenes: the example, training photos and simulated painters."""
