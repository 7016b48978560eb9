"""A Job as arguments of the SDK's `containers.create`, and those as a `docker run` line."""

import csv
import io
from collections.abc import Iterator, Mapping
from typing import Any

from docker.types import Mount

from orchestrator.backends.command_line import Places, launch, one_line
from orchestrator.backends.docker import entrypoints, layout
from orchestrator.backends.docker.runtime.devices import Access, container_devices
from orchestrator.backends.job import Job

_GPU_SHM = 1 << 30
#: Where the command line's name is not the SDK's with dashes.
_FLAGS = {
    "cpuset_cpus": "cpuset-cpus",
    "devices": "device",
    "device_cgroup_rules": "device-cgroup-rule",
    "dns_opt": "dns-option",
    "extra_hosts": "add-host",
    "ipc_mode": "ipc",
    "labels": "label",
    "mem_limit": "memory",
    "mem_reservation": "memory-reservation",
    "mem_swappiness": "memory-swappiness",
    "memswap_limit": "memory-swap",
    "network_mode": "network",
    "pid_mode": "pid",
    "publish_all_ports": "publish-all",
    "stdin_open": "interactive",
    "sysctls": "sysctl",
    "userns_mode": "userns",
    "uts_mode": "uts",
    "volumes": "volume",
    "working_dir": "workdir",
}
_SEPARATORS = {"extra_hosts": ":", "tmpfs": ":"}


class CellMount(Mount):
    """One of a cell's `mounts`, whose absence is no mistake, unlike that of one under `docker`."""


def create_arguments(job: Job, source: str, access: Access, cache: Mount | None = None) -> dict[str, Any]:
    """All that the job's container is made with, but for the secrets."""
    data = job.environment.data
    places = Places(
        agent=layout.AGENT,
        source=source,
        out=layout.OUT,
        data=data and layout.DATA,
        cache=layout.CACHE if cache else None,
    )
    started = launch(job, places, in_container=True)
    devices = container_devices(job.gpus, access)
    mounts = bind_mounts(job)
    if data:
        mounts.append(Mount(layout.DATA, data, read_only=True))
    if cache:
        mounts.append(cache)
    if job.docker.get("read_only"):
        mounts.append(Mount(layout.OUT, None))
    own = {
        "init": True,
        "working_dir": started.folder,
        "network_mode": None if job.network == "bridge" else job.network,
        **devices.arguments,
        "shm_size": job.shm or (_GPU_SHM if job.gpus else None),
        "nano_cpus": job.cpus and round(job.cpus * 1e9),
        "cpuset_cpus": job.cpuset,
        "mem_limit": job.memory,
        "memswap_limit": job.memory,
        "mounts": mounts,
    }
    arguments = _merged({name: value for name, value in own.items() if value}, job.docker)
    chosen_env = _as_mapping(job.docker.get("environment", {}))
    if job.environment.keeps_entrypoint:
        command = entrypoints.in_folder(started.folder, started.words)
    else:
        arguments["entrypoint"], command = list(started.words[:1]), list(started.words[1:])
    return arguments | {
        "environment": {**devices.default_env, **chosen_env, **started.env, **devices.env},
        "image": job.environment.id,
        "command": command,
    }


def bind_mounts(job: Job) -> list[Mount]:
    return [CellMount(mount.path, mount.host, type="bind", read_only=not mount.writable) for mount in job.mounts]


def run_line(arguments: Mapping[str, Any], secrets: tuple[str, ...]) -> str:
    words = ["docker", "run", "--rm"]
    for name, value in arguments.items():
        if name not in ("image", "command", "use_config_proxy") and value is not None:
            words += _words(name, value)
    words += [word for name in secrets for word in ("-e", name)]
    return one_line([*words, arguments["image"], *arguments["command"]])


def _merged(own: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Lays the cell's `docker` settings over hwmatrix's own. Lists that both need are joined."""
    merged = {**own, **chosen}
    for name in ("group_add", "mounts"):
        if name in chosen:
            merged[name] = [*own.get(name, ()), *chosen[name]]
    if "security_opt" in chosen and not any(option.startswith("label") for option in chosen["security_opt"]):
        merged["security_opt"] = [*own.get("security_opt", ()), *chosen["security_opt"]]
    if "ulimits" in chosen:
        by_name = {}
        for limit in (*own.get("ulimits", ()), *chosen["ulimits"]):
            titled = {key.title(): value for key, value in limit.items()}
            by_name[titled.get("Name")] = titled
        merged["ulimits"] = list(by_name.values())
    if "network" in chosen:
        merged.pop("network_mode", None)
    return merged


def _as_mapping(environment: Mapping[str, Any] | list[str]) -> Mapping[str, Any]:
    if isinstance(environment, Mapping):
        return environment
    return {name: value for name, _, value in (entry.partition("=") for entry in environment)}


def _words(name: str, value: Any) -> Iterator[str]:
    flag = "--" + _FLAGS.get(name, name.replace("_", "-"))
    pairs: list[tuple[str, object]]
    if isinstance(value, bool):
        yield flag if value else f"{flag}=false"
        return
    if name == "environment":
        pairs = [("-e", f"{key}={each}") for key, each in value.items()]
    elif name == "device_requests":
        pairs = [pair for request in value for pair in _request(request)]
    elif name == "mounts":
        pairs = [("--mount", _mount(mount)) for mount in value]
    elif name == "ulimits":
        pairs = [("--ulimit", _ulimit(limit)) for limit in value]
    elif name == "nano_cpus":
        pairs = [("--cpus", f"{value / 1e9:g}")]
    elif name == "ports":
        pairs = [("--publish", _port(inside, outside)) for inside, outside in value.items()]
    elif name == "volumes" and isinstance(value, Mapping):
        pairs = [(flag, f"{host}:{each['bind']}:{each.get('mode', 'rw')}") for host, each in value.items()]
    elif isinstance(value, Mapping):
        pairs = [(flag, f"{key}{_SEPARATORS.get(name, '=')}{each}") for key, each in value.items()]
    else:
        pairs = [(flag, each) for each in (value if isinstance(value, list) else [value])]
    yield from (str(word) for pair in pairs for word in pair)


def _request(request: Mapping[str, Any]) -> list[tuple[str, object]]:
    if request["Driver"] == "cdi":
        return [("--device", name) for name in request["DeviceIDs"]]
    return [("--gpus", f'"device={",".join(request["DeviceIDs"])}"')]


def _ulimit(limit: Mapping[str, Any]) -> str:
    soft, hard = limit.get("Soft"), limit.get("Hard")
    return f"{limit.get('Name')}={soft}" + ("" if hard in (soft, None) else f":{hard}")


def _port(inside: object, outside: object) -> str:
    before = outside if isinstance(outside, list) else [outside] if outside else []
    return ":".join(map(str, [*before, inside]))


def _mount(mount: Mapping[str, Any]) -> str:
    """The flag's value is a row of CSV."""
    fields = [f"{key.lower()}={mount[key]}" for key in ("Type", "Source", "Target") if mount.get(key)]
    labels = (mount.get("VolumeOptions") or {}).get("Labels") or {}
    fields += [f"volume-label={name}={value}" for name, value in labels.items()]
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(fields + (["readonly"] if mount.get("ReadOnly") else []))
    return row.getvalue()
