"""A small project of each kind, installed for real from a loopback index."""

from unittest.mock import Mock

import pytest
from support.declared import installed, only_cell, uv, write_cells, write_package
from support.releases import serve_index
from support.wheelhouse import make_wheel, private_index

from orchestrator.plan.environment import environment_spec
from orchestrator.project import open_project
from orchestrator.run.options import RunOptions
from orchestrator.run.session import open_session

PYPROJECT = """
    [project]
    name = "mine"
    version = "1"
    requires-python = ">=3.10"
    dependencies = ["toy", "base"]
    optional-dependencies = {plots = ["plots"]}
    [dependency-groups]
    dev = ["unwanted"]
    test = [{include-group = "tools"}]
    tools = ["tool"]
"""


@pytest.fixture
def locked(project, index):
    """Everything is locked at 1.0, and then has a release 2.0. Each toy needs its own toylib."""
    project.write("pyproject.toml", PYPROJECT)
    project.write("images/toy.yaml", "package: toy")
    for version in ("1.0", "2.0"):
        for name in ("base", "plots", "unwanted", "tool", "toylib"):
            index.publish(name, version)
        index.publish("toy", version, requires=[f"toylib=={version}"])
        if version == "1.0":
            uv(project, "lock")


def test_groups_and_extras_outlast_other_edits_to_the_file(project, locked):
    dependencies = {"groups": "test", "extras": "plots"}
    cell = only_cell(project, dependencies=dependencies)
    assert set(cell["packages"]) == {"toy", "toylib", "base", "plots", "tool", "pip", "pytest"}
    project.write("pyproject.toml", PYPROJECT + "    [tool.ruff]")
    assert only_cell(project, dependencies=dependencies)["image"]["base_id"] == cell["image"]["base_id"]


@pytest.mark.parametrize("lock", ["uv.lock", "pylock.toml"])
def test_a_lock_holds_all_but_what_the_row_moves(project, locked, lock):
    dependencies = {"groups": "test", "lock": lock}
    if lock == "pylock.toml":
        uv(project, "export", "--frozen", "--no-dev", "--group", "test", "-o", lock)
        (project.root / "pyproject.toml").unlink()
        del dependencies["groups"]
    found = installed(project, matrix={"toy": "2.0"}, dependencies=dependencies)
    assert found == {"toy": "2.0", "toylib": "2.0", "base": "1.0", "tool": "1.0"}
    assert project.results()["notices"] == [f"{lock} was not followed for toylib, as other versions were needed"]


def test_latest_overrules_what_the_lock_has_beside_it(project, locked):
    found = installed(project, matrix={"packages": {"toylib": "latest"}}, dependencies={"lock": "uv.lock"})
    assert found == {"toy": "2.0", "toylib": "2.0", "base": "1.0"}


def test_a_file_that_is_not_the_locked_one_is_refused(project, index):
    index.publish("base", "1.0")
    wheel = f'{{url = "{index.url}base/base-1.0-py3-none-any.whl", hashes = {{sha256 = "{"0" * 64}"}}}}'
    entry = f'[[packages]]\nname = "base"\nversion = "1.0"\nmarker = "\'a\' in extras"\nwheels = [{wheel}]'
    project.write("pylock.toml", f'lock-version = "1.0"\ncreated-by = "x"\nextras = ["a"]\n{entry}')
    assert installed(project, dependencies={"lock": "pylock.toml"}) == {}
    cell = only_cell(project, dependencies={"lock": "pylock.toml", "extras": "a"}, retry={"attempts": 1}, code=None)
    assert cell["status"] == "not-built"
    assert "Hash mismatch" in next(project.out.glob("*/*dependencies*.log")).read_text()


def test_bisect_overrules_the_lock(project, locked, index):
    index.publish("base", "3.0")
    run = "python -c 'import base; assert base.version < \"3\"'"
    assert installed(project, dependencies={"lock": "uv.lock"}, run=run)["base"] == "1.0"
    done = project.hwmatrix("bisect", "cpu-unit", "--package", "base", "--good", "1.0", "--bad", "3.0")
    assert "3.0" in done.stdout.splitlines()[-1]


def test_a_package_that_is_tied_to_an_index_comes_from_no_other(project, index, tmp_path):
    index.publish("private", "9.0")
    index.publish("common", "1.0")
    for name, version in (("private", "1.0"), ("common", "2.0")):
        make_wheel(tmp_path / "own" / name, name, version)
    project.env |= {"UV_INDEX_OWN_USERNAME": "me", "UV_INDEX_OWN_PASSWORD": "hunter22"}
    with private_index(tmp_path / "own", "hunter22") as url:
        project.write(
            "pyproject.toml",
            f"""
            project = {{name = "mine", dependencies = ["private", "common"]}}
            [tool.uv]
            sources.private = {{index = "own"}}
            index = [{{name = "own", url = "{url.replace("me:hunter22@", "")}", explicit = true}}]
            """,
        )
        assert installed(project, dependencies=True) == {"private": "1.0", "common": "1.0"}


def test_dependencies_that_only_the_build_knows(project, index):
    for name in ("toy", "base", "tool", "more"):
        index.publish(name, "1.0")
    project.write("images/toy.yaml", "package: toy")
    write_package(project, "py", "mine", "base", "tool; extra == 'test'")
    backend = project.root / "py/backend.py"
    backend.write_text("import toy\n" + backend.read_text())
    settings = {"matrix": {"toy": "1.0"}, "dependencies": {"project": "py", "extras": "test"}}
    first = only_cell(project, **settings)
    assert set(first["packages"]) == {"toy", "base", "tool", "pip", "pytest"}
    project.write("py/test_mine.py", "")
    assert only_cell(project, **settings)["image"]["base_id"] == first["image"]["base_id"]
    project.write("py/deps.txt", "mine\nmore")
    assert set(installed(project, **settings)) == {"toy", "more"}


def test_a_requirements_file_as_pip_reads_it(project, index, tmp_path):
    for name in ("common", "held", "skipped", "binary"):
        index.publish(name, "1.0", "2.0")
    project.write("requirements/pins.txt", "held<2")
    with serve_index(tmp_path / "extra") as extra:
        extra.publish("common", "1.5")
        extra.publish("special", "1.0rc1")
        project.write(
            "requirements/test.txt",
            f"""
            --pre --extra-index-url {extra.url}
            --require-hashes
            --only-binary binary,held
            -c pins.txt
            # a path such as C:\\
            common
            special --config-settings a=b
            held \\
               ; python_version >= "3"
            skipped; os_name == "nt"
            """,
        )
        assert installed(project, pip="-r requirements/test.txt") == {
            "common": "2.0",
            "held": "1.0",
            "special": "1.0rc1",
        }
        assert installed(project, pip=[f"-i {extra.url}", "common"]) == {"common": "1.5"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"dependencies": {"project": "static"}}, None),
        ({"dependencies": {"project": "static", "groups": "more"}}, "the cell needs absent, and the host has none"),
        ({"dependencies": {"project": "static", "lock": "pylock.toml"}}, "pylock.toml has pytest 0.1, and the host"),
        ({"conda": "ffmpeg"}, "cannot install `conda`"),
        ({"matrix": {"packages": {"pytest": "latest"}}}, "whether its pytest is the latest one"),
        ({"dependencies": {"project": "built"}}, "only the project's build knows"),
        ({"pip": "-e ./built"}, "cannot install the folder './built'"),
    ],
)
def test_the_host_says_what_it_cannot_honour(project, settings, words):
    toml = "[project]\nname = 'mine'\ndependencies = ['pytest']\n[dependency-groups]\nmore = ['absent']"
    project.write("static/pyproject.toml", toml)
    write_package(project, "built", "other")
    sdist = '{url = "https://x.example/pytest-0.1.tar.gz", hashes = {md5 = "0"}}'
    entry = f'[[packages]]\nname = "pytest"\nversion = "0.1"\nsdist = {sdist}'
    project.write("pylock.toml", f'lock-version = "1.0"\ncreated-by = "x"\n{entry}')
    write_cells(project, **settings)
    opened = open_project(project.root)
    with open_session(opened, RunOptions(backends=("host",)), Mock()) as session:
        refusal = session.unopened_backend().builder.refusal(environment_spec(opened.select().cells[0]))
    assert words in refusal if words else refusal is None


@pytest.mark.parametrize("backend", ["docker", "venv"])
def test_folders_of_source_are_installed_with_their_dependencies(request, backend):
    """With the machine's own index, for a real pip."""
    project = request.getfixturevalue("docker_project" if backend == "docker" else "project")
    make_wheel(project.root / "wheels", "base", "1.0")
    make_wheel(project.root / "wheels", "late", "1.0")
    toml = "[project]\nname = 'mine'\nversion = '1.0'\ndependencies = ['base', 'plugin']"
    write_package(project, ".", "mine", "base", "plugin", toml=toml)
    write_package(project, "plugin", "plugin", "late", toml="[project]\nname = 'plugin'\ndynamic = ['dependencies']")
    project.write("requirements.txt", "-f wheels\n-e .\n./plugin --config-settings=a=b")
    run = "cd / && python -c 'import mine, base, late, plugin; assert plugin.settings == dict(a=\"b\")'"
    only_cell(project, backend=backend, pip="-r requirements.txt", run=run)
