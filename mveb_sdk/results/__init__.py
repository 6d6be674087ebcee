"""Result and prediction files, written and read."""
