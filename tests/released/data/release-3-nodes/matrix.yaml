matrix:
  hardware: a100
  machines: [1, 4]
suites:
  train:
    nodes: "{{machines}}"
    join_timeout: 20m
    gpus: 8
    ranks: per-gpu
    run: pytest tests/distributed
