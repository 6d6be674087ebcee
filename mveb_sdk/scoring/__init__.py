"""The metrics of each task family: arrays in, numbers out."""

SEED = 42
"""The protocol's one seed. Every draw starts from a fresh generator, never from global state."""
