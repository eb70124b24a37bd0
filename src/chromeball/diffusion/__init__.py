"""The one denoising loop, and what makes it fast."""
