# The base for wheels that expect CUDA, cuDNN and NCCL from the system. The libraries come from conda-forge, because
# NVIDIA withdraws the images of old toolkits, and those are the toolkits that such wheels need.
ARG PYTHON=3.11

FROM mambaorg/micromamba:2 AS libraries
ARG CUDA=11.2
ARG CUDNN=8
USER root
ENV CONDA_OVERRIDE_CUDA=$CUDA
# Before CUDA 10.1 there may be no NCCL to be had. The one for 10.1 serves, since it carries its own CUDA runtime.
RUN create="micromamba create --yes --channel conda-forge --prefix" \
    && case "$CUDA" in \
        9.* | 10.0) $create /opt/cuda "cudatoolkit=$CUDA" "cudnn=$CUDNN" \
            && CONDA_OVERRIDE_CUDA=10.1 $create /opt/nccl cudatoolkit=10.1 nccl \
            && cp -P /opt/nccl/lib/libnccl.so* /opt/cuda/lib ;; \
        10.* | 11.*) $create /opt/cuda "cudatoolkit=$CUDA" "cudnn=$CUDNN" nccl ;; \
        *) $create /opt/cuda "cuda-version=$CUDA" cuda-libraries "cudnn=$CUDNN" nccl ;; \
    esac
# NVIDIA's stubs of the driver's libraries, in which every call fails.
RUN CONDA_OVERRIDE_CUDA=12.4 micromamba create --yes --channel conda-forge --prefix /opt/driver \
        cuda-version=12.4 cuda-driver-dev cuda-nvml-dev \
    && mkdir /opt/driver-stubs \
    && for name in libcuda libnvidia-ml; do \
        cp /opt/driver/targets/*/lib/stubs/$name.so /opt/driver-stubs/$name.so.1 || exit; done

# Debian 12, for the reason that python/Dockerfile gives.
FROM python:${PYTHON}-slim-bookworm
# The same packages as in python/Dockerfile.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ccache g++ gcc git libatomic1 libgomp1 libquadmath0 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=libraries /opt/cuda /opt/cuda
# Only NVIDIA's libraries: the folder's C++ runtime and zlib must not shadow the system's.
# Some wheels open them by names with no version, which from CUDA 12 only the development packages have.
RUN cd /usr/local/lib \
    && ln -s /opt/cuda/lib/libcu*.so* /opt/cuda/lib/libnv*.so* /opt/cuda/lib/libnccl.so* . \
    && for name in libcu*.so.* libnv*.so.* libnccl.so.*; do \
        [ -e "${name%%.so.*}.so" ] || ln -sf "$name" "${name%%.so.*}.so"; done \
    && ldconfig
# MXNet cannot be imported without the driver. The agent puts these on the library path where there is no GPU.
COPY --from=libraries /opt/driver-stubs /opt/driver-stubs
ENV HWMATRIX_DRIVER_STUBS=/opt/driver-stubs
