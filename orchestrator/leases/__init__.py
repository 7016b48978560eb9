"""Shares one machine's GPUs, CPUs and memory between threads, runs and users."""
