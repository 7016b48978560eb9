"""What is read from a project's files, before anything is installed."""

import json

import pytest
from support.matrices import cells, load, mistakes

from orchestrator.doctor.named_files import missing_files
from orchestrator.errors import NotBuilt
from orchestrator.packages.declared.wanted import read_wanted
from orchestrator.packages.requirements import Requirements
from orchestrator.plan.cell import Dependencies
from orchestrator.plan.environment import environment_spec

PYPROJECT = """
[project]
name = "My.Lib"
dependencies = ["base>=1"]
[project.optional-dependencies]
GPU_Stuff = ["kernels"]
all = ["my-lib[gpu-stuff,all]; os_name == 'posix'", "plots"]
[dependency-groups]
lint = ["linter"]
test = ["runner", {include-group = "lint"}, "my_lib[gpu_stuff]"]
loop = [{include-group = "loop"}]
"""


def wanted(folder, row="{hardware: cpu}", **settings):
    (cell,) = cells(folder, f"matrix: {row}\ndefaults: {json.dumps(settings)}")
    return read_wanted(environment_spec(cell), folder)


@pytest.mark.parametrize(
    ("dependencies", "lines"),
    [
        (True, ["base>=1"]),
        ({}, ["base>=1"]),
        (False, []),
        ({"groups": "test"}, ["base>=1", "runner", "linter", "kernels"]),
        ({"extras": "gpu.stuff"}, ["base>=1", "kernels"]),
        ({"extras": "all"}, ["base>=1", 'kernels; os_name == "posix"', "plots"]),
    ],
)
def test_groups_and_extras(tmp_path, dependencies, lines):
    (tmp_path / "pyproject.toml").write_text(PYPROJECT.replace("\n", "\r\n"), encoding="utf-8-sig")
    assert wanted(tmp_path, dependencies=dependencies).requirements.wanted == lines


def test_a_framework_is_not_installed_again_under_another_name(tmp_path):
    needs = ["tensorflow[and-cuda]>=2.18", "tensorflow-probability"]
    (tmp_path / "pyproject.toml").write_text(f"[project]\ndependencies = {needs}")
    lines = wanted(tmp_path, "{tensorflow: 2.20.0}", dependencies=True).requirements.wanted
    assert lines == ["tensorflow-cpu>=2.18", "tensorflow-probability"]


@pytest.mark.parametrize("name", ["poetry.lock", "pdm.lock"])
def test_other_tools_locks_give_the_versions_that_are_certain(tmp_path, name):
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    (tmp_path / name).write_text("""package = [
        {name = "Base", version = "1.2"}, {name = "base", version = "1.2", extras = ["fast"]},
        {name = "twice", version = "1"}, {name = "twice", version = "2"},
        {name = "own", version = "1", source = {type = "git"}}, {name = "near", version = "1", path = "."},
    ]""")
    found = wanted(tmp_path, dependencies={"lock": name})
    assert [entry.constraint for entry in found.lock.entries] == ["base==1.2"]
    assert found.requirements.wanted == ["base>=1"]


def test_the_setting_is_merged_by_key(tmp_path):
    text = """
        matrix: {hardware: [cpu, a100]}
        defaults: {dependencies: {groups: test, lock: uv.lock}}
        suites: {unit: pytest, bare: {run: pytest, dependencies: false}}
        rules:
          - when: vendor = nvidia and suite = unit
            dependencies: {groups: gpu, extras: "{{hardware}}", lock: null}
    """
    assert {cell.id: cell.settings.dependencies for cell in cells(tmp_path, text)} == {
        "cpu-unit": Dependencies(groups=("test",), lock="uv.lock"),
        "a100-unit": Dependencies(groups=("gpu", "test"), extras=("a100",)),
        "cpu-bare": None,
        "a100-bare": None,
    }


@pytest.mark.parametrize(
    ("written", "words"),
    [("{lock: Pipfile.lock}", "name a uv.lock"), ("{extras: 'a,b'}", "as a list"), ("{group: a}", "'groups'?")],
)
def test_mistakes_in_the_setting(tmp_path, written, words):
    [(line, message)] = mistakes(tmp_path, f"defaults:\n  dependencies: {written}")
    assert line == 2
    assert words in message


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("{groups: tset}", "has no dependency group 'tset'; did you mean 'test'?"),
        ("{groups: all}", "it is an extra"),
        ("{extras: test}", "it is a group"),
        ("{groups: loop}", "has a mistake in its groups"),
        ("{lock: uv.lock}", "uv.lock cannot be read"),
        ("{lock: pylock.toml}", "pylock.toml is not a valid lock"),
        ("{project: docs}", "there is no pyproject.toml or setup.py"),
    ],
)
def test_check_names_what_the_project_lacks(tmp_path, written, words):
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    (tmp_path / "pylock.toml").write_text("packages = 3")
    [problem] = missing_files(load(tmp_path, f"defaults:\n  dependencies: {written}"))
    assert problem.place.line == 2
    assert words in problem.message


def test_uvs_sources_hold_except_for_the_rows_framework(project):
    project.write(
        "pyproject.toml",
        """
        [project]
        name = "top"
        dependencies = ["torch", "core[fast]", "edge>=1", "private"]
        [tool.uv]
        workspace = {members = ["libs/*"]}
        index = [{name = "own", url = "https://own.example/simple", explicit = true}]
        [tool.uv.sources]
        torch = {index = "own"}
        core = {workspace = true}
        edge = {git = "https://git.example/edge", tag = "v1"}
        private = [{path = "nowhere", marker = "sys_platform == 'darwin'"}, {index = "own"}]
        """,
    )
    project.write("libs/c/pyproject.toml", "[project]\nname = 'core'\noptional-dependencies = {fast = ['simd', 'top']}")
    found = wanted(project.root, "{pytorch: 2.13.0}", dependencies=True)
    assert found.requirements.wanted == ["torch", "simd", "edge @ git+https://git.example/edge@v1", "private"]
    assert 'dependencies = ["private"]' in found.tied_to_indexes
    assert [str(folder) for folder in found.folders] == ["./libs/c"]


def test_a_row_takes_no_cuda_library_from_a_lock(tmp_path):
    entry = '[[packages]]\nname = "{0}"\nversion = "1"\n'
    entry += 'sdist = {{url = "https://x.example/{1}-1.tar.gz", hashes = {{md5 = "0"}}}}\n'
    names = ("torch", "torchvision", "nvidia-cublas-cu12", "triton", "nvidia-ml-py")
    entries = "".join(entry.format(name, name.replace("-", "_")) for name in names)
    (tmp_path / "pylock.toml").write_text(f'lock-version = "1.0"\ncreated-by = "x"\n{entries}')
    found = wanted(tmp_path, "{pytorch: 2.13.0, hardware: mi300x}", dependencies={"lock": "pylock.toml"})
    assert [entry.name for entry in found.lock.entries] == ["nvidia-ml-py"]
    assert found.requirements.wanted == ["torch", "torchvision", "nvidia-ml-py"]
    assert len(wanted(tmp_path, dependencies={"lock": "pylock.toml"}).lock.entries) == len(names)


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        (".", "."),
        ("-e .[a, b]", "-e .[a,b]"),
        ("--editable=./sub  # ours", "-e ./sub"),
        ("-e sub", "-e ./sub"),
        ("sub/", "./sub"),
        ('-e "./with space[a]"', "-e ./with space[a]"),
        ("-e file:.#egg=mine", "-e ."),
        ("mine[a] @ file:sub ; os_name == 'posix'", "./sub[a]"),
    ],
)
def test_the_ways_to_name_a_folder(tmp_path, line, folder):
    (tmp_path / "sub").mkdir()
    (tmp_path / "with space").mkdir()
    found = Requirements([line], tmp_path)
    assert [("-e " * each.editable) + str(each) for each in found.folders] == [folder]
    assert found.lines == found.wanted == []


def test_a_member_of_a_workspace_above_needs_the_copy_to_start_there(project):
    project.write("pyproject.toml", "[tool.uv]\nworkspace.members = ['*']\nsources.core = {workspace = true}")
    project.write("core/pyproject.toml", "[project]\nname = 'core'\ndependencies = ['base']")
    app = project.write("app/pyproject.toml", "[project]\nname = 'app'\ndependencies = ['core']").parent
    found = wanted(app, dependencies=True, source={"root": ".."})
    assert (found.requirements.wanted, [folder.path for folder in found.folders]) == (["base"], ["../core"])
    with pytest.raises(NotBuilt, match="start the copy further up"):
        wanted(app, pip="-e ../core")
