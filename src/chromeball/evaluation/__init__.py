"""Protocols and metrics for light estimates."""
