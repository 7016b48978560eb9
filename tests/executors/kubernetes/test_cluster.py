"""Whole runs on a real control plane, whose nodes are stand-ins that run pods on the engine."""

import hashlib
import json
import signal

import pytest
from support.kubernetes import ON_KUBERNETES, job_path, leftovers, new_namespace, share
from support.runs import by_suite, runs_of_tests, statuses_of_tests, write_counter, write_matrix
from support.slurm import finish
from support.waiting import wait_for

#: Each start of a cell leaves a line, and goes on once the file `go` exists.
HELD = 'echo started | tee -a "$STATE/$HWMATRIX_CELL"; until [ -e "$STATE/go" ]; do sleep 0.2; done'
KUEUE = "/apis/kueue.x-k8s.io/v1beta2"


@pytest.fixture
def state(project):
    folder = write_counter(project)
    share(project, folder)
    return folder


def starts(state, cell):
    return len((state / cell).read_text().splitlines()) if (state / cell).exists() else 0


def start(project, *words):
    return project.start("run", *ON_KUBERNETES, "--out", project.out, *words)


def cells_of(project):
    return {cell["id"]: cell for cell in project.results()["cells"]}


def has_logged(project, text):
    log = project.out / "debug.log"
    return log.exists() and text in log.read_text()


def causes(cell):
    return [attempt["cause"] for attempt in cell["attempts"]]


def running_pod(cluster, cell):
    def find():
        pods = cluster.admin.items("/api/v1/pods", fieldSelector="status.phase=Running")
        return next((pod for pod in pods if f"-{cell}-" in pod["metadata"]["name"]), None)

    return wait_for(find)


def path_of(pod):
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def evict(cluster, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}}
    cluster.admin.call("POST", f"{path_of(pod)}/eviction", eviction)


def test_text_gpus_and_output_arrive_as_they_are(project, kubernetes, monkeypatch):
    monkeypatch.setattr(kubernetes.nodes, "stream_bytes", 2_000_000)
    project.env["MODELS"] = project.write("../models/weights", "").parent.resolve()
    project.env["TOKEN"] = "s3cret $(HWMATRIX_OUT) $$"
    project.write(
        "cuda.Dockerfile",
        f"FROM {project.env['HWMATRIX_BASE_IMAGE']}\nENV NVIDIA_VISIBLE_DEVICES=all\n"
        'ENTRYPOINT ["env", "VIA=entrypoint"]',
    )
    project.write(
        "sub/test_a.py", "import os\ndef test_before(): pass\ndef test_crash(): os.abort()\ndef test_after(): pass"
    )
    text = """printf '%s\\n' "$WORD" '$(TOKEN) $$' "$TOKEN" "${#TOKEN}" "$NVIDIA_VISIBLE_DEVICES" {{args}}"""
    large = 'seq 1600000; cd "$HWMATRIX_OUT"; head -c 5000000 /dev/urandom >large; sha256sum large >sum; : {{args}}'
    suites = {
        "text": {"run": text, "gpus": 2, "when": "hardware = h100", "canary": "true"},
        "hidden": {
            "run": ['test "$VIA"', text],
            "when": "hardware = cpu",
            "image": {"dockerfile": "cuda.Dockerfile", "entrypoint": True},
        },
        "large": {"run": large, "when": "hardware = cpu"},
        "crash": {"run": "pytest; : {{args}}", "when": "hardware = cpu", "workdir": "sub", "cache": True},
        "mount": {
            "run": "test -e /models/weights; : {{args}}",
            "when": "hardware = cpu",
            "mounts": ["${MODELS}:/models"],
        },
        "memory": {"run": "python3 -c 'b\"x\" * 2**29'", "when": "hardware = cpu", "memory": "64M"},
        "offline": {"run": "true", "when": "hardware = cpu", "network": "none"},
    }
    write_matrix(
        project, suites, matrix={"hardware": ["cpu", "h100"]}, env={"WORD": "$(TOKEN) $$ é\n"}, pass_env=["TOKEN"]
    )
    cells = by_suite(project.run(*ON_KUBERNETES, "--", "$(TOKEN)", code=1))

    said = "$(TOKEN) $$ é\n\n$(TOKEN) $$\n***\n25\n{}\n$(TOKEN)\n"
    assert project.log(cells["text"]) == said.format("GPU-h1-0,GPU-h1-1")
    assert project.log(cells["hidden"]) == said.format("void")
    [attempt] = cells["text"]["attempts"]
    assert (attempt["node"], attempt["gpus"]) == ("h1", ["GPU-h1-0", "GPU-h1-1"])

    assert project.log(cells["large"]) == "".join(f"{n}\n" for n in range(1, 1600001))
    content, checksum = ((project.out / path).read_bytes() for path in cells["large"]["attempts"][0]["artifacts"])
    assert hashlib.sha256(content).hexdigest().encode() == checksum.split()[0]

    assert statuses_of_tests(cells["crash"]) == {
        "test_before": "passed",
        "test_crash": "failed",
        "test_after": "passed",
    }
    assert (causes(cells["crash"]), cells["crash"]["attempts"][0]["restarts"]) == (["crash"], 1)
    assert (cells["text"]["gpu_verified"], causes(cells["memory"])) == (True, ["oom"])
    assert (cells["mount"]["status"], cells["offline"]["status"]) == ("passed", "unavailable")
    assert "`cache` lasts only as long as a pod" in project.last.stderr


def test_a_record_that_rotation_has_cut_is_no_pass(project, kubernetes, monkeypatch):
    monkeypatch.setattr(kubernetes.nodes, "log_bytes", 200)
    write_matrix(project, {"unit": "echo fine"})
    [cell] = project.run(*ON_KUBERNETES).values()
    assert causes(cell) == ["engine", None]
    assert "no longer holds its whole record" in cell["attempts"][0]["evidence"]
    assert project.log(cell) == "fine\n"


def test_evictions_deletions_a_lost_node_and_a_restarted_api_server_change_no_verdict(project, kubernetes, state):
    project.write(
        "test_a.py",
        """
        import time

        def test_first(): pass
        def test_slow(runs): time.sleep(600 if runs == 1 else 0)
        def test_last(): pass
        """,
    )
    on = {name: {"kubernetes": {"node_selector": {"kubernetes.io/hostname": name}}} for name in ("a1", "h1")}
    suites = {
        "evicted": {"run": "pytest", **on["a1"]},
        "deleted": {"run": HELD, **on["a1"]},
        "broken": {"run": f"{HELD}; false", **on["a1"]},
        "lost": {"run": HELD, **on["h1"]},
    }
    write_matrix(project, suites)
    submitter = start(project)
    wait_for(lambda: all((state / name).exists() for name in ("test_slow", "cpu-deleted", "cpu-lost")), submitter)
    evict(kubernetes, running_pod(kubernetes, "cpu-evicted"))
    kubernetes.admin.call("DELETE", path_of(running_pod(kubernetes, "cpu-deleted")), {"gracePeriodSeconds": 0})
    lost = running_pod(kubernetes, "cpu-lost")
    kubernetes.nodes.cut_off.add("h1")
    try:
        # What the controller of taints does once a node has been silent for five minutes.
        condition = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"}
        kubernetes.admin.call("PATCH", f"{path_of(lost)}/status", {"status": {"conditions": [condition]}})
        kubernetes.admin.call("DELETE", path_of(lost))
        wait_for(lambda: has_logged(project, "retrying cpu-lost"), submitter)
    finally:
        kubernetes.nodes.cut_off.clear()
    wait_for(lambda: starts(state, "cpu-deleted") == starts(state, "cpu-lost") == 2, submitter)
    kubernetes.stop("kube-apiserver")
    (state / "go").touch()
    kubernetes.start_api_server()
    finish(submitter, 1)

    cells = by_suite(cells_of(project))
    assert {name: (cell["status"], causes(cell)) for name, cell in cells.items()} == {
        "evicted": ("passed", ["contention", None]),
        "deleted": ("passed", ["contention", None]),
        "broken": ("failed", ["test"]),
        "lost": ("passed", ["engine", None]),
    }
    assert cells["lost"]["attempts"][0]["seconds"] > 0
    assert cells["evicted"]["attempts"][0]["evidence"] == "the pod on a1 was evicted"
    assert statuses_of_tests(cells["evicted"]) == dict.fromkeys(("test_first", "test_slow", "test_last"), "passed")
    assert (state / "test_first").read_text() == "x"


def test_a_run_outlasts_its_submitters_and_runs_nothing_twice(project, kubernetes, state):
    project.env.update(TOKEN="s3cret-value", NAME="forwarded")
    project.defaults["env"]["WHO"] = {"from": "NAME"}
    again = 'echo "$WHO"; [ -e "$STATE/tried" ] || { touch "$STATE/tried"; echo OFFLINE; false; }'
    retry = {"wait": "0", "patterns": {"OFFLINE": "network"}}
    write_matrix(project, {"held": HELD, "again": again}, pass_env=["TOKEN"], retry=retry)
    assert "Submitted 2 of 2" in project.hwmatrix("run", *ON_KUBERNETES, "--detach", "--out", project.out).stderr
    jobs = kubernetes.admin.items("/apis/batch/v1/jobs")
    assert "s3cret" not in json.dumps(jobs)
    owners = [secret["metadata"]["ownerReferences"][0]["uid"] for secret in kubernetes.admin.items("/api/v1/secrets")]
    assert sorted(owners) == sorted(job["metadata"]["uid"] for job in jobs)

    project.write("matrix.yaml", "suites: {other: 'false'}")
    project.env.update(KUBECONFIG=None, NAME=None, HWMATRIX_REGISTRY=None)
    assert "TOKEN, which could not be masked" in project.hwmatrix("run", "--attach", env={"TOKEN": None}, code=2).stderr
    follower = project.start("run", "--attach")
    wait_for(lambda: has_logged(project, "cpu-again is passed"), follower)
    follower.kill()
    follower.communicate()
    (state / "go").touch()
    project.hwmatrix("run", "--attach", project.out)
    cells = by_suite(cells_of(project))
    assert (causes(cells["held"]), causes(cells["again"]), starts(state, "cpu-held")) == ([None], ["network", None], 1)
    assert project.log(cells["again"]) == "forwarded\n"


def test_what_nobody_comes_back_for_expires(project, kubernetes, state):
    project.env["TOKEN"] = "s3cret-value"
    project.write("noxfile.py", "from orchestrator import register_sessions\nregister_sessions()")
    write_matrix(project, {"unit": HELD}, matrix={"hardware": ["a100", "h100"]}, pass_env=["TOKEN"])
    (state / "go").touch()
    project.hwmatrix("-s", "gpu-h100", "--", *ON_KUBERNETES, "--detach", "--out", project.out, module="nox")
    [job] = kubernetes.admin.items("/apis/batch/v1/jobs")
    assert job["spec"]["ttlSecondsAfterFinished"] == 3 * 86400
    kubernetes.admin.call("PATCH", job_path(job), {"spec": {"ttlSecondsAfterFinished": 0}})
    wait_for(lambda: not leftovers(kubernetes))
    project.hwmatrix("run", "--attach")
    assert starts(state, "h100-unit") == 2


def test_ctrl_c_leaves_nothing_and_keeps_the_output_so_far(project, kubernetes, state):
    write_matrix(project, {"unit": {"run": HELD, "gpus": 2}}, matrix={"hardware": "h100", "n": [1, 2, 3]})
    submitter = start(project, "-j", "2")
    wait_for(lambda: any(state.iterdir()), submitter)
    wait_for(lambda: has_logged(project, "no node is free") and has_logged(project, " runs on h1"), submitter)
    assert len(kubernetes.admin.items("/apis/batch/v1/jobs")) == 2
    submitter.send_signal(signal.SIGINT)
    finish(submitter, 130)
    assert leftovers(kubernetes) == []
    cells = cells_of(project).values()
    assert [cell["status"] for cell in cells] == ["cancelled"] * 3
    assert [project.log(cell) for cell in cells if cell["attempts"]] == ["started\n"]


def test_a_queued_job_waits_for_kueue_and_outlasts_being_pre_empted(project, kubernetes, state):
    write_matrix(project, {"unit": {"run": HELD, "kubernetes": {"queue": "gpus"}}})
    assert "has no Kueue" in project.hwmatrix("run", *ON_KUBERNETES, code=2).stderr
    # Only Kueue's name for a queue is installed. The test does what Kueue does: it sets `suspend`.
    version = {"name": "v1beta2", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"plural": "localqueues", "kind": "LocalQueue"}
    spec = {"group": "kueue.x-k8s.io", "scope": "Namespaced", "names": names, "versions": [version]}
    definition = {"metadata": {"name": "localqueues.kueue.x-k8s.io"}, "spec": spec}
    kubernetes.admin.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    wait_for(lambda: "kueue" in kubernetes.admin.text("/apis"))
    queue = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "LocalQueue", "metadata": {"name": "gpus"}}
    kubernetes.admin.call("POST", f"{KUEUE}/namespaces/ci/localqueues", queue)

    def admit(other_than=None):
        def suspended():
            jobs = kubernetes.admin.items("/apis/batch/v1/jobs", labelSelector="kueue.x-k8s.io/queue-name=gpus")
            return next((job for job in jobs if job["spec"]["suspend"] and job_path(job) != other_than), None)

        path = job_path(wait_for(suspended, submitter))
        kubernetes.admin.call("PATCH", path, {"spec": {"suspend": False}})
        return path

    submitter = start(project)
    first = admit()
    wait_for(lambda: starts(state, "cpu-unit"), submitter)
    kubernetes.admin.call("PATCH", first, {"spec": {"suspend": True}})
    admit(other_than=first)
    (state / "go").touch()
    finish(submitter, 0)
    assert causes(cells_of(project)["cpu-unit"]) == ["contention", None]


def test_what_can_never_start_gives_its_reason(project, kubernetes, monkeypatch):
    strict = new_namespace(kubernetes, {"pod-security.kubernetes.io/enforce": "restricted"})
    limited = new_namespace(kubernetes)
    quota = {"metadata": {"name": "gpus"}, "spec": {"hard": {"requests.nvidia.com/gpu": "1"}}}
    kubernetes.admin.call("POST", f"/api/v1/namespaces/{limited}/resourcequotas", quota)
    pull = kubernetes.nodes.pull
    monkeypatch.setattr(kubernetes.nodes, "pull", lambda image: pull(f"{image.partition('@')[0]}:never-pushed"))
    suites = {
        "security": {"kubernetes": {"namespace": strict}},
        "quota": {"kubernetes": {"namespace": limited}, "gpus": 2},
        "selector": {"kubernetes": {"node_selector": {"pool": "none"}}},
        "size": {"gpus": 3},
        "image": {},
        "mount": {"mounts": ["/no/such/folder:/data"]},
    }
    project.env["KUBECONFIG"] = kubernetes.kubeconfig("tenant")
    settings = {"run": "true", "kubernetes": {"node_selector": {}}, "retry": {"attempts": 1}}
    write_matrix(project, suites, matrix={"hardware": "a100"}, **settings)
    cells = by_suite(project.run(*ON_KUBERNETES, code=3))
    expected = {
        "security": ("error", "violates PodSecurity"),
        "quota": ("error", "exceeded quota"),
        "selector": ("error", "didn't match Pod's node affinity/selector"),
        "size": ("error", "Insufficient nvidia.com/gpu"),
        "image": ("error", "cannot pull the image"),
        "mount": ("unavailable", "/no/such/folder"),
    }
    for name, (status, words) in expected.items():
        assert (cells[name]["status"], words in cells[name]["reason"]) == (status, True), cells[name]["reason"]


def test_every_impossible_request_is_named_before_anything_is_built(project, kubernetes):
    suites = {
        "card": {"when": "hardware = t4"},
        "size": {"when": "hardware = a100", "gpus": 4},
        "typo": {"when": "hardware = a100", "kubernetes": {"pod": {"priorityClasName": "low"}}},
        "fine": {"when": "hardware = a100", "gpus": "all"},
    }
    write_matrix(project, suites, matrix={"hardware": ["a100", "t4"]}, run="true")
    said = project.hwmatrix("run", *ON_KUBERNETES, code=2).stderr
    assert "t4-card: no node is labelled as having the t4 (the labels name NVIDIA-A100-SXM4-80GB, " in said
    assert "a100-size: it needs 4 of nvidia.com/gpu, and no node with the a100 has more than 2" in said
    assert 'unknown field "spec.template.spec.priorityClasName"' in said
    assert "fine" not in said
    assert "building" not in said


def test_doctor_checks_the_rights(project, kubernetes):
    suites = {
        "unit": "true",
        "elsewhere": {"run": "true", "kubernetes": {"namespace": "default"}, "when": "hardware = cpu"},
    }
    write_matrix(project, suites, matrix={"hardware": ["cpu", "a100"]})
    project.env["KUBECONFIG"] = kubernetes.kubeconfig("tenant")
    found = json.loads(project.hwmatrix("doctor", *ON_KUBERNETES, "--json", code=3).stdout)
    granted, missing = (check for check in found["checks"] if check["topic"] == "rights")
    assert (granted["status"], missing["status"]) == ("ok", "problem")
    assert "create jobs" in missing["text"]
    assert "role.yaml" in missing["fix"]
    reasons = {cell["id"]: cell["reason"] for cell in found["cells"]}
    assert reasons["cpu-unit"] is None
    assert "node_selector" in reasons["a100-unit"]
    assert reasons["cpu-elsewhere"] == "rights are missing in the namespace default"


def test_doctor_promises_no_cell_that_a_run_would_refuse(project, kubernetes, tmp_path):
    def reason(*words):
        [cell] = json.loads(project.hwmatrix("doctor", *ON_KUBERNETES, "--json", *words, code=3).stdout)["cells"]
        return cell["reason"]

    write_matrix(project, {"unit": "true"})
    assert "pods run images" in project.hwmatrix("doctor", *ON_KUBERNETES, "--backend", "venv", code=2).stderr
    del project.env["HWMATRIX_REGISTRY"]
    assert reason() == "there is no registry"
    project.env.update(kubernetes.env, DOCKER_HOST=f"unix://{tmp_path}/absent")
    assert reason("--backend", "docker,venv") == "there is no engine"


def test_a_node_that_never_comes_or_is_evicted_is_contention_and_passes_are_kept(project, kubernetes, state):
    project.write(
        "test_a.py", "import time\ndef test_first(): pass\ndef test_held(runs): time.sleep(300 * (runs <= 2))"
    )
    suites = {"absent": {"run": "true", "join_timeout": "1s", "retry": {"attempts": 1}}, "evicted": "pytest"}
    write_matrix(project, suites, matrix={"hardware": "a100"}, nodes=2)
    kubernetes.admin.call("PATCH", "/api/v1/nodes/a2", {"spec": {"unschedulable": True}})
    try:
        [cell] = project.run(*ON_KUBERNETES, "absent", code=3).values()
    finally:
        kubernetes.admin.call("PATCH", "/api/v1/nodes/a2", {"spec": {"unschedulable": False}})
    [attempt] = cell["attempts"]
    assert (attempt["cause"], set(attempt["nodes"]), len(attempt["gpus"])) == ("contention", {"a1", None}, 1)
    assert "its pod did not start within the `join_timeout`: " in cell["reason"]
    assert (project.out / "debug.log").read_text().count("waits: starting on a1") <= 2  # Once for each pod.

    process = start(project, "evicted")
    wait_for(lambda: runs_of_tests(state).get("test_held") == 2)
    [pod] = kubernetes.admin.items("/api/v1/pods", fieldSelector="spec.nodeName=a2")
    evict(kubernetes, pod)
    finish(process, 0)
    [cell] = cells_of(project).values()
    assert (causes(cell), cell["attempts"][0]["node"]) == (["contention", None], "a2")
    assert "the pod on a2 was evicted" in cell["attempts"][0]["evidence"]
    assert runs_of_tests(state) == {"test_first": 2, "test_held": 4}


def test_only_cells_with_nodes_need_the_right_to_make_services_and_enough_nodes(project, kubernetes):
    namespace = new_namespace(kubernetes)
    role = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/roles/hwmatrix"
    rules = [rule for rule in kubernetes.admin.call("GET", role)["rules"] if rule["resources"] != ["services"]]
    kubernetes.admin.call("PATCH", role, {"rules": rules})
    suites = {"one": "true", "two": {"run": "true", "nodes": 2}, "three": {"run": "true", "nodes": 3}}
    write_matrix(project, suites, matrix={"hardware": "a100"}, kubernetes={"namespace": namespace})
    assert "all that a run needs" in project.hwmatrix("doctor", *ON_KUBERNETES, code=None).stdout
    said = project.hwmatrix("run", *ON_KUBERNETES, code=2).stderr
    assert "a100-two: `nodes` needs a Service, and you may not create services" in said
    assert "a100-three: it needs 3 nodes, and the cluster has 2 that would do" in said
    assert "a100-one" not in said

    kubernetes.admin.call("PATCH", role, {"rules": [rule for rule in rules if "secrets" not in rule["resources"]]})
    suites = {"plain": "true", "secret": {"run": "true", "pass_env": ["TOKEN"]}}
    write_matrix(project, suites, kubernetes={"namespace": namespace})
    found = json.loads(project.hwmatrix("doctor", *ON_KUBERNETES, "--json", code=3).stdout)
    assert [cell["id"] for cell in found["cells"] if cell["reason"]] == ["cpu-secret"]
