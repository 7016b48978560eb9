"""Follows a page of the manual as its reader would."""

import os
import re
import subprocess

from markdown_it import MarkdownIt


def follow(page, project):
    """Writes each block that begins `# FILE`, and runs each `$ COMMAND`. Gives the commands that did not exit 0."""
    failed = {}
    for block in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if block.type != "fence":
            continue
        if block.info != "console":
            named = re.match(r"# (\S+)\n", block.content)
            assert named, f"{page.name}:{block.map[0] + 1}: the block names no file"
            project.write(named[1], block.content)
            continue
        for step in re.split(r"(?m)^\$ ", block.content)[1:]:
            command, _, shown = step.partition("\n")
            done = _shell(command, project)
            missing = first_missing_line(shown, done.stdout)
            assert missing is None, f"`{command}` did not print {missing!r} in its place:\n{done.stdout}"
            if done.returncode:
                failed[command] = done.returncode
    return failed


def first_missing_line(shown, printed):
    """A page may leave lines out, and `…` stands for any text. The rest must be there, whole and in order."""
    unread = iter(printed.splitlines())
    for line in filter(None, shown.splitlines()):
        pattern = ".*".join(map(re.escape, line.split("…")))
        if not any(re.fullmatch(pattern, each.rstrip()) for each in unread):
            return line
    return None


def _shell(command, project):
    return subprocess.run(
        ["bash", "-c", command],
        cwd=project.root,
        env=os.environ | project.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1500,
    )
