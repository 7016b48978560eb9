"""What to install in an environment, and from where."""
