"""Hook specifications, discovery, and the registered models."""
