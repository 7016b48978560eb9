gpus:
  - {id: stand-in-0, hardware: v100-stand-in}
  - {id: stand-in-1, hardware: t4-stand-in}
  - {id: stand-in-2, hardware: a100-stand-in}
  - {id: stand-in-3, hardware: h100-stand-in}
  - {id: stand-in-4, hardware: mi300x-stand-in, render: /dev/dri/renderD128}
