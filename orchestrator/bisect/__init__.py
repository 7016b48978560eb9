"""Finds the commit or the release that broke a cell."""
