"""Where each failure of a run stands, and whether --allow-known may excuse it."""
