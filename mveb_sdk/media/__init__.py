"""Bytes to frames and samples."""
