"""Where vectors come from: a local encoder, and the cache and ranks that wrap any embedder."""
