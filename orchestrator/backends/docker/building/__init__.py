"""Builds a cell's image, layer by layer."""
