"""A project's files, as cells get them."""
