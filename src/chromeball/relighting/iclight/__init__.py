"""Relighting by IC-Light, with its published weights."""
