"""Pairs of pictures of one subject under two lights, for training a relighter."""
