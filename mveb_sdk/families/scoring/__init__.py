"""Arrays in, numbers out: the scoring that several families share."""
