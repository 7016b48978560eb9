"""The way back for a small output folder, and the JSON that the agent reads and writes."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.agent import parcel
from orchestrator.agent.plugin.hwmatrix_pytest import quick_json
from orchestrator.backends.docker.runtime.output import Output

files = st.dictionaries(st.binary(min_size=1).map(os.fsdecode), st.binary())
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


class Container:
    def get(self, path):
        raise LookupError("the engine was asked")


@given(files, st.data())
def test_a_parcel_is_read_whole_or_not_at_all(sent, data):
    line = parcel.encode(sent).removeprefix(parcel.MARK)
    assert parcel.decode(line) == sent
    start = data.draw(st.integers(0, len(line) - 1))
    assert parcel.decode(line[:start]) is None
    assert parcel.decode(line[:start] + line[start + 2 :]) is None


def test_a_parcel_stays_out_of_the_log_and_inside_its_folder(tmp_path):
    log, out = [], tmp_path / "out"
    output = Output(log.append, out)
    names = ["a/b", "../up", str(tmp_path / "absolute"), "", ".", "nul\0"]
    line = parcel.encode(dict.fromkeys(names, b"content"))
    for frame in (b"a warning\n", line[:30], line[30:]):
        output.hear(frame)
    output.bring_back(Container())
    assert log == [b"a warning\n"]
    assert {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == {out / "a/b": "content"}


@pytest.mark.parametrize("kept", [slice(None, -3), slice(20, None)])
def test_a_cut_parcel_stays_out_of_the_log_and_the_engine_is_asked_instead(tmp_path, kept):
    output = Output(pytest.fail, tmp_path)
    output.hear(parcel.encode({"a": b"content"})[kept])
    with pytest.raises(LookupError):
        output.bring_back(Container())


@given(values)
def test_quick_json_is_json(value):
    assert quick_json.dumps(value) == json.dumps(value)
    assert quick_json.loads(json.dumps(value, ensure_ascii=False)) == value
