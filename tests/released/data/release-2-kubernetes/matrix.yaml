matrix:
  hardware: [a100, h100]
defaults:
  kubernetes:
    namespace: ci
    queue: gpus
    node_selector: {pool: "gpu-{{hardware}}"}
    pod:
      priorityClassName: low
      containers: [{name: cell, securityContext: {runAsUser: 1000}}]
suites:
  unit: "true"
rules:
  - when: hardware = h100
    kubernetes:
      queue: null
      resource: nvidia.com/mig-1g.10gb
      node_selector: {nvidia.com/mig.capable: true, zone: [a, b]}
      pod:
        containers: [{name: cell, securityContext: {runAsGroup: 100}}]
