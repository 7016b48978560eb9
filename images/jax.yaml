title: JAX
module: jax
shared_gpu_env: {XLA_PYTHON_CLIENT_PREALLOCATE: "false"}
canary: |
  import logging
  logged = []
  logging.getLogger("jax._src.xla_bridge").addFilter(lambda record: logged.append(record) or True)
  import jax
  try:
      devices = jax.local_devices(backend="gpu")
  except (AssertionError, RuntimeError) as error:
      # JAX only logs why its plugin did not start, and then blames JAX_PLATFORMS or says nothing.
      reasons = [record.exc_info[1] for record in logged if record.exc_info] + [error]
      raise RuntimeError(str(reasons[0]) or "it finds no GPU") from None
  x = jax.device_put(jax.numpy.ones((64, 64)), devices[gpu])
  if float((x @ x + 1).sum()) != 266240:
      raise RuntimeError("a matrix product came out wrong")

# With JAX_PLATFORMS unset, JAX falls back to the CPU when the GPU fails to start; a platform that is listed must start.
# `cpu` comes second because jax.debug.print and callbacks need a CPU device.
cuda:
  package: "jax[cuda{{major}}]"
  gpu_env: {JAX_PLATFORMS: "cuda,cpu"}
  # NVIDIA's own list of what makes up each minor. nvJitLink stays the newest, which serves all the earlier ones.
  pip_for_minor: "cuda-toolkit[cublas,cudart,cufft,cupti,cusolver,cusparse,nvcc,nvrtc]=={{major}}.{{minor}}.*"
  pip_below_cc: {7.5: nvidia-cudnn-cu12<9.11}  # later ones have dropped Volta
rocm:
  package: "jax[rocm{{major}}-local]"
  gpu_env: {JAX_PLATFORMS: "rocm,cpu"}
  base: {builtin: rocm, args: {ROCM: "{{toolkit}}"}}
  hosts: x86_64
nightly:
  cpu: &nightly {index: "https://us-python.pkg.dev/ml-oss-artifacts-published/jax/simple/", pip: --pre}
  cuda: *nightly

releases:
  0.5:
    python: 3.10-3.13
    cuda:
      12: {built_with: 12.3, kernels: [sm_50, sm_60, sm_70, sm_80, compute_90]}
    rocm: &rocm6 {6: {built_with: 6.4, package: "jax[rocm]"}}
  # Until 0.8.2 the `rocm` extra names the plugin for ROCm 6, so AMD's plugins for ROCm 7 go by their own name.
  0.6.0:
    python: 3.10+
    cuda: &only12
      12: {built_with: 12.8, kernels: &cuda12 [sm_50, sm_60, sm_70, sm_80, sm_90, sm_100, compute_120]}
    rocm: {<<: *rocm6, 7: {built_with: 7.0, package: jax, pip: jax-rocm7-plugin==0.6.0}}
  0.6.1-0.6.2:
    python: 3.10+
    cuda: *only12
    rocm: *rocm6
  0.7.0:
    python: 3.11+
    cuda: &both
      12: {built_with: 12.9, kernels: *cuda12}
      13: {built_with: 13.0, kernels: [sm_75, sm_80, sm_90, sm_100, compute_120]}
    rocm: *rocm6
  0.7.1:
    python: 3.11+
    cuda: *both
    rocm: {<<: *rocm6, 7: {built_with: 7.1, package: jax, pip: jax-rocm7-plugin==0.7.1}}
  0.7.2:
    python: 3.11+
    cuda: *both
    rocm: *rocm6
  0.8.0-0.8.1:
    python: 3.11+
    cuda: *both
    rocm: {7: {built_with: 7.2, package: jax, pip: jax-rocm7-plugin==0.8.0.*}}
  0.8.2-0.9.1:
    python: 3.11+
    cuda: *both
    rocm: {7: {built_with: 7.2, package: "jax[rocm]"}}
  0.9.2:
    python: 3.11+
    cuda: *both
    rocm: &rocm7 {7: {built_with: 7.2}}
  0.10:
    python: 3.11-3.14
    cuda: &with-thor
      12: {built_with: 12.9, kernels: [sm_50, sm_60, sm_70, sm_80, sm_90, sm_100, sm_101, sm_120, compute_120]}
      13: {built_with: 13.0, kernels: [sm_75, sm_80, sm_90, sm_100, sm_110, sm_120, compute_120]}
    rocm: *rocm7
  0.11:
    python: 3.12+
    cuda: *with-thor
    rocm: *rocm7
  0.12:
    python: 3.12-3.15
    cuda:
      12: {built_with: 12.9}
      13: {built_with: 13.0, kernels: [sm_75, sm_80, sm_90, sm_100, sm_110, sm_120, compute_120]}
