"""Whole runs on a real Slurm, whose nodes are processes on loopback."""

import json
import os
import re
import signal
import subprocess
import uuid
from contextlib import ExitStack, closing, contextmanager

import pytest
from support import needs
from support.history import commit
from support.registry import forget, running_registry, tiny_image
from support.runs import by_suite, write_inventory, write_matrix
from support.slurm import NODES, finish
from support.waiting import wait_for

from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.cli.main import main
from orchestrator.source.freeze import freeze

ON_SLURM = ("--on", "slurm")
#: Each start of a cell leaves a line with its node, and goes on once the file `go` exists.
HELD = 'echo "$SLURMD_NODENAME" >>"$STATE/$HWMATRIX_CELL"; until [ -e "$STATE/go" ]; do sleep 0.1; done'


@pytest.fixture
def state(project):
    folder = project.root.parent / "state"
    folder.mkdir()
    project.env["STATE"] = str(folder)
    return folder


def starts(state):
    return {file.name: file.read_text().split() for file in state.iterdir() if file.name != "go" and file.read_text()}


def start(project, *words):
    return project.start("run", *ON_SLURM, "--out", project.out, *words)


def attach(project, *words, code=0):
    project.hwmatrix("run", "--attach", *words, code=code)
    return cells_of(project)


def cells_of(project):
    return {cell["id"]: cell for cell in project.results()["cells"]}


def causes(cell):
    return [attempt["cause"] for attempt in cell["attempts"]]


def jobs_of(project, cluster):
    """Name, array and state of each of the run's tasks."""
    rows = [line.split() for line in cluster.ask("squeue", "-h", "-r", "-t", "all", "-o", "%j %F %T").splitlines()]
    return [row for row in rows if project.results()["run"] in row[0]]


@contextmanager
def queue_closed(cluster):
    cluster.ask("scontrol", "update", "PartitionName=main", "State=DOWN")
    try:
        yield
    finally:
        cluster.ask("scontrol", "update", "PartitionName=main", "State=UP")


def test_sixty_cells_end_as_in_a_local_run_each_on_the_gpus_of_its_job(project, cluster):
    write_matrix(
        project,
        {"unit": 'echo "on=$SLURMD_NODENAME job=$SLURM_JOB_GPUS sees=$CUDA_VISIBLE_DEVICES"; test {{n}} -lt 28'},
        matrix={"hardware": ["a100", "h100"], "n": list(range(1, 31))},
        rules=[
            {"when": "n = 1", "skip": "not today"},
            {"when": "n = 2", "gpus": "all"},
            {"when": "n = 3", "gpus": 2, "cpus": 1.5, "memory": "1G", "timeout": "5m"},
            {"when": "n = 4", "gpus": 0.5},
            {"when": "n = 29", "xfail": "known"},
            {"when": "n = 30", "quarantine": "unknown"},
        ],
    )
    remote = project.run(*ON_SLURM, code=1)
    assert "pending in Slurm (" in project.last.stderr
    assert project.results()["complete"]
    assert (project.out / "report.html").exists()
    jobs = jobs_of(project, cluster)
    assert len(jobs) == 58
    assert len({array for _, array, _ in jobs}) == 8  # By type: 27 alike in two arrays, and two unlike any other.
    for cell in (cell for cell in remote.values() if cell["attempts"]):
        node, numbers, seen = re.search(r"on=(\w+) job=(\S+) sees=(\S+)", project.log(cell)).groups()
        assert NODES[node][0] == cell["axes"]["hardware"]
        assert seen.split(",") == cell["attempts"][0]["gpus"] == [f"GPU-{node}-{n}" for n in numbers.split(",")]
        assert len(seen.split(",")) == (2 if cell["axes"]["n"] in ("2", "3") else 1)
    write_inventory(project, "a100", "a100", "h100", "h100")
    local = project.run(code=1)
    assert len(local) == 60
    assert {cell["status"] for cell in local.values()} == {"passed", "skipped", "failed", "xfailed", "quarantined"}
    for key in ("status", "cause", "repro", "judged_by"):
        assert {name: cell[key] for name, cell in remote.items()} == {name: cell[key] for name, cell in local.items()}


def test_jobs_run_the_source_as_it_was_submitted_and_built_once(project, cluster, state):
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    project.write(".gitignore", "ignored\n")
    project.write("ignored", "")
    project.write("word", "before")
    build = 'echo "built-in-${SLURM_JOB_ID:-no-job}" >>"$STATE/builds"'
    write_matrix(
        project,
        {
            "plain": "grep before word && test ! -e ignored && test {{args}} = 'a $b'",
            "wide": {"run": "test -f ignored && echo {{args}}", "source": {"include": ["ignored"]}, "install": build},
        },
        matrix={"hardware": ["a100", "h100"]},
    )
    with queue_closed(cluster):
        said = project.hwmatrix("run", *ON_SLURM, "--detach", "--", "a $b").stdout
        project.write("word", "after")
        project.write("matrix.yaml", "suites: {other: 'false'}")
    [project.out] = project.root.glob(".hwmatrix/runs/*")
    assert str(project.out) in said
    assert "still on Slurm" in project.hwmatrix("run", *ON_SLURM, "--out", project.out, code=2).stderr
    cells = attach(project)
    assert [cell["status"] for cell in cells.values()] == ["passed"] * 4
    assert starts(state) == {"builds": ["built-in-no-job"]}
    assert attach(project, project.out) == cells


def test_the_results_name_the_source_that_was_frozen(project, cluster, monkeypatch):
    def freeze_then_edit(*arguments):
        freeze(*arguments)
        project.write("word", "after")

    project.write("word", "before")
    write_matrix(project, {"unit": "grep before word"})
    [local] = project.run().values()
    monkeypatch.setattr("orchestrator.executors.slurm.executor.freeze", freeze_then_edit)
    monkeypatch.chdir(project.root)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    assert main(["run", *ON_SLURM, "--out", str(project.out)]) == 0
    assert project.results()["cells"][0]["source"] == local["source"]


def test_a_killed_submitter_loses_nothing_and_runs_nothing_twice(project, cluster, state):
    write_matrix(project, {"unit": HELD}, matrix={"hardware": "h100", "n": [1, 2, 3, 4]})
    submitter = start(project, "-j", "3")
    wait_for(lambda: len(starts(state)) == 2, submitter)
    assert "another hwmatrix" in project.hwmatrix("run", "--attach", project.out, code=2).stderr
    submitter.kill()
    submitter.communicate()
    assert len(jobs_of(project, cluster)) == 3
    # As the folder is when the submitter dies after sbatch and before it can note the answer.
    [batch] = project.out.glob("slurm/state/batches/*.json")
    batch.write_text(json.dumps(json.loads(batch.read_text()) | {"accepted": False}))
    (state / "go").touch()
    cells = attach(project, project.out)
    assert [(cell["status"], causes(cell)) for cell in cells.values()] == [("passed", [None])] * 4
    assert starts(state) == {name: ["h1"] for name in cells}
    assert len(jobs_of(project, cluster)) == 4


def test_a_dead_node_and_a_restarted_controller_lose_no_result(project, cluster, state):
    write_matrix(project, {"unit": HELD}, matrix={"hardware": ["a100", "h100"]})
    submitter = start(project)
    wait_for(lambda: len(starts(state)) == 2, submitter)
    cluster.stop("slurmctld")
    try:
        wait_for(lambda: "waiting for it" in submitter.stderr.readline(), submitter)
    finally:
        cluster.start_controller()
    [dead] = starts(state)["a100-unit"]
    cluster.kill_node(dead)
    try:
        (state / "go").touch()
        assert f"the job on {dead} was lost with its node" in finish(submitter, 0)
    finally:
        cluster.start_node(dead)
        cluster.wait_until_idle()
    assert {name: causes(cell) for name, cell in cells_of(project).items()} == {
        "a100-unit": ["engine", None],
        "h100-unit": [None],
    }
    assert sorted(starts(state)["a100-unit"]) == ["a1", "a2"]


def test_a_pre_empted_job_is_run_again(project, cluster, state):
    write_matrix(project, {"unit": HELD}, matrix={"hardware": "h100"})
    submitter = start(project)
    wait_for(lambda: starts(state), submitter)
    cluster.ask("sbatch", "--partition=urgent", "--gres=gpu:h100:2", "--output=/dev/null", f"--wrap=touch '{state}/go'")
    assert "was pre-empted" in finish(submitter, 0)
    assert causes(cells_of(project)["h100-unit"]) == ["contention", None]


def test_a_pre_empted_job_keeps_its_passes_and_its_narrowing(project, cluster, state):
    project.write(
        "test_a.py",
        """
        import os, pathlib, time
        state = pathlib.Path(os.environ["STATE"])
        def test_1(): (state / "only-once").mkdir()
        def test_2():
            (state / "held").touch()
            while not (state / "go").exists(): time.sleep(0.1)
        def test_unwanted(): assert 0
        """,
    )
    write_matrix(project, {"unit": "pytest"}, matrix={"hardware": "h100"})
    submitter = start(project, "--test", "*::test_?")
    wait_for((state / "held").exists, submitter)
    cluster.ask("sbatch", "--partition=urgent", "--gres=gpu:h100:2", "--output=/dev/null", f"--wrap=touch '{state}/go'")
    finish(submitter, 0)
    cell = cells_of(project)["h100-unit"]
    assert (causes(cell), [test["status"] for test in cell["tests"]]) == (["contention", None], ["passed"] * 2)


def test_faults_of_the_machine_move_to_another_node_within_one_budget(project, cluster, state):
    note = 'echo "$SLURMD_NODENAME" >>"$STATE/$MATRIX_SUITE"; n=$(wc -l <"$STATE/$MATRIX_SUITE"); '
    write_matrix(
        project,
        {
            "once": note + "[ $n = 2 ] || { echo OFFLINE; false; }",
            "mixed": note + "[ $n = 1 ] || echo OFFLINE; false",
            "lacking": note + "echo NO-DRIVER; false",
            "real": note + "false",
        },
        matrix={"hardware": "a100"},
        rules=[{"when": "suite = mixed", "flaky": "now and then"}],
        retry={"wait": "0", "patterns": {"OFFLINE": "network", "NO-DRIVER": "host"}},
    )
    cells = by_suite(project.run(*ON_SLURM, code=1))
    assert {name: (cell["status"], causes(cell)) for name, cell in cells.items()} == {
        "once": ("passed", ["network", None]),
        "mixed": ("error", ["test", "network", "network"]),
        "lacking": ("error", ["host", "host"]),
        "real": ("failed", ["test"]),
    }
    nodes = starts(state)
    assert sorted(nodes["once"]) == sorted(nodes["lacking"]) == ["a1", "a2"]
    assert nodes["mixed"][0] == nodes["mixed"][1] != nodes["mixed"][2]
    assert "OFFLINE" in project.log(cells["once"], 0)
    assert "OFFLINE" not in project.log(cells["once"], 1)


def test_a_gpu_that_is_not_what_slurm_granted_is_an_error(project, cluster):
    write_matrix(project, {"unit": "true"}, matrix={"hardware": "a100"}, slurm={"gres": "gpu:h100"})
    [cell] = project.run(*ON_SLURM, code=3).values()
    assert (cell["status"], cell["cause"]) == ("error", "host")
    assert "on h1: Slurm granted the request, but the cell needs 1 a100" in cell["reason"]


def test_a_submit_limit_is_kept_to_and_a_job_that_can_never_start_is_withdrawn(project, cluster):
    suites = {
        "limited": {"slurm": {"options": "--comment=limited"}},
        "long": {"slurm": {"partition": "short", "options": "--time=60"}},
    }
    write_matrix(project, suites, matrix={"n": [1, 2]}, run="true")
    cells = project.run(*ON_SLURM, code=3)
    assert sorted((cell["axes"]["suite"], cell["status"], cell["reason"]) for cell in cells.values()) == [
        *[("limited", "passed", None)] * 2,
        *[("long", "error", "Slurm would never start the job: PartitionTimeLimit")] * 2,
    ]
    assert cluster.ask("squeue", "--noheader") == ""


def test_a_drained_node_is_waited_for_and_rules_are_judged_once_for_the_whole_run(project, cluster):
    project.write("test_a.py", "def test_a(): pass")
    rules = [{"tests": ["*nowhere"], "skip": "slow"}, {"tests": ["*test_a"], "xfail": "known"}]
    write_matrix(project, {"unit": "pytest test_a.py"}, matrix={"hardware": "h100"}, rules=rules)
    cluster.ask("scontrol", "update", "NodeName=h1", "State=DRAIN", "Reason=repairs")
    try:
        submitter = start(project)
        wait_for(lambda: "pending in Slurm (" in submitter.stderr.readline(), submitter)
    finally:
        cluster.ask("scontrol", "update", "NodeName=h1", "State=RESUME")
    finish(submitter, 0)
    unmatched, unexpected = sorted(project.results()["notices"], key=lambda notice: "xfail" in notice)
    assert "no test" in unmatched
    assert "this xfail rule expects a failure" in unexpected


def test_a_job_stays_queued_though_one_of_its_partitions_would_never_start_it(project, cluster, state):
    slurm = {"partition": "main,short", "options": "--time=60"}
    write_matrix(project, {"unit": "true"}, matrix={"hardware": "h100"}, slurm=slurm)
    hold = f"--wrap=until [ -e '{state}/go' ]; do sleep 0.1; done"
    cluster.ask("sbatch", "--gres=gpu:h100:2", "--output=/dev/null", hold)
    submitter = start(project)
    wait_for(lambda: "pending in Slurm (" in submitter.stderr.readline(), submitter)
    (state / "go").touch()
    finish(submitter, 0)


def test_fail_fast_cancels_the_rest(project, cluster, state):
    write_matrix(project, {"bad": "false", "slow": HELD})
    cells = project.run(*ON_SLURM, "--fail-fast", code=1)
    assert [cell["status"] for cell in cells.values()] == ["failed", "cancelled"]
    assert cluster.ask("squeue", "--noheader") == ""


def test_ctrl_c_cancels_running_and_pending_jobs(project, cluster, state):
    write_matrix(project, {"unit": HELD}, matrix={"hardware": "h100", "n": [1, 2, 3]})
    submitter = start(project)
    wait_for(lambda: len(starts(state)) == 2, submitter)
    submitter.send_signal(signal.SIGINT)
    finish(submitter, 130)
    assert cluster.ask("squeue", "--noheader") == ""
    assert [cell["status"] for cell in cells_of(project).values()] == ["cancelled"] * 3
    assert sum(len(cell["attempts"]) for cell in cells_of(project).values()) == 2


@pytest.mark.parametrize("way", ["archive", "registry"])
def test_a_node_gets_the_image_it_lacks_and_scancel_leaves_no_container(docker_project, cluster, tmp_path, way):
    project, ours = docker_project, {"label": f"hwmatrix.checkout={docker_project.root}"}
    with ExitStack() as stack:
        engine = stack.enter_context(closing(Engine()))
        base = stack.enter_context(tiny_image(f"slurm-test:{uuid.uuid4().hex}"))
        stack.callback(forget, tmp_path)
        if way == "registry":
            project.env |= stack.enter_context(running_registry(tmp_path)).env()
        # The image has no `sleep`, and nobody writes to a new terminal.
        write_matrix(project, {"unit": "echo started; cat /dev/ptmx"}, backend="docker", image=base, install="true")
        with queue_closed(cluster):
            project.run(*ON_SLURM, "--detach")
            assert len(list(project.out.rglob("*.tar"))) == (way == "archive")
            [image] = engine.api.images(filters={"label": [ours["label"], "hwmatrix.kind=install"]})
            forget(tmp_path)
            assert engine.api.images(filters=ours) == []
        logs = project.out / "slurm" / "jobs" / "cpu-unit.1" / "cells"
        wait_for(lambda: any("started" in log.read_text() for log in logs.glob("*/*/output.log")))
        # An image that was built again would have another id.
        assert [each["ImageID"] for each in engine.api.containers(filters=ours)] == [image["Id"]]
        cluster.ask("scancel", jobs_of(project, cluster)[0][1])
        [cell] = attach(project, project.out, code=3).values()
        assert (cell["status"], cell["reason"]) == ("cancelled", "its job was cancelled")
        assert engine.api.containers(all=True, filters=ours) == []
    assert not list(project.out.rglob("*.tar"))


@pytest.mark.parametrize("way", ["archive", "registry"])
def test_a_node_takes_the_dockerfiles_image_as_it_was_submitted(docker_project, cluster, tmp_path, way):
    project = docker_project
    needs.program("docker-buildx")
    with ExitStack() as stack:
        parent = stack.enter_context(tiny_image(f"slurm-test:{uuid.uuid4().hex}"))
        stack.callback(forget, tmp_path)
        if way == "registry":
            project.env |= stack.enter_context(running_registry(tmp_path)).env()
        project.write("Dockerfile", f"FROM {parent}\nRUN --mount=source=wheels/a,target=/a cat /a >/made\n")
        project.write("wheels/a", "submitted")
        image, source = {"dockerfile": "Dockerfile"}, {"exclude": "wheels"}
        write_matrix(project, {"unit": "cat /made"}, backend="docker", image=image, source=source)
        with queue_closed(cluster):
            project.run(*ON_SLURM, "--detach")
            project.write("wheels/a", "edited")
            forget(tmp_path)
        [cell] = attach(project, project.out).values()
    assert project.log(cell).strip() == "submitted"


def test_a_node_gets_the_data_that_was_prepared_before_any_job(docker_project, cluster):
    project = docker_project
    prepare = 'echo "made-$(date +%s%N)" | tee "$HWMATRIX_DATA/made"'
    write_matrix(project, {"unit": {"prepare": prepare, "run": 'cat "$HWMATRIX_DATA/made"'}}, backend="docker")
    with queue_closed(cluster), closing(Engine()) as engine:
        project.run(*ON_SLURM, "--detach")
        volumes = engine.api.volumes(filters={"label": f"hwmatrix.checkout={project.root}"})["Volumes"]
        assert volumes
        for volume in volumes:
            engine.api.remove_volume(volume["Name"])
    seen = project.log(attach(project, project.out)["cpu-unit"]).strip()
    assert seen.startswith("made-")
    assert any(seen in log.read_text() for log in project.out.glob("builds/*"))


def test_every_impossible_request_is_named_before_anything_is_submitted(project, cluster):
    suites = {
        "fine": {},
        "typo": {"slurm": {"partition": "mian"}},
        "wide": {"gpus": 9},
        "rare": {"slurm": {"gres": "gpu:v100"}},
        "long": {"timeout": "1h", "slurm": {"partition": "short"}},
        "odd": {"slurm": {"options": ["--no-such-thing"]}},
    }
    write_matrix(project, suites, matrix={"hardware": "a100"}, run="true")
    project.run(*ON_SLURM, code=2)
    said = dict(line.split(": ", 1) for line in project.last.stderr.splitlines())
    assert list(said) == [f"a100-{name}" for name in suites if name != "fine"]
    assert "no partition 'mian'; did you mean 'main'" in said["a100-typo"]
    assert "'--gres=gpu:a100:9': Requested node configuration is not available" in said["a100-wide"]
    assert "the 5 minutes" in said["a100-long"]
    assert jobs_of(project, cluster) == []


def test_a_folder_that_the_nodes_cannot_see_stops_the_run(project, cluster, tmp_path):
    if subprocess.run([needs.program("unshare"), "--mount", "true"], capture_output=True).returncode:
        needs.missing("the right to mount a private folder")
    write_matrix(project, {"unit": "true"}, matrix={"n": [1, 2, 3]})
    private = tmp_path / "private"
    private.mkdir()
    prefix = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(private))
    said = project.hwmatrix("run", *ON_SLURM, "--out", private / "out", prefix=prefix, code=2).stderr
    assert f"note: the run's folder ({private}/out) is on this machine's own tmpfs" in said
    assert f"cannot see {private}/out" in said
    assert cluster.ask("squeue", "--noheader") == ""


def test_a_dry_run_line_can_be_pasted(project, cluster, state):
    write_matrix(project, {"unit": 'echo {{args}} "$CUDA_VISIBLE_DEVICES" >"$STATE/ran"'}, matrix={"hardware": "h100"})
    line = project.hwmatrix("run", *ON_SLURM, "--dry-run", "--", "it's").stdout.splitlines()[1]
    subprocess.run(line, shell=True, cwd=project.root, env=os.environ | project.env, check=True, capture_output=True)
    wait_for(lambda: not cluster.ask("squeue", "--noheader"))
    assert starts(state) == {"ran": ["it's", "GPU-h1-0"]}


def test_a_nox_session_runs_on_slurm(project, cluster, state):
    write_matrix(project, {"unit": HELD}, matrix={"hardware": ["a100", "h100"]})
    project.write("noxfile.py", "from orchestrator import register_sessions\nregister_sessions('matrix.yaml')\n")
    (state / "go").touch()
    project.hwmatrix("-s", "gpu-h100", "--", *ON_SLURM, module="nox")
    assert starts(state) == {"h100-unit": ["h1"]}


@pytest.mark.frameworks
def test_a_real_framework_is_installed_once_and_ends_as_in_a_local_run(project, cluster):
    project.write(
        "test_dot.py",
        """
        import mxnet as mx

        def test_dot():
            assert mx.nd.dot(mx.nd.ones((2, 3)), mx.nd.ones((3, 2))).asnumpy().tolist() == [[3, 3], [3, 3]]
        """,
    )
    write_matrix(
        project,
        {"unit": {"run": "pytest test_dot.py", "slurm": {"constraint": "{{node}}"}}},
        matrix={"mxnet": "1.9.1", "hardware": "cpu", "node": ["a1", "h1"]},
        backend="venv",
    )
    remote = project.run(*ON_SLURM)
    assert [(cell["status"], cell["packages"]["mxnet"]) for cell in remote.values()] == [("passed", "1.9.1")] * 2
    assert sorted(cell["attempts"][0]["node"] for cell in project.results()["cells"]) == ["a1", "h1"]
    assert not list(project.out.glob("slurm/jobs/*/builds"))
    assert [cell["status"] for cell in project.run().values()] == ["passed"] * 2


def test_a_job_gets_the_edits_since_install_and_the_whole_monorepo(project, cluster, state):
    settings = {"install": 'echo built >>"$STATE/builds"', "install_from": [], "source": {"root": ".."}}
    matrix = {"backend": "host", "defaults": settings, "suites": {"unit": "cat ../word"}}
    file = project.write("package/matrix.yaml", json.dumps(matrix))
    for word in ("first", "second"):
        project.write("word", word)
        [cell] = project.run(*ON_SLURM, "-f", file).values()
        assert word in project.log(cell)
    assert starts(state) == {"builds": ["built"]}


def test_whoever_attaches_follows_the_chunks_that_were_submitted(project, cluster, state):
    suite = {"run": 'echo ran >>"$STATE/chunk-$HWMATRIX_CHUNK"', "split": "10m"}
    project.write("matrix.yaml", json.dumps({"backend": "host", "suites": {"unit": suite | {"pass_env": ["TOKEN"]}}}))
    project.hwmatrix("run", *ON_SLURM, "--out", project.out, "--jobs", 2, "--detach", env={"TOKEN": "s3cret-value"})
    assert "TOKEN was set at submission" in project.hwmatrix("run", "--attach", project.out).stderr
    [cell] = project.results()["cells"]
    assert sorted(attempt["chunk"] for attempt in cell["attempts"]) == [[1, 2], [2, 2]]
    assert starts(state) == {"chunk-1": ["ran"], "chunk-2": ["ran"]}


def test_a_further_node_that_is_killed_is_named_and_retried(project, cluster, state):
    kill_the_step = 'kill -9 "$(cut -d" " -f4 /proc/$PPID/stat)"; sleep 300'
    run = f'if [ $RANK = 1 ] && mkdir "$STATE/once"; then {kill_the_step}; fi; echo "[$SLURM_PROCID]"'
    write_matrix(project, {"unit": run}, matrix={"hardware": "a100"}, nodes=2, gpus="all")
    [cell] = project.run(*ON_SLURM).values()
    assert cell["attempts"][1]["gpus"] == ["GPU-a1-0", "GPU-a1-1", "GPU-a2-0", "GPU-a2-1"]
    assert (causes(cell), cell["attempts"][0]["node"]) == (["engine", None], "a2")
    assert cell["attempts"][0]["evidence"] == "node 1: the job step on a2 ended without a result"
    assert {"[rank 0] []", "[rank 1] []"} <= set(project.log(cell).splitlines())


def test_a_further_node_that_never_comes_is_contention_and_too_many_are_refused(project, cluster):
    write_matrix(project, {"unit": "true"}, matrix={"hardware": "a100"}, nodes=3)
    assert "Slurm refuses '--nodes=3 " in project.hwmatrix("run", *ON_SLURM, code=2).stderr

    retry = {"wait": "0", "attempts": 2}
    write_matrix(project, {"unit": "true"}, matrix={"hardware": "a100"}, nodes=2, join_timeout="1s", retry=retry)
    prolog = cluster.folder / "prolog"
    before = prolog.read_text()
    prolog.write_text(before + '[ -z "$SLURM_STEP_ID" ] || sleep 30\n')
    try:
        [cell] = project.run(*ON_SLURM, code=3).values()
    finally:
        prolog.write_text(before)
    assert causes(cell) == ["contention"] * 2
    assert cell["reason"] == "on a2: it was not ready within the `join_timeout`"


def test_a_run_at_the_base_is_never_offered_or_remembered_as_that_of_the_change(project, cluster, state):
    write_matrix(project, {"unit": "pytest"})
    held = f"import os\ndef test_a(): assert not os.path.exists('broken') and os.system({HELD!r}) == 0"
    project.write("test_a.py", held)
    commit(project.root)
    project.write("broken", "")
    submitter = start(project, "--baseline", "HEAD")
    wait_for(lambda: starts(state), submitter)
    submitter.kill()
    assert re.findall(r"--attach (\S+)", submitter.communicate()[1]) == [str(project.out)]
    (state / "go").touch()
    [base] = project.root.glob(".hwmatrix/baselines/2*")
    assert "not of your checkout" in project.hwmatrix("run", "--attach", base).stderr
    project.hwmatrix("run", "--attach", code=1)


def test_a_nox_session_never_takes_the_verdict_of_another_that_was_detached(project, cluster):
    project.write("noxfile.py", "from orchestrator import register_sessions\nregister_sessions()")
    write_matrix(project, {"green": "true", "red": "false"})
    both = ("-s", "cpu-green", "cpu-red", "--")
    project.hwmatrix(*both, *ON_SLURM, "--detach", "--out", project.out, module="nox")
    (project.out / "sessions" / ".DS_Store").touch()
    (project.out / "sessions" / "9").mkdir()
    (project.out / "sessions" / "9" / "debug.log").touch()  # As a local session of an earlier call leaves it.
    said = project.hwmatrix(*both, "--attach", project.out, module="nox", code=1).stderr
    assert "Session cpu-green was successful" in said
    assert "has no cell of this session" in said
    [other] = re.findall(r"its own verdict: hwmatrix run --attach (\S+)", said)
    assert "cpu-red" in project.hwmatrix("run", "--attach", other, code=1).stdout
