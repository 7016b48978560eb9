"""Builds environments, and starts jobs in them."""
