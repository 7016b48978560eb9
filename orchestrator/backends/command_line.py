"""A Job as the words and variables that start the agent, the same for every backend."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from orchestrator.backends.caches import cache_variables
from orchestrator.backends.job import Instructions, Job
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import EnvChange
from orchestrator.util.shell_quoting import Slot

#: How long after the agent's time limit the backend steps in.
GRACE_SECONDS = 30.0
#: Where an image has what hwmatrix adds to it.
IMAGE_TOP = "/hwmatrix"
#: A container's Python is there to be installed into.
PIP_VARIABLES = {"PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_ROOT_USER_ACTION": "ignore"}
_TEMPLATE = re.compile(r"\{\{\s*(source|out|args)\s*\}\}")
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.#?|(?<!\S)#[^\n]*""", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Places:
    """Paths as the commands see them."""

    agent: str
    source: str
    out: str
    data: str | None = None
    cache: str | None = None


def places_in_image(job: Job) -> Places:
    return Places(
        agent=f"{IMAGE_TOP}/agent",
        source=job.environment.source,
        out=f"{IMAGE_TOP}/out",
        data=f"{IMAGE_TOP}/data" if job.environment.data else None,
        cache=f"{IMAGE_TOP}/cache" if job.cache else None,
    )


@dataclass(frozen=True)
class Launch:
    words: tuple[str, ...]
    #: Without the secrets.
    env: dict[str, str]
    #: Where they are to start.
    folder: str


def launch(job: Job, places: Places, *, in_container: bool) -> Launch:
    values = {"source": places.source, "out": places.out, "args": " ".join(job.args)}
    changes = {name: _filled_change(change, values) for name, change in job.env.items()}
    env = {name: change.value for name, change in changes.items() if change.value is not None}
    for_agent = {
        name: replace(change, value=None)
        for name, change in changes.items()
        if change.unset or change.append or change.remove
    }
    canary_commands = tuple(_commands(replace(job, commands=job.instructions.canary_commands, args=()), places))
    instructions = replace(
        job.instructions, env=for_agent, canary_commands=canary_commands, own_interpreter=in_container
    )
    if places.cache and job.cache:
        env = cache_variables(places.cache) | env | {"HWMATRIX_CACHE": places.cache}
        instructions = replace(instructions, cache_limit=job.cache.limit, ccache=True)
    if job.builds_in_source and not job.in_place:
        instructions = replace(instructions, installs_from=places.source)
    env["HWMATRIX_OUT"] = places.out
    if instructions != Instructions():
        env["HWMATRIX_JOB"] = msgspec.json.encode(instructions).decode()
    if places.data:
        env["HWMATRIX_DATA"] = places.data
    commands = _commands(job, places)
    if job.interactive:
        env["HWMATRIX_INTERACTIVE"] = "1"
        commands = commands if job.skips_shell else [_shell(job.cell, commands)]
    return Launch(("sh", f"{places.agent}/start", *commands), env, os.path.normpath(f"{places.source}/{job.workdir}"))


def time_limit(job: Job) -> float | None:
    timeout, meeting = job.instructions.timeout, job.instructions.meeting
    return None if timeout is None else timeout + GRACE_SECONDS + (meeting.patience if meeting else 0)


def secret_values(names: Iterable[str]) -> dict[str, str]:
    return {name: machine_settings().environ[name] for name in names if name in machine_settings().environ}


def one_line(words: Iterable[str]) -> str:
    """For any POSIX shell, with no line break or control code in it."""
    return " ".join(shlex.quote(word) if word.isprintable() else _printed(word) for word in words)


def _printed(word: str) -> str:
    def escaped(character: str) -> str:
        if character == "\n":
            return r"\n"
        if character.isprintable() and character not in "\\'\"!":
            return character
        return "".join(f"\\0{byte:03o}" for byte in os.fsencode(character))

    return f"\"$(printf %b '{''.join(map(escaped, word))}')\""


def _commands(job: Job, places: Places) -> list[str]:
    def spelt(template: re.Match[str]) -> str:
        slot = Slot(_TEMPLATE.sub("x", template.string[: template.start()]))
        if template[1] == "args":
            return slot.words(job.args)
        return slot.text(places.source if template[1] == "source" else places.out)

    commands = [_TEMPLATE.sub(spelt, command) for command in job.commands]
    if job.args and commands and not any("args" in _TEMPLATE.findall(command) for command in job.commands):
        commands[-1] = f"{_without_last_comments(commands[-1])} {shlex.join(job.args)}"
    return commands


def _without_last_comments(command: str) -> str:
    """Words after a comment would be a part of it."""
    for found in reversed(list(_QUOTED_OR_COMMENT.finditer(command))):
        before = command[: found.start()]
        # In doubt it is no comment, as in ${line%% #*}.
        is_closed = all(before.count(a) == before.count(b) for a, b in ("()", "{}")) and before.count("`") % 2 == 0
        if found[0].startswith("#") and is_closed and not command[found.end() :].strip():
            command = before
    return command.rstrip()


def _shell(cell: str, commands: list[str]) -> str:
    """The user's own history and start-up files stay out of it."""
    prompt = shlex.quote(f"({cell}) $ ")
    start_up = [f"PS1={prompt}", *(f"history -s -- {shlex.quote(command.strip())}" for command in commands)]
    return f"""
unset HWMATRIX_INTERACTIVE
export HISTFILE="$HWMATRIX_OUT/.hwmatrix/history"
if command -v bash >/dev/null; then
    printf '%s\\n' {shlex.join(start_up)} >"$HISTFILE.rc"
    exec bash --rcfile "$HISTFILE.rc" -i
fi
printf '%s\\n' {shlex.join(commands)} >"$HISTFILE"
PS1={prompt} exec sh -i
"""


def _filled(text: str, values: Mapping[str, str]) -> str:
    return _TEMPLATE.sub(lambda found: values[found[1]], text)


def _filled_change(change: EnvChange, values: Mapping[str, str]) -> EnvChange:
    return replace(
        change,
        value=change.value if change.value is None or change.forwarded else _filled(change.value, values),
        append=tuple(_filled(word, values) for word in change.append),
        remove=tuple(_filled(word, values) for word in change.remove),
    )
