"""What a project's files say, read without running any of them."""
