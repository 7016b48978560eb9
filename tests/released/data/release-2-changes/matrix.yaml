ignore_changes: [docs, "*.md"]
suites:
  smoke: pytest tests/smoke
  kernels:
    paths: [csrc, mylib/kernels, tests/kernels, docs/kernels]
    run: pytest tests/kernels
  models:
    paths: [mylib, "!mylib/kernels", tests/models, ../common]
    run: pytest tests/models
