"""A cell's log is whole, once, whatever the engine does with its own."""

from itertools import zip_longest

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.faulty_engine import faulty_engine
from support.runs import write_matrix

from orchestrator.backends.docker.runtime.streams import STDERR, STDOUT, Relay

LINES = 40_000
#: The pause lets a cut fall while the cell runs. The log ends with no newline.
NOISY = rf"printf 'not UTF-8: \377\n'; seq {LINES}; sleep 1; seq {LINES}; printf 'the error'; exit 4"
WHOLE = [*map(str, range(1, LINES + 1))] * 2 + ["the error"]
REPLACEMENT = "\N{REPLACEMENT CHARACTER}".encode()


@pytest.fixture(params=["docker", "podman"])
def noisy(request):
    project = request.getfixturevalue(f"{request.param}_project")
    write_matrix(project, {"unit": NOISY}, backend="docker", retry={"attempts": 1})
    project.hwmatrix("images", "build")
    return project


def rotate_by_default(host_config):
    """As `log-opts` in daemon.json do: they fill in what a container leaves open."""
    log = host_config.setdefault("LogConfig", {"Type": "json-file"})
    log["Config"] = {"max-size": "64k"} | (log.get("Config") or {})


def rotate_regardless(host_config):
    host_config["LogConfig"] = {"Type": "json-file", "Config": {"max-size": "64k"}}


def cut_the_attachment(kind):
    return "cut-later" if kind == "POST /containers/attach" else None


def lines_after_the_first(project, cell):
    return (project.out / cell["attempts"][-1]["log"]).read_text(errors="replace").splitlines()[1:]


def first_difference(lines, expected):
    """In CI, pytest would print every line of both."""
    return next(
        ((number, *pair) for number, pair in enumerate(zip_longest(lines, expected)) if len(set(pair)) > 1), None
    )


@pytest.mark.parametrize(
    ("faults", "rotate"), [(lambda kind: None, rotate_regardless), (cut_the_attachment, rotate_by_default)]
)
def test_the_log_is_whole_once(noisy, faults, rotate):
    with faulty_engine(noisy, faults, edit=rotate):
        (cell,) = noisy.run(code=1).values()
    assert cell["attempts"][0]["exit_code"] == 4
    assert first_difference(lines_after_the_first(noisy, cell), WHOLE) is None


def test_output_that_is_gone_for_good_is_the_engines_fault(noisy):
    with faulty_engine(noisy, cut_the_attachment, edit=rotate_regardless):
        (cell,) = noisy.run(code=3).values()
    assert (cell["status"], cell["cause"]) == ("error", "engine")
    assert "no longer holds all of the output" in cell["reason"]


def in_frames(data, size):
    return [(STDOUT, data[start : start + size]) for start in range(0, len(data), size)]


@given(st.text("ab \n\r\x1bé").map(str.encode), st.integers(0, 30), st.integers(1, 9))
def test_a_cut_at_any_byte_is_mended(output, cut, size):
    out, errors = [], []
    relay = Relay(out.append, errors.append)
    relay.pass_on([(STDERR, b"early"), *in_frames(output[:cut], 4)])
    for _ in range(2):
        assert relay.catch_up([*in_frames(output, size), (STDERR, b"early, late")])
    assert (b"".join(out), b"".join(errors)) == (output, b"early, late")


def as_docker_logs(entry):
    """One item for each byte, since each that is not UTF-8 is replaced by itself."""
    for character in entry.decode(errors="surrogateescape"):
        is_text = not "\udc80" <= character <= "\udcff"
        yield from [bytes([byte]) for byte in character.encode()] if is_text else [REPLACEMENT]


@given(st.lists(st.sampled_from([b"a", b"\n", b"\xff", b"\xbd", "█".encode()])).map(b"".join), st.integers(1, 9))
def test_a_cut_is_mended_from_a_log_that_replaces_bytes(output, size):
    """Docker ends a long entry even within a character, which is then replaced too."""
    entries = [list(as_docker_logs(entry)) for _, entry in in_frames(output, size)]
    logged = [item for entry in entries for item in entry]
    for cut in range(len(output) + 1):
        out = []
        relay = Relay(out.append, out.append)
        relay.pass_on(in_frames(output[:cut], 4))
        for _ in range(2):
            assert relay.catch_up([(STDOUT, b"".join(entry)) for entry in entries])
        assert b"".join(out) == output[:cut] + b"".join(logged[cut:])


@pytest.mark.parametrize(
    ("written", "logged"), [(b"\xff", REPLACEMENT), (b"\xff", b"\xff"), (REPLACEMENT, REPLACEMENT)]
)
def test_a_line_that_ends_in_a_replaced_byte_is_not_repeated(written, logged):
    out = []
    relay = Relay(out.append, out.append)
    relay.pass_on([(STDOUT, b"odd: %s\n" % written)])
    assert relay.catch_up([(STDOUT, b"odd: %s\n" % logged), (STDOUT, b"\n"), (STDOUT, b"1\n")])
    assert b"".join(out) == b"odd: %s\n\n1\n" % written


@pytest.mark.parametrize("rotated", [b"", b"3\n", b"2\n3\n4\n5\n"])
def test_nothing_is_taken_from_a_log_that_lost_its_start(rotated):
    out = []
    relay = Relay(out.append, out.append)
    relay.pass_on([(STDOUT, b"1\n2\n")])
    assert not relay.catch_up(in_frames(rotated, 2))
    assert out == [b"1\n2\n"]


def test_an_attachment_that_ended_early_is_told_by_the_logs_end():
    relay = Relay(print, print)
    relay.pass_on([(STDOUT, b"1\n2\n"), (STDERR, b"folder")])
    assert relay.ends_with([(STDOUT, b"2\n"), (STDERR, b"folder\n")])
    assert not relay.ends_with([(STDOUT, b"2\n3\n"), (STDERR, b"folder\n")])
