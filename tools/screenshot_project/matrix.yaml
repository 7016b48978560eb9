# The run in the README's picture; see ../screenshot.py. The cards' names say that they are not real.
backend: host

hardware:
  v100-stand-in: {like: v100}
  t4-stand-in: {like: t4}
  a100-stand-in: {like: a100}
  h100-stand-in: {like: h100}
  mi300x-stand-in: {like: mi300x}

matrix:
  hardware: [cpu, v100-stand-in, t4-stand-in, a100-stand-in, h100-stand-in, mi300x-stand-in]
  dtype: [fp32, fp16, bf16]

defaults:
  env: {DTYPE: "{{dtype}}"}

suites:
  unit: pytest -q test_kernels.py
  strict: pytest -q -W error test_kernels.py
