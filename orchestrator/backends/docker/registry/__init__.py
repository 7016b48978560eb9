"""Shares layers between machines through a registry."""
