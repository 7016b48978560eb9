"""What a project says that it needs, in its own files."""
