"""Builds a run's environments side by side, and each step once."""
