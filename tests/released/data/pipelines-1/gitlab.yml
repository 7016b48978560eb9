# Written by `hwmatrix init --ci gitlab`. The jobs come from the matrix file, so this one seldom has to change.
# Set the CI/CD variable HWMATRIX_REGISTRY to build each image once, on a CPU runner.
variables:
  # What pip installs as hwmatrix: a requirement, a URL or a path. Empty: the runners have it.
  HWMATRIX_PACKAGE: ""
  # What runs, such as a profile's name. Empty: every cell.
  HWMATRIX_SELECT: ""
  GIT_SUBMODULE_STRATEGY: recursive

hwmatrix plan:
  stage: build
  image: python:3.12
  script:
    - |
      mkdir -p .hwmatrix
      echo '*' > .hwmatrix/.gitignore
      if [ -n "${HWMATRIX_PACKAGE:-}" ]; then
        python3 -m venv --clear .hwmatrix/tool
        .hwmatrix/tool/bin/python -m pip install --quiet "$HWMATRIX_PACKAGE"
        mkdir .hwmatrix/tool/path
        ln -s ../bin/hwmatrix .hwmatrix/tool/path/
        PATH="$PWD/.hwmatrix/tool/path:$PATH"
      elif ! command -v hwmatrix > /dev/null; then
        echo 'This runner has no hwmatrix; set HWMATRIX_PACKAGE to where pip can get hwmatrix, such as git+https://HOST/PATH@COMMIT' >&2
        exit 2
      fi
    - |
      hwmatrix ci gitlab "$HWMATRIX_SELECT" > hwmatrix-jobs.yml
  artifacts:
    paths: [hwmatrix-jobs.yml]

# Builds, tests and merges the results, in a child pipeline whose outcome is this job's.
hwmatrix:
  stage: test
  needs: [hwmatrix plan]
  trigger:
    include:
      - artifact: hwmatrix-jobs.yml
        job: hwmatrix plan
    strategy: depend
    forward:
      pipeline_variables: true
