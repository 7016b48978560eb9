# A small project of each kind: its files, and parts of the matrix.yaml that init must write for it. `null` means absent.
# Those marked `runs` are also run, on that backend.

setuptools with a C extension:
  runs: docker
  files:
    setup.py: |
      from setuptools import Extension, setup
      extras = {}
      extras["test"] = ["six"]
      setup(name="tiles", packages=["tiles"], ext_modules=[Extension("tiles._c", ["csrc/c.c"])], extras_require=extras)
    csrc/c.c: |
      #include <Python.h>
      static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_c", "compiled"};
      PyMODINIT_FUNC PyInit__c(void) { return PyModule_Create(&module); }
    tiles/__init__.py: ""
    tests/test_c.py: |
      import six
      from tiles import _c
      def test_c(): assert _c.__doc__ == "compiled"
  defaults:
    dependencies: {extras: [test]}
    install: python -m pip install --no-deps -e .
    install_from: [setup.py, "*.c"]
  suites: {unit: pytest tests}

setuptools with a CUDA extension for PyTorch:
  files:
    setup.py: |
      from setuptools import setup
      from torch.utils.cpp_extension import CUDAExtension
      setup(name="tiles", ext_modules=[CUDAExtension("tiles", ["csrc/k.cu"])])
    csrc/k.cu: ""
    CMakeLists.txt: find_package(ZLIB)
    Dockerfile: FROM nvidia/cuda:12.8.1-devel-ubuntu24.04
  matrix: {pytorch: [latest]}
  defaults:
    image: {dockerfile: Dockerfile}
    pip: [setuptools>=70.1, pytest]
    install: python -m pip install --no-deps --no-build-isolation -e .
    install_from: [setup.py, "*.cu"]

hatch with its own environments:
  files:
    pyproject.toml: |
      build-system = {requires = ["hatchling"]}
      project = {name = "tiles", optional-dependencies = {io = ["h5py"]}}
      [tool.hatch.envs]
      hatch-test = {extra-dependencies = ["hypothesis"], features = ["io"]}
      docs = {dependencies = ["mkdocs", "torch"]}
      [tool.pytest.ini_options]
      addopts = "--cov=tiles -n auto"
      testpaths = ["tiles"]
    tiles/data.c: ""
  matrix: {framework: null, pytorch: null}
  defaults: {pip: [hypothesis, h5py, pytest-cov, pytest-xdist], install_from: [pyproject.toml]}
  suites: {unit: pytest}

flit with tests inside the package that import what nothing declares:
  files:
    pyproject.toml: |
      build-system = {requires = ["flit_core"]}
      project = {name = "tiles", requires-python = ">=3.10", optional-dependencies = {plots = ["seaborn>=0.13"]}}
    src/tiles/tests/a_test.py: import jax, yaml, seaborn, helpers, os
    src/tiles/tests/b_test.py: |
      import pytest
      pytest.importorskip("torch")
      import torch
    benchmarks/test_speed.py: import tensorflow
  matrix: {jax: [latest], pytorch: null, tensorflow: null, python: null}
  defaults: {pip: [seaborn>=0.13, pyyaml]}
  suites: {unit: pytest src/tiles/tests}

poetry:
  files:
    pyproject.toml: |
      build-system = {requires = ["poetry-core"]}
      [tool.poetry]
      name = "tiles"
      dependencies = {python = "^3.12", torch = "~2.8", jax = {version = "*", optional = true}}
      [tool.poetry.group.test.dependencies]
      pytest = "^7.1"
      small = {version = "^0.2.3", extras = ["x"], python = "<3.13"}
      mypy = "*"
      either = "^1.2 || ^2"
      private = {path = "../private"}
    poetry.lock: 'package = [{name = "torch", version = "2.8.0"}]'
  matrix: {pytorch: [2.8.0], jax: null, python: ["3.12"]}
  defaults:
    dependencies: {lock: poetry.lock}
    pip: ["pytest<8,>=7.1", 'small[x]<0.3,>=0.2.3; python_version < "3.13"', "either<3,>=1.2"]

pdm with tox:
  files:
    pyproject.toml: |
      build-system = {requires = ["pdm-backend"]}
      project = {name = "tiles", optional-dependencies = {fast = ["numba"]}}
      tool.pdm.dev-dependencies = {lint = ["ruff"]}
    tox.ini: |
      [testenv]
      extras = fast
      deps =
          -r{toxinidir}/ci/needs.txt
          old: numpy<2
          freezegun
      commands = coverage run -p -m pytest -m "not slow" {posargs:checks}
    ci/needs.txt: six
    checks/test_a.py: ""
  defaults: {dependencies: {extras: [fast]}, pip: [-r ci/needs.txt, freezegun]}
  suites: {unit: python -m pytest -m 'not slow' checks}

meson-python with nox:
  files:
    pyproject.toml: |
      build-system = {requires = ["meson-python", "cython"]}
      project = {name = "tiles", optional-dependencies = {check = ["six"]}}
    meson.build: project('tiles', 'cython', 'fortran')
    tiles/meson.build: ""
    tiles/fast.pyx: ""
    noxfile.py: |
      def tests(session):
          session.install(".[check]", "pytest-mock")
          session.run("pytest", "--cov", "tiles", "--doctest-modules", *session.posargs)
  defaults:
    apt: [gfortran]
    dependencies: {extras: [check]}
    pip: [pytest-mock]
    install: python -m pip install --no-deps .
    install_from: [pyproject.toml, "**/meson.build", "*.pyx"]
  suites: {unit: pytest --doctest-modules}

scikit-build-core:
  files:
    pyproject.toml: |
      build-system = {requires = ["scikit-build-core"]}
      project = {name = "tiles"}
    CMakeLists.txt: find_package(ZLIB REQUIRED)
    src/a.cc: ""
  defaults: {apt: [zlib1g-dev], install_from: [pyproject.toml, CMakeLists.txt, "*.cc"]}

maturin below the top:
  files: &maturin
    core/src/lib.rs: ""
    bindings/python/pyproject.toml: |
      build-system = {requires = ["maturin"]}
      project = {name = "tiles"}
    bindings/python/Cargo.toml: dependencies.core.path = "../../core"
    bindings/python/src/lib.rs: ""
    bindings/python/tests/test_a.py: ""
  defaults:
    workdir: bindings/python
    apt: [cargo-web]
    dependencies: {project: bindings/python}
    install_from: [bindings/python/pyproject.toml, "**/Cargo.toml", "*.rs"]

maturin from its own folder:
  files: *maturin
  folder: bindings/python
  defaults: {source: {root: ../..}, workdir: null, dependencies: "true"}

maturin with no engine:
  files: *maturin
  machine: {has_containers: false}
  defaults: {apt: null}

a monorepo:
  runs: docker
  files:
    packages/core/pyproject.toml: |
      build-system = {requires = ["flit_core"], build-backend = "flit_core.buildapi"}
      project = {name = "tiles-core", version = "1", description = ""}
    packages/core/tiles_core.py: ""
    packages/core/tests/test_core.py: "def test_core(): import tiles_core"
    packages/more/pyproject.toml: |
      build-system = {requires = ["flit_core"], build-backend = "flit_core.buildapi"}
      project = {name = "tiles-more", version = "1", description = "", dependencies = ["tiles-core"]}
    packages/more/tiles_more.py: import tiles_core
    packages/more/tests/test_more.py: "def test_more(): import tiles_more"
    examples/demo/pyproject.toml: "[project"
  suites:
    packages-core: {workdir: packages/core, pip: null, run: pytest tests}
    packages-more: {workdir: packages/more, pip: [-e ./packages/core], dependencies: {project: packages/more}}

a uv lock:
  files:
    pyproject.toml: |
      project = {name = "tiles", version = "1", requires-python = ">=3.11", dependencies = ["jax"]}
    uv.lock: |
      version = 1
      requires-python = ">=3.11"
      [[package]]
      name = "jax"
      version = "0.9.2"
      source = {registry = "https://example.org/simple"}
      [[package]]
      name = "tiles"
      version = "1"
      source = {virtual = "."}
      dependencies = [{name = "jax"}]
  matrix: {jax: [0.9.2]}
  defaults: {dependencies: {lock: uv.lock}, install: null}

a lock that cannot be used:
  files: {pyproject.toml: 'project = {name = "tiles"}', uv.lock: "<<<<<<< HEAD"}
  defaults: {dependencies: "true"}

conda:
  files:
    environment.yml: "dependencies: [python=3.10, pytorch=2.8, scipy, {pip: [einops]}]"
    test_a.py: import scipy, einops
  matrix: {pytorch: ["2.8"], python: ["3.10"]}
  defaults: {conda: environment.yml, pip: null}
  suites: {unit: python -m pytest}

conda only for notebooks:
  files:
    environment.yml: "dependencies: [jupyterlab]"
    .github/workflows/ci.yml: |
      on: push
      env: {MODULE: tiles}
      jobs: {test: {steps: [run: pip install six, run: pytest --pyargs $MODULE]}}
  defaults: {conda: null, pip: [six], env: {MODULE: tiles}}
  suites: {unit: python -m pytest --pyargs tiles}

conda as the workflow has it:
  files:
    environment.yml: "dependencies: [jupyterlab]"
    envs/py3.12.yml: "dependencies: [python=3.12]"
    .github/workflows/ci.yml: |
      on: push
      jobs:
        test:
          strategy: {matrix: {python: ["3.12"]}}
          steps:
            - {uses: mamba-org/setup-micromamba@v2, with: {environment-file: "envs/py${{ matrix.python }}.yml"}}
            - run: pip install six && pytest
  matrix: {python: ["3.12"]}
  defaults: {conda: envs/py3.12.yml}

a Python that the base lacks:
  files: {pyproject.toml: 'project = {name = "tiles", requires-python = ">=3.12"}'}
  machine: {has_one_python: true}
  matrix: {python: ["3.12"]}
  defaults: {conda: [python]}

requirements files:
  files: {requirements.txt: torch>=2, requirements-dev.txt: six, requirements-docs.txt: sphinx}
  defaults: {pip: [-r requirements.txt, -r requirements-dev.txt], dependencies: null, install: null}

requirements that name one build of a framework:
  files: {requirements.txt: "jax[cuda12]==0.9.2\nsix"}
  matrix: {jax: [0.9.2]}
  defaults: {pip: [six]}

a Dockerfile with a stage for tests:
  files: {requirements.txt: torch, Dockerfile: "FROM pytorch/pytorch AS test\nFROM test AS serve"}
  matrix: {pytorch: [preinstalled]}
  defaults: {image: {dockerfile: Dockerfile, target: test}, pip: [-r requirements.txt, pytest]}

a Dockerfile for deployment:
  files: {requirements.txt: six, Dockerfile: FROM python}
  defaults: {image: null}

a GitHub matrix:
  files:
    pyproject.toml: |
      build-system = {requires = ["hatchling"]}
      project = {name = "tiles", dependencies = ["torch"], optional-dependencies = {a = [], b = [], test = []}}
    tests/conftest.py: parser.addoption("--device")
    .github/workflows/broken.yml: "jobs: ["
    .github/workflows/a-nightly.yml: "{on: push, jobs: {test: {steps: [run: pytest -k nightly]}}}"
    .github/workflows/ci.yml: |
      on: [push]
      jobs:
        test:
          runs-on: ${{ matrix.os }}
          env: {KERAS_BACKEND: torch, API_TOKEN: abc, OTHER: "${{ secrets.X }}", BRACES: "{{a}}: #1"}
          strategy:
            matrix:
              os: [ubuntu-latest, windows-latest]
              python-version: ["3.10", "3.13"]
              torch-version: ["1.13", "2.8.0", "2.9", nightly]
          steps:
            - run: sudo apt-get update && sudo apt-get install -y ffmpeg git clang-18
            - run: pip install pywin32
              if: runner.os == 'Windows'
            - run: |
                pip install -U pip ruff "torch==${{ matrix.torch-version }}" --index-url https://example.org/cpu
                pip install ".[${{ matrix.python-version == '3.13' && 'a' || 'b' }}]"
                if [ "$OLD" ]; then pip install 'numpy<2'; else pip install numpy==2.1; fi
            - run: pytest -n auto --cov tests --device cpu -m "not slow" tests 2>&1 | tee log
  matrix: {pytorch: [2.8.0, "2.9"], python: null}
  defaults:
    apt: [ffmpeg]
    dependencies: {extras: [a]}
    pip: [numpy]
    env: {KERAS_BACKEND: torch, API_TOKEN: null, OTHER: null, BRACES: "{{{{a}}: #1"}
  suites: {unit: pytest --device cpu -m 'not slow' tests}

a workflow whose rows install different extras:
  files:
    pyproject.toml: |
      [project]
      name = "tiles"
      optional-dependencies = {test = ["pytest"], numpy = ["numpy"], jax = ["jax"], torch = ["torch"], io = ["h5py"]}
    .github/workflows/ci.yml: |
      on: push
      jobs:
        test:
          strategy:
            matrix:
              include:
                - extras: test,numpy,io
                - extras: test,numpy,jax
                - {extras: "test,numpy,jax,io", channel: nightly}
                - {extras: "test,numpy,jax,io", only: install}
                - extras: test,torch
          steps:
            - run: pip install -e ".[${{ matrix.extras }}]"
            - {run: pytest, if: matrix.only != 'install'}
  matrix: {jax: [latest], pytorch: null}
  defaults: {dependencies: {extras: [test, numpy, jax]}}

a nox session that its decorator names, with a dependency group:
  files:
    pyproject.toml: |
      project = {name = "tiles", optional-dependencies = {scipy = ["scipy"], plot = ["matplotlib"]}}
      dependency-groups = {checks = ["pytest"], test = ["six"]}
    noxfile.py: |
      import nox
      @nox.session(name="nightly")
      def tests(session):
          session.install(".[plot]")
          session.run("pytest", "-k", "nightly")
      @nox.session(name="tests", tags=["tests"])
      def run_tests(session):
          session.install(*nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), "checks"))
          session.install("-e", ".[scipy]", silent=False)
          session.run("pytest", "--cov=tiles", *session.posargs)
  defaults: {dependencies: {groups: [checks], extras: [scipy]}}
  suites: {unit: python -m pytest}

a runner of its own:
  files:
    .github/workflows/ci.yml: |
      on: push
      jobs:
        build:
          strategy: {matrix: {frameworks: [numpy jax]}}
          steps:
            - run: python -m tiles.run_tests ${{ matrix.frameworks }}
  matrix: {jax: [latest]}
  suites: {unit: python -m tiles.run_tests numpy jax}

a script that also lints:
  files:
    pyproject.toml: 'project = {name = "tiles", dependencies = ["torch>=2,<3"]}'
    test.sh: "pip install pylint six\npylint tiles\nmake test\nbash test.sh  # pytest"
    Makefile: "test: lint\n\t@$(PYTHON) -m pytest -Werror checks\n"
    checks/test_a.py: ""
    .github/workflows/ci.yml: "{on: push, jobs: {build: {steps: [run: ./test.sh]}}}"
  matrix: {pytorch: [latest]}
  defaults: {pip: [six]}
  suites: {unit: python -m pytest -Werror checks}

files of unexpected shapes:
  files:
    pyproject.toml: "tool = {poetry = {dependencies = 3, group = [1]}, hatch = {envs = {test = 1}}, uv = 2}"
    setup.py: print "old"
    tox.ini: no section
    environment.yml: "- a"
    .github/workflows/ci.yml: "{on: 3, jobs: {a: [], test: {strategy: {matrix: '${{ x }}'}, steps: [1, {run: [a]}, {run: \"'\"}]}}}"
  suites: {unit: null}
