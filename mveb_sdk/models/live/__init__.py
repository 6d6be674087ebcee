"""Models that a training loop lends."""
