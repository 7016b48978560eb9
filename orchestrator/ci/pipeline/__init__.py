"""What the stages of a generated pipeline do, and what they hand on."""
