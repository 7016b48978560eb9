"""What the executors have in common whose attempts outlast the process that submitted them."""
