"""The scripts that make the pictures in docs/images."""
