# The base for wheels that expect ROCm from the system.
ARG ROCM=7.2
FROM rocm/dev-ubuntu-22.04:${ROCM}-complete
ARG PYTHON=3.11

# The same packages as in python/Dockerfile.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ccache g++ gcc git libatomic1 libgomp1 libquadmath0 \
    && rm -rf /var/lib/apt/lists/*

# Ubuntu has one Python, and a row may ask for any.
COPY --from=ghcr.io/astral-sh/uv:0.9 /uv /usr/local/bin/uv
RUN UV_PYTHON_INSTALL_DIR=/opt/pythons uv venv --seed --managed-python --python "$PYTHON" /opt/python
ENV PATH=/opt/python/bin:$PATH ROCM_PATH=/opt/rocm
