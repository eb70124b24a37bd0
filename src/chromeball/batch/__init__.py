"""Folders as resumable jobs, and their table."""
