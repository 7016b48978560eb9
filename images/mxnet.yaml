title: MXNet
module: mxnet
pip: [numpy<1.24]  # it uses numpy.bool; these NumPys also end the Pythons at 3.11
platforms: [cpu, cuda]
shared_gpu_env: {MXNET_GPU_MEM_POOL_TYPE: Unpooled}
canary: |
  import mxnet as mx
  if gpu >= mx.context.num_gpus():
      raise RuntimeError("it finds no such GPU")
  x = mx.nd.ones((64, 64), ctx=mx.gpu(gpu))
  if (mx.nd.dot(x, x) + 1).sum().asscalar() != 266240:
      raise RuntimeError("a matrix product came out wrong")

# The wheels bring no CUDA libraries.
cuda:
  package: "mxnet-cu{{major}}{{minor}}"
  base: {builtin: cuda, args: {CUDA: "{{toolkit}}", CUDNN: "8"}}
  hosts: x86_64
nightly: {}  # the project has been retired

releases:
  1.6:
    python: 3.5-3.11
    cuda:
      9.2: {version: 1.6.0.post0, base: &cudnn7 {builtin: cuda, args: {CUDA: "{{toolkit}}", CUDNN: "7"}}}
      10.1: {version: 1.6.0.post0, base: *cudnn7, kernels: &cuda10 [sm_30, sm_50, sm_60, sm_70, sm_75]}
      10.2: {version: 1.6.0.post0, base: *cudnn7, kernels: *cuda10}
  1.7:
    python: 3.5-3.11
    cpu: {hosts: x86_64}
    bundles: {onednn: 1.3.0}
    cuda:
      10.0: {version: 1.7.0, base: *cudnn7, kernels: *cuda10}
      10.1: {version: 1.7.0.post1, base: *cudnn7, kernels: *cuda10}
      10.2: {version: 1.7.0.post1, base: *cudnn7, kernels: *cuda10}
  1.8:
    python: 3.5-3.11
    cpu: {hosts: x86_64}
    bundles: {onednn: 1.7.0}
    cuda:
      10.0: &cu10x {base: *cudnn7, kernels: *cuda10}
      10.1: *cu10x
      10.2: {kernels: *cuda10}
      11.0: &cu110 {kernels: [sm_50, sm_60, sm_70, sm_80]}
      11.2: {version: 1.8.0.post0}
  1.9:
    python: 3.5-3.11
    bundles: {onednn: 2.4.4}
    cuda:
      10.0: *cu10x
      10.1: *cu10x
      10.2: {kernels: *cuda10}
      11.0: *cu110
      11.2: {kernels: [sm_50, sm_60, sm_70, sm_80, sm_86]}
