"""Real programs are made to fail, and what they print is classified."""

import http.server
import os
import subprocess
import sys
import threading

import pytest
from support import needs

from orchestrator.causes.classify import classify


class FaultyServer(http.server.BaseHTTPRequestHandler):
    """The first part of the path is the fault: a status, `cut` or `drop`."""

    def do_GET(self):
        fault = self.path.split("/")[1]
        if fault == "drop":
            return
        if fault != "cut":
            self.send_error(int(fault))
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", "9999")
        self.end_headers()
        self.wfile.write(b"half")

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), FaultyServer) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def cause_of(words, folder, phase):
    env = {"PATH": os.environ["PATH"], "UV_HTTP_RETRIES": "0", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
    done = subprocess.run(words, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode != 0, done.stdout
    return classify(done.stdout, phase=phase, exit_code=done.returncode).cause


@pytest.mark.parametrize(
    ("fault", "cause"), [("404", "config"), ("429", "network"), ("500", "network"), ("cut", "network")]
)
@pytest.mark.parametrize(
    "command",
    [
        "curl -fsS URL",
        "git ls-remote URL",
        "uv pip install --no-config --no-cache --python PYTHON --target here --index-url URL demo",
    ],
)
def test_downloads(server, tmp_path, command, fault, cause):
    program, *words = command.split()
    values = {"URL": f"{server}/{fault}/demo", "PYTHON": sys.executable}
    assert cause_of([needs.program(program), *(values.get(word, word) for word in words)], tmp_path, "image") == cause


TESTS = """
import socket, unittest

class Ports(unittest.TestCase):
    def test_clash(self):
        with socket.create_server(("127.0.0.1", 0)) as first:
            try:
                socket.create_server(first.getsockname())
            except OSError as error:
                print("ValueError: only printed")
                raise OSError(error.errno, error.strerror) from error

    def test_quote(self):
        self.assertEqual("Address already in use", "")
"""


@pytest.mark.parametrize(("chosen", "cause"), [("clash", "contention"), ("test_", "test")])
@pytest.mark.parametrize("runner", ["unittest", "pytest", "pytest --tb=native", "pytest -q --tb=no"])
def test_test_runners(tmp_path, runner, chosen, cause):
    (tmp_path / "test_ports.py").write_text(TESTS)
    assert cause_of([sys.executable, "-m", *runner.split(), "-k", chosen], tmp_path, "test") == cause


@pytest.mark.parametrize(("fault", "style"), [("drop", "long"), ("drop", "short"), ("drop", "no"), ("500", "long")])
def test_a_test_whose_own_server_fails_it(server, tmp_path, fault, style):
    source = f"from urllib.request import urlopen\nURL = '{server}/{fault}'\ndef test_download(): urlopen(URL)"
    (tmp_path / "test_server.py").write_text(source)
    assert cause_of([sys.executable, "-m", "pytest", f"--tb={style}"], tmp_path, "test") == "test"


@pytest.mark.parametrize("source", ["", "import no_such_module"])
def test_nothing_to_test(tmp_path, source):
    (tmp_path / "test_nothing.py").write_text(source)
    assert cause_of([sys.executable, "-m", "pytest"], tmp_path, "test") == "config"
