"""A poisoned or hung process is replaced, and workers are dealt to GPUs."""

import pytest
from support.runs import by_suite, statuses_of_tests, write_counter, write_inventory, write_matrix

from orchestrator.agent.plugin.hwmatrix_pytest.sticky_errors import is_sticky
from orchestrator.errors import InputError
from orchestrator.project import open_project


@pytest.mark.parametrize(
    "message",
    [
        "torch.AcceleratorError: CUDA error: an illegal memory access was encountered",
        "RuntimeError: CUDA error: device-side assert triggered",
        "RuntimeError: HIP error: unspecified launch failure",
        "RuntimeError: Triton Error [CUDA]: misaligned address",
        "cupy_backends.cuda.api.runtime.CUDARuntimeError: cudaErrorInvalidPc",
        "jaxlib._jax.XlaRuntimeError: INTERNAL: failed to synchronize: CUDA_ERROR_LAUNCH_FAILED",
        "numba.cuda.cudadrv.driver.CudaAPIError: [700] Call to cuMemcpyDtoH results in CUDA_ERROR_ILLEGAL_ADDRESS",
        "RuntimeError: hipErrorLaunchTimeOut",
        "RuntimeError: CUDA error: uncorrectable ECC error encountered",
    ],
)
def test_sticky_errors(message):
    assert is_sticky(message)


@pytest.mark.parametrize(
    "message",
    [
        "torch.OutOfMemoryError: CUDA out of memory",
        "RuntimeError: CUDA error: invalid configuration argument",
        "CUDARuntimeError: cudaErrorLaunchOutOfResources: too many resources requested for launch",
        "ValueError: misaligned address in the header",
    ],
)
def test_errors_that_a_process_survives(message):
    assert not is_sticky(message)


def test_only_the_test_that_poisoned_its_process_is_charged(project):
    project.write(
        "test_ops.py",
        """
        import pytest
        lost = []
        def launch():
            if lost: raise RuntimeError("CUDA error: an illegal memory access was encountered")
        @pytest.fixture(scope="session", autouse=True)
        def synchronise():
            yield
            launch()
        def test_before(): launch()
        def test_guilty():
            lost.append(1)
            try: launch()
            except RuntimeError as error: raise ValueError("the kernel failed") from error
        @pytest.mark.parametrize("n", range(8))
        def test_innocent(n): launch()
        """,
    )
    suites = {"plain": "pytest", "script": "pytest; echo done", "xdist": {"run": ["pytest", "true"], "workers": 2}}
    rules = [{"when": "suite != plain", "tests": ["*test_guilty"], "quarantine": "reads out of bounds"}]
    write_matrix(project, suites, rules=rules)
    cells = by_suite(project.run(code=1))
    assert [cell["status"] for cell in cells.values()] == ["failed", "passed", "passed"]
    for name, cell in cells.items():
        tests = statuses_of_tests(cell)
        assert tests.pop("test_guilty") == ("failed" if name == "plain" else "quarantined")
        assert list(tests.values()) == ["passed"] * 9


def test_a_test_past_its_limit_is_charged_with_its_stack(project):
    project.write(
        "test_c.py",
        """
        import ctypes
        def test_stuck(): ctypes.PyDLL(None).sleep(900)  # With the GIL held.
        def test_later(): pass
        """,
    )
    project.write(
        "test_teardown.py",
        """
        import pytest, time
        @pytest.fixture
        def stuck():
            yield
            time.sleep(900)
        def test_stuck(stuck): assert 0
        def test_later(): pass
        """,
    )
    suites = {"c": "pytest test_c.py", "xdist": "pytest -n 1 test_c.py", "teardown": "pytest test_teardown.py"}
    write_matrix(project, suites, test_timeout="3s")
    for cell in project.run(code=1).values():
        assert statuses_of_tests(cell) == {"test_stuck": "failed", "test_later": "passed"}
        failures = {failure["message"]: failure for test in cell["tests"] for failure in test.get("failures", [])}
        assert "stuck\n" in failures["still running at the `test_timeout` of 3 s"]["detail"] + "\n"


def test_workers_get_the_gpus_in_turn_before_they_import_anything(project):
    state = write_counter(project)
    first, second = write_inventory(project, "a100", "a100")
    project.write(
        "early.py",
        """
        import os, pathlib
        name = os.environ.get("PYTEST_XDIST_WORKER", "main")
        pathlib.Path(os.environ["STATE"], name).write_text(os.environ["CUDA_VISIBLE_DEVICES"])
        """,
    )
    project.write("test_a.py", "def test_a(): pass")
    project.write("test.sh", "python -m pytest -p early")
    write_matrix(project, {"unit": "sh test.sh"}, matrix={"hardware": "a100"}, gpus=2, workers=3)
    project.run()
    seen = [(state / name).read_text() for name in ("main", "gw0", "gw1", "gw2")]
    assert seen == [f"{first},{second}", first, second, first]


def test_workers_without_xdist_say_what_is_missing(project):
    project.write("test_a.py", "def test_a(): pass")
    write_matrix(project, {"unit": "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest || true"}, workers=2)
    [cell] = project.run(code=1).values()
    assert (cell["cause"], cell["reason"].partition(",")[0]) == ("config", "`workers` needs pytest-xdist")


def test_workers_leave_room_on_the_card(project):
    suites = {"with": {"run": "pytest", "workers": 2}, "without": "pytest"}
    write_matrix(project, suites, backend="docker", matrix={"jax": "0.9.2", "hardware": "a100"})
    lines = project.hwmatrix("run", "--dry-run").stdout.splitlines()[1::2]
    assert ["XLA_PYTHON_CLIENT_PREALLOCATE=false" in line for line in lines] == [True, False]


def test_workers_do_not_go_with_ranks(tmp_path):
    (tmp_path / "matrix.yaml").write_text("suites:\n  unit: {run: pytest, ranks: 2, workers: 2}")
    with pytest.raises(InputError, match=r"matrix.yaml:2.*workers: cannot go with `ranks`"):
        open_project(tmp_path / "matrix.yaml").select()


def test_xdist_comes_with_pytest_for_a_cell_with_workers(docker_project):
    docker_project.write("test_a.py", "def test_a(worker_id): assert worker_id.startswith('gw')")
    write_matrix(docker_project, {"unit": "pytest"}, backend="docker", workers=2)
    [cell] = docker_project.run().values()
    assert statuses_of_tests(cell) == {"test_a": "passed"}
