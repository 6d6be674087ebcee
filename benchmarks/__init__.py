"""Speed and memory beside mteb. Run with `make bench`."""
