package: gadget
releases:
  1.0:
    cpu: {hosts: x86_64}
    cuda: {12.6: {}, 13.0: {}}
