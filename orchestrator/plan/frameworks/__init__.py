"""Chooses each row's framework builds from the recipes."""
