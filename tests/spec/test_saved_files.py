"""Matrix files, recipes and inventories as people save and type them, and the limits on them."""

import json
import os

import pytest
from support.matrices import ids, load, mistakes

from orchestrator.backends.docker.building.dockerfile.reading import Dockerfile
from orchestrator.errors import InputError, NotBuilt
from orchestrator.hardware.catalog import load_catalog
from orchestrator.hardware.discovery.inventory import read_inventory
from orchestrator.packages.requirements import Requirements
from orchestrator.plan.cell import Source
from orchestrator.project import open_project
from orchestrator.source.snapshot import list_source

FILES = {
    "matrix.yml": "matrix:\n  Torch: 2.13.0\n  hardware: [A100, Lab]\n"
    "suites:\n  café:\n    run: x\n    exclusive: Yes\n"
    "hardware:\n  Lab: {like: RTX4090}\n  A100: {features: fp4}\n",
    "images/pytorch.yml": "# déjà vu\npackage: our-torch\naliases: torch\n",
    "inventory.yaml": "gpus:\n  - id: GPU-1\n    hardware: A100\n",
}
WAYS = {
    "clean": lambda text: text.encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16 and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "dashes and trailing spaces": lambda text: f"---\n{text}".replace("\n", "  \n").encode(),
}


@pytest.mark.parametrize("way", WAYS)
def test_saved_files_read_like_clean_ones(tmp_path, way):
    (tmp_path / "images").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_bytes(WAYS[way](text))
    project = open_project(tmp_path)
    first, second = project.select().cells
    assert first.axes == {"pytorch": "2.13.0", "hardware": "a100", "suite": "café"}
    assert (first.settings.exclusive, first.facts["feature"], second.facts["cc"]) == (True, ("fp4",), ("8.9",))
    assert first.builds[0].package == "our-torch"
    assert read_inventory(tmp_path / "inventory.yaml", load_catalog(), remote=True).gpus[0].hardware == "a100"


def test_two_files_for_one_recipe(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("lib.yaml", "Lib.yml"):
        (tmp_path / "images" / name).write_text("package: lib")
    with pytest.raises(InputError, match="also the recipe 'lib'; keep one"):
        load(tmp_path, "matrix: {lib: 1.0}")


def profiles(count, form):
    return "profiles:\n  p0: unit\n" + "".join(f"  p{n + 1}: {form.format(f'p{n}')}\n" for n in range(count))


def rows_by_suites(rows, suites):
    matrix = {"include": [{"n": n} for n in range(rows)]}
    return json.dumps({"matrix": matrix, "suites": {f"s{n}": "x" for n in range(suites)}})


NAMED = {
    "Markdown fence": (1, "```yaml\nmatrix: {a: 1}\n```"),
    "line's no-break space": (1, "backend:\xa0venv\nmatrix: {a: 1}"),
    "retype its no-break space": (2, "defaults:\n\xa0\xa0timeout: 5"),
    "belongs under 'matrix'": (2, "matrix: {a: 1}\nexclude: [a = 1]"),
    "belongs under 'defaults' or 'suites' or 'rules'": (1, "timeout: 5"),
    "unexpected '≥'": (1, "rules: [{when: cc ≥ 8.0, skip: x}]"),
    "straight quotes": (1, "rules: [{when: hardware = “a100”, skip: x}]"),
    "write 'and' in lower case": (1, "rules: [{when: cc > 7 AND cc < 9, skip: x}]"),
    "write 'feature = bf16'": (1, "profiles: {p: bf16}"),
    "(once filled in for a100-n_x-unit)": (2, "matrix: {hardware: a100, n: [1, x]}\ndefaults: {gpus: '{{n}}'}"),
    "its axis cannot be null": (1, "matrix: {framework: [jax], jax: [0.9.2, null]}"),
    "has no name": (1, "suites: {'': pytest}"),
    "'p6' is built from more than the limit of 100": (8, profiles(60, "{0} or {0}")),
    "'p11' is built from more than the limit": (13, profiles(2000, "{0}")),
    "`like` leads through more than the limit": (
        103,
        "hardware:\n  h0: {like: a100}\n" + "".join(f"  h{n + 1}: {{like: h{n}}}\n" for n in range(101)),
    ),
    "600,000 combinations, and the limit is 500,000": (1, rows_by_suites(1000, 600)),
}


@pytest.mark.parametrize("words", NAMED)
def test_the_cause_is_named(tmp_path, words):
    line, text = NAMED[words]
    [(found_line, message)] = mistakes(tmp_path, text)
    assert (found_line, words in message) == (line, True), message


def test_a_cover_that_is_too_much_work(tmp_path):
    with pytest.raises(InputError, match="ask for a lower number"):
        ids(
            tmp_path,
            "matrix: "
            + json.dumps({f"o{n}": [1, 2] for n in range(4)} | dict.fromkeys("abcdefghijklmnopqrstuvwxyz", 1)),
            cover=15,
        )


def test_too_much_source(tmp_path):
    for name, size in (("test.py", 1), ("weights.bin", 11 << 30)):
        (tmp_path / name).touch()
        os.truncate(tmp_path / name, size)  # Sparse, so it takes no room.
    with pytest.raises(NotBuilt, match=r"limit is 10 GB.*weights\.bin \(11,264 MB\).*source\.exclude"):
        list_source(tmp_path, Source())
    assert list_source(tmp_path, Source(exclude=("*.bin",))) == {"test.py"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "pins.txt").write_bytes("six==1.16.0 \\\r\n; os_name == 'posix'\r\ntoy  # déjà\r\n".encode(encoding))
    assert Requirements(["-r pins.txt"], tmp_path).wanted == ["six==1.16.0  ; os_name == 'posix'", "toy"]


def test_a_dockerfile_with_a_byte_order_mark(tmp_path):
    (tmp_path / "Dockerfile").write_bytes("FROM debian:12\r\n".encode("utf-8-sig"))
    assert Dockerfile(tmp_path / "Dockerfile", tmp_path, {}).parents == ["debian:12"]
