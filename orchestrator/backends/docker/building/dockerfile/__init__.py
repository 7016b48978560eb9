"""Dockerfiles: how they are read, and the builders that make their images."""
