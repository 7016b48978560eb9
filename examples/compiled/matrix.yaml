# A C++ library with a Python extension. `install` compiles it once for each compute capability, and the suites share that.
matrix:
  hardware: [cpu, a100, h100, h200]

defaults:
  apt: [cmake, g++, make, libgtest-dev]
  install:
    - cmake -B build -DSM={{sm}}
    - cmake --build build --parallel
  install_from: [CMakeLists.txt, src, "tests/*.cpp"]  # an edit to a Python test compiles nothing
  env: {PYTHONPATH: "{{source}}/build"}

suites:
  gtest: build/tiles_test --gtest_output=xml:{{out}}/gtest.xml
  ctest: ctest --test-dir build --output-on-failure --output-junit {{out}}/ctest.xml
  python: pytest tests

profiles:
  pr: cpu or h100
