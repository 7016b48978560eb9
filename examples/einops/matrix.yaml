# einops ships its tests in its wheel, so this file is the whole project.
backend: [docker, venv]

matrix:
  framework:
    jax: 0.10.2
    pytorch: 2.13.0
    tensorflow: 2.20.0
    paddle: 3.3.1
  hardware: cpu
  python: 3.11

suites:
  unit:
    pip: [einops==0.8.2]
    env: {EINOPS_TEST_BACKENDS: "numpy,{{framework}}"}
    workers: 2
    test_timeout: 10m
    cache: true  # keeps what JAX and torch.compile have compiled
    run: pytest --pyargs einops.tests

rules:
  - when: framework = pytorch
    env: {EINOPS_TEST_BACKENDS: "numpy,torch"}
    apt: [g++]  # for torch.compile; remove this line to use the host's, on the venv backend
  - when: framework = jax
    pip: [flax]
  - when: jax >= 0.10
    tests: ["*::test_flax_layers"]
    xfail: compares versions as text, and so takes 0.10 to be older than 0.6
  - when: framework = paddle
    tests: ["*::test_reduce_imperative"]
    xfail: the gradient of min has values other than 0 and 1
