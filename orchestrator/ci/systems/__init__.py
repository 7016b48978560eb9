"""One module for each CI system."""
