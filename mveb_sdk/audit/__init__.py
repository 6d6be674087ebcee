"""Checking a folder of clips for copies, overlapping cuts and wrong labels."""
