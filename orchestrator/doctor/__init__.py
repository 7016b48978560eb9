"""Finds out what this machine can run, and how to mend the rest."""
