"""Picks the cells that a command line asks for."""
