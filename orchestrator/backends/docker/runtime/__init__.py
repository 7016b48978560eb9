"""Runs a job in a container."""
