title: TensorFlow
aliases: [tf]
module: tensorflow
shared_gpu_env: {TF_FORCE_GPU_ALLOW_GROWTH: "true"}
canary: |
  import tensorflow as tf
  if gpu >= len(tf.config.list_physical_devices("GPU")):
      raise RuntimeError("it finds no such GPU")
  tf.config.set_soft_device_placement(False)  # or it would quietly use the CPU
  with tf.device(f"/GPU:{gpu}"):
      x = tf.ones((64, 64))
      y = x @ x + 1
      if "GPU" not in y.backing_device or float(tf.reduce_sum(y)) != 266240:
          raise RuntimeError("a matrix product came out wrong, or ran on the CPU")

cpu: {package: tensorflow-cpu, hosts: x86_64}
cuda:
  package: "tensorflow[and-cuda]"
  hosts: x86_64
  pip_for_minor: "cuda-toolkit[cublas,cudart,cufft,cupti,curand,cusolver,cusparse,nvcc,nvrtc]=={{major}}.{{minor}}.*"
  pip_below_cc: {7.5: nvidia-cudnn-cu12<9.11}  # later ones have dropped Volta
rocm:
  package: tensorflow-rocm
  hosts: x86_64
  find_links: "https://repo.radeon.com/rocm/manylinux/rocm-rel-{{toolkit}}/"
  base: {builtin: rocm, args: {ROCM: "{{toolkit}}"}}
nightly:
  cpu: {package: tf-nightly-cpu}
  cuda: {package: "tf-nightly[and-cuda]"}

releases:
  2.17:
    python: 3.9-3.12
    cuda:
      12: {built_with: 12.3, kernels: &kernels [sm_60, sm_70, sm_80, sm_89, compute_90]}
    rocm: {6.3: {}, 6.4: {}, 7.0: {}}
  2.18:
    python: 3.9-3.12
    cuda: &cuda {12: {built_with: 12.5, kernels: *kernels}}
    rocm: {6.4: {}, 7.0: {}, 7.1: {}, 7.2: &rocm72 {python: [3.12, 3.10]}}  # those of AMD's own images
  2.19:
    python: 3.9-3.12
    cuda: *cuda
    rocm: {7.0: {}, 7.1: {}, 7.2: *rocm72}
  2.20:
    python: 3.9-3.13
    cuda:
      12: {built_with: 12.5, kernels: [sm_60, sm_70, sm_80, sm_89, sm_90, compute_90]}
    rocm: {7.1: {}, 7.2: {<<: *rocm72, version: 2.20.0.dev0}}  # as AMD numbers it
  2.21:
    python: 3.10-3.13
    cuda:
      12:
        built_with: 12.5
        kernels: *kernels
        # This release's library path leaves out cuSOLVER, without which it registers no GPU.
        after_install: >-
          cd "$(python3 -c 'import sysconfig; print(sysconfig.get_path("platlib"))')/tensorflow"
          && ln -sf ../nvidia/cusolver/lib/*.so* .
  2.22:
    python: 3.10-3.14
    cuda: *cuda
