matrix:
  packages: {numpy: 1.26}
defaults:
  conda: [environment.yml, ffmpeg]
  dependencies: {project: python, groups: [Test], extras: cuda, lock: python/uv.lock}
suites:
  unit: pytest
