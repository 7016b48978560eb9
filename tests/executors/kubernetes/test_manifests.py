"""`--dry-run`, which needs no cluster, no registry, no engine and no client."""

import base64
import json
import sys

import pytest
import yaml
from support.matrices import mistakes

from orchestrator.cli.main import main

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def hwmatrix(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "kubernetes", None)

    def run(settings, *words, hardware="a100", code=0):
        spec = {"matrix": {"hardware": hardware}, "suites": {"unit": {"run": "pytest", **settings}}}
        (tmp_path / "matrix.yaml").write_text(json.dumps(spec))
        assert main(["run", "--on", "kubernetes", *words]) == code
        return capsys.readouterr()

    return run


@pytest.fixture
def documents(hwmatrix):
    return lambda settings, **more: list(yaml.safe_load_all(hwmatrix(settings, "--dry-run", **more).out))


def pod_of(job):
    return job["spec"]["template"]["spec"]


def test_a_job_runs_once_asks_for_its_share_and_expires(documents):
    [job] = documents({"gpus": 0.5, "cpus": 1.5, "memory": "1G", "timeout": "1h"})
    pod = pod_of(job)
    assert (job["spec"]["backoffLimit"], pod["restartPolicy"]) == (0, "Never")
    limits = {"cpu": "1500m", "memory": str(1 << 30), "nvidia.com/gpu": "1"}
    assert pod["containers"][0]["resources"]["limits"] == limits
    assert 3600 < pod["activeDeadlineSeconds"] < job["spec"]["activeDeadlineSeconds"]
    assert job["spec"]["ttlSecondsAfterFinished"] > 0
    assert "suspend" not in job["spec"]


def test_a_queue_labels_and_suspends_the_job(documents):
    [job] = documents({"kubernetes": {"queue": "gpus", "namespace": "ci"}})
    assert (job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"], job["spec"]["suspend"]) == ("gpus", True)
    assert job["metadata"]["namespace"] == "ci"


@pytest.mark.parametrize(("hardware", "hidden"), [("cpu", True), ("mi300x", True), ("a100", False)])
def test_only_a_cell_with_nvidia_gpus_sees_any(documents, hardware, hidden):
    [job] = documents({"env": {"NVIDIA_VISIBLE_DEVICES": "all"}}, hardware=hardware)
    env = {each["name"]: each["value"] for each in pod_of(job)["containers"][0]["env"]}
    assert env.get("NVIDIA_VISIBLE_DEVICES") == ("void" if hidden else None)
    assert "NVIDIA_VISIBLE_DEVICES" not in job["spec"]["template"]["metadata"]["annotations"]["hwmatrix/job"]


def test_text_stays_out_of_the_kubelets_reach_and_secrets_out_of_the_output(documents, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret-value")
    job, secret = documents({"run": "echo $(HOME)", "env": {"A": "$(HOME)"}, "pass_env": ["TOKEN"]})
    assert "$(" not in json.dumps(pod_of(job))
    assert {"secretKeyRef": {"name": secret["metadata"]["name"], "key": "TOKEN"}} in [
        each.get("valueFrom") for each in pod_of(job)["containers"][0]["env"]
    ]
    assert base64.b64decode(secret["data"]["TOKEN"]) == b"***"


def test_the_pod_setting_merges_and_cannot_widen_the_choice_of_nodes(documents):
    zones = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]} for zone in "ab"]
    pod = {
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": zones}}},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "volumes": [{"name": "cache", "persistentVolumeClaim": {"claimName": "caches"}}],
        "containers": [{"name": "cell", "resources": {"limits": {"nvidia.com/gpu": None, "rdma/hca": 1}}}],
    }
    [job] = documents({"cache": True, "kubernetes": {"node_selector": {"pool": "gpu"}, "pod": pod}})
    merged = pod_of(job)
    terms = merged["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert [[each["values"] for each in term["matchExpressions"]] for term in terms] == [
        [["a"], ["gpu"]],
        [["b"], ["gpu"]],
    ]
    assert [each["key"] for each in merged["tolerations"]] == ["nvidia.com/gpu", "spot"]
    assert pod["volumes"][0] in merged["volumes"]
    assert merged["containers"][0]["resources"]["limits"] == {"rdma/hca": 1}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"network": "none"}, "NetworkPolicy"),
        ({"docker": {"user": "1"}}, "kubernetes.pod"),
        ({"mounts": "data:/d"}, "data"),
    ],
)
def test_what_a_pod_cannot_honour_is_unavailable(hwmatrix, settings, words):
    [line] = hwmatrix(settings, "--dry-run").out.splitlines()
    assert line.startswith("# a100-unit: unavailable: ")
    assert words in line


def test_a_run_says_what_it_lacks(hwmatrix, monkeypatch):
    assert "add --backend docker" in hwmatrix({}, "--backend", "host", code=2).err
    assert "HWMATRIX_REGISTRY is not set" in hwmatrix({}, code=2).err
    monkeypatch.setenv("HWMATRIX_REGISTRY", "127.0.0.1:1/team")
    assert "pip install 'hwmatrix[kubernetes]'" in hwmatrix({}, code=3).err
    monkeypatch.delitem(sys.modules, "kubernetes")
    assert "no cluster is set up in /this-test-has-no-cluster" in hwmatrix({}, code=3).err


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("{namespace: My_Team}", "is not a namespace"),
        ("{resource: 'nvidia.com/gpu: 2'}", "the count comes from 'gpus'"),
        ("{node_selector: {gpu: 'A100*'}}", "no wildcard"),
        ("{nodeSelector: {a: b}}", "did you mean 'node_selector'"),
        ("{pod: {spec: {}}}", "write what goes under 'spec'"),
        ("{pod: {containers: [{image: a}]}}", "each with a 'name'"),
        ("{pod: {containers: [{name: cell, command: [a]}]}}", "use 'run'"),
    ],
)
def test_mistakes_in_the_setting_name_their_line(tmp_path, setting, words):
    [(line, message)] = mistakes(tmp_path, f"defaults:\n  kubernetes: {setting}")
    assert line == 2
    assert words in message


def test_nodes_are_an_indexed_job_on_different_machines_behind_a_service(documents):
    job, service = documents({"nodes": 3, "gpus": 2})
    name, pod = job["metadata"]["name"], pod_of(job)
    assert (job["spec"]["completions"], job["spec"]["parallelism"], job["spec"]["backoffLimitPerIndex"]) == (3, 3, 0)
    assert pod["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert (service["kind"], service["metadata"]["name"], pod["subdomain"]) == ("Service", name, name)
    [apart] = pod["affinity"]["podAntiAffinity"][REQUIRED]
    assert apart["labelSelector"]["matchLabels"] == service["spec"]["selector"]
