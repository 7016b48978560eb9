"""Does for pods what hwmatrix relies on a kubelet to do, with containers on the Docker engine."""
