# Frozen, like ../matrix.yaml.
title: Widget
aliases: [gizmo]
package: widget-core
module: widgets
pip: [numpy]
apt: [libgomp1]
env: {WIDGET_LOG: "1"}
gpu_env: {WIDGET_DEVICE: gpu}
shared_gpu_env: {WIDGET_POOL: "off"}
canary: import widgets; widgets.ones(device=gpu)
platforms: [cuda, rocm, cpu]

cpu: {index: "https://example.org/cpu", default_index_serves: true, base: "example/python:3"}
cuda:
  package: "widget-core[cuda{{major}}]"
  pip_below_cc: {7.5: cudnn<9}
  base: {builtin: cuda, args: {CUDA: "{{toolkit}}"}}
  hosts: [x86_64, aarch64]
rocm:
  find_links: "https://example.org/rocm{{major}}.{{minor}}/"
  base: {dockerfile: ci/rocm.Dockerfile}
nightly:
  rocm: {package: widget-nightly, pip: --pre}

releases:
  1.0-1.5:
    python: 3.8-3.11
    bundles: {blas: 1.2.0}
    cuda:
      11.8: {version: 1.0.0.post118, kernels: [sm_70], after_install: ldconfig, min_driver: "520"}
  2.0:
    python: 3.10+
    cuda:
      12: {built_with: 12.6, kernels: [sm_80, compute_90], aarch64_kernels: [sm_90]}
    rocm: {7.2: {kernels: gfx942}}
