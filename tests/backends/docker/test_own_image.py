"""The project's own image: Dockerfiles on BuildKit, without it and on Podman, names, and entrypoints."""

import json
import re
import subprocess
import uuid

import pytest
from support import needs
from support.project import Project
from support.registry import forget, running_registry, tiny_image
from support.runs import write_matrix

from orchestrator.backends.docker.building.dockerfile.reading import Dockerfile

#: Differs whenever the step is really done.
STAMP = "cat /proc/sys/kernel/random/uuid"
NO_BUILDX = {"DOCKER_BUILDKIT": "0"}


@pytest.fixture
def tiny(base_image, tmp_path):
    needs.program("docker-buildx")
    with tiny_image(f"tiny-{uuid.uuid4().hex[:8]}:1") as name:
        yield name
        forget(tmp_path)


def write(project, dockerfile, run, **image):
    project.write("Dockerfile", dockerfile)
    write_matrix(project, {"a": run}, backend="docker", image={"dockerfile": "Dockerfile", **image})


def said(project, *words, **options):
    (cell,) = project.run(*words, **options).values()
    return project.log(cell).split()


def test_the_image_follows_what_the_build_reads_and_nothing_else(project, tiny):
    dockerfile = f"""
        FROM {tiny} AS test
        RUN --mount=type=bind,source=req.txt,target=/req (cat /req; {STAMP}) >/made
        FROM absent.invalid/release
        """
    project.write("ci/Dockerfile", dockerfile)
    project.write("deps/req.txt", "one\n")
    image = {"dockerfile": "ci/Dockerfile", "target": "test", "context": "deps"}
    write_matrix(project, {"a": "cat /made"}, backend="docker", image=image, source={"exclude": "deps"})
    first = said(project)
    assert first[0] == "one"

    project.write("deps/unread.txt", "new")
    (cell,) = project.run("--cached").values()
    assert cell["cached"]
    assert cell["image"]["name"] in project.hwmatrix("run", "--dry-run").stdout

    project.write("deps/req.txt", "two\n")
    assert said(project, "--cached")[0] == "two"


def test_repro_takes_the_recorded_image_whatever_has_become_of_the_dockerfile(project, tiny):
    write(project, f"FROM {tiny}\nRUN echo then >/made\n", "cat /made")
    assert said(project) == ["then"]
    project.write("Dockerfile", f"FROM {tiny}\nRUN exit 1\n")
    assert "using the recorded image" in project.hwmatrix("repro", "cpu-a", "--from", project.out).stderr


def test_copying_everything_leaves_out_what_a_run_changes(project, tiny):
    look = "cd /src; echo * .[a-z]*"
    write(project, f"FROM {tiny}\nCOPY . /src\nRUN {STAMP} >/made\n", f"cat /made; {look}")
    for name in (".git/index", ".hwmatrix/old", "secret", "kept"):
        project.write(name, "x")
    project.write(".dockerignore", "secret")
    project.out = project.root / "out [1]"
    first = said(project)
    assert first[1:] == ["Dockerfile", "kept", "matrix.yaml", ".dockerignore"]
    assert said(project) == first


@pytest.mark.parametrize(
    ("step", "target", "reason"),
    [("RUN exit 7", "test", "exit 7"), ("COPY absent /", "test", "absent"), ("", "tset", "target stage .?tset")],
)
def test_a_mistake_in_a_dockerfile_is_named_and_not_blamed_on_the_engine(project, tiny, step, target, reason):
    write(project, f"FROM {tiny} AS test\n{step}\n", "true", target=target)
    (cell,) = project.run(code=1).values()
    assert (cell["status"], cell["cause"]) == ("not-built", "config")
    assert re.search(reason, cell["reason"])


def test_without_buildx_a_plain_dockerfile_still_builds_and_any_other_is_refused(project, tiny):
    project.env |= NO_BUILDX
    project.write("marker", "copied")
    write(project, f"FROM {tiny} AS a\nCOPY marker /\nFROM absent.invalid/b\n", "cat /marker", target="a")
    assert said(project) == ["copied"]
    write(project, f"FROM {tiny}\nRUN --mount=type=cache,target=/c true\n", "true")
    (cell,) = project.run(code=3).values()
    assert cell["status"] == "not-built"
    assert "has `RUN --mount`, which only BuildKit builds; install Docker's buildx plugin" in cell["reason"]


@pytest.mark.parametrize(
    ("text", "syntax"),
    [
        ("RUN python3 <<'E' >/x\nfrom os import path\nE\nFROM a", "a here-document"),
        ("RUN cat <<-E\r\n\tFROM b\r\n\tE\r\n", "a here-document"),
        ("RUN \\\n  --mount=type=cache,target=/c true", "`RUN --mount`"),
        ("copy --chmod=755 a /", "`COPY --chmod`"),
        ("RUN docker run --mount x && echo $((1 <<E))", None),
    ],
)
def test_buildkits_syntax_is_known_and_hides_no_parent(tmp_path, text, syntax):
    (tmp_path / "Dockerfile").write_bytes(f"FROM a\n{text}".encode())
    dockerfile = Dockerfile(tmp_path / "Dockerfile", tmp_path, {})
    assert (dockerfile.buildkit_syntax, set(dockerfile.parents)) == (syntax, {"a"})


def test_podman_builds_mounts_and_here_documents_and_its_cache_decides(podman_project, podman, tiny):
    project = podman_project
    podman.copy_from_docker(tiny)
    step = f"RUN --mount=type=bind,source=req.txt,target=/req <<E\ncat /req >/made\n{STAMP} >>/made\nE\n"
    write(project, f"FROM {tiny}\n{step}", "cat /made")
    project.write("req.txt", "one\n")
    first = said(project)
    project.write("unread.txt", "new")
    assert said(project) == first
    project.write("req.txt", "two\n")
    assert (first[0], said(project)[0]) == ("one", "two")


@pytest.fixture
def registry(tmp_path):
    with running_registry(tmp_path) as running:
        yield running


def machine(folder, registry, dockerfile):
    """A checkout with a home of its own. Its package layer installs nothing, so needs no Python."""
    project = Project(folder / "clone", registry.env() | {"HWMATRIX_HOME": folder / "home"})
    project.write("pins.txt", "absent==1")
    project.write("Dockerfile", dockerfile)
    write_matrix(project, {"a": "cat /made"}, backend="docker", image={"dockerfile": "Dockerfile"}, pip="-c pins.txt")
    return project


def forget_the_step_with(word):
    """Takes one step out of BuildKit's cache, which the rest of the machine shares."""
    buildx = [needs.program("docker-buildx"), "--builder=default"]
    records = subprocess.check_output([*buildx, "du", "--verbose"], text=True).split("\n\n")
    (record,) = [record for record in records if word in record]
    subprocess.run([*buildx, "prune", "--all", "--force", f"--filter=id={record.split()[1]}"], check=True)
    assert word not in subprocess.check_output([*buildx, "du", "--verbose"], text=True)


def test_another_machine_comes_to_the_pushed_layers_unless_its_build_reads_other_files(tiny, registry, tmp_path):
    word = uuid.uuid4().hex
    dockerfile = f"FROM {tiny}\nRUN --mount=source=pins.txt,target=/pins : {word}; {STAMP} >/made\n"
    builder, tester = (machine(tmp_path / name, registry, dockerfile) for name in ("builder", "tester"))
    pushes = [json.loads(builder.hwmatrix("images", "push", "--json").stdout)["images"] for _ in range(2)]
    assert [[image["pushed"] for image in push] for push in pushes] == [[True, True], [False, False]]
    made = said(builder)
    forget(tmp_path)
    forget_the_step_with(word)
    assert said(tester) == made
    assert "layer with" not in tester.last.stderr
    tester.write("pins.txt", "absent==2")
    assert said(tester) != made


def test_a_machine_that_cannot_reach_the_parent_takes_the_pushed_image(tiny, registry, tmp_path):
    with tiny_image(f"{registry.host}/never/pushed:1") as parent:
        dockerfile = f"FROM {parent}\nRUN {STAMP} >/made\n"
        builder, tester = (machine(tmp_path / name, registry, dockerfile) for name in ("builder", "tester"))
        builder.hwmatrix("images", "push")
        made = said(builder)
        forget(tmp_path)
    assert said(tester) == made
    assert "cannot be built here" in tester.last.stderr
    assert "layer with" not in tester.last.stderr


def test_a_parent_is_kept_so_that_the_next_run_needs_no_registry(project, tiny, registry):
    project.env |= registry.env() | {"HWMATRIX_REGISTRY": None}
    with tiny_image(f"{registry.host}/bases/tiny:1") as parent:
        registry.publish(parent)
        write(project, f"FROM {parent}\nRUN {STAMP} >/made\n", "cat /made")
        first = said(project)
        registry.requests.clear()
        assert (said(project), registry.requests) == (first, [])
        rebuilt = said(project, "--rebuild")
        assert said(project) == rebuilt != first
        forget(project.root.parent)


def test_a_name_expands_variables(project):
    def line(image, code=0, **env):
        write_matrix(project, {"a": "true"}, backend="docker", image=image, source={"exclude": "*"})
        done = project.hwmatrix("run", "--dry-run", env=env, code=code)
        return done.stdout + done.stderr

    plain = line("team/base:1")
    assert line({"name": "${WHERE}/base:${TAG:-1}"}, WHERE="team") == plain
    assert line("team/base:${TAG:-1}", TAG="2") != plain
    assert "needs the variable WHERE, which is not set" in line("${WHERE}/base", code=2)


def with_entrypoint(project, tiny, last_line, **image):
    """The entrypoint puts a program on PATH, prints a banner and leaves the folder."""
    project.write("entry", f"#!/bin/sh\necho banner; cd /; export PATH=/opt/env:$PATH\n{last_line}\n").chmod(0o755)
    project.write("tool", '#!/bin/sh\necho "$@"\n').chmod(0o755)
    project.write("Dockerfile", f'FROM {tiny}\nCOPY entry /\nCOPY tool /opt/env/\nENTRYPOINT ["/entry"]\n')
    return {"backend": "docker", "image": {"dockerfile": "Dockerfile", **image}}


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_a_kept_entrypoint_sets_up_install_prepare_and_the_tests(request, project, tiny, engine):
    if engine == "podman":
        podman = request.getfixturevalue("podman")
        podman.copy_from_docker(tiny)
        project.env["DOCKER_HOST"] = podman.address
    project.write("sub/file", "")
    suite = {
        "workdir": "sub",
        "install": "tool installed >note",
        "prepare": 'tool prepared >"$HWMATRIX_DATA/note"',
        "run": 'tool ran; cat note "$HWMATRIX_DATA/note"',
    }
    write_matrix(project, {"a": suite}, **with_entrypoint(project, tiny, 'exec "$@"', entrypoint=True))
    assert said(project) == ["banner", "ran", "installed", "prepared"]
    assert "--entrypoint" not in project.hwmatrix("run", "--dry-run").stdout


@pytest.mark.parametrize(
    ("suite", "is_pointed_out"), [({"run": "tool"}, True), ({"install": "tool", "run": ":"}, True), ("exit 1", False)]
)
def test_a_failure_that_a_dropped_entrypoint_would_explain_says_so(project, tiny, suite, is_pointed_out):
    write_matrix(project, {"a": suite}, **with_entrypoint(project, tiny, 'exec "$@"'))
    project.run(code=1)
    assert ("`entrypoint: true`" in str(project.results().get("notices"))) == is_pointed_out


@pytest.mark.parametrize("last_line", ["true", '"$@"; echo done'])
def test_an_entrypoint_that_would_make_every_cell_pass_is_refused(project, tiny, last_line):
    write_matrix(project, {"a": "exit 1"}, **with_entrypoint(project, tiny, last_line, entrypoint=True))
    (cell,) = project.run(code=1).values()
    assert (cell["status"], cell["cause"]) == ("not-built", "config")
    assert 'end it with `exec "$@"`' in cell["reason"]
