"""What the stored results say: which tests fail or flake, which cards are suspect, and what changed."""
