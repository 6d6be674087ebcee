"""Leaderboards, their uncertainty, and the analyses of the MVEB paper."""
