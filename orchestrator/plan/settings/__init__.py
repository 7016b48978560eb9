"""Works out a cell's settings from `defaults`, its suite and the rules."""
