"""Expands the axes of `matrix` into rows."""
