"""The examples, copied out of the checkout as a user would."""

import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pytest
import yaml
from support import needs
from support.history import commit
from support.runs import statuses_of_tests, write_inventory

REPOSITORY = Path(__file__).parents[2]
EXAMPLES = REPOSITORY / "examples"


def ids(rows, suites):
    return {f"{row}-{suite}" for row in rows.split() for suite in suites.split()}


def vendor_ids(framework, cards, suites):
    return ids(" ".join(f"{framework}_preinstalled-{card}-ngc25.10" for card in cards.split()), suites)


NEWEST = "jax0.10.2-pytorch2.13.0-tensorflow2.20.0"
CELLS = {
    "einops": ids("jax0.10.2 pytorch2.13.0 tensorflow2.20.0 paddle3.3.1", "cpu-py3.11-unit"),
    "compiled": ids("cpu a100 h100 h200", "gtest ctest python"),
    "horovod": ids(f"{NEWEST}-cpu jax0.6.2-pytorch2.7.1-tensorflow2.19.0-cpu", "single pair")
    | ids(f"{NEWEST}-t4-cuda12.6", "single pair ring"),
    "transformer-engine": vendor_ids("jax", "a100", "license")
    | vendor_ids("jax", "a100 h100 b200", "unit distributed thorough")
    | vendor_ids("pytorch", "a100 h100 b200", "unit distributed")
    | vendor_ids("pytorch", "h100 b200", "flash-attention"),
    "vllm": ids("pytorch_preinstalled-cpu", "models-cpu")
    | ids("pytorch_preinstalled-h100 pytorch_preinstalled-b200", "attention")
    | ids("pytorch_preinstalled-l4", "correctness regression attention-kernels quantization-kernels")
    | ids("pytorch_preinstalled-l4", "expert-balancing perplexity prime-rl"),
}
#: Files in these places, all but empty, stand in for the checkout that an example is meant for.
CHECKOUTS = {
    "vllm": """
        .buildkite/scripts/run-prime-rl-test.sh csrc/attention/a.cu docker/Dockerfile docs/a.rst
        tests/basic_correctness/a.py tests/distributed/test_eplb_execute.py tests/kernels/attention/a.py
        tests/kernels/quantization/a.py tests/models/language/generation_ppl_test/a.py tests/models/test_utils.py
        tests/models/test_vision.py tests/test_regression.py tests/v1/attention/a.py
        vllm/config/attention.py vllm/distributed/eplb/a.py vllm/model_executor/layers/attention/a.py
        vllm/model_executor/layers/quantization/a.py vllm/v1/attention/a.py
    """
}


def copy(example, project):
    shutil.copytree(EXAMPLES / example, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".hwmatrix"))
    for name in CHECKOUTS.get(example, "").split():
        project.write(name, "FROM debian AS test\n" if name.endswith("Dockerfile") else "")


def docker_lines(project):
    """The words of each cell's `docker run` line, by id."""
    printed = project.hwmatrix("run", "--dry-run").stdout
    return {cell: shlex.split(line) for cell, line in re.findall(r"^# (\S+).*\n(docker run .*)", printed, re.MULTILINE)}


def image(words):
    return next(word for word in words if re.fullmatch(r"hwmatrix-\w+:\w+", word))


@pytest.mark.parametrize("example", sorted(path.parent.name for path in EXAMPLES.glob("*/matrix.yaml")))
def test_an_example_is_valid_and_documented(project, example):
    copy(example, project)
    assert f"{len(CELLS[example])} cells, 0 pruned rows, 0 warnings" in project.hwmatrix("check").stdout
    assert set(docker_lines(project)) == CELLS[example]
    assert f"(../examples/{example}/matrix.yaml)" in (REPOSITORY / "docs/examples.md").read_text()


def test_einops_is_told_each_framework_by_its_own_name(project):
    copy("einops", project)
    told = {word for words in docker_lines(project).values() for word in words if word.startswith("EINOPS_")}
    assert told == {f"EINOPS_TEST_BACKENDS=numpy,{name}" for name in ("jax", "torch", "tensorflow", "paddle")}


def test_the_extension_is_compiled_once_for_each_compute_capability(project):
    for program in ("cmake", "make", "g++"):
        needs.program(program)
    if not Path("/usr/include/gtest/gtest.h").exists():
        needs.missing("libgtest-dev")
    copy("compiled", project)
    matrix = project.root / "matrix.yaml"
    matrix.write_text(re.sub(r" *apt:.*\n", "", matrix.read_text()))  # The host has these packages already.
    write_inventory(project, "a100", "h100", "h200")

    cells = project.run("nvidia", "--backend", "host")

    assert {cell: result["status"] for cell, result in cells.items()} == dict.fromkeys(
        ids("a100 h100 h200", "gtest ctest python"), "passed"
    )
    for card, wide in {"a100": "skipped", "h100": "passed", "h200": "passed"}.items():
        assert statuses_of_tests(cells[f"{card}-python"]) == {"test_is_built_for_this_card": "passed"}
        for suite in ("gtest", "ctest"):
            by_name = {re.split(r"[.:]", test["id"])[-1]: test["status"] for test in cells[f"{card}-{suite}"]["tests"]}
            assert by_name == {"RoundUp": "passed", "AreWideFromHopper": wide}
    assert compiles(project) == 2
    assert "building install layer for a100-" in project.last.stderr

    shutil.rmtree(project.out)
    project.write("tests/test_more.py", "def test_more(): pass")
    assert project.run("h200-ctest", "--backend", "host")["h200-ctest"]["status"] == "passed"
    assert compiles(project) == 0


def compiles(project):
    logs = [path.read_text() for path in project.out.rglob("*.log")]
    return sum(len(re.findall(r"Building CXX object \S*/tiles\.cpp\.o", log)) for log in logs)


def test_horovods_cells_go_to_queues_with_enough_gpus(project):
    copy("horovod", project)
    jobs = json.loads(project.hwmatrix("ci", "github", "t4").stdout)["include"]
    queues = {cell.rpartition("-")[2]: job["runner"] for job in jobs for cell in job["select"].split()[1:]}
    assert queues == {"single": ["2x-gpu"], "pair": ["2x-gpu"], "ring": ["4x-gpu"]}

    lines = {cell.rpartition("-")[2]: words for cell, words in docker_lines(project).items() if "-t4-" in cell}
    devices = {suite: words[words.index("--gpus") + 1] for suite, words in lines.items()}
    assert devices == {"single": '"device=0"', "pair": '"device=0,1"', "ring": '"device=0,1,2,3"'}
    assert len({image(words) for words in lines.values()}) == 1


def test_transformer_engine_is_built_once_for_each_framework_and_card(project):
    copy("transformer-engine", project)
    lines = docker_lines(project)
    license = lines.pop("jax_preinstalled-a100-ngc25.10-license")
    assert "--gpus" not in license
    assert image(license).startswith("hwmatrix-source:")

    built = {(cell.partition("-ngc")[0], image(words)) for cell, words in lines.items()}
    assert len(built) == len({name for _, name in built}) == 6
    assert all("XML_LOG_DIR=/hwmatrix/out" in words for words in lines.values())


def test_a_change_to_vllm_selects_the_steps_that_depend_on_it(project):
    copy("vllm", project)
    commit(project.root)
    always = {"models-cpu", "correctness", "regression"}
    by_change = {
        "docs/a.rst": set(),
        "tests/kernels/attention/a.py": {"attention-kernels"},
        "vllm/v1/attention/a.py": always | {"attention-kernels", "attention"},
        "csrc/attention/a.cu": always | {"attention-kernels", "attention", "quantization-kernels", "expert-balancing"},
    }
    for name, suites in by_change.items():
        project.write(name, "edited")
        cells = json.loads(project.hwmatrix("list", "pr", "--changed", "HEAD", "--json").stdout)["cells"]
        assert (name, {cell["axes"]["suite"] for cell in cells}) == (name, suites)
        project.write(name, "")


def test_vllms_steps_go_to_its_queues_and_long_ones_are_split(project):
    copy("vllm", project)
    steps = yaml.safe_load(project.hwmatrix("ci", "buildkite", "attention-kernels", "expert-balancing").stdout)["steps"]
    queues = Counter(step["agents"]["queue"] for step in steps if "agents" in step)
    assert queues == {"gpu_1_queue": 4, "gpu_4_queue": 1}
