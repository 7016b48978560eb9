"""Turns what a job left behind into a result. Nothing here has a thread or a clock."""
