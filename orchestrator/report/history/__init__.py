"""What `hwmatrix history` prints and draws."""
