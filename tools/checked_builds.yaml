# What has been done with the recipes' GPU builds. support_table.py makes a table of the manual from it.
- {done: rehearsed, framework: jax, version: "0.10.2", toolkit: "13"}
- {done: rehearsed, framework: pytorch, version: "2.13.0", toolkit: "13.0"}
- {done: rehearsed, framework: tensorflow, version: "2.20.0", toolkit: "12"}
- {done: rehearsed, framework: jax, version: "0.10.2", toolkit: "12"}
- {done: rehearsed, framework: pytorch, version: "2.10.0", toolkit: "12.8"}
