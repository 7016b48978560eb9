"""Helpers that know nothing of matrices, cells or GPUs."""
