# The base for the CPU, and for GPU builds that bring their own CUDA or ROCm libraries.
ARG PYTHON=3.11
# Debian 12: from glibc 2.41, libraries that ask for an executable stack no longer load, and older wheels have them.
FROM python:${PYTHON}-slim-bookworm

# Wheels link these libraries and do not bring them. Triton, torch.compile and extensions compile as tests run.
# Builds and `pip` lines call git, and `install` compiles through ccache.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ccache g++ gcc git libatomic1 libgomp1 libquadmath0 \
    && rm -rf /var/lib/apt/lists/*
