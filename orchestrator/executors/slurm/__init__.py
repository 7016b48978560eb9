"""Runs attempts as jobs of a Slurm cluster. Slurm schedules, and each job runs hwmatrix on its node."""
