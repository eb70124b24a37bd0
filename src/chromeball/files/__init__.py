"""Photos in, HDR in and out, and writes that lose nothing."""
