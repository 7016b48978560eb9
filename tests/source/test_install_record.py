import json
import shutil
import subprocess
import time

import pytest

from orchestrator.agent.install_traces import find_traces, written_after
from orchestrator.source.install_record import InstallRecord, listing_of, named_digest
from orchestrator.source.snapshot import Snapshot, walk
from orchestrator.util.globs import is_chosen

HEADER = "# Copyright the authors. All rights reserved.\n"
FILES = {
    ".git/index": "as git left it",
    "LICENSE": "The text of a licence, at some length.",
    "src/lib/__init__.py": HEADER,
    "src/lib/core.py": "print('the core of the library')",
    "src/lib/empty/__init__.py": "",
    "src/lib/tests/test_core.py": "def test_core(): pass",
    "scripts/tool": "#!python\nprint()",
    "csrc/kernel.cu": "__global__ void kernel() {}",
    "tests/__init__.py": HEADER,
    "tests/unit/__init__.py": "",
}
WHEEL = """
site=../env/site-packages; mkdir -p $site/lib-1.dist-info $site/other/unit ../env/bin
cp -r src/lib $site; rm -r $site/lib/tests; cp LICENSE $site/lib-1.dist-info; : > $site/other/unit/__init__.py
sed 1s,python,/env/bin/python, scripts/tool > ../env/bin/tool
"""


class Installed:
    def __init__(self, folder, install):
        self.checkout, tree = folder / "checkout", folder / "tree"
        for name, text in FILES.items():
            self.edit(name, text)
        source = self.source()
        source.copy_to(tree / "source")
        time.sleep(0.02)
        (tree / "listing").write_text(json.dumps(listing_of(source)))
        subprocess.run(["sh", "-ec", install], cwd=tree / "source", check=True)
        traces = find_traces(str(tree / "listing"), str(tree / "source"), written_after(tree / "listing", tree))
        self.record = InstallRecord.read(InstallRecord.of(source, traces).text())

    def edit(self, name, text="edited"):
        (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (self.checkout / name).write_text(text)

    def source(self):
        return Snapshot(self.checkout, walk(self.checkout, ""))


@pytest.mark.parametrize(
    ("install", "edited", "is_stale"),
    [
        (WHEEL, "src/lib/core.py", True),
        (WHEEL, "src/lib/empty/__init__.py", True),
        (WHEEL, "src/lib/new.py", True),
        (WHEEL, "src/lib/new/deep/module.py", True),
        (WHEEL, "src/second/__init__.py", True),
        (WHEEL, "scripts/tool", True),
        (WHEEL, "LICENSE", True),
        (WHEEL, "src/lib/tests/test_core.py", False),
        (WHEEL, "src/lib/tests/test_new.py", False),
        (WHEEL, "tests/__init__.py", False),
        (WHEEL, "tests/unit/__init__.py", False),
        (WHEEL, "tests/test_new.py", False),
        (WHEEL, "conftest.py", False),
        ("echo patched >> src/lib/core.py", "src/lib/core.py", True),
        ("rm src/lib/core.py", "src/lib/core.py", True),
        ("echo refreshed > .git/index", ".git/index", False),
        ("touch src/lib/core.py", "src/lib/core.py", False),
        ("cp src/lib/core.py ../renamed", "src/lib/core.py", True),
        ("cd src; python -m zipfile -c ../lib-1-py3-none-any.whl lib", "src/lib/core.py", True),
        ('ln -s "$PWD/src/lib/core.py" ..', "src/lib/core.py", False),
        ('ln -s "$PWD/src/lib/core.py" ..', "src/lib/new.py", True),
        ("echo built > src/lib/_c.so", "src/lib/new.py", False),
    ],
)
def test_what_install_took_counts_as_named(tmp_path, install, edited, is_stale):
    installed = Installed(tmp_path, install)
    assert installed.record.outdated_by(installed.source()) is None
    installed.edit(edited)
    assert installed.record.outdated_by(installed.source()) == (edited if is_stale else None)


def test_a_deleted_module_does_not_live_on_in_the_environment(tmp_path):
    installed = Installed(tmp_path, WHEEL)
    (installed.checkout / "src/lib/core.py").unlink()
    assert installed.record.outdated_by(installed.source()) == "src/lib/core.py"


def test_every_file_counts_where_nobody_could_look(tmp_path):
    installed = Installed(tmp_path, "true")
    record = InstallRecord.of(installed.source(), {})
    installed.edit("tests/new.py")
    assert record.outdated_by(installed.source()) == "tests/new.py"


def test_a_folder_goes_whole_unless_install_built_in_it(tmp_path):
    installed = Installed(tmp_path, "echo built > csrc/kernel.o")
    shutil.rmtree(installed.checkout / "csrc")
    shutil.rmtree(installed.checkout / "tests")
    assert installed.record.overlay(installed.source()) == (["csrc/kernel.cu", "tests"], [], [])


def test_a_misspelt_pattern_is_pointed_out(tmp_path):
    installed = Installed(tmp_path, "true")
    before = named_digest(installed.source(), ["crsc"])
    installed.edit("csrc/kernel.cu")
    assert named_digest(installed.source(), ["crsc"]) == before
    unmatched, unnamed = installed.record.notices(installed.source(), ["crsc"])
    assert "'crsc' matches no file" in unmatched
    assert unnamed.startswith("csrc/kernel.cu has changed since `install` ran")
    assert installed.record.notices(installed.source(), ["src", "!csrc"]) == []


@pytest.mark.parametrize(
    ("patterns", "chosen"),
    [
        (["./csrc/"], "csrc/a.cu csrc/doc/a.md"),
        (["csrc", "!*.md"], "csrc/a.cu"),
        (["!*.md", "csrc"], "csrc/a.cu csrc/doc/a.md"),
        (["*.c[u]"], "a.cu csrc/a.cu"),
        (["setup.py"], "setup.py"),
        (["**/setup.py"], "setup.py csrc2/setup.py"),
        (["csrc?/*"], "csrc2/setup.py"),
        ([".", "!csrc*"], "a.cu setup.py"),
    ],
)
def test_globs(patterns, chosen):
    paths = ["a.cu", "setup.py", "csrc/a.cu", "csrc/doc/a.md", "csrc2/setup.py"]
    assert [path for path in paths if is_chosen(path, patterns)] == chosen.split()
