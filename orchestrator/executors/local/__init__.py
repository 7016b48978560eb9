"""Runs attempts on this machine, under leases."""
