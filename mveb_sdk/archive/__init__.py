"""Searching a folder that has no labels, and judging what the models find."""
