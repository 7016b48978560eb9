# For the root of a TransformerEngine checkout: NVIDIA's images have the frameworks, and the scripts in qa/ run unchanged.
matrix:
  framework: {pytorch: preinstalled, jax: preinstalled}
  hardware: [a100, h100, b200]
  ngc: 25.10

defaults:
  image: nvcr.io/nvidia/{{framework}}:{{ngc}}-py3
  source: {path: /opt/transformerengine}
  install: pip install --no-build-isolation .
  install_env: {NVTE_FRAMEWORK: "{{framework}}", NVTE_CUDA_ARCHS: "{{sm}}"}
  env: {XML_LOG_DIR: "{{out}}"}
  cache: true  # keeps the kernels that the tests compile
  timeout: 2h

suites:
  license:
    tier: L0
    when: framework = jax and hardware = a100
    gpus: 0
    install: null
    run: bash qa/L0_license/test.sh
  unit:
    tier: L0
    run: bash qa/L0_{{framework}}_unittest/test.sh
  distributed:
    tier: L1
    gpus: all
    run: bash qa/L1_{{framework}}_distributed_unittest/test.sh
  thorough:
    tier: L2
    when: framework = jax
    run: bash qa/L2_jax_unittest/test.sh
  flash-attention:
    tier: L3
    when: framework = pytorch and cc >= 9.0
    run: bash qa/L3_pytorch_FA_versions_test/test.sh

profiles:
  pr: tier = L0
  nightly: tier <= L2
