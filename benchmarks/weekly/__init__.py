"""The parts of week.py."""
