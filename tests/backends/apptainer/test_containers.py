"""What a cell gets from the real Apptainer, beyond what every backend promises."""

import json
import os
import shlex
import signal
import subprocess
import uuid
from pathlib import Path

import pytest
from support import needs
from support.registry import forget, tiny_image
from support.runs import by_suite, write_inventory, write_matrix
from support.waiting import wait_for

from orchestrator.backends.apptainer.container import Container, variables_script

AWKWARD = 'it\'s $(id) `id` "$HOME"\\n,\nb'
LOOK = """
import json, os
seen = {"env": dict(os.environ), "folder": os.getcwd(), "network": os.readlink("/proc/self/ns/net")}
json.dump(seen, open(os.environ["HWMATRIX_OUT"] + "/seen", "w"))
"""


def seen_by(project, cell):
    (name,) = cell["attempts"][-1]["artifacts"]
    return json.loads((project.out / name).read_text())


def command_lines():
    lines = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            lines.append(path.read_bytes().decode(errors="replace"))
        except OSError:
            continue
    return lines


@pytest.mark.parametrize("sh", [["sh"], ["bash", "--posix"]])
def test_any_sh_passes_on_the_variables_that_bash_keeps_for_itself(sh, tmp_path):
    container = Container(image=tmp_path, command=[], env={"UID": "1000", "EUID": None, "TEXT": AWKWARD})
    (tmp_path / "variables").write_text(variables_script(container, "/"))
    words = [*sh, "-c", '. ./variables && exec "$@"', "sh", "printenv", "UID", "TEXT"]
    assert subprocess.check_output(words, cwd=tmp_path, text=True) == f"1000\n{AWKWARD}\n"


def test_a_cell_gets_what_it_asks_for_and_nothing_of_the_host(apptainer_project, tmp_path):
    project, shared = apptainer_project, tmp_path / "a,b"
    shared.mkdir()
    project.write("sub/look.py", LOOK)
    write_inventory(project, "h100", "a100")
    look = {"run": "python look.py", "workdir": "sub"}
    suites = {
        "gpu": {**look, "env": {"TEXT": AWKWARD, "EMPTY": "", "LD_LIBRARY_PATH": "/mine"}, "pass_env": "TOKEN"},
        "cpu": {**look, "gpus": 0, "network": "none", "memory": "1G"},
        "files": {
            "gpus": 0,
            "cache": True,
            "mounts": [f"{shared}:/read", f"{shared}:/write:rw"],
            "prepare": 'echo made >"$HWMATRIX_DATA/made"',
            "run": [
                'cp "$HWMATRIX_DATA/made" /write/ && touch "$HWMATRIX_CACHE/kept" "$HOME/own"',
                f'for path in /read/no "$HWMATRIX_DATA/no" {tmp_path}/no; do if touch "$path"; then exit 1; fi; done',
                "test ! -e /elsewhere -a ! -s /hwmatrix/private/variables",
                'python -c \'open("/larger-than-a-tmpfs", "wb").write(bytes(70 << 20))\'',
            ],
        },
        "ranks": {"gpus": 0, "nodes": 2, "ranks": 2, "run": "echo rank $RANK of $WORLD_SIZE"},
        "options": {"run": "true", "docker": {"ipc_mode": "host"}},
    }
    write_matrix(project, suites, matrix={"hardware": "a100"})
    host = {"TOKEN": f"secret {AWKWARD}", "OF_HOST": "1", "APPTAINERENV_FORCED": "1", "ftp_proxy": "127.0.0.1:9"}
    cells = by_suite(project.run(env=host | {"APPTAINER_BIND": "/usr:/elsewhere"}))

    gpu, cpu = seen_by(project, cells["gpu"]), seen_by(project, cells["cpu"])
    assert {"OF_HOST", "FORCED", "ftp_proxy", "LANG"}.isdisjoint(gpu["env"])
    assert [gpu["env"][name] for name in ("TEXT", "EMPTY", "OF_IMAGE", "HOME")] == [AWKWARD, "", "$(id)`id`", "/root"]
    assert "TOKEN" in gpu["env"]
    assert "TOKEN" not in cpu["env"]
    assert (gpu["env"]["CUDA_VISIBLE_DEVICES"], cpu["env"]["CUDA_VISIBLE_DEVICES"]) == ("GPU-0001", "")
    assert gpu["env"]["LD_LIBRARY_PATH"] == "/mine:/.singularity.d/libs"
    assert gpu["folder"] == "/workspace/sub"
    assert gpu["network"] == os.readlink("/proc/self/ns/net") != cpu["network"]
    assert project.log(cells["cpu"]) == ""
    assert "does not itself enforce `cpus`, `memory`" in project.last.stderr

    assert cells["files"]["status"] == "passed"
    assert [path.name for path in shared.iterdir()] == ["made"]
    assert any(Path(os.environ["HWMATRIX_HOME"]).glob("install-cache/*/kept"))
    assert "rank 0 of 4" in project.log(cells["ranks"])
    assert (cells["options"]["status"], "`docker` (ipc_mode)" in cells["options"]["reason"]) == ("unavailable", True)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_ended_leaves_nothing_and_showed_no_secret(apptainer_project, tmp_path, ending):
    project, marker, secret = apptainer_project, f"9999.{uuid.uuid4().int % 10**9}", uuid.uuid4().hex
    (scratch := tmp_path / "scratch, v1:2").mkdir()
    project.env |= {"APPTAINER_TMPDIR": scratch, "TOKEN": secret}
    write_matrix(project, {"held": f"setsid sleep {marker} & sleep {marker}", "next": "true"}, pass_env="TOKEN")
    with project.start("run", "held", "--out", project.out) as process:
        wait_for(lambda: command_lines().count(f"sleep\0{marker}\0") == 2, process)
        assert not any(secret in line for line in command_lines())
        process.send_signal(ending)
        assert process.wait() == (130 if ending == signal.SIGINT else -ending)
    if ending == signal.SIGKILL:
        assert any(scratch.iterdir())
        project.run("next")
    wait_for(lambda: not any(marker in line for line in command_lines()), seconds=60)
    assert not any(scratch.iterdir())


def test_an_own_image_keeps_its_files_and_entrypoint_and_is_pruned(project, apptainer, base_image, tmp_path):
    project.env |= apptainer | {"HWMATRIX_HOME": tmp_path / "home, v1:2"}

    def run_with(last_line, **options):
        project.write("entry", f"#!/bin/sh\ncd /; export SET_UP=yes\n{last_line}\n").chmod(0o755)
        return project.run(**options)["cpu-a"]

    with tiny_image(f"tiny-{uuid.uuid4().hex[:8]}:1", "cp") as tiny:
        project.write("Dockerfile", f'FROM {tiny}\nCOPY entry /workspace/sub/old\nCOPY entry /\nENTRYPOINT ["/entry"]')
        project.write("sub/new", "text")
        image = {"dockerfile": "Dockerfile", "entrypoint": True}
        write_matrix(project, {"a": "echo $SET_UP *"}, backend="apptainer", image=image, workdir="sub")
        try:
            refused = run_with('"$@"; echo done', code=1)
            first, second = run_with('exec "$@"'), run_with('exec "$@" # again')
        finally:
            forget(tmp_path)
    assert (refused["status"], 'end it with `exec "$@"`' in refused["reason"]) == ("not-built", True)
    assert project.log(second) == "yes new old\n"
    project.hwmatrix("images", "prune")
    assert [Path(cell["image"]["name"]).exists() for cell in (first, second)] == [False, True]
    assert not any((tmp_path / "home, v1:2" / "drafts").iterdir())


def test_changes_go_to_memory_where_a_folder_cannot_be_laid_over_the_image(apptainer_project, tmp_path):
    refusing = tmp_path / "bin" / "apptainer"
    refusing.parent.mkdir()
    refusal = 'case " $* " in *" --overlay "*) echo "FATAL: only root user can use sandbox as overlay"; exit 255; esac'
    refusing.write_text(f'#!/bin/sh\n{refusal}\nexec {shlex.quote(needs.program("apptainer"))} "$@"\n')
    refusing.chmod(0o755)
    write_matrix(apptainer_project, {"a": 'touch /new "$HOME/new" && test "$HOME" != /root'})
    apptainer_project.run(env={"PATH": f"{refusing.parent}:{os.environ['PATH']}"})
    assert "only some megabytes" in apptainer_project.last.stderr


def test_a_dry_run_needs_no_apptainer_and_asks_for_the_vendors_gpus(project):
    write_matrix(project, {"a": "true"}, backend="apptainer", matrix={"hardware": ["cpu", "a100", "mi300x"]})
    printed = project.hwmatrix("run", "--dry-run", env={"PATH": "/usr/bin:/bin"}).stdout
    lines = [set(line.split()) for line in printed.splitlines() if "apptainer exec" in line]
    wanted = {"--nv", "--rocm", "CUDA_VISIBLE_DEVICES=0", "ROCR_VISIBLE_DEVICES=0"}
    assert [line & wanted for line in lines] == [
        set(),
        {"--nv", "CUDA_VISIBLE_DEVICES=0"},
        {"--rocm", "ROCR_VISIBLE_DEVICES=0"},
    ]


def test_what_a_machine_lacks_is_named(project, apptainer, tmp_path):
    write_matrix(project, {"a": "true"}, backend="apptainer")
    assert "`apptainer` is not on PATH" in project.hwmatrix("run", env={"PATH": tmp_path}, code=3).stderr
    assert "set HWMATRIX_REGISTRY" in project.hwmatrix("run", env=apptainer, code=3).stderr
    examined = project.hwmatrix("doctor", env=apptainer | {"PIP_NO_INDEX": "1"}, code=None).stdout
    assert "starts containers" in examined
    assert "set HWMATRIX_REGISTRY" in examined
