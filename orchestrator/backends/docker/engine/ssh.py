"""An engine behind the user's own `ssh`, which runs `docker system dial-stdio` there, as the `docker` command does.

Every ssh process ends when this process does, however that happens.
"""

import shlex
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import unquote, urlsplit

from docker.transport import UnixHTTPAdapter
from urllib3.connection import HTTPConnection
from urllib3.connectionpool import HTTPConnectionPool

from orchestrator.errors import BackendUnavailable

#: By default sshd starts to drop connections once 10 are logging in, whoever's they are.
_LOGINS_AT_ONCE = 3
_LOGIN_SECONDS = 60
_MOST_IDLE_SESSIONS = 256
_ALWAYS = ("RequestTTY=no", "RemoteCommand=none", "ClearAllForwardings=yes")
#: Each with the value by which `ssh -G` says that the user has not chosen one.
_UNLESS_CHOSEN = {"ConnectTimeout=30": "none", "ServerAliveInterval=15": "0"}
#: Runs ssh on its stdout, a socket, and ends it when its stdin closes. The socket's end is not enough: the engine keeps
#: an attachment open for as long as the container is quiet.
_TETHERED = 'exec 3<&0; (read _ <&3; kill $$) >/dev/null 2>&1 & exec ssh "$@" <&1 3<&-'
#: What ssh says, and what that means, where trying again would not help.
_REFUSALS = {
    "IDENTIFICATION HAS CHANGED": "the ssh host key of {host} has changed; `{login}` says what to do",
    "Host key verification failed": "the ssh host key of {host} is not known; check and accept it with `{login}`",
    "Permission denied (": "{host} refused your ssh key; add one to your agent so that `{login}` asks for nothing",
    "Too many authentication": "{host} refused your ssh keys; name the right one as IdentityFile in ~/.ssh/config",
    "docker: not found": "{host} has no `docker` command; install it, so that `{login} docker version` works",
    "command not found": "{host} has no `docker` command; install it, so that `{login} docker version` works",
    "connect: permission denied": "you may not use the Docker engine on {host}; join the `docker` group there",
}


class SshRefusal(ConnectionError):
    """Its text is one sentence, with the remedy."""


class Ssh:
    """Sessions share one login. For those past sshd's MaxSessions, ssh logs in again by itself."""

    def __init__(self, address: str) -> None:
        self._host, self._target, self._command = _parse(address)
        self._options = self._choose_options()
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._master: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._processes: list[subprocess.Popen[bytes]] = []
        self._logins = threading.Semaphore(_LOGINS_AT_ONCE)
        self._master_lock = threading.Lock()
        self._processes_lock = threading.Lock()
        self.adapter = _Adapter(self)

    def connect(self) -> socket.socket:
        with self._master_lock:
            if self._master is None or self._master[0].poll() is not None:
                self._master = self._session(self._sharing("auto"))
        with self._logins:
            return self._session(self._sharing("no"))[1]

    def close(self) -> None:
        self.adapter.pool.close()
        with self._processes_lock:
            processes, self._processes = self._processes, []
        for process in reversed(processes):
            process.terminate()
        for process in processes:
            _reap(process)
        if self._master:
            self._master[1].close()
        if self._folder:
            self._folder.cleanup()

    def _choose_options(self) -> list[str]:
        try:
            asked = subprocess.run(["ssh", "-G", *self._target], stdin=subprocess.DEVNULL, capture_output=True)
        except OSError as error:
            raise BackendUnavailable(
                f"cannot run `ssh` to reach {self._host} ({error.strerror}); install OpenSSH"
            ) from error
        if asked.returncode:
            raise BackendUnavailable(f"ssh cannot be used for {self._host} ({_last_line(asked.stderr)}); correct that")
        settings = dict(line.partition(" ")[::2] for line in asked.stdout.decode(errors="replace").splitlines())
        self._user_shares_logins = settings.get("controlpath", "none") != "none"
        unset = (each for each, blank in _UNLESS_CHOSEN.items() if settings.get(each.split("=")[0].lower()) == blank)
        return [*_ALWAYS, *unset]

    def _sharing(self, master: str) -> list[str]:
        if self._user_shares_logins:
            return []  # Theirs may hold a login that took a password or a second factor.
        # Not TMPDIR, which may be too long for a socket's path.
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="hwmatrix-ssh-", dir="/tmp")
        return [f"ControlMaster={master}", f"ControlPath={self._folder.name}/login", "ControlPersist=no"]

    def _session(self, sharing: list[str]) -> tuple["subprocess.Popen[bytes]", socket.socket]:
        """Returns once the engine has answered through it."""
        options = [f"-o{option}" for option in (*self._options, *sharing)]
        ours, theirs = socket.socketpair()
        with tempfile.TemporaryFile() as said:
            with theirs, self._processes_lock:
                # Away from the terminal: Ctrl-C must leave the way open to remove containers, and nothing may prompt.
                process = subprocess.Popen(
                    ["/bin/sh", "-c", _TETHERED, "ssh", *options, *self._target, self._command],
                    stdin=subprocess.PIPE,
                    stdout=theirs.fileno(),
                    stderr=said,
                    start_new_session=True,
                )
                for ended in [earlier for earlier in self._processes if earlier.poll() is not None]:
                    self._processes.remove(ended)
                    _reap(ended)
                self._processes.append(process)
            try:
                _ping(ours)
            except (OSError, HTTPException) as error:
                ours.close()
                _reap(process)
                said.seek(0)
                raise self._failure(said.read(), error) from None
        return process, ours

    def _failure(self, said: bytes, error: Exception) -> ConnectionError:
        for words, meaning in _REFUSALS.items():
            if words.encode() in said:
                login = shlex.join(["ssh", *(word for word in self._target if word != "--")])
                return SshRefusal(meaning.format(host=self._host, login=login))
        return ConnectionError(_last_line(said) or f"no answer through ssh: {error!r}")


class _Adapter(UnixHTTPAdapter):
    """One pool for all threads and URLs. The SDK's pool for each would hold hundreds of sessions open."""

    def __init__(self, ssh: Ssh) -> None:
        super().__init__("")

        class Connection(HTTPConnection):
            def connect(self) -> None:
                self.sock = ssh.connect()

        class Pool(HTTPConnectionPool):
            ConnectionCls = Connection

        self.pool = Pool("localhost", maxsize=_MOST_IDLE_SESSIONS)

    def get_connection(self, url: Any, proxies: Any = None) -> Any:
        return self.pool


def _parse(address: str) -> tuple[str, list[str], str]:
    """The host, ssh's words for it, and the command to run there."""
    try:
        url = urlsplit(address)
        port = url.port
        if not url.hostname or url.hostname.startswith("-") or url.password is not None or url.query or url.fragment:
            raise ValueError
    except ValueError:
        raise BackendUnavailable(
            "the Docker engine's address is wrong; write it as ssh://[USER@]HOST[:PORT][/SOCKET]"
        ) from None
    # `hostname` is in lower case, and an alias in ~/.ssh/config need not be.
    start = url.netloc.lower().rindex(url.hostname, 0, url.netloc.rindex(":") if port else None)
    host = url.netloc[start : start + len(url.hostname)]
    target = [*(["-l", unquote(url.username)] if url.username else []), *(["-p", str(port)] if port else [])]
    engine = ["--host", f"unix://{url.path}"] if url.path.strip("/") else []
    return host, [*target, "--", host], shlex.join(["docker", *engine, "system", "dial-stdio"])


def _ping(session: socket.socket) -> None:
    session.settimeout(_LOGIN_SECONDS)
    session.sendall(b"GET /_ping HTTP/1.1\r\nHost: localhost\r\n\r\n")
    with HTTPResponse(session) as answer:
        answer.begin()
        answer.read()


def _reap(process: "subprocess.Popen[bytes]") -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(2)
    process.kill()
    process.wait()
    if process.stdin:
        process.stdin.close()


def _last_line(said: bytes) -> str:
    line = said.decode(errors="replace").strip().rpartition("\n")[2]
    return "".join(filter(str.isprintable, line))
