# Frozen, like matrix.yaml.
kfd: /dev/null
cpus: 64
memory: 512G
gpus:
  - {id: GPU-0a1b, hardware: LAB, memory: 40G, driver: 570.86.15, firmware: 92.00.19, cpus: 0-31}
  - {id: "0x5f2c", hardware: red, render: /dev/dri/renderD129, fault: its fan has stopped}
