"""How a project says that its tests are run: in a GitHub workflow, or for tox or nox."""
