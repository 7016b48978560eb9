import re
import runpy

import pytest

from orchestrator.errors import InputError
from orchestrator.spec.recipe import load_recipes
from orchestrator.util import paths

REPOSITORY = paths.IMAGES.parent
BUILT_IN = {"jax", "mxnet", "paddle", "pytorch", "tensorflow"}


def test_the_repository_and_any_other_project_get_the_same_five(project):
    assert set(load_recipes(project.root)) == set(load_recipes(REPOSITORY)) == BUILT_IN
    assert load_recipes(project.root)["mxnet"].bundle_names == ("onednn",)


def test_a_users_recipe_adds_or_replaces(project):
    project.write("images/CuPy.yml", "package: cupy")
    project.write("images/jax.yaml", "{package: our-jax, title: Ours}")
    recipes = load_recipes(project.root)
    assert (recipes["cupy"].package, recipes["jax"].package, recipes["jax"].releases) == ("cupy", "our-jax", {})


def test_a_users_name_or_alias_takes_a_built_in_alias(project):
    project.write("images/torch.yaml", "package: torch")
    project.write("images/ours.yaml", "package: ours\naliases: [tf, jax]")
    recipes = load_recipes(project.root)
    assert [recipes[name].aliases for name in ("pytorch", "tensorflow", "ours")] == [(), (), ("tf",)]


@pytest.mark.parametrize(
    "text",
    [
        "services:\n  app: {image: x}",
        "apiVersion: v1\nkind: Pod\n---\napiVersion: v1",
        "package: {name: x}\nsource: {}\nbuild: {}\nrequirements: {}",
        "base: ubuntu\nenv: {A: b}",
        "{{- if .Values.x }}\n\0",
        "- package: x",
        "",
    ],
)
def test_other_yaml_in_the_folder_is_passed_over(project, text):
    project.write("images/other.yaml", text)
    project.write("images/cuda.yaml", text)
    project.write("images/folder.yaml/Dockerfile", "FROM x")
    assert set(load_recipes(project.root, {"cuda"})) == BUILT_IN


def test_a_file_that_the_matrix_names_must_be_a_recipe(project):
    project.write("images/ours.yaml", "wheel: x")
    with pytest.raises(InputError, match=r"ours.yaml:1: unknown key 'wheel'"):
        load_recipes(project.root, {"ours"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pakage: x", ":1: .*did you mean 'package'"),
        ("package: x\ncuda: [", ":2: not valid YAML"),
        ("package: x==1", ":1: .*versions come from the matrix"),
        ("package: x\ncuda: {index: 'u/{{majro}}'}", ":2: .*did you mean 'major'"),
        ("package: x\nbase: {args: {A: b}}", "either `dockerfile` or `builtin`"),
        ("releases:\n  '>=2': {}", ":2: '>=2' is not a version or a range"),
        ("releases:\n  2: {python: py3}", ":2: 'py3' is not a version or a range"),
        ("releases:\n  2: {cuda: {cu126: {}}}", ":2: 'cu126' is not a version number"),
        ("releases:\n  2:\n    cuda: {12: {kernels: [80]}}", ":3: '80' is not a kernel target"),
        ("package: x\naliases: [python]", "'python' cannot name a recipe"),
    ],
)
def test_mistakes_have_a_place_and_a_remedy(project, text, message):
    project.write("images/ours.yaml", text)
    with pytest.raises(InputError, match=message) as caught:
        load_recipes(project.root)
    assert "ours.yaml:" in str(caught.value)


def test_mistakes_in_all_files_come_at_once(project):
    project.write("images/a.yaml", "pakage: x")
    project.write("images/b.yaml", "package: x y")
    with pytest.raises(InputError, match=r"a.yaml:1.*\n.*b.yaml:1"):
        load_recipes(project.root)


def test_the_manuals_examples_are_recipes(project):
    section = (REPOSITORY / "docs/reference/frameworks.md").read_text().partition("## Your own recipe")[2]
    examples = re.findall(r"```yaml\n(.*?)```", section, re.DOTALL)
    for number, text in enumerate(examples):
        project.write(f"images/example{number}.yaml", text)
    assert set(load_recipes(project.root)) - BUILT_IN == {"example0", "example1"}


def test_the_support_table_is_fresh():
    tool = runpy.run_path(REPOSITORY / "tools/support_table.py")
    pages = tool["fresh_pages"]()
    assert "| PyTorch 2.11 | 3.10-3.14 | 12.6 | 12.6 | 12.6 12.8 13.0 |" in pages[tool["SUPPORT_PAGE"]]
    assert "| PyTorch 2.10 | - | CUDA 12.8 (2.10.0) |" in pages[tool["CHECKS_PAGE"]]
    assert pages == {path: path.read_text(encoding="utf-8") for path in pages}, "run tools/support_table.py"


def test_a_few_tuned_kernels_do_not_make_a_supported_card():
    tool = runpy.run_path(REPOSITORY / "tools/check_recipes.py")
    listing = "ELF file    1: lib.1.sm_80.cubin\nPTX file    1: lib.1.sm_90.ptx\n" * 3 + "ELF file 9: x.sm_90a.cubin\n"
    assert tool["general_targets"](tool["count_targets"](listing)) == {"sm_80", "compute_90"}
