matrix:
  gadget: 1.0.0
  hardware: [cpu, a100]
hardware:
  a100: {driver: 535}
suites:
  unit: pytest
