"""From an engine's evidence to a probe: exposure, the photo, the sun and detail."""
