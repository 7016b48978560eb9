import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from orchestrator.ci.scripts import INSTALL
from orchestrator.scaffold.pipelines import pipeline_file
from orchestrator.version import VERSION

GIT = {"vcs_info": {"vcs": "git", "commit_id": "c0ffee", "requested_revision": "main"}}


@pytest.mark.parametrize(
    ("note", "address"),
    [
        (GIT | {"url": "https://token:secret@git.example:8/a.git?key=1"}, "https://git.example:8/a.git@c0ffee"),
        (
            GIT | {"url": "ssh://git:x@git.example/a", "subdirectory": "b"},
            "ssh://git@git.example/a@c0ffee#subdirectory=b",
        ),
        (GIT | {"url": "https://${TOKEN}@git.example/a"}, "https://git.example/a@c0ffee"),
        (GIT | {"url": "https://git.example/${PATH}"}, None),
        (GIT | {"url": "file:///home/a"}, None),
        ({"url": "file:///home/a", "dir_info": {"editable": True}}, None),
        (None, None),
    ],
)
def test_a_pipeline_installs_the_hwmatrix_that_wrote_it_or_asks(tmp_path, monkeypatch, capsys, note, address):
    installed = tmp_path / "hwmatrix-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: hwmatrix\nVersion: 1\n")
    if note:
        (installed / "direct_url.json").write_text(json.dumps(note))
    monkeypatch.syspath_prepend(tmp_path)
    variables = yaml.safe_load(pipeline_file("gitlab", Path("matrix.yaml")))["variables"]
    expected = f"hwmatrix @ git+{address}" if address else "" if note else f"hwmatrix=={VERSION}"
    assert variables["HWMATRIX_PACKAGE"] == expected
    assert ("in .gitlab-ci.yml, set HWMATRIX_PACKAGE" in capsys.readouterr().err) == (not expected)


def test_a_runner_without_hwmatrix_says_what_to_set(tmp_path):
    (tmp_path / "mkdir").symlink_to(shutil.which("mkdir"))
    done = subprocess.run(["/bin/sh", "-ec", INSTALL], cwd=tmp_path, env={"PATH": tmp_path}, capture_output=True)
    assert done.returncode == 2
    assert b"set HWMATRIX_PACKAGE" in done.stderr
