"""Runs each job of an attempt as a Kubernetes Job. Only `cluster/api.py` needs the `kubernetes` extra."""
