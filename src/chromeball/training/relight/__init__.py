"""Training a relighter that reads a map."""
