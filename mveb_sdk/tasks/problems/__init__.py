"""One `Problem` for each way of scoring."""
