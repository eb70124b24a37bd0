"""The value that everything passes through, its file, its edits, its lights and its preview."""
