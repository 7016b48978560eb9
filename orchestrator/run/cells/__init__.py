"""Takes each cell of a run from its blank result to its last one."""
