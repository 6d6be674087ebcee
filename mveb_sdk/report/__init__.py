"""Rankings and analyses as tables, plots and one HTML file."""
