"""What every report says about a run, as plain text."""
