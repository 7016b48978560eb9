title: PyTorch
aliases: [torch]
package: torch
module: torch
pip: [numpy]  # torch does not require it, but warns on import without it
companions: [torchvision, torchaudio, torchcodec]
canary: |
  import torch
  x = torch.ones(64, 64, device=f"cuda:{gpu}")
  if (x @ x + 1).sum().item() != 266240:
      raise RuntimeError("a matrix product came out wrong")

# The default index has a CUDA build, which also runs on the CPU.
cpu: {index: "https://download.pytorch.org/whl/cpu", default_index_serves: true}
cuda: {index: "https://download.pytorch.org/whl/cu{{major}}{{minor}}"}
rocm: {index: "https://download.pytorch.org/whl/rocm{{toolkit}}", hosts: x86_64}
nightly:
  cpu: {index: "https://download.pytorch.org/whl/nightly/cpu", pip: --pre}
  cuda: {index: "https://download.pytorch.org/whl/nightly/cu{{major}}{{minor}}", pip: --pre}
  rocm: {index: "https://download.pytorch.org/whl/nightly/rocm{{toolkit}}", pip: --pre}

releases:
  2.7:
    python: 3.9-3.13
    cuda:
      11.8: {hosts: x86_64}
      12.6:
        kernels: &maxwell [sm_50, sm_60, sm_70, sm_75, sm_80, sm_86, sm_90]
        default_index_serves: true
        hosts: x86_64
        # It brings NCCL 2.26.2. From 2.24 to 2.26.4, NCCL's host buffers need NUMA calls that containers forbid.
        gpu_env: &no-cumem {NCCL_CUMEM_HOST_ENABLE: "0"}
      12.8: {kernels: &turing [sm_75, sm_80, sm_86, sm_90, sm_100, sm_120], gpu_env: *no-cumem}
    rocm: {6.2.4: {}, 6.3: {}}
  2.8:
    python: 3.9-3.13
    cuda:
      12.6: {kernels: *maxwell, hosts: x86_64}
      12.8: &cu128 {kernels: [sm_70, sm_75, sm_80, sm_86, sm_90, sm_100, sm_120], default_index_serves: true}
      12.9: {kernels: [sm_70, sm_75, sm_80, sm_86, sm_90, sm_100, sm_120, compute_120]}
    rocm: {6.3: {}, 6.4: {}}
  2.9:
    python: 3.10-3.14
    cuda:
      12.6: &cu126 {kernels: *maxwell, aarch64_kernels: [sm_80, sm_90]}
      12.8: *cu128
      13.0: &cu130 {kernels: *turing, aarch64_kernels: [sm_80, sm_90, sm_100, sm_110, sm_120]}
    rocm: {6.3: {}, 6.4: {}}
  2.10:
    python: 3.10-3.14
    cuda: {12.6: *cu126, 12.8: *cu128, 13.0: *cu130}
    rocm: {7.0: {}, 7.1: {}}
  2.11:
    python: 3.10-3.14
    cuda:
      12.6: *cu126
      12.8: {kernels: *turing}
      13.0: &cu130-default {<<: *cu130, default_index_serves: true}
    rocm: {7.1: {}, 7.2: {}}
  2.12-2.13:
    python: 3.10-3.14
    cuda: {12.6: *cu126, 13.0: *cu130-default, 13.2: {kernels: *turing}}
    rocm: {7.1: {}, 7.2: {}}
  2.14:
    python: 3.10-3.14
    cuda: {12.6: *cu126, 13.0: *cu130-default, 13.2: {kernels: *turing}}
    rocm: {7.2: {}, 7.14: {}}
  2.15-2.16:
    python: 3.11-3.15
    cuda:
      13: {built_with: 13.2, kernels: *turing}  # CUDA 13 only; which other minors have builds is not known
      13.2: {kernels: *turing, default_index_serves: true}
