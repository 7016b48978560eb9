"""What `doctor` looks at, apart from the engine and the cells."""

import json
import re
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from uv import find_uv_bin

from orchestrator.backends.checks import Check, from_sentence
from orchestrator.errors import MachineError
from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.model import Gpu, Hardware
from orchestrator.history.analysis.cards import suspect_gpus
from orchestrator.leases.booking import gigabytes
from orchestrator.leases.pool import hold_run
from orchestrator.machine_settings import machine_settings
from orchestrator.packages.indexes.settings import IndexSettings, context_folder

_INDEX_SECONDS = 30
_PROBE_PACKAGE = "pytest"


def check_gpus(machine: Machine, catalog: Mapping[str, Hardware]) -> Iterator[Check]:
    for fault in machine.faults.values():
        yield from_sentence("driver", "problem", fault)
    for vendor, driver in dict.fromkeys((gpu.vendor, gpu.driver) for gpu in machine.gpus if gpu.driver):
        yield Check("driver", "ok", f"{vendor.upper()} {driver}")
    if machine.from_inventory:
        yield Check("gpu", "ok", "listed by HWMATRIX_INVENTORY, so the drivers were not asked")
    if machine.hidden:
        yield Check("gpu", "warning", machine.hidden)
    elif not machine.gpus and not machine.faults:
        yield Check("gpu", "ok", "none, so only CPU cells run here")
    suspects = suspect_gpus(socket.gethostname()) if machine.gpus else {}
    for gpu in machine.gpus:
        check = _check_gpu(gpu, machine, catalog)
        if check.status == "ok" and gpu.id in suspects:
            fix = (
                "have it examined; until cells pass on it again, "
                "other GPUs are used first. To test it: hwmatrix run CELL --repeat 20"
            )
            check = Check("gpu", "warning", f"{check.text}, and is suspect: {suspects[gpu.id]}", fix)
        yield check


def _check_gpu(gpu: Gpu, machine: Machine, catalog: Mapping[str, Hardware]) -> Check:
    if gpu.fault:
        return from_sentence("gpu", "problem", f"{gpu.id} ({gpu.hardware or 'unknown'}): {gpu.fault}")
    if gpu.hardware is None:
        fix = f"add to matrix.yaml:\nhardware:\n  {_catalog_entry(gpu, catalog)}"
        return Check("gpu", "warning", f"{gpu.id} is not in the catalog: {gpu.model}", fix)
    pids = machine.watchers[gpu.id]() if gpu.id in machine.watchers else ()
    details = (
        gpu.model,
        gpu.memory and gigabytes(gpu.memory),
        gpu.firmware and f"firmware {gpu.firmware}",
        gpu.cpus and f"near CPUs {gpu.cpus}",
        pids and f"in use by pid {', '.join(map(str, pids))}",
    )
    return Check("gpu", "ok", ", ".join(map(str, filter(None, (f"{gpu.id} is {gpu.hardware}", *details)))))


def _catalog_entry(gpu: Gpu, catalog: Mapping[str, Hardware]) -> str:
    words = re.findall(r"[a-z0-9]+", gpu.model.lower().partition("(")[0])
    name = "-".join(word for word in words if word not in ("nvidia", "geforce", "tesla", "amd")) or "lab-card"
    twins = (card for card in catalog.values() if gpu.target and gpu.target in (card.cc, card.gfx) and not card.arch)
    if twin := next(twins, None):
        kind = f"like: {twin.name}"
    elif gpu.target:
        kind = f"vendor: {gpu.vendor}, {'cc' if gpu.vendor == 'nvidia' else 'gfx'}: {gpu.target}"
    else:
        kind = f"vendor: {gpu.vendor}"
    return f"{name}: {{{kind}, match: {json.dumps(gpu.model)}}}"


def check_locks() -> Check:
    try:
        with hold_run("doctor"):
            shared = machine_settings().lock_dir.stat().st_mode & 0o007 == 0o007
    except MachineError as error:
        return from_sentence("locks", "problem", str(error))
    if shared:
        return Check("locks", "ok", str(machine_settings().lock_dir))
    return Check(
        "locks", "warning", f"not every user can take leases in {machine_settings().lock_dir}", "give it mode 1777"
    )


def check_index(root: Path) -> Check:
    """Asks uv, with the settings that a build would get."""
    settings = IndexSettings(root)
    command = [find_uv_bin(), "pip", "compile", "-", "--no-deps", "--no-cache", "--quiet", "--python", sys.executable]
    fix = "check the network, PIP_INDEX_URL or UV_DEFAULT_INDEX, https_proxy and SSL_CERT_FILE"
    with context_folder(settings.files) as context:
        try:
            answer = subprocess.run(
                command + ["--no-index"] * settings.no_index,
                input=_PROBE_PACKAGE,
                env=settings.process_env(context) | {"UV_HTTP_RETRIES": "0", "NO_COLOR": "1"},
                cwd=context,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_INDEX_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return Check("index", "problem", f"the package index gave no answer in {_INDEX_SECONDS} s", fix)
    if answer.returncode == 0:
        return Check("index", "ok", f"the package index has {_PROBE_PACKAGE}")
    reason = " ".join(answer.stderr.split())
    for secret in sorted(settings.secrets, key=len, reverse=True):
        reason = reason.replace(secret, "***")
    return Check("index", "problem", f"cannot get {_PROBE_PACKAGE} from the package index: {reason}", fix)
