"""Physics on tensors: no files, no models. Pictures and maps are `(..., height, width, 3)`."""
