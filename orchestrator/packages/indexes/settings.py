"""This machine's settings for fetching packages, in a form that pip and uv both obey, here or in a container."""

import base64
import configparser
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from orchestrator.machine_settings import expanded, machine_settings
from orchestrator.packages.requirements import Requirements, distributions, local_path
from orchestrator.util.digests import digest, file_digest

#: A build's files by path in its build context, the throwaway folder that it is handed.
Files = dict[str, bytes | Path]
_CONTEXT = "\0"
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
)
_UV_PASSED = re.compile(
    r"UV_(INDEX_\w+_(USERNAME|PASSWORD)|INDEX_STRATEGY|HTTP_\w+|CONCURRENT_\w+|INSECURE_HOST|OFFLINE"
    r"|EXCLUDE_NEWER|PRERELEASE|RESOLUTION|PYTHON_INSTALL_MIRROR|PYTHON_DOWNLOADS)"
)
_UV_RESOLVING = ("UV_EXCLUDE_NEWER", "UV_PRERELEASE", "UV_RESOLUTION")
_CREDENTIALS = re.compile(r"://([^/\s:@]*)(?::([^/\s]*))?@")
_TRUE = ("1", "true", "yes", "on")


class IndexSettings:
    def __init__(self, root: Path) -> None:
        self.files: Files = {}
        self.secrets: set[str] = set()
        self._env = {name: value for name, value in machine_settings().environ.items() if _is_passed(name)}
        #: What changes the packages that a build ends up with. Which mirror serves them does not.
        self._inputs: list[object] = [[machine_settings().environ.get(name) for name in _UV_RESOLVING]]
        pip = _pip_settings()
        self._add_indexes(pip)
        self._add_find_links(pip)
        self._add_constraints(pip)
        self._add_connection(pip)
        self._add_files(root)
        self.secrets |= credentials_in(self._env.values())
        self.secrets |= {value for name, value in self._env.items() if name.endswith("_PASSWORD")}
        self.digest = digest(self._inputs)

    @property
    def has_local_packages(self) -> bool:
        """Whether something can be installed with no network."""
        names = ("PIP_FIND_LINKS", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL")
        return any(_CONTEXT in self._env.get(name, "") for name in names)

    def env(self, context: str) -> dict[str, str]:
        return {name: value.replace(_CONTEXT, context) for name, value in self._env.items()}

    def process_env(self, context: Path) -> dict[str, str]:
        """This process's variables, with the settings in place of those that they were read from."""
        replaced = re.compile(r"UV_(\w*INDEX\w*|FIND_LINKS|CONSTRAINT|OVERRIDE|CONFIG_FILE|\w*PYTHON)|PIP_FIND_LINKS")
        return {
            name: value for name, value in machine_settings().environ.items() if not replaced.fullmatch(name)
        } | self.env(str(context))

    def _set(self, values: Iterable[str], *names: str) -> None:
        if value := " ".join(values):
            self._env |= dict.fromkeys(names, value)

    def _carry(self, path: Path) -> str:
        name = f"machine/{len(self.files)}/{re.sub(r'[^A-Za-z0-9_.+!-]', '_', path.name)}"
        self._add(name, path)
        return f"{_CONTEXT}/{name}"

    def _add(self, name: str, path: Path) -> None:
        if not path.is_dir():
            self.files[name] = path
            return
        for file in sorted(path.rglob("*")):
            if file.is_file():
                self.files[f"{name}/{file.relative_to(path)}"] = file
        self.files[f"{name}/.keep"] = b""

    def _index(self, written: str) -> str:
        name, url = re.fullmatch(r"([\w.-]+=)?(.*)", written).groups("")  # type: ignore[union-attr]
        is_remote = "://" in url and not url.startswith("file:")
        if is_remote or not (path := local_path(url, Path.cwd())).exists():
            return written
        return f"{name}file://{self._carry(path)}"

    def _add_indexes(self, pip: Mapping[str, str]) -> None:
        default = _words("UV_DEFAULT_INDEX") or _words("UV_INDEX_URL") or pip.get("index-url", "").split()
        extra = _words("UV_INDEX") + _words("UV_EXTRA_INDEX_URL")
        if pip.get("extra-index-url"):
            # pip takes the best version from any index, where uv would stop at the first that has the name.
            self._env.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
            extra += pip["extra-index-url"].split()
        for urls, for_uv, for_pip in (
            (default, "UV_DEFAULT_INDEX", "PIP_INDEX_URL"),
            (extra, "UV_INDEX", "PIP_EXTRA_INDEX_URL"),
        ):
            carried = [self._index(url) for url in urls]
            self._set(carried, for_uv)
            self._set((re.sub(r"^[\w.-]+=", "", url) for url in carried), for_pip)
        self.no_index = pip.get("no-index", "").lower() in _TRUE
        if self.no_index:
            self._env["PIP_NO_INDEX"] = "1"

    def _add_find_links(self, pip: Mapping[str, str]) -> None:
        links = []
        for link in filter(
            None, machine_settings().environ.get("UV_FIND_LINKS", "").split(",") + pip.get("find-links", "").split()
        ):
            if "://" in link and not link.startswith("file:"):
                links.append(link)
            elif (path := local_path(link, Path.cwd())).exists() and (found := distributions(path)):
                folder = f"machine/links{len(links)}"
                self.files |= {f"{folder}/{file.name}": file for file in found}
                self._inputs.append([(file.name, file_digest(file)) for file in found])
                links.append(f"{_CONTEXT}/{folder}")
        self._set(links, "PIP_FIND_LINKS")
        self._set([",".join(links)], "UV_FIND_LINKS")

    def _add_constraints(self, pip: Mapping[str, str]) -> None:
        for written, names in (
            (_words("UV_CONSTRAINT") + pip.get("constraint", "").split(), ("UV_CONSTRAINT", "PIP_CONSTRAINT")),
            (_words("UV_OVERRIDE"), ("UV_OVERRIDE",)),
        ):
            if written:
                lines = Requirements([f"-c {each}" for each in written], Path.cwd(), constraints=True)
                folder = nested_folder(f"machine/{names[0]}", lines.files)
                self.files |= placed(folder, lines.files)
                self._inputs.append(sorted(file for file in lines.files.values() if isinstance(file, bytes)))
                self.secrets |= credentials_in(lines.texts())
                self._set((_in_context(folder, line.removeprefix("-c ")) for line in lines.lines), *names)

    def _add_connection(self, pip: Mapping[str, str]) -> None:
        if proxy := pip.get("proxy"):
            self._env |= dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), proxy)
        for name in _PROXIES:  # apt reads only the lower case.
            self._set([self._env.get(name) or self._env.get(name.upper(), "")], name, name.upper())
        self._set(_words("UV_INSECURE_HOST") + pip.get("trusted-host", "").split(), "UV_INSECURE_HOST")
        self._set(pip.get("trusted-host", "").split(), "PIP_TRUSTED_HOST")
        with suppress(KeyError, ValueError):
            self._env.setdefault("UV_HTTP_TIMEOUT", str(max(1, round(float(pip["timeout"])))))
            self._env["PIP_TIMEOUT"] = pip["timeout"]
        if bundles := _existing(pip.get("cert"), *map(machine_settings().environ.get, _CA_VARIABLES)):
            self.files["machine/ca.pem"] = b"\n".join(bundle.read_bytes() for bundle in bundles)
            self._set([f"{_CONTEXT}/machine/ca.pem"], *_CA_VARIABLES)
        for certificate in _existing(machine_settings().environ.get("SSL_CLIENT_CERT"), pip.get("client-cert"))[:1]:
            self._set([self._carry(certificate)], "SSL_CLIENT_CERT", "PIP_CLIENT_CERT")

    def _add_files(self, root: Path) -> None:
        for netrc in _existing(machine_settings().environ.get("NETRC") or "~/.netrc"):
            self._env["NETRC"] = self._carry(netrc)
            self.secrets |= set(re.findall(r'\bpassword\s+"?([^\s"]+)', netrc.read_text(errors="replace")))
        configs = (
            machine_settings().environ.get("UV_CONFIG_FILE"),
            root / "uv.toml",
            _config_home() / "uv/uv.toml",
            "/etc/uv/uv.toml",
        )
        if not machine_settings().environ.get("UV_NO_CONFIG") and (found := _existing(*configs)):
            self._add_uv_config(found[0])
        else:
            self._env["UV_NO_CONFIG"] = "1"

    def _add_uv_config(self, path: Path) -> None:
        from orchestrator.packages.indexes.uv_config import UvConfig

        config = UvConfig(path)
        self.files["machine/uv/uv.toml"] = config.text.encode()
        self._env["UV_CONFIG_FILE"] = f"{_CONTEXT}/machine/uv/uv.toml"
        self.secrets |= credentials_in([config.text])
        self._inputs += config.choices
        for name, local in config.beside.items():
            self._add(f"machine/uv/{name}", local)
            self._inputs += [(file.name, file_digest(file)) for file in distributions(local)]


def credentials_in(texts: Iterable[str]) -> set[str]:
    """Passwords and tokens in URLs, in each form in which a tool might print them."""
    found = set()
    for user, password in (pair for text in texts for pair in _CREDENTIALS.findall(text)):
        if (secret := password or user) != "git":
            basic = base64.b64encode(f"{unquote(user)}:{unquote(password)}".encode()).decode()
            found |= {secret, unquote(secret), basic}
    return {secret for secret in found if secret and not secret.startswith("$")}


def nested_folder(top: str, names: Iterable[str]) -> str:
    """A folder deep enough under `top` that none of these relative paths climbs out of it."""
    return top + "/_" * max((name.split("/").count("..") for name in names), default=0)


def placed(folder: str, files: Files) -> Files:
    return {os.path.normpath(f"{folder}/{name}"): file for name, file in files.items()}


@contextmanager
def context_folder(files: Files) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="hwmatrix-") as folder:
        for name, file in files.items():
            target = Path(folder, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(file, Path):
                target.symlink_to(file)
            else:
                target.write_bytes(file)
        yield Path(folder)


def _in_context(folder: str, target: str) -> str:
    return target if "://" in target else f"{_CONTEXT}/{os.path.normpath(f'{folder}/{target}')}"


def _is_passed(name: str) -> bool:
    return name.lower() in _PROXIES or bool(_UV_PASSED.fullmatch(name))


def _words(variable: str) -> list[str]:
    return machine_settings().environ.get(variable, "").split()


def _existing(*candidates: str | Path | None) -> list[Path]:
    files = (Path(os.path.abspath(os.path.expanduser(candidate))) for candidate in candidates if candidate)
    return list(dict.fromkeys(file for file in files if os.path.isfile(file) and os.access(file, os.R_OK)))


def _config_home() -> Path:
    return expanded(machine_settings().environ.get("XDG_CONFIG_HOME") or "~/.config")


def _pip_settings() -> dict[str, str]:
    """What `pip install` would use: its files in its own order, then its variables."""
    chosen = machine_settings().environ.get("PIP_CONFIG_FILE")
    system = [
        f"{folder}/pip/pip.conf" for folder in machine_settings().environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")
    ]
    user = [] if _existing(chosen) else ["~/.pip/pip.conf", f"{_config_home()}/pip/pip.conf"]
    parser = configparser.RawConfigParser(strict=False)
    if chosen != os.devnull:
        for file in _existing(*system, "/etc/pip.conf", *user, f"{sys.prefix}/pip.conf", chosen):
            with suppress(configparser.Error, UnicodeError):
                parser.read(file, encoding="utf-8")
    pairs = []
    for section in filter(parser.has_section, ("global", "install")):
        pairs += parser.items(section)
    pairs += [
        (name[4:], value) for name, value in machine_settings().environ.items() if name.startswith("PIP_") and value
    ]
    return {name.lower().replace("_", "-").replace("default-timeout", "timeout"): value for name, value in pairs}
