# In the shape of Horovod's CI: three frameworks in one image, on a Dockerfile of its own, with 2- and 4-GPU queues.
matrix:
  - {tensorflow: 2.20.0, pytorch: 2.13.0, jax: 0.10.2, hardware: [cpu, t4], cuda: 12.6}
  - {tensorflow: 2.19.0, pytorch: 2.7.1, jax: 0.6.2, hardware: cpu}

defaults:
  image:
    dockerfile: Dockerfile
    args: {BASE: "python:3.11-slim"}
  dependencies: {groups: [test]}
  timeout: 10m
  test_timeout: 2m  # a rank that waits for a lost peer fails its test, with a stack

suites:
  single: pytest tests
  pair: &parallel
    gpus: 2
    ranks: 2
    launcher: mpi
    run: pytest tests
  ring:
    <<: *parallel
    when: vendor = nvidia
    gpus: 4
    ranks: per-gpu

rules:
  - when: hardware = cpu
    runner: cpu
  - when: vendor = nvidia
    runner: 2x-gpu
  - when: gpus > 2
    runner: 4x-gpu

profiles:
  pr: jax = 0.10.2 and gpus <= 2
