# hwmatrix's own matrix. `hwmatrix list` shows its cells, and `hwmatrix list --pruned` what cannot work and why.
backend: [docker, venv]

matrix:
  framework:
    jax: [0.9.2, 0.10.2]
    mxnet: [1.7.0.post2, 1.9.1]
    paddle: [3.2.2, 3.3.1]
    pytorch: 2.13.0
    tensorflow: 2.20.0
  hardware: [cpu, v100, a100, h100, mi300x, navi31]
  python: 3.11

defaults:
  timeout: 10m

suites:
  networks:
    tier: L0
    gpus: 0.25
    run: pytest tests/workloads/networks/test_{{framework}}.py

  encoder:
    tier: L1
    when: framework = jax
    run: pytest tests/workloads/encoder

  multiprocess:
    tier: L1
    when: framework = jax
    gpus: 2
    ranks: 2
    run: pytest tests/workloads/distributed/test_jax_ranks.py

  multinode:
    tier: L1
    when: framework = jax
    nodes: 2
    run: pytest tests/workloads/distributed/test_jax_ranks.py

  allreduce:
    tier: L1
    when: framework = pytorch
    gpus: 2
    ranks: 2
    run: pytest tests/workloads/distributed/test_pytorch_all_reduce.py

  quantization:
    tier: L1
    when: framework = paddle and vendor = nvidia
    gpus: 2
    exclusive: true
    timeout: 60s
    run: pytest tests/workloads/distributed/test_paddle_quantization.py

  mpi:
    tier: L2
    when: framework = tensorflow
    gpus: all
    ranks: per-gpu
    launcher: mpi
    affinity: app
    apt: [openmpi-bin]
    prepare: PYTHONPATH=tests/workloads python tests/workloads/distributed/make_records.py "$HWMATRIX_DATA"
    run: pytest tests/workloads/distributed/test_tensorflow_mpi.py

rules:
  - when: suite = mpi and hardware = cpu
    ranks: 2

  - when: suite = encoder and cc < 8.0
    tests: ["*bf16*"]
    skip: no bfloat16 before Ampere

  # Deterministic kernels make the encoder's losses repeatable, but the oldest cards keep XLA's default.
  - when: suite = encoder and vendor = nvidia
    env: {XLA_FLAGS: {append: --xla_gpu_deterministic_ops}}
  - when: suite = encoder and cc < 8.0
    env: {XLA_FLAGS: {remove: --xla_gpu_deterministic_ops}}

  - when: framework = mxnet and onednn < 1.6.5
    tests: ["*test_rnn*"]
    xfail: segfaults now and then with this oneDNN

  - when: framework = pytorch and suite = networks and family = navi
    tests: ["*test_grad_scaler*"]
    quarantine: the scaler now and then misses an inf on Navi; under investigation, may be firmware
    until: 2027-06-30

profiles:
  quick: (jax = 0.10.2 or mxnet = 1.9.1) and tier = L0 and hardware = cpu
  smoke: >-
    hardware = cpu and suite != encoder
    and (jax = 0.10.2 or mxnet = 1.9.1 or paddle = 3.3.1 or framework = pytorch,tensorflow)
  pr: tier = L0 and hardware = cpu,a100,mi300x
  nightly: tier <= L2
