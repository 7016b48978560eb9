"""Pushes and pulls, through the real engine and a real registry."""

import json
import socket
import threading
import uuid
from contextlib import ExitStack, closing

import docker
import pytest
from support.project import Project
from support.registry import PASSWORD, USER, forget, running_registry, tiny_image
from support.runs import write_matrix

from orchestrator.backend_context import BackendContext
from orchestrator.backends.api import create_backend
from orchestrator.backends.docker import layout
from orchestrator.backends.docker.building.bases import Bases, ChosenBase
from orchestrator.backends.docker.building.stacks import Layer, Stacks
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.cli.main import main
from orchestrator.errors import BackendUnavailable
from orchestrator.packages.layers import Packages
from orchestrator.plan.cell import Retry
from orchestrator.plan.environment import environment_spec
from orchestrator.project import open_project
from orchestrator.report.live import PlainView
from orchestrator.run.building.build_steps import BuildSteps
from orchestrator.source.snapshot import Sources
from orchestrator.util import build_locks
from orchestrator.util.secrets import Secrets


@pytest.fixture
def registry(tmp_path_factory, base_image):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def images(tmp_path):
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(tiny_image(name))
        forget(tmp_path)


@pytest.fixture
def base(images):
    return images(f"tiny-{uuid.uuid4().hex[:8]}:1")


@pytest.fixture
def machine(tmp_path, registry, base):
    """Makes a checkout with a home of its own. Its package layer installs nothing, so needs no Python."""

    def make(folder, *, env=(), **settings):
        project = Project(tmp_path / folder / "clone", registry.env() | dict(env))
        project.env["HWMATRIX_HOME"] = tmp_path / folder / "home"
        project.write("pins.txt", "absent==1")
        write_matrix(
            project, {"a": "cat pins.txt"}, backend="docker", **{"image": base, "pip": "-c pins.txt", **settings}
        )
        return project

    return make


@pytest.fixture
def context(registry, tmp_path, monkeypatch):
    """Makes what a run lends to a backend, in this process."""
    for variable, value in registry.env().items():
        monkeypatch.setenv(variable, value)

    def make(root=tmp_path / "clone"):
        stop, view = threading.Event(), PlainView(0, cell_output=False, build_output=False)
        steps = BuildSteps(tmp_path / "logs", Secrets(), view, stop, 1)
        return BackendContext(root=root, run_id=uuid.uuid4().hex, steps=steps, sources=Sources(root), stop=stop)

    return make


def pushed(project, *words, **options):
    listed = json.loads(project.hwmatrix("images", "push", "--json", *words, **options).stdout)["images"]
    return {image["name"].rpartition(":")[2].split("-")[0]: image["pushed"] for image in listed}


def written(project):
    files = [path for top in (project.out, project.root / ".hwmatrix") for path in top.rglob("*") if path.is_file()]
    return "".join(path.read_text() for path in files)


def cell_of(project, **options):
    return next(iter(project.run(**options).values()))


def test_another_machine_pulls_the_packages_without_the_base_and_then_asks_no_more(machine, registry, base, tmp_path):
    builder, tester = machine("builder"), machine("deeper/tester")
    assert pushed(builder) == {"packages": True}
    assert not any("source" in tag for tag in registry.tags())
    client = docker.from_env()
    base_id = client.images.get(base).id
    forget(tmp_path)
    client.images.remove(base)

    registry.requests.clear()
    assert pushed(machine("second builder")) == {"packages": False}
    assert not any(request.startswith(("PUT", "POST")) for request in registry.requests)

    image = cell_of(tester)["image"]
    assert (image["base"], image["base_id"]) == (base, base_id)
    assert "\npulled " in tester.last.stderr
    assert "layer with" not in tester.last.stderr
    assert PASSWORD not in written(builder) + written(tester)

    registry.requests.clear()
    assert cell_of(tester)["image"] == image
    tester.write("new", "an edit")
    assert cell_of(tester)["image"]["base_id"] == base_id
    assert registry.requests == []
    assert len(forget(tmp_path)) == 3


def test_source_is_pushed_when_asked_and_the_highest_layer_is_pulled(machine, tmp_path):
    builder, tester = (machine(name, install="echo built >/built") for name in ("builder", "tester"))
    assert pushed(builder, "--source") == {"install": True, "packages": True, "source": True}
    forget(tmp_path)
    name = cell_of(tester)["image"]["name"]
    assert name.startswith("hwmatrix-install:")
    assert tester.last.stderr.count("\npulled ") == 1
    assert " layer" not in tester.last.stderr
    assert forget(tmp_path) == [name]


def test_a_machine_that_cannot_get_its_base_is_usable_only_if_the_registry_has_a_layer(
    machine, registry, base, context, images, tmp_path, monkeypatch
):
    """With no bootstrap image, and only `open`, since a recipe's base would need Python for more."""
    monkeypatch.setattr(layout, "BOOTSTRAP_IMAGE", f"absent-{base}")
    project = machine("one")
    project.write("images/toy.yaml", f"base: {registry.host}/bases/absent:1")
    write_matrix(project, {"a": ":"}, matrix={"toy": "1.0"})
    specs = [environment_spec(cell) for cell in open_project(project.root).select().cells]
    with (
        closing(create_backend("docker", context(project.root))) as backend,
        pytest.raises(BackendUnavailable, match="no base image"),
    ):
        backend.builder.open(specs)
    asked = next(request for request in registry.requests if "/framework-" in request).rpartition("/")[2]
    registry.publish(images(f"{registry.host}/team/hwmatrix:{asked}"))
    with closing(create_backend("docker", context(project.root))) as backend:
        backend.builder.open(specs)


def test_a_pull_that_is_cut_is_tried_again(machine, registry, tmp_path):
    pushed(machine("builder"))
    forget(tmp_path)
    tester = machine("tester")
    # The engine has a few tries of its own, and then reports the failure inside an answer that said 200.
    registry.cuts = lambda: not any("cannot pull" in log.read_text() for log in tester.out.glob("builds/*.log"))
    assert cell_of(tester)["status"] == "passed"
    assert "retrying 127.0.0.1" in tester.last.stderr
    assert "layer with" not in tester.last.stderr


def test_an_image_on_another_base_is_refused_and_then_replaced(machine, registry, base, images, tmp_path):
    pushed(machine("builder"))
    forget(tmp_path)
    client = docker.from_env()
    client.images.remove(base)
    images(base)
    other = machine("other")
    assert cell_of(other)["image"]["base_id"] == client.images.get(base).id
    assert f"was built on another {base}" in other.last.stderr
    assert pushed(other) == {"packages": True}
    assert pushed(other) == {"packages": False}
    assert pushed(other, "--rebuild") == {"packages": True}


def test_trouble_with_the_registry_fails_a_push_and_is_a_notice_in_a_run(machine, registry):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = {"HWMATRIX_REGISTRY": f"127.0.0.1:{deaf.getsockname()[1]}"}
        for number, (env, said) in enumerate(
            ((registry.env("wrong-horse"), "docker login"), (down, "connection refused"))
        ):
            project = machine(str(number), env=env)
            project.write("pins.txt", f"absent=={number}")
            assert cell_of(project)["status"] == "passed"
            (notice,) = project.results()["notices"]
            assert "so images are built here" in notice
            assert said in notice
            assert ("retrying" in project.last.stderr) == (env is down)
            assert said in project.hwmatrix("images", "push", code=3).stderr
            assert "wrong-horse" not in written(project)


def test_credential_helpers(machine, registry, tmp_path):
    project = machine("builder")
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    for name, script in (("good", f"echo '{answer}'"), ("failing", f"echo '{answer}'; exit 1"), ("odd", "echo no")):
        project.write(f"../bin/docker-credential-{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    project.env["PATH"] = f"{project.root.parent}/bin:/usr/bin:/bin"
    for name in ("failing", "odd", "absent"):
        said = project.hwmatrix("images", "push", code=3, env=registry.env(None, credsStore=name)).stderr
        assert f"docker-credential-{name} is missing or fails" in said
        assert PASSWORD not in said + written(project)
    assert pushed(project, env=registry.env(None, credHelpers={registry.host: "good"})) == {"packages": True}


@pytest.mark.parametrize("address", ["", "https://me:secret@host.example/team", "team", "host.example/Team"])
def test_a_push_needs_a_proper_address(project, address):
    project.write("matrix.yaml", "suites: {a: 'true'}")
    said = project.hwmatrix("images", "push", code=2, env={"HWMATRIX_REGISTRY": address}).stderr
    assert "HWMATRIX_REGISTRY" in said
    assert "secret" not in said


def test_a_dockerfile_s_parent_is_pulled_and_rebuild_builds_again(machine, registry, images):
    parent = images(f"{registry.host}/bases/tiny:1")
    registry.publish(parent)
    project = machine("one")
    project.write("Dockerfile", f"FROM {parent}\nARG WORD\nRUN (echo $WORD; cat /proc/sys/kernel/random/uuid) >/made\n")
    project.write("../in/note", "mounted\n")
    image = {"dockerfile": "Dockerfile", "args": {"WORD": "hello"}}
    write_matrix(
        project, {"a": "cat /made /in/note; ! (: >/in/note)"}, backend="docker", image=image, mounts="../in:/in"
    )
    first, rebuilt = (project.log(next(iter(project.run(*words).values()))) for words in ((), ("--rebuild",)))
    assert {"hello", "mounted"} <= set(first.split())
    assert first.split("hello")[1].split()[0] not in rebuilt


def test_the_stand_in_serves_only_where_the_real_base_is_out_of_reach(registry, images, base, context, monkeypatch):
    """Below the command, with a tiny stand-in, since the real one belongs to the whole machine."""
    monkeypatch.setattr(layout, "BOOTSTRAP_IMAGE", base)
    engine, retry, real = Engine(), Retry(wait=0), f"{registry.host}/bases/real:1"
    chosen = ChosenBase(name=real, from_recipe=True)

    def make(parent, name, labels, log):
        container = engine.client.containers.create(parent.id, "sh")
        container.commit(*name.split(":"), conf={"Labels": labels})
        container.remove()

    def on_a_new_machine(action):
        forget(context().root.parent)
        monkeypatch.setenv("HWMATRIX_HOME", str(context().root / uuid.uuid4().hex))
        new, uses = context(), build_locks.Uses()
        stacks = Stacks(engine, new, Bases(engine, new, Packages(new)), uses)
        done = getattr(stacks, action)(
            chosen, [Layer("framework", layout.image_name("framework", base), "a", make)], retry
        )
        uses.release()
        return done, " ".join(new.steps.notices)

    assert not on_a_new_machine("can_spare_base")[0]
    assert [*on_a_new_machine("push")[0].values()] == [True]
    assert on_a_new_machine("can_spare_base")[0]
    stack, said = on_a_new_machine("get")
    assert (len(stack.images), stack.ancestry[layout.BASE]) == (1, base)
    assert f"so {base} is used" in said

    registry.publish(images(real))
    stack, said = on_a_new_machine("get")
    assert (len(stack.images), stack.ancestry[layout.BASE]) == (2, real)
    assert "the real base image is now available" in said
    assert [*on_a_new_machine("push")[0].values()] == [True]
    stack, said = on_a_new_machine("get")
    assert (len(stack.images), stack.ancestry[layout.BASE], said) == (1, real, "")


def test_a_pushed_install_serves_until_a_file_that_it_may_have_copied_changes(machine, tmp_path):
    """The base has no Python to trace `install` with, so every file counts."""
    settings = {"install": "cat pins.txt notes > built", "install_from": ["pins.txt"]}
    builder, tester = machine("builder", **settings), machine("tester", **settings)
    for project in (builder, tester):
        project.write("notes", "first")
        project.write(
            "matrix.yaml", (project.root / "matrix.yaml").read_text().replace('"cat pins.txt"', '"cat built"')
        )
    assert pushed(builder, "--source") == {"packages": True, "install": True, "source": True}
    forget(tmp_path)
    assert "first" in tester.log(cell_of(tester))
    assert "building install layer" not in tester.last.stderr

    tester.write("notes", "second")
    assert "second" in tester.log(cell_of(tester))
    assert "holds copies of source files that have changed" in tester.last.stderr


def test_the_reason_for_falling_back_is_printed_once(project, base_image, monkeypatch, capsys):
    monkeypatch.setattr(layout, "BOOTSTRAP_IMAGE", f"absent-{base_image}")
    monkeypatch.chdir(project.root)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        project.write("images/toy.yaml", f"package: pytest\nbase: 127.0.0.1:{refusing.getsockname()[1]}/absent:1")
        write_matrix(project, {"a": ":"}, backend=["docker", "host"], matrix={"toy": pytest.__version__})
        assert main(["run", "--out", str(project.out)]) == 0
    summary, progress = capsys.readouterr()
    assert progress.count("retrying") == 2
    assert (summary + progress).count("connection refused") == 1
    assert "Note: using the host backend instead of docker\n" in summary
    assert "connection refused" in project.results()["notices"][0]
