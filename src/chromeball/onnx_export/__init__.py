"""`instant` as one ONNX file, for browsers and phones."""
