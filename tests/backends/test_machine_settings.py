"""This machine's package settings reach builds, and `prune` clears up. On `venv` where the code is the same."""

import base64
import functools
import http.server
import json
import os
import socket
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support.runs import write_matrix
from support.wheelhouse import make_wheel, private_index

PASSWORD = "open-sesame"


@pytest.fixture(autouse=True)
def no_settings_of_the_developer(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("HWMATRIX_HOME", str(tmp_path / "home"))


@pytest.fixture
def index(tmp_path):
    """With empty stand-ins for the tools that every environment gets."""
    for name, version in (("pytest", "1"), ("pip", "1"), ("toy", "1.0"), ("toy", "2.0"), ("toy", "3.0.dev1")):
        make_wheel(tmp_path / "index" / name, name, version)
    for folder in (tmp_path / "index").iterdir():
        (folder / "index.html").write_text("".join(f'<a href="{f.name}">{f.name}</a>' for f in folder.glob("*.whl")))
    return tmp_path / "index"


@pytest.fixture
def nowhere():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{deaf.getsockname()[1]}/"


@contextmanager
def proxy_to(folder):
    """Answers for any host from `folder`, to those who know the password. It passes nothing on."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers["Authorization"] != "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode():
                return self.send_error(401)
            self.path = urlsplit(self.path).path
            return super().send_head()

        def log_message(self, *words):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def packages(project, *words, **env):
    (cell,) = project.run(*words, env=env).values()
    return cell["packages"]


@pytest.mark.parametrize("backend", ["venv", "docker"])
def test_a_proxy_netrc_uv_toml_local_folders_and_constraints_together(project, index, nowhere, backend, request):
    own = {"image": request.getfixturevalue("base_image")} if backend == "docker" else {}
    write_matrix(project, {"a": "true"}, backend=backend, pip=["toy", "near", "extra"], **own)
    make_wheel(project.root / "wheels", "near", "1.0")
    make_wheel(index.parent / "more/extra", "extra", "1.0")
    project.write("../more/extra/index.html", '<a href="extra-1.0-py3-none-any.whl">extra-1.0-py3-none-any.whl</a>')
    project.env["PIP_EXTRA_INDEX_URL"] = (index.parent / "more").as_uri()
    project.write("uv.toml", f'find-links = ["wheels"]\n[[index]]\nurl = "{nowhere}"\ndefault = true\n')
    netrc = project.write("../netrc", f"machine 127.0.0.1 login me password {PASSWORD}\n")
    pins = project.write("../pins.txt", f"toy<2\nabsent{uuid.uuid4().hex}<1\n")
    with proxy_to(index) as proxy:
        found = packages(project, HTTP_PROXY=proxy, NETRC=netrc, PIP_CONSTRAINT=os.path.relpath(pins, project.root))
    assert found["toy"] == found["near"] == found["extra"] == "1.0"
    assert "hwmatrix-pytest" not in found


def test_pip_s_extra_index_gives_its_newer_release_unless_a_constraint_forbids_it(project, index, tmp_path):
    make_wheel(tmp_path / "extra/toy", "toy", "1.5")
    make_wheel(tmp_path / "extra/other", "other", "1.0")
    write_matrix(project, {"a": "true"}, backend="venv", pip=["toy", "other"])
    (tmp_path / "pins.txt").write_text("toy<2")
    with private_index(tmp_path / "extra", PASSWORD) as extra:
        project.env |= {"PIP_INDEX_URL": index.as_uri(), "PIP_EXTRA_INDEX_URL": extra}
        assert packages(project).items() >= {("toy", "2.0"), ("other", "1.0")}
        assert packages(project, UV_CONSTRAINT=tmp_path / "pins.txt")["toy"] == "1.5"


def test_nightly_takes_a_pre_release_and_rebuild_a_newer_one(project, index):
    project.write("images/toy.yaml", "module: toy")
    write_matrix(project, {"a": "true"}, backend="venv", matrix={"toy": "nightly"})
    with private_index(index, PASSWORD) as project.env["PIP_INDEX_URL"]:
        assert packages(project)["toy"] == "3.0.dev1"
        make_wheel(index / "toy", "toy", "3.0.dev2")
        (index / "toy/index.html").unlink()  # The server lists the folder instead.
        assert packages(project, "--rebuild")["toy"] == "3.0.dev2"


def test_the_default_index_stands_in_for_a_vendor_s_and_every_run_says_so(project, index, nowhere):
    project.write("images/toy.yaml", json.dumps({"index": nowhere, "default_index_serves": True}))
    write_matrix(project, {"a": "true"}, backend="venv", matrix={"toy": "1.0"})
    with private_index(index, PASSWORD) as url:
        for _ in range(2):
            assert packages(project, PIP_INDEX_URL=url)["toy"] == "1.0"
            assert project.results()["notices"] == [f"{nowhere} was out of reach, so toy comes from the default index"]


def test_names_do_not_depend_on_where_the_checkout_lies(index, tmp_path):
    from orchestrator.packages.requirements import Requirements

    def name(folder):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "more.txt").write_text(f"-f {index}/pip\ntoy")
        return Requirements([f"-f {index}/toy", "-r more.txt"], tmp_path / folder).digest()

    before = name("one")
    assert name("a/deeper/one") == before
    make_wheel(index / "pip", "pip", "2")
    assert name("one") != before


def test_prune_clears_trees_with_no_engine_and_spares_a_live_run(project, tmp_path):
    project.env["DOCKER_HOST"] = f"unix://{tmp_path}/absent.sock"
    os.mkfifo(gate := tmp_path / "gate")
    write_matrix(project, {"a": f"cat {gate}; cat made"}, install="cp note made")
    names = []
    for note in "12":
        project.write("note", note)
        names.append(json.loads(project.hwmatrix("images", "build", "--json").stdout)["cells"][0]["image"])
    assert project.hwmatrix("images", "prune").stdout.splitlines() == names[:1]
    with project.start("run", "--out", project.out) as run:
        with open(gate, "w"):
            project.hwmatrix("images", "prune", "--all")
            assert Path(names[1]).exists()
        assert run.wait() == 0
    project.hwmatrix("images", "prune", "--all")
    assert not [*tmp_path.glob("home/trees/*"), *tmp_path.glob("home/install-cache/*")]
