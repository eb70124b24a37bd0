"""Mesh files. Each format's reader gives `Surface`s, which `reading` turns into the `Part`s that are rendered."""
