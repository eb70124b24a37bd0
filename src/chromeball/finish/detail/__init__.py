"""Invented detail outside the photo, so that a mirror shows a place and not a blur."""
