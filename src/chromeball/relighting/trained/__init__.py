"""Relighting by a model that `train relight` made, which reads the light as a map."""
