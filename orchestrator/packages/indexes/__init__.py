"""Where packages come from, and which releases are there."""
