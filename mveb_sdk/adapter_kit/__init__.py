"""Public helpers for adapters. They take transformers' classes as arguments and never import it."""
