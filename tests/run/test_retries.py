import json
import subprocess

from support.runs import by_suite, write_counter, write_inventory, write_matrix

DNS = "echo 'curl: (6) Could not resolve host: example.invalid'; exit 6"
ECC = "echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered'; exit 1"
OOM = "echo 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB'; exit 1"
A100 = {"hardware": "a100"}


def once(failure):
    return f'if mkdir "$STATE/$MATRIX_SUITE" 2>/dev/null; then {failure}; fi'


def causes(cell):
    return [attempt["cause"] for attempt in cell["attempts"]]


def test_infrastructure_is_retried_and_bugs_are_not(project):
    write_counter(project)
    own = {"patterns": [{"pattern": "licence server busy", "cause": "contention"}]}
    suites = {
        "blip": once(DNS),
        "outage": DNS,
        "bug": once("exit 1"),
        "budget": {"run": DNS, "retry": {"attempts": 2}},
        "opted-out": {"run": DNS, "retry": {"causes": ["engine"]}},
        "own": {"run": once("echo licence server busy; exit 1"), "retry": own},
    }
    write_matrix(project, suites)
    cells = by_suite(project.run(code=1))
    assert {name: (cell["status"], causes(cell)) for name, cell in cells.items()} == {
        "blip": ("passed", ["network", None]),
        "outage": ("error", ["network"] * 3),
        "bug": ("failed", ["test"]),
        "budget": ("error", ["network"] * 2),
        "opted-out": ("error", ["network"]),
        "own": ("passed", ["contention", None]),
    }
    assert "Could not resolve host" in project.log(cells["blip"], 0)


def test_a_device_fault_moves_to_another_gpu_and_a_second_retires_it(project):
    bad, good = write_inventory(project, "a100", "a100")
    run = f'if [ "$CUDA_VISIBLE_DEVICES" = {bad} ]; then {ECC}; fi'
    write_matrix(project, {"unit": run}, matrix={**A100, "n": list("abcdef")})
    cells = project.run("-j", "1").values()
    assert {cell["attempts"][-1]["gpus"][0] for cell in cells} == {good}
    assert sum(causes(cell).count("device") for cell in cells) == 2
    assert any(f"{bad} failed twice" in notice for notice in project.results()["notices"])


def test_cells_whose_only_gpu_was_retired_are_errors(project):
    write_inventory(project, "a100")
    write_matrix(project, {"unit": ECC}, matrix={**A100, "n": list("abc")})
    assert {(cell["status"], cell["cause"]) for cell in project.run(code=3).values()} == {("error", "device")}


def test_running_out_of_memory_is_retried_once_and_only_on_a_shared_gpu(project):
    write_inventory(project, "a100")
    write_matrix(project, {"shared": {"run": OOM, "gpus": 0.5}, "alone": OOM}, matrix=A100)
    assert [causes(cell) for cell in project.run(code=1).values()] == [["oom", "oom"], ["oom"]]


def test_no_gpu_is_held_during_a_pause(project):
    write_counter(project)
    write_inventory(project, "a100")
    write_matrix(project, {"first": {"run": once(DNS), "retry": {"wait": "2s"}}, "second": "true"}, matrix=A100)
    first, second = project.run().values()
    assert first["attempts"][0]["started"] < second["attempts"][0]["started"] < first["attempts"][1]["started"]


def test_a_run_stops_early_when_most_cells_fail_for_one_cause(project):
    write_matrix(project, {"unit": DNS}, matrix={"n": list(range(40))}, retry={"attempts": 1})
    statuses = [cell["status"] for cell in project.run("-j", "1", code=3).values()]
    assert statuses.count("error") in (10, 11)
    assert set(statuses) == {"error", "cancelled"}
    assert "stopped early" in project.last.stdout


def test_fail_fast_cancels_the_rest(project):
    write_matrix(project, {"bad": "false", "slow": "sleep 600"})
    assert [cell["status"] for cell in project.run("--fail-fast", code=1).values()] == ["failed", "cancelled"]


def test_a_failed_prepare_is_tried_on_one_budget_and_is_not_a_test_failure(project):
    state = write_counter(project)
    suites = {"offline": {"prepare": f'echo >> "$STATE/tries"; {DNS}', "run": "true"}}
    write_inventory(project, "a100")
    write_matrix(project, suites, matrix={"hardware": "a100", "n": [1, 2, 3]}, rules=[{"xfail": "no excuse"}])
    cells = project.run(code=3).values()
    assert {(cell["status"], cell["cause"]) for cell in cells} == {("not-built", "network")}
    assert (state / "tries").read_text() == "\n" * 3
    assert all("Could not resolve" in (project.out / cell["build_log"]).read_text() for cell in cells)


def test_failed_reruns_what_failed_last_time(project):
    write_matrix(project, {"good": "true", "bad": "test -e mended"})
    project.hwmatrix("run", "--failed", code=2)
    project.run(code=1)
    project.write("mended", "")
    assert list(by_suite(project.run("--failed"))) == ["bad"]
    assert "none of the selected cells failed" in project.hwmatrix("run", "--failed", code=5).stderr


def test_repeat_gives_failure_rates_by_gpu(project):
    bad, good = write_inventory(project, "a100", "a100")
    project.write("test_all.py", f"import os\ndef test_a(): assert os.environ['CUDA_VISIBLE_DEVICES'] != '{bad}'")
    write_matrix(project, {"unit": "pytest"}, matrix=A100)
    (cell,) = project.run("--repeat", "4", code=1).values()
    rates = {rate["gpu"]: rate for rate in cell["repeats"]["rates"] if rate["test"] == "test_all.py::test_a"}
    assert (len(cell["attempts"]), rates[None]["runs"]) == (4, 4)
    assert rates[good]["failures"] == 0 < rates[bad]["failures"] == rates[bad]["runs"] == rates[None]["failures"]
    assert f"on {bad}" in project.last.stdout


def test_until_fail_stops_at_the_first_failure(project):
    write_counter(project)
    write_matrix(project, {"unit": 'echo >> "$STATE/runs"; test "$(wc -l < "$STATE/runs")" != 4'})
    (cell,) = project.run("--until-fail", "-j", "1", code=1).values()
    assert (cell["repeats"]["runs"], cell["repeats"]["rates"][0]["failures"]) == (4, 1)
    (cell,) = project.run("--until-fail", "--repeat", "3").values()
    assert cell["repeats"]["runs"] == 3


def test_cached_reuses_a_pass_until_something_that_it_depends_on_changes(project):
    write_inventory(project, "a100")
    project.write("core/code.txt", "1")
    suites = {"narrow": {"run": "true", "source": {"exclude": ["docs"]}}, "whole": "true", "bad": "false"}
    write_matrix(project, suites, matrix=A100)

    def cached(*words):
        return [name for name, cell in by_suite(project.run(*words, code=1)).items() if cell.get("cached")]

    assert cached("--cached") == []
    assert cached("--cached") == ["narrow", "whole"]
    project.write("docs/page.md", "new")
    assert cached("--cached") == ["narrow"]
    assert cached() == []
    project.write("core/code.txt", "2")
    assert cached("--cached") == []
    write_inventory(project, "a100", driver="590.44.01")
    assert cached("--cached") == []
    assert cached("--cached", "--", "argument") == []


def test_odd_artifact_names_lose_no_result_and_show_no_secret(project):
    project.env["TOKEN"] = token = "s3cret-abcdefghijklmnopqrstuvwxyz"
    names = f"$'\\xff' {'n' * 255} $TOKEN.txt"
    run = f"cd {{{{out}}}}; echo $TOKEN | tee {names}; echo '<testsuite>' > $TOKEN.xml"
    write_matrix(project, {"unit": run}, pass_env=["TOKEN"])
    (cell,) = project.run(code=1).values()
    assert [(project.out / name).is_file() for name in cell["attempts"][0]["artifacts"]] == [True] * 4
    assert not [path for path in project.out.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]
    assert token not in project.last.stdout + project.hwmatrix("run", "--dry-run", "--", token).stdout


def test_json_output_is_the_results(project):
    write_matrix(project, {"unit": "echo noise"})
    project.run("--json", "--", "not UTF-8: \udcff")
    assert json.loads(project.last.stdout) == project.results()


def test_a_reset_is_retried_only_if_the_tests_traceback_shows_an_outside_peer(project):
    reset = "raise ConnectionResetError(104, 'Connection reset by peer')"
    project.write("test_own.py", f"def test_a(): {reset}")
    project.write("test_outside.py", f"def test_a(url='https://data.test/a.npz'): {reset}")
    suites = {name: {"run": f"pytest test_{name}.py", "retry": {"attempts": 2}} for name in ("own", "outside")}
    write_matrix(project, suites)
    cells = by_suite(project.run(code=1))
    assert {name: causes(cell) for name, cell in cells.items()} == {"own": ["test"], "outside": ["network"] * 2}


def test_a_stopped_rerun_does_not_forget_what_failed(project):
    write_matrix(project, {"a": "false", "b": "false", "good": "true"})
    project.run(code=1)
    for _ in range(2):
        stopped = project.run("--failed", "--fail-fast", "-j", "1", code=1)
        assert sorted(cell["status"] for cell in stopped.values()) == ["cancelled", "failed"]


def test_a_missing_file_that_git_ignores_is_pointed_out(project):
    project.write("toy/_version.py", "")
    project.write("toy/__init__.py", "")
    project.write(".gitignore", "_version.py")
    subprocess.run(["git", "init", "--quiet"], cwd=project.root, check=True)
    write_matrix(project, {"ignored": "python -c 'import toy._version'", "absent": "python -c 'import toy.other'"})
    project.run(code=1)
    (notice,) = project.results()["notices"]
    assert notice.startswith("git ignores toy/_version.py")


def test_a_build_step_that_fails_for_no_known_reason_gets_one_more_try(project):
    state = write_counter(project)
    count = 'echo >> "$STATE/$MATRIX_SUITE.tries"; '
    odd = 'echo "error: the frobnicator gave up after $$ ms"; exit 1'
    suites = {
        "passing": {"prepare": count + once(odd)},
        "lasting": {"prepare": count + odd},
        "after-an-outage": {"prepare": f"{count}{once(DNS)}; {odd}", "retry": {"attempts": 9}},
        "known": {"prepare": count + "no-such-command"},
        "one-attempt": {"prepare": count + once(odd), "retry": {"attempts": 1}},
        "own-causes": {"prepare": count + once(odd), "retry": {"causes": ["network"]}},
    }
    write_matrix(project, suites, run="true")
    cells = by_suite(project.run(code=1))
    assert [len((state / f"{name}.tries").read_text()) for name in suites] == [2, 2, 3, 1, 1, 1]
    assert [cell["status"] for cell in cells.values()] == ["passed", *["not-built"] * 5]
    assert "frobnicator" in cells["after-an-outage"]["reason"]


def test_a_fault_of_the_fabric_retires_no_gpu(project):
    write_inventory(project, "a100")
    link = "echo 'NCCL WARN NET/IB : Got completion from peer with error 12, opcode 0, len 0'; exit 1"
    write_matrix(project, {"linked": link, "then": "true"}, matrix=A100)
    linked, then = project.run("-j", "1", code=3).values()
    assert (causes(linked), then["status"]) == (["device"] * 3, "passed")
    assert not any("sits out" in notice for notice in project.results()["notices"])
