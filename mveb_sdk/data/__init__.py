"""Where rows come from: the one `Table`, and its sources."""
