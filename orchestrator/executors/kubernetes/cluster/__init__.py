"""Talks to the cluster: the API server, the rights, the nodes, and watches."""
