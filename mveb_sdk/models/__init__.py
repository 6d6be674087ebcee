"""Finding a model by name, loading it, and what identifies it."""
