package: gadget
releases:
  1.0:
    cpu: {hosts: x86_64}
    cuda: {12.6: {}, 13.0: {}}
    rocm: {7: {built_with: 7.2, python: [3.12, 3.10], pip_for_minor: "runtime=={{toolkit}}.*"}}
index: https://example.org/simple
companions: Gadget_Vision
