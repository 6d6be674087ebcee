"""Parquet files, here or on the Hub, of which only the needed parts are read."""
