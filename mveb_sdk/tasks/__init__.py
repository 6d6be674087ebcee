"""Tasks: what must be embedded, in which context, and how it is scored."""
