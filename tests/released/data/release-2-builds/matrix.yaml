matrix:
  gadget: 1.0.0
  hardware: [cpu, a100, mi300x]
  rocm: 7.1
hardware:
  a100: {driver: 535}
suites:
  unit: pytest
