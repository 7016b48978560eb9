"""Runs on a Slurm cluster: Slurm schedules, and hwmatrix submits `hwmatrix run CELL` and merges."""
