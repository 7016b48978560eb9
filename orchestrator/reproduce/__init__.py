"""Runs a recorded cell again, or opens a shell in it."""
