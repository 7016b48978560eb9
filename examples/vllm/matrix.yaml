# For the root of a vLLM checkout: ten steps of .buildkite/test-pipeline.yaml at commit aeeae77bd3b7, as suites.
matrix:
  pytorch: preinstalled
  hardware: [cpu, l4, h100, b200]

defaults:
  image: {dockerfile: docker/Dockerfile, target: test, context: .}
  source: {exclude: [vllm]}  # so that the tests import the image's compiled vLLM
  workdir: tests
  pass_env: [HF_TOKEN]
  cache: 200G  # models from Hugging Face, and compiled kernels
  shm: 16G

# No suite names csrc, the build files or the requirements, so a change to them runs every suite.
ignore_changes: [docs, "*.md"]

suites:
  models-cpu:
    tier: L0
    when: hardware = cpu
    paths: [vllm, tests/models/test_utils.py, tests/models/test_vision.py]
    timeout: 10m
    run: pytest models/test_utils.py models/test_vision.py

  correctness:
    tier: L0
    when: hardware = l4
    paths: [vllm, tests/basic_correctness]
    timeout: 30m
    env: {VLLM_WORKER_MULTIPROC_METHOD: spawn}
    run:
      - pytest basic_correctness/test_cumem.py
      - pytest basic_correctness/test_basic_correctness.py
      - pytest basic_correctness/test_cpu_offload.py

  regression:
    tier: L0
    when: hardware = l4
    paths: [vllm, tests/test_regression.py]
    timeout: 20m
    pip: [modelscope]
    run: pytest test_regression.py

  attention-kernels:
    tier: L0
    when: hardware = l4
    paths: [vllm/v1/attention, vllm/model_executor/layers/attention, tests/kernels/attention]
    timeout: 35m
    split: 15m
    run: pytest kernels/attention

  quantization-kernels:
    tier: L0
    when: hardware = l4
    paths: [vllm/model_executor/layers/quantization, tests/kernels/quantization]
    timeout: 90m
    split: 15m
    run: pytest kernels/quantization

  # Two steps, which differ only in the card.
  attention:
    tier: L0
    when: hardware = h100,b200
    paths: [vllm/config/attention.py, vllm/model_executor/layers/attention, vllm/v1/attention, tests/v1/attention]
    timeout: 30m
    run: pytest v1/attention

  expert-balancing:
    tier: L0
    when: hardware = l4
    gpus: 4
    paths: [vllm/distributed/eplb, "tests/distributed/test_eplb_*.py"]
    timeout: 23m
    run:
      - pytest distributed/test_eplb_execute.py
      - pytest distributed/test_eplb_spec_decode.py

  perplexity:
    tier: L1
    when: hardware = l4
    paths: [vllm, tests/models/language/generation_ppl_test]
    timeout: 110m
    run: pytest models/language/generation_ppl_test

  prime-rl:
    tier: L1
    when: hardware = l4
    gpus: 2
    paths: [vllm, .buildkite/scripts/run-prime-rl-test.sh]
    timeout: 30m
    workdir: .
    run: bash .buildkite/scripts/run-prime-rl-test.sh

rules:
  - when: hardware = l4
    runner: gpu_1_queue
  - when: hardware = l4 and gpus > 1
    runner: gpu_4_queue
  - when: suite = prime-rl
    quarantine: it tests another project against vLLM, so it may not block a merge

profiles:
  pr: tier = L0
  nightly: tier <= L1
