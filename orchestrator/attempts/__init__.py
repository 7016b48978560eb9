"""Makes one attempt at a cell on GPUs that it has been given. Every executor comes here in the end."""
