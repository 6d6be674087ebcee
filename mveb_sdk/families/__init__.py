"""What a task asks, and how it is scored: one module a family."""
