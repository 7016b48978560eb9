"""The proofs that a cell needs to pass. Each says what is missing, and how to supply it."""
