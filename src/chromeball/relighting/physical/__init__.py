"""Relighting by shading normals and albedo under a probe, with no diffusion."""
