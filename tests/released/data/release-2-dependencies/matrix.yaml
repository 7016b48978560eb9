defaults:
  dependencies: {project: python, groups: [Test], extras: cuda, lock: python/uv.lock}
suites:
  unit: pytest
