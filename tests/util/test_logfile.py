import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.results.rates import wilson_interval
from orchestrator.util.logfile import LogFile
from orchestrator.util.secrets import Secrets
from orchestrator.util.text import printable


@given(st.lists(st.sampled_from([b"abab", b"ab", b"a", b"c", b"ababc", b"\n"]), max_size=12), st.integers(1, 6))
def test_how_output_is_cut_into_chunks_does_not_change_the_log(tmp_path_factory, pieces, size):
    secrets = Secrets()
    secrets.add("abab")
    secrets.add("ababcab")
    text, path = b"".join(pieces), tmp_path_factory.mktemp("log") / "log"
    with LogFile(path, secrets) as log:
        for start in range(0, len(text), size):
            log.write(text[start : start + size])
    assert path.read_bytes() == secrets.mask(text)
    assert b"abab" not in path.read_bytes()


@pytest.mark.parametrize(
    "shown", ['p"<w>/d\nline two', 'p\\"<w>/d', "p&quot;&lt;w&gt;/d", "p%22%3Cw%3E%2Fd", "line two"]
)
def test_a_secret_is_masked_however_it_is_spelt(shown):
    secrets = Secrets()
    secrets.add('p"<w>/d\nline two')
    assert secrets.mask_text(f"[{shown}]") == "[***]"


def test_the_ends_of_a_secret_that_pytest_abridged_are_masked():
    secrets = Secrets()
    secrets.add("s3cret-abcdefghijklmnopqrstuvwxyz")
    assert secrets.mask_text("assert 's3cret-abcde...nopqrstuvwxyz' == 'x'...") == "assert '***...***' == 'x'..."
    assert secrets.mask_text("s3cret-abc\n[...]\nrstuvwxyz") == "***\n[...]\n***"


@given(st.lists(st.binary(max_size=40), max_size=20), st.binary(max_size=8))
def test_a_long_log_keeps_its_head_and_its_tail(tmp_path_factory, chunks, last):
    path, text = tmp_path_factory.mktemp("log") / "log", b"".join(chunks) + last
    with LogFile(path, Secrets(), kept=50) as log:
        for chunk in chunks:
            log.write(chunk)
        log.mark()
        log.write(last)
        assert log.tail() == last.decode(errors="replace")
    cut = b"%s\n[hwmatrix: %d bytes left out]\n%s" % (text[:50], len(text) - 100, text[-50:])
    assert path.read_bytes() == (cut if len(text) > 100 else text)


def test_a_full_disk_is_raised_when_the_log_is_closed(tmp_path):
    (tmp_path / "log").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space left"), LogFile(tmp_path / "log", Secrets()) as log:
        log.write(b"text")


@pytest.mark.parametrize(("failures", "runs", "bounds"), [(0, 10, (0, 0.2775)), (5, 10, (0.2366, 0.7634))])
def test_the_interval_of_a_failure_rate(failures, runs, bounds):
    assert wilson_interval(failures, runs) == pytest.approx(bounds, abs=1e-4)


@given(
    st.lists(
        st.sampled_from(["", "", "\x1b[1;31m", "\x1b[m\x1b[K", "\x1b(B", "\x1b]8;;x\x1b\\"]), min_size=9, max_size=9
    ),
    st.integers(1, 40),
)
def test_a_secret_is_masked_however_it_is_coloured_and_cut(tmp_path_factory, colours, size):
    secrets = Secrets()
    secrets.add("hf_token9")
    coloured = "".join(colour + letter for colour, letter in zip(colours, "hf_token9", strict=True))
    text, path = f"a hf {coloured}\x1b[0m b\n".encode(), tmp_path_factory.mktemp("log") / "log"
    with LogFile(path, secrets) as log:
        for start in range(0, len(text), size):
            log.write(text[start : start + size])
    assert printable(path.read_text()) == "a hf *** b\n"


def test_colours_and_switches_are_left_alone():
    secrets = Secrets()
    secrets.add("hf_token9")
    secrets.add("True")
    assert secrets.mask(b"\x1b[31mTrue hf_token9\x1b[0m") == b"\x1b[31mTrue ***\x1b[0m"
