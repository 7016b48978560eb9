"""Finds the release that broke a cell."""
