"""From what was read to the values in matrix.yaml, each with the reason for it."""
