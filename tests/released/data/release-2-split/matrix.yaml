matrix:
  hardware: [a100]
suites:
  counted:
    split: 8
    run: pytest tests/unit
  timed:
    split: 10m
    run: pytest tests/kernels
