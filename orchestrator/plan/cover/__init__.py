"""Covers: few rows that have every combination of N values."""
