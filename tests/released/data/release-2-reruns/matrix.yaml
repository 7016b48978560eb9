matrix:
  hardware: [a100]
suites:
  counted:
    workers: 8
    test_timeout: 5m
    retry: {tests: all}
    run: pytest tests/unit
  spread:
    gpus: 2
    workers: per-gpu
    retry: {tests: unfinished}
    run: pytest tests/models
