suites:
  unit:
    run: pytest
    source: {root: ../..}
    workdir: libs/core
    install: pip install -e .
    install_from: [libs/core/csrc, "!*.md"]
    cache: 2G
    env: {JOB: {from: CI_JOB_NAME}}
    canary: ./device_query
    min_tests: 20
