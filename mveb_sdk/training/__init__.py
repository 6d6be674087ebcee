"""Evaluation inside training loops."""
