# Frozen: a file of the first release, with every key that it had. Later keys go in a new folder beside this one.
x-limits: &limits {cpus: 0.5, memory: 16G, shm: 512M}

backend: [venv, docker, host]

hardware:
  lab: {like: a100, match: [Lab Card], features: [bf16, fp4], first_toolkit: 11.0, last_toolkit: 12.9, arch: x86_64}
  old: {vendor: nvidia, family: volta, cc: 7.0}
  red: {vendor: amd, family: cdna, gfx: gfx942}

matrix:
  - framework: {Gizmo: [1.0.0, 2.0.0]}
    hardware: [cpu, LAB, old]
    python-version: 3.10
    exclude:
      - {widget: 2.0.0, hardware: cpu}
      - widget < 2 and cc >= 8.0
    include:
      - {hardware: lab, dtype: bf16}
      - {widget: nightly, hardware: red, rocm: 7.2, name: tonight}
  - {widget: 2.0.0, hardware: lab, cuda: [11.8, 13.0]}

defaults:
  <<: *limits
  image: {dockerfile: ci/Dockerfile, args: {ARCH: "{{sm}}"}}
  apt: git
  pip: [-r requirements.txt]
  install: make ARCH={{sm}}
  install_env: {CC: clang}
  source: {path: /src, include: .git, exclude: [data]}
  env: {FLAGS: -a -b, HOME: null}
  pass_env: TOKEN
  mounts: ["${DATA}:/data"]
  network: none
  timeout: 20m
  retry: {attempts: 5, wait: 10s, patterns: {licence server: network}}
  docker: {pids_limit: 100}

suites:
  unit: pytest tests {{args}}
  wide:
    when: dtype = bf16
    tier: L2
    run: [python train.py, python check.py]
    image: example/base:1
    prepare: python fetch.py
    artifacts: "*.xml"
    gpus: all
    exclusive: yes
    ranks: per-gpu
    launcher: mpi
    affinity: launcher
    timeout: 90
    retry: {causes: [network, oom], patterns: [{pattern: lock held, cause: contention}]}
    runner: [self-hosted, "{{hardware}}"]
    slurm: {partition: gpu, account: ml, qos: high, constraint: nvlink, gres: "gpu:lab", options: --nice=5}

rules:
  - when: suite = wide
    apt: [g++]
    mounts: cache:/cache:rw
    env: {FLAGS: {append: -c, remove: -a}}
  - {when: hardware = old, gpus: 0.25}
  - {when: cuda = 13.0, prune: false, skip: too new}
  - {when: blas < 2 and vendor = cpu, tests: ["*rnn*"], xfail: crashes, strict: true}
  - {when: vendor = amd and driver >= 6.8, quarantine: hangs, until: 2027-03-31}
  - {when: tier = L2, flaky: races}

profiles:
  quick: cpu or old
  pr: {select: suite = unit, cover: 1}
