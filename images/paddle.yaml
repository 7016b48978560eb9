title: Paddle
aliases: [paddlepaddle]
package: paddlepaddle
module: paddle
pip: [setuptools]  # imported, but not declared
platforms: [cpu, cuda]
gpu_env: {FLAGS_enable_api_kernel_fallback: "0"}
shared_gpu_env: {FLAGS_allocator_strategy: auto_growth}
canary: |
  import paddle
  paddle.set_device(f"gpu:{gpu}")
  x = paddle.ones([64, 64])
  y = x @ x + 1
  if not y.place.is_gpu_place() or float(y.sum()) != 266240:
      raise RuntimeError("a matrix product came out wrong, or ran on the CPU")

cuda:
  package: paddlepaddle-gpu
  hosts: x86_64
  index: "https://www.paddlepaddle.org.cn/packages/stable/cu{{major}}{{minor}}/"
nightly:
  cpu: {index: "https://www.paddlepaddle.org.cn/packages/nightly/cpu/", pip: --pre}
  cuda: {index: "https://www.paddlepaddle.org.cn/packages/nightly/cu{{major}}{{minor}}/", pip: --pre}

releases:
  2.6.2:
    python: 3.8-3.12
    cuda:
      # These wheels bring no CUDA libraries; those of 3.0 and later do.
      11.2: &from-base
        version: 2.6.2.post112
        base: {builtin: cuda, args: {CUDA: "{{toolkit}}", CUDNN: "8"}}
      11.6: {<<: *from-base, version: 2.6.2.post116}
      11.7: {<<: *from-base, version: 2.6.2.post117}
      11.8: {<<: *from-base, version: 2.6.2, default_index_serves: true, kernels: [sm_61, sm_70, sm_75, sm_80, sm_86]}
      12.0: {<<: *from-base, version: 2.6.2.post120}
  3.0:
    python: 3.8-3.13
    cuda:
      11.8: {}
      # It brings NCCL 2.25.1. From 2.24 to 2.26.4, NCCL's host buffers need NUMA calls that containers forbid.
      12.6: &cu126 {gpu_env: {NCCL_CUMEM_HOST_ENABLE: "0"}}
  3.1-3.2:
    python: 3.9-3.13
    cuda: {11.8: {}, 12.6: *cu126, 12.9: {}}
  3.3:
    python: 3.9-3.13
    cpu: {hosts: x86_64}
    cuda: {11.8: {}, 12.6: *cu126, 12.9: {}, 13.0: {}}
