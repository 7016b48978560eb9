"""What `--on slurm` does with no cluster."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from support.runs import write_matrix

NO_SLURM = {"PATH": str(Path(sys.executable).parent)}


def test_settings_become_the_request(project):
    write_matrix(
        project,
        {
            "plain": {},
            "sized": {"gpus": 2, "cpus": 2.5, "memory": "1.5G", "timeout": "10m", "retry": {"attempts": 2}},
            "whole": {"gpus": "all", "slurm": {"gres": "gpu", "account": None, "constraint": "{{hardware}}&ib"}},
            "part": {"gpus": 0.25, "slurm": {"partition": "dev", "qos": "low", "options": "--nice=5"}},
            "none": {"gpus": 0, "exclusive": True, "slurm": None},
            "off": {},
        },
        matrix={"hardware": "a100"},
        rules=[{"when": "suite = off", "skip": "not now"}],
        run="true",
        slurm={"account": "ml", "options": ["--comment=a b"]},
    )
    listed = json.loads(project.hwmatrix("run", "--on", "slurm", "--dry-run", "--json", env=NO_SLURM).stdout)["cells"]
    off = {"id": "a100-off", "command": None, "reason": "skipped: not now", "chunk": None, "gpu_seconds": 0}
    assert listed.pop() == off
    lines = {cell["id"]: shlex.split(cell["command"]) for cell in listed}
    assert {name: " ".join(words[4:-3]) for name, words in lines.items()} == {
        "a100-plain": "--account=ml --gres=gpu:a100:1 --comment=a b",
        "a100-sized": "--account=ml --gres=gpu:a100:2 --cpus-per-task=3 --mem=1536M --time=135 --comment=a b",
        "a100-whole": "--constraint=a100&ib --gres=gpu:1 --exclusive --comment=a b",
        "a100-part": "--partition=dev --account=ml --qos=low --gres=gpu:a100:1 --comment=a b --nice=5",
        "a100-none": "--exclusive",
    }
    command = shlex.split(lines["a100-plain"][-1])
    assert command == ["exec", "hwmatrix", "run", "a100-plain", "-f", str(project.root / "matrix.yaml")]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("--on slurm", 3, "there is no Slurm here"),
        ("--detach", 2, "add --on slurm"),
        ("--attach", 2, "no run of"),
        ("--attach .", 2, "holds no run on a cluster"),
        ("unit --fail-fast --attach", 2, "takes no"),
    ],
)
def test_what_cannot_be_done_is_refused(project, words, code, message):
    write_matrix(project, {"unit": "true"})
    assert message in project.hwmatrix("run", *words.split(), env=NO_SLURM, code=code).stderr
