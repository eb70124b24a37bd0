"""The table of checkpoints, and how they reach a device."""
