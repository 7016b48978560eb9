"""Test runners as they show from outside: in the commands that start them, and in what they print."""
