"""`cache: true`."""

import json
import os

import pytest
from support.backends import use
from support.runs import by_suite, write_inventory, write_matrix

from orchestrator.agent.lasting_cache import using
from orchestrator.backends.caches import cache_scope

COUNT = 'mkdir -p "$TRITON_CACHE_DIR"; cd "$HWMATRIX_CACHE/triton"; echo "<$(ls | wc -l)>"; mktemp -p .'


def counted(project, **options):
    return {name: project.log(cell).partition("<")[2][0] for name, cell in project.run(**options).items()}


@pytest.mark.parametrize("backend", ["docker", "host"])
def test_it_lasts_and_a_fork_has_its_own(request, backend):
    project = use(request, backend)
    write_matrix(project, {"unit": COUNT}, cache=True)
    fork = {"CI_MERGE_REQUEST_PROJECT_ID": 1, "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": 2}
    assert [counted(project, env=env)["cpu-unit"] for env in ({}, fork, {})] == ["0", "0", "1"]


def test_each_hardware_has_its_own_until_all_is_pruned(project, tmp_path):
    project.env["HWMATRIX_HOME"] = tmp_path / "home"  # With no engine in reach, only this is pruned.
    write_inventory(project, "a100")
    write_matrix(project, {"unit": COUNT}, matrix={"hardware": ["cpu", "a100"]}, cache=True)
    assert set(counted(project).values()) == {"0"}
    assert set(counted(project).values()) == {"1"}
    project.hwmatrix("images", "prune", "--all")
    assert set(counted(project).values()) == {"0"}


def test_two_cells_write_at_once_and_the_last_to_leave_trims(project):
    meet = 'cd "$HWMATRIX_CACHE"; head -c 700k /dev/zero > {}; until [ -e {} ]; do sleep 0.05; done; pwd'
    suites = {"a": meet.format("a", "b"), "b": meet.format("b", "a") + "; sleep 0.5; test -e a -a -e b"}
    write_matrix(project, suites, cache="1M", timeout=60)
    folder = project.log(by_suite(project.run("-j", "2"))["a"]).strip()
    assert len(set(os.listdir(folder)) & {"a", "b"}) == 1


def test_what_was_used_longest_ago_goes_whole(tmp_path):
    for age, name in enumerate(["jax/new", "triton/old/a", "triton/old/b", "triton/oldest/a"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    with using(str(tmp_path), 250):
        pass
    assert [path.name for path in tmp_path.glob("*/*")] == ["new"]


@pytest.mark.parametrize(
    ("variables", "head", "scope"),
    [
        ({"GITHUB_EVENT_NAME": "push"}, None, ""),
        ({"GITHUB_EVENT_NAME": "pull_request"}, {"full_name": "team/lib"}, ""),
        ({"GITHUB_EVENT_NAME": "pull_request"}, {"full_name": "other/lib"}, "forks"),
        ({"GITHUB_EVENT_NAME": "pull_request_target"}, None, "forks"),
        ({"GITHUB_EVENT_NAME": "issue_comment"}, None, "forks"),
        ({"BUILDKITE_REPO": "team/lib", "BUILDKITE_PULL_REQUEST_REPO": ""}, None, ""),
        ({"BUILDKITE_REPO": "team/lib", "BUILDKITE_PULL_REQUEST_REPO": "other/lib"}, None, "forks"),
        ({"BUILDKITE_REPO": "git@a.org:b/c.git", "BUILDKITE_PULL_REQUEST_REPO": "https://a.org/b/c.git"}, None, ""),
        ({"HWMATRIX_CACHE_SCOPE": "release"}, None, "release"),
    ],
)
def test_scopes(monkeypatch, tmp_path, variables, head, scope):
    (tmp_path / "event").write_text(json.dumps({"pull_request": {"head": {"repo": head}}}))
    for name, value in {"GITHUB_EVENT_PATH": tmp_path / "event", "GITHUB_REPOSITORY": "team/lib", **variables}.items():
        monkeypatch.setenv(name, str(value))
    assert cache_scope() == scope
