# What has been done with the recipes' GPU builds. support_table.py makes the table in docs/frameworks.md from it.
- {done: rehearsed, framework: jax, version: "0.10.2", toolkit: "13"}
