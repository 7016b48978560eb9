import json
import os
import re
from pathlib import Path

import pytest
import yaml
from support.history import commit, git
from support.pipelines import check_schema, check_workflows

from orchestrator.cli.main import main
from orchestrator.packages.declared.wanted import read_wanted
from orchestrator.plan.environment import environment_spec
from orchestrator.project import open_project
from orchestrator.scaffold.pipelines import PATHS, pipeline_file

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def init(project, monkeypatch, tmp_path):
    monkeypatch.chdir(project.root)

    def run(files, *words, gpus=()):
        """The cells of the matrix that init writes for these files."""
        inventory = tmp_path / "inventory.yaml"
        inventory.write_text(json.dumps({"gpus": [{"id": f"GPU-{i}", "hardware": n} for i, n in enumerate(gpus)]}))
        monkeypatch.setenv("HWMATRIX_INVENTORY", str(inventory))
        for name, text in files.items():
            project.write(name, text)
        assert main(["init", *words]) == 0
        return open_project(None).select().cells

    return run


def frameworks(cells):
    return [{build.framework: build.version for build in cell.builds} for cell in cells]


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        ({}, [{}]),
        ({"pyproject.toml": '[project]\ndependencies = ["torch>=2", "torchmetrics"]'}, [{"pytorch": "latest"}]),
        ({"pyproject.toml": '[project]\ndependencies = ["torch>=2,<2.9"]'}, [{"pytorch": "2.8"}]),
        ({"requirements.txt": "Torch==2.8.0+cu126 \\\n  --hash=sha256:00  # pinned"}, [{"pytorch": "2.8.0"}]),
        (
            {"requirements.txt": "-r more.txt", "more.txt": "-r requirements.txt\ntensorflow_cpu"},
            [{"tensorflow": "latest"}],
        ),
        ({"requirements.txt": "mxnet-cu112==1.9.1"}, [{"mxnet": "1.9.1"}]),
        ({"setup.cfg": "[options]\ninstall_requires =\n  paddlepaddle-gpu\n  six"}, [{"paddle": "latest"}]),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.10"\njax = "^0.9"'}, [{"jax": "0.9.2"}]),
        ({"requirements.txt": "jax[cuda12]\ntorch"}, [{"jax": "latest", "pytorch": "latest"}]),
        (
            {"pyproject.toml": '[project.optional-dependencies]\na = ["jax"]\nb = ["torch"]'},
            [{"jax": "latest"}, {"pytorch": "latest"}],
        ),
    ],
)
def test_frameworks_come_from_the_dependencies(init, files, rows):
    assert frameworks(init(files)) == rows


def test_the_gpus_of_this_machine_become_hardware(init):
    cells = init({"requirements.txt": "torch"}, gpus=["a100", "a100", "h100"])
    assert [cell.hardware.name for cell in cells] == ["cpu", "a100", "h100"]


def test_a_package_is_installed_with_what_it_and_its_tests_need(init):
    pyproject = """
        [build-system]
        requires = ["hatchling"]
        [project]
        name = "my_lib"
        requires-python = ">=3.13"
        dependencies = ["torch", "numpy>=2; os_name == 'posix'"]
        optional-dependencies = {test = ["hypothesis", "my-lib[io]"], io = ["h5py"], docs = ["sphinx"]}
    """
    (cell,) = init({"pyproject.toml": pyproject, "tests/test_a.py": ""})
    wanted = read_wanted(environment_spec(cell), Path.cwd()).requirements.wanted
    assert wanted == ["torch", 'numpy>=2; os_name == "posix"', "hypothesis", "h5py"]
    assert cell.settings.install == ("python -m pip install --no-deps -e .",)
    assert (cell.settings.run, cell.python) == (("pytest tests",), "3.13")


@pytest.mark.parametrize("files", [{}, {"tests/test_a.py": "def test_a(): pass"}], ids=["no tests", "tests"])
def test_what_init_writes_runs(init, project, files):
    init(files)
    assert main(["check"]) == 0
    project.hwmatrix("-s", "cpu", "--", "--backend", "host", module="nox")


def test_it_says_what_it_guessed(init, capsys):
    init({"requirements.txt": "jax", "pytest.ini": "[pytest]\ntestpaths = checks"}, "--backend", "venv")
    said = capsys.readouterr().out
    assert "jax: the project or its tests need it" in said
    assert "unit: from pytest's `testpaths`" in said
    assert open_project(None).backends == ("venv",)


def test_nothing_is_overwritten(init, project, capsys):
    mine = {"matrix.yaml": "matrix: {hardware: cpu}\nsuites: {mine: 'true'}\n", "noxfile.py": "import nox\n"}
    init(mine, "--ci", "gitlab")
    assert 'register_sessions("matrix.yaml")' in capsys.readouterr().out
    mine[".gitlab-ci.yml"] = "# edited\n"
    project.write(".gitlab-ci.yml", "# edited\n")
    assert main(["init", "--ci", "gitlab"]) == 2
    assert {name: Path(name).read_text() for name in mine} == mine


def test_a_dangling_link_is_not_written_through(init, tmp_path):
    os.symlink(tmp_path / "elsewhere.py", "noxfile.py")
    init({})
    assert not (tmp_path / "elsewhere.py").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", "[project"),
        ("pyproject.toml", "[project]\ndependencies = 3"),
        ("pyproject.toml", "[project]\ndependencies = ['torch=2']"),
        ("setup.cfg", "no section"),
    ],
)
def test_a_broken_project_file_is_named_and_nothing_is_written(project, monkeypatch, capsys, name, text):
    monkeypatch.chdir(project.root)
    project.write(name, text)
    assert main(["init"]) == 2
    assert capsys.readouterr().err.startswith(f"{name}: ")
    assert os.listdir() == [name]


@pytest.mark.parametrize("cluster", [[], ["--on", "slurm"]], ids=["runners", "cluster"])
@pytest.mark.parametrize("system", list(PATHS))
def test_pipelines_are_valid_and_lie_at_the_top_of_the_repository(project, monkeypatch, system, cluster):
    monkeypatch.chdir(project.write("the lib's folder/keep", "").parent)
    (project.root / ".git").mkdir()
    assert main(["init", "--ci", system, *cluster]) == 0
    file = project.root / PATHS[system]
    assert f"hwmatrix pipeline plan {system} --file='the lib'\"'\"'s folder/matrix.yaml'" in file.read_text()
    check_workflows(file) if system == "github" else check_schema(system, file)


def test_a_path_cannot_become_an_expression(project, monkeypatch):
    monkeypatch.chdir(project.root)
    assert main(["init", "--ci", "github", "-f", "${{ secrets.X }}.yaml"]) == 2
    assert os.listdir() == []


def test_no_expression_is_pasted_into_a_script():
    workflow = yaml.safe_load(pipeline_file("github", Path("matrix.yaml")))
    scripts = [step["run"] for job in workflow["jobs"].values() for step in job["steps"] if "run" in step]
    assert scripts
    assert not [script for script in scripts if "${{" in script]


def test_this_repository_uses_the_generated_workflow():
    fresh = pipeline_file("github", REPOSITORY / "matrix.yaml", package=".", select="cpu")
    assert (REPOSITORY / PATHS["github"]).read_text() == fresh, "write it again with this call of pipeline_file"
    check_workflows(*(REPOSITORY / ".github/workflows").iterdir())


def test_a_dependency_group_brings_the_groups_that_it_includes(init):
    groups = '[dependency-groups]\nBase_Tools = ["six"]\ntest = ["hypothesis", {include-group = "base-tools"}]'
    (cell,) = init({"pyproject.toml": groups})
    assert read_wanted(environment_spec(cell), Path.cwd()).requirements.wanted == ["hypothesis", "six"]


@pytest.mark.parametrize(("included", "words"), [("nowhere", "'nowhere' not found"), ("test", "Cyclic")])
def test_a_group_that_cannot_be_resolved_is_named(project, monkeypatch, capsys, included, words):
    monkeypatch.chdir(project.root)
    project.write("pyproject.toml", f'[dependency-groups]\ntest = [{{include-group = "{included}"}}]')
    assert main(["init"]) == 2
    assert re.search(f"pyproject.toml: dependency-groups: .*{words}", capsys.readouterr().err)


def test_the_workflow_names_the_main_branch_and_the_extra_that_its_cluster_needs(project, monkeypatch, capsys):
    monkeypatch.chdir(project.root)
    monkeypatch.setattr("importlib.metadata.PathDistribution.read_text", lambda self, name: None)
    git(project.root, "update-ref", "refs/remotes/origin/develop", commit(project.root))
    git(project.root, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/develop")
    workflow = yaml.safe_load(pipeline_file("github", Path("matrix.yaml"), cluster="kubernetes"))
    assert workflow[True]["push"]["branches"] == ["main", "master", "develop"]
    assert workflow["env"]["HWMATRIX_PACKAGE"].startswith("hwmatrix[kubernetes]==")
    assert re.search(r"needs HWMATRIX_REGISTRY, .*hwmatrix\[kubernetes\] @", capsys.readouterr().err)
    assert main(["init", "--on", "slurm"]) == 2
    assert "add --ci" in capsys.readouterr().err
