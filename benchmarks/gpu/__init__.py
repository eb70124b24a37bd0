"""Every figure that needs a GPU, from one command."""
