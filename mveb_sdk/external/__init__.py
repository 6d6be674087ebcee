"""Models that this process does not load: files of vectors, and servers."""
