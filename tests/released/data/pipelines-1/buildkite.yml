# Written by `hwmatrix init --ci buildkite`. The steps come from the matrix file, so this one seldom has to change.
# Add HWMATRIX_REGISTRY to `env` to build each image once, on a CPU agent.
env:
  # What pip installs as hwmatrix: a requirement, a URL or a path. Empty: the agents have it.
  HWMATRIX_PACKAGE: ""
  # What runs, such as a profile's name. Empty: every cell.
  HWMATRIX_SELECT: ""

steps:
  # Uploads the steps that build, test and merge the results.
  - label: plan
    command: |
      mkdir -p .hwmatrix
      echo '*' > .hwmatrix/.gitignore
      if [ -n "$${HWMATRIX_PACKAGE:-}" ]; then
        python3 -m venv --clear .hwmatrix/tool
        .hwmatrix/tool/bin/python -m pip install --quiet "$$HWMATRIX_PACKAGE"
        mkdir .hwmatrix/tool/path
        ln -s ../bin/hwmatrix .hwmatrix/tool/path/
        PATH="$$PWD/.hwmatrix/tool/path:$$PATH"
      elif ! command -v hwmatrix > /dev/null; then
        echo 'This runner has no hwmatrix; set HWMATRIX_PACKAGE to where pip can get hwmatrix, such as git+https://HOST/PATH@COMMIT' >&2
        exit 2
      fi
      hwmatrix ci buildkite "$$HWMATRIX_SELECT" > .hwmatrix/steps.yml
      buildkite-agent pipeline upload .hwmatrix/steps.yml
