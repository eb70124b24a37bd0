"""The papers' methods on small models, trained from scratch."""
