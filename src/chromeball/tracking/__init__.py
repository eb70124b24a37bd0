"""How a camera turned, and how its exposure changed, between the frames of a clip or between photos."""
