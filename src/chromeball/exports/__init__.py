"""A probe for other programs: one exporter a target."""
