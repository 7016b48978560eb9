"""What failures have in common, and what changed between runs."""
