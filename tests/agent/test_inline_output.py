"""The way back for a small output folder."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.agent import inline_output
from orchestrator.backends.docker.runtime.output import Output

files = st.dictionaries(st.binary(min_size=1).map(os.fsdecode), st.binary())


class Container:
    def get(self, path):
        raise LookupError("the engine was asked")


@given(files, st.data())
def test_inline_output_is_read_whole_or_not_at_all(sent, data):
    line = inline_output.encode(sent).removeprefix(inline_output.MARK)
    assert inline_output.decode(line) == sent
    start = data.draw(st.integers(0, len(line) - 1))
    assert inline_output.decode(line[:start]) is None
    assert inline_output.decode(line[:start] + line[start + 2 :]) is None


def test_inline_output_stays_out_of_the_log_and_inside_its_folder(tmp_path):
    log, out = [], tmp_path / "out"
    output = Output(log.append, out)
    names = ["a/b", "../up", str(tmp_path / "absolute"), "", ".", "nul\0"]
    line = inline_output.encode(dict.fromkeys(names, b"content"))
    for frame in (b"a warning\n", line[:30], line[30:]):
        output.hear(frame)
    output.bring_back(Container())
    assert log == [b"a warning\n"]
    assert {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == {out / "a/b": "content"}


@pytest.mark.parametrize("kept", [slice(None, -3), slice(20, None)])
def test_cut_inline_output_stays_out_of_the_log_and_the_engine_is_asked_instead(tmp_path, kept):
    output = Output(pytest.fail, tmp_path)
    output.hear(inline_output.encode({"a": b"content"})[kept])
    with pytest.raises(LookupError):
        output.bring_back(Container())
