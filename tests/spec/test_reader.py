from datetime import date
from typing import Annotated, Any, Literal

import pytest
from msgspec import Meta, Struct

from orchestrator.errors import InputError, Place
from orchestrator.spec.reader import read_yaml
from orchestrator.spec.units import parse_duration, parse_size


class Item(Struct, kw_only=True):
    name: str
    count: Annotated[int, Meta(ge=1)] = 1
    on: bool = False
    kind: Literal["red", "green"] | None = None
    day: date | None = None
    tags: tuple[str, ...] = ()
    env: dict[str, str | None] = {}
    free: Any = None
    place: Place | None = None


@pytest.fixture
def read(tmp_path):
    def read(content, kind=Item):
        (tmp_path / "f.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_yaml(tmp_path / "f.yaml", kind)

    return read


def test_scalars_are_text_until_their_type_says_otherwise(read):
    item = read("name: 3.10\ncount: 2\non: Yes\nday: 2027-03-31\ntags: no\nenv: {A: null, B: 'null', C: 010}")
    assert (item.name, item.count, item.on, item.day, item.tags) == ("3.10", 2, True, date(2027, 3, 31), ("no",))
    assert item.env == {"A": None, "B": "null", "C": "010"}


def test_untyped_values_are_ordinary_yaml_without_base_60(read):
    assert read("name: a\nfree: {n: 1, b: true, user: 1000:10}").free == {"n": 1, "b": True, "user": "1000:10"}


def test_merge_keys_yield_to_own_keys_and_earlier_sources(read):
    item = read("x-a: &a {name: a, count: 2}\nx-b: &b {count: 3, on: true}\n<<: [*a, *b]\nname: own")
    assert (item.name, item.count, item.on) == ("own", 2, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(read, encoding):
    items = read("---\r\n- name: a  \r\n- name: café\r\n".encode(encoding), tuple[Item, ...])
    assert [(item.name, item.place.line) for item in items] == [("a", 2), ("café", 3)]


def test_all_mistakes_come_at_once(read):
    with pytest.raises(InputError) as caught:
        read("name: a\ncuont: 2\nkind: gren\ncount: 0\nname: b\nday: soon\n")
    assert [(problem.place.line, problem.message) for problem in caught.value.problems] == [
        (2, "unknown key 'cuont'; did you mean 'count'?"),
        (3, "'kind' cannot be 'gren'; did you mean 'green'?"),
        (4, "'count' must be at least 1, not 0"),
        (5, "duplicate key 'name', first on line 1"),
        (6, "'day' takes a date such as 2027-03-31, not 'soon'"),
    ]


BOMB = "x-0: &a0 [a, a]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
CHAIN = "x-0: &a0 [a]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))
REFUSED = {
    "1: the file is empty": "# nothing\n",
    "1: the file lacks the key 'name'": "count: 1",
    "1: the file takes a mapping, not a list": "- a",
    "2: this line is indented with a tab": "env:\n\tA: b",
    "2: .*no-break space": "name: a\ncount:\xa01\non: true",
    "2: a second YAML document": "name: a\n---\nname: b",
    "2: is not text.*UTF-8": b"count: 1\nname: caf\xe9 x\n",
    "1: 'name' takes text, not a mapping.*quotes": "name: {{x}}",
    "1: not valid YAML.*quotes": "tags: [a=={{x}}]",
    "1: not valid YAML: mapping values.*quotes": "name: echo a: b",
    "1: YAML reads '!' as a tag": "name: ! grep x",
    "1: .*quotes": "tags: [*bf16*]",
    "splits 'numpy>=1,<2'": "name: a\ntags: [numpy>=1, <2]",
    "splits 'pytest -k a,b'": "name: a\ntags: [pytest -k a,b]",
    "splits '0,1'": "name: a\nenv: {DEVICES: 0,1}",
    "names no anchor": "free: &a [*a]",
    "limit of 250,000 values": BOMB,
    "1: .*limit of 32,000,000 characters": f"free: [&a {'x' * 100_000}{', *a' * 320}]",
    "limit of 100 levels": "free: " + "[" * 100_000,
    "deeper than the limit": CHAIN,
    "limit of 2 MB": "#" * (3 << 20),
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_cause_is_named(read, message):
    with pytest.raises(InputError, match=message):
        read(REFUSED[message])


def test_units():
    assert [parse_size(text) for text in ("100", "2k", "1.5G", "64 MiB")] == [100, 2048, 3 << 29, 64 << 20]
    assert [parse_duration(text) for text in ("90", "0.5s", "20m", "1h30m")] == [90, 0.5, 1200, 5400]


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
@pytest.mark.parametrize("text", ["", "0", "-1", "nan", "1e9", "5 parsecs", "10ms"])
def test_bad_units(parse, text):
    with pytest.raises(ValueError, match="such as"):
        parse(text)
