# The base for wheels that expect CUDA, cuDNN and NCCL from the system. The libraries come from conda-forge, because
# NVIDIA withdraws the images of old toolkits, and those are the toolkits that such wheels need.
ARG PYTHON=3.11

FROM mambaorg/micromamba:2 AS libraries
ARG CUDA=11.2
ARG CUDNN=8
USER root
RUN if [ "${CUDA%%.*}" -lt 12 ]; then toolkit="cudatoolkit=$CUDA"; else toolkit="cuda-version=$CUDA cuda-libraries"; fi \
    && CONDA_OVERRIDE_CUDA="$CUDA" micromamba create --yes --prefix /opt/cuda --channel conda-forge \
        $toolkit "cudnn=$CUDNN" nccl

# Debian 12, for the reason that python/Dockerfile gives.
FROM python:${PYTHON}-slim-bookworm
# The same packages as in python/Dockerfile.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ gcc git libatomic1 libgomp1 libquadmath0 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=libraries /opt/cuda /opt/cuda
# Only NVIDIA's libraries: the folder's C++ runtime and zlib must not shadow the system's.
# Some wheels open them by names with no version, which from CUDA 12 only the development packages have.
RUN cd /usr/local/lib \
    && ln -s /opt/cuda/lib/libcu*.so* /opt/cuda/lib/libnv*.so* /opt/cuda/lib/libnccl.so* . \
    && for name in libcu*.so.* libnv*.so.* libnccl.so.*; do \
        [ -e "${name%%.so.*}.so" ] || ln -sf "$name" "${name%%.so.*}.so"; done \
    && ldconfig
