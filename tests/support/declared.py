"""Small projects that declare their dependencies, and a way to see what a cell gets for them."""

import json
import os
import subprocess

from orchestrator.packages.uv import uv_path

#: A build backend that needs nothing from an index. It makes the wheel of a module whose needs are in deps.txt.
BACKEND = """
    import pathlib, zipfile

    def build_wheel(folder, config_settings=None, metadata_directory=None):
        name, *lines = pathlib.Path("deps.txt").read_text().splitlines()
        needs = "".join(f"Requires-Dist: {line}\\n" for line in lines)
        info = f"{name}-1.0.dist-info"
        with zipfile.ZipFile(f"{folder}/{name}-1.0-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"settings = {config_settings!r}")
            head = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1.0\\nProvides-Extra: test\\n"
            wheel.writestr(f"{info}/METADATA", head + needs)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
            wheel.writestr(f"{info}/RECORD", "")
        return f"{name}-1.0-py3-none-any.whl"

    build_editable = build_wheel
"""
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def write_package(project, folder, name, *needs, toml=""):
    project.write(f"{folder}/backend.py", BACKEND)
    project.write(f"{folder}/deps.txt", "\n".join([name, *needs]))
    project.write(f"{folder}/pyproject.toml", BUILD_SYSTEM + toml)


def write_cells(project, *, matrix=None, backend="venv", run="true", **settings):
    spec = {"backend": backend, "matrix": matrix or {"hardware": "cpu"}, "suites": {"unit": {"run": run, **settings}}}
    project.write("matrix.yaml", json.dumps(spec, indent=1))


def only_cell(project, *words, code=0, **settings):
    write_cells(project, **settings)
    (cell,) = project.run(*words, code=code).values()
    return cell


def installed(project, *words, **settings):
    """Without the two that every environment has."""
    packages = only_cell(project, *words, **settings)["packages"]
    return {name: version for name, version in packages.items() if name not in ("pip", "pytest")}


def uv(project, *words):
    env = {name: str(value) for name, value in {**os.environ, **project.env}.items() if value is not None}
    subprocess.run([uv_path(), "--quiet", *words], cwd=project.root, env=env, check=True)
