"""Finds the GPUs that a machine has."""
