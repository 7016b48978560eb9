"""What this machine remembers of earlier runs."""
