"""The `apptainer` backend: the images of the `docker` backend, run where there is no engine."""
