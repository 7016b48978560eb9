"""The running engine as a remote one: behind a real sshd, and behind a TLS proxy, both on loopback."""

import os
import select
import shlex
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from orchestrator.backends.docker.engine.endpoint import find_endpoint
from support import needs
from support.waiting import wait_for

MAX_SESSIONS = 4


def engine_socket():
    return find_endpoint().address.removeprefix("unix://")


@contextmanager
def sshd(folder):
    """ssh reads no $HOME, so the `ssh` on `path` is the real one with `config` in place of ~/.ssh/config."""
    server, client = needs.program("sshd", "/usr/sbin/sshd"), needs.program("ssh")
    for name in ("host", "user", "stranger"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    far_path = f"{Path(needs.program('docker')).parent}:/usr/bin:/bin"
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        f"PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"MaxSessions {MAX_SESSIONS}\nMaxStartups 5\n"
        f"SetEnv HOME={folder} PATH={far_path} DOCKER_HOST=unix://{engine_socket()}\n"
    )
    for name in ("host", "stranger"):
        (folder / f"known-{name}").write_text(f"[127.0.0.1]:{port} {(folder / f'{name}.pub').read_text()}")
    (folder / "config").write_text(
        f"Host unknown\n UserKnownHostsFile /dev/null\n"
        f"Host changed\n UserKnownHostsFile {folder}/known-stranger\n"
        f"Host shared\n ControlMaster auto\n ControlPath {folder}/c\n ControlPersist 120\n"
        f"Host refusing\n IdentityFile {folder}/stranger\n"
        f"Host * !refusing\n IdentityFile {folder}/user\n"
        f"Host * !127.0.0.1\n Port {port}\n"
        f"Host *\n HostName 127.0.0.1\n IdentitiesOnly yes\n UserKnownHostsFile {folder}/known-host\n"
        f" KexAlgorithms curve25519-sha256\n RequestTTY force\n"
    )
    (folder / "bin").mkdir()
    (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec {client} -F {shlex.quote(str(folder / "config"))} "$@"\n')
    (folder / "bin/ssh").chmod(0o755)
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # Its service would make this.
    log = folder / "log"
    log.touch()
    with subprocess.Popen([server, "-D", "-f", folder / "sshd_config", "-E", log]) as process:
        try:
            wait_for(lambda: "Server listening" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield SimpleNamespace(
                port=port,
                path=folder / "bin",
                logins=lambda: log.read_text().count("Accepted publickey"),
                clients=lambda: _processes_naming(f"{folder}/config"),
            )
        finally:
            process.terminate()


def _processes_naming(word):
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if word in (entry / "cmdline").read_text(errors="replace"):
                found.append(int(entry.name))
    return found


def make_certificates(folder):
    """ca.pem, with server.pem for 127.0.0.1, and cert.pem for a client. As in Docker's guide, with no key usages."""
    folder.mkdir()
    (folder / "empty.cnf").write_text("[req]\ndistinguished_name = dn\n[dn]\n")
    new = [needs.program("openssl"), "req", "-x509", "-config", "empty.cnf", "-nodes", "-days", "2"]
    new += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    signed = ["-CA", "ca.pem", "-CAkey", "ca-key.pem"]
    for name, key, more in (
        ("ca", "ca-key", ["-addext", "basicConstraints=critical,CA:TRUE"]),
        ("server", "server-key", [*signed, "-addext", "subjectAltName=IP:127.0.0.1"]),
        ("cert", "key", [*signed, "-addext", "extendedKeyUsage=clientAuth"]),
    ):
        files = ["-subj", f"/CN={name}-{folder.name}", "-out", f"{name}.pem", "-keyout", f"{key}.pem"]
        subprocess.run([*new, *files, *more], cwd=folder, check=True, capture_output=True)
    return folder


@contextmanager
def tls_proxy(certificates):
    """Gives its address. Like dockerd --tlsverify, it lets in only clients with a certificate from its authority."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "server.pem", certificates / "server-key.pem")
    context.load_verify_locations(certificates / "ca.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    target = engine_socket()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                context.wrap_socket(self.request.dup(), server_side=True) as client,
                socket.socket(socket.AF_UNIX) as engine,
            ):
                engine.connect(target)
                while True:
                    source = client if client.pending() else select.select([client, engine], [], [])[0][0]
                    if not (data := source.recv(1 << 16)):
                        return
                    (engine if source is client else client).sendall(data)
            # Closing with the request unread would reset the connection before the client has read the alert.
            with suppress(OSError):
                self.request.shutdown(socket.SHUT_WR)
                while self.request.recv(1 << 16):
                    pass

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"tcp://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
