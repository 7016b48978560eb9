"""Inside a Slurm job with several nodes. The first makes the attempts, and a job step on each other runs its jobs."""
