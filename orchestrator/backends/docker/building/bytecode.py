"""The agent's bytecode. A container forgets what it compiles, so without this every cell would compile it again."""

import marshal
import platform
import struct
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER, cache_from_source

from orchestrator.backends.docker import layout
from orchestrator.packages.indexes.settings import Files
from orchestrator.source.snapshot import Snapshot
from orchestrator.util import paths


def agent_bytecode(agent: Snapshot, python: str | None) -> Files:
    """By path in the image. Empty unless the image's Python is of this one's minor version."""
    if (python or "").split(".")[:2] != list(platform.python_version_tuple()[:2]):
        return {}
    files: Files = {}
    for entry in (entry for entry in agent.entries if entry.path.endswith(".py")):
        code = SourceFileLoader("agent", str(paths.AGENT / entry.path)).get_code("agent")
        # PEP 552: no flags, then the time and size by which Python knows that the source is the same.
        header = MAGIC_NUMBER + struct.pack("<3I", 0, int(entry.mtime) & 0xFFFFFFFF, entry.size)
        folder, _, name = f"{layout.AGENT}/{entry.path}".lstrip("/").rpartition("/")
        cached = cache_from_source(name, optimization="").rpartition("/")[2]
        files[f"{folder}/__pycache__/{cached}"] = header + marshal.dumps(code)
    return files
