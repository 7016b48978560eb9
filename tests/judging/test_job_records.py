import json

import pytest

from orchestrator.agent.plugin.hwmatrix_pytest.patterns import matches
from orchestrator.judging.job_records import JobRecords, artifacts, read_records


@pytest.mark.parametrize(
    ("pattern", "test_id", "expected"),
    [
        ("a.py::test_b", "a.py::test_b", True),
        ("a.py::test_b", "a.py::test_b[x-[1]]", True),
        ("a.py::test_b", "a.py::test_b2", False),
        ("a.py::test_b[12]", "a.py::test_b[12]", True),
        ("a.py::test_b[12]", "a.py::test_b1", False),
        ("a.py::test_?", "aXpy::test_b", False),
        ("*bf16*", "d/a.py::test_b[bf16]", True),
        ("*::test_b", "d[1]/a.py::test_b[2]", True),
        ("*::test_b", "a.py::test_b[u@h]@group", True),
        ("test_b", "a.py::test_b", False),
    ],
)
def test_patterns(pattern, test_id, expected):
    assert matches(pattern, test_id) is expected


EVENTS = [
    {"event": "session", "rank": 0},
    {"event": "test", "id": "a.py::t", "key": "k", "collected": True},
    {"event": "start", "id": "a.py::t"},
    {"event": "report", "id": "a.py::t", "outcome": "failed", "message": "OSError: \udcff"},
    {"event": "finish", "id": "a.py::t"},
    {"event": "end", "exit_status": 1},
]
JOURNAL = "".join(json.dumps(event) + "\n" for event in EVENTS)


def with_journal(out, text):
    (out / ".hwmatrix").mkdir(exist_ok=True)
    (out / ".hwmatrix/session-0.jsonl").write_text(text)
    return read_records(out)


def test_a_journal_cut_anywhere_never_reads_as_a_pass(tmp_path):
    seen = [with_journal(tmp_path, JOURNAL[:length]) for length in range(len(JOURNAL) + 1)]
    assert {test.outcome for each in seen for test in each.tests} == {"not-run", "running", "failed"}
    assert not any(each.problems for each in seen)
    assert seen[-1].tests[0].message == "OSError: ?"


@pytest.mark.parametrize("line", ["nonsense", "[]", '{"event": "test", "rule": -1}', "[" * 100_000], ids=len)
def test_a_damaged_line_is_a_problem(tmp_path, line):
    assert "damaged" in with_journal(tmp_path, f"{JOURNAL}{line}\n").problems[0]


def test_links_and_other_xml_are_not_reports(tmp_path):
    out = tmp_path / "out"
    assert read_records(out) == JobRecords()
    out.mkdir()
    (tmp_path / "r.xml").write_text('<testsuite><testcase name="a"/></testsuite>')
    (out / "link.xml").symlink_to(tmp_path / "r.xml")
    (out / "coverage.xml").write_text("<coverage><testcase name='a'/>")
    assert read_records(out) == JobRecords()
    assert artifacts(out) == [out / "coverage.xml"]


@pytest.mark.parametrize(
    ("case", "outcome", "message"),
    [
        ('status="run" time="nan">', "passed", ""),
        ('><failure message="1 != 2" type="AssertionError">trace</failure>', "failed", "AssertionError: 1 != 2"),
        ("><error>boom</error>", "failed", "boom"),
        ('status="fail"><failure message="Failed"/><system-out>why</system-out>', "failed", "Failed: why"),
        ('status="notrun" result="suppressed">', "skipped", "disabled"),
        ('status="notrun"><skipped message="SKIP_RETURN_CODE=77"/>', "skipped", "SKIP_RETURN_CODE=77"),
        ('status="notrun"><skipped message="Unable to find executable"/>', "failed", "Unable to find executable"),
        ('status="run" result="skipped">', "skipped", ""),
        ('status="Error">', "failed", "failed"),
        ('><skipped type="pytest.xfail" message="known"/>', "xfailed", "known"),
    ],
)
def test_junit_cases(tmp_path, case, outcome, message):
    (tmp_path / "r.xml").write_text(f'<testsuite><testcase classname="A" name="b" {case}</testcase></testsuite>')
    assert [(t.id, t.outcome, t.message, t.seconds) for t in read_records(tmp_path).tests] == [
        ("A.b", outcome, message, 0)
    ]


@pytest.mark.parametrize(
    "text",
    ["", '<?xml version="1.0"?>\n', "<tests", "<testsuite><testcase", '<!DOCTYPE t [<!ENTITY a "b">]><testsuite/>'],
)
def test_unreadable_junit_is_a_problem(tmp_path, text):
    (tmp_path / "r.xml").write_text(text)
    assert read_records(tmp_path).problems[0].startswith("r.xml is not readable JUnit XML")


def test_a_failure_that_only_the_xml_knows_of_is_kept(tmp_path):
    failed = '<testcase classname="a" name="t"><failure/></testcase>'
    (tmp_path / "r.xml").write_text(f"<testsuite>{failed}</testsuite>")
    assert [test.outcome for test in with_journal(tmp_path, JOURNAL).tests] == ["failed"]
    passed = JOURNAL.replace('"failed"', '"passed"')
    assert [test.outcome for test in with_journal(tmp_path, passed).tests] == ["passed", "failed"]


def test_a_python_traceback_says_more_than_a_runners_stock_message(tmp_path):
    text = 'Traceback (most recent call last):\n  File "a.py", line 2, in t\n    f()\nOSError: two\nlines'
    case = f'<testcase name="t"><error message="test failure">{text}</error></testcase>'
    (tmp_path / "nose2.xml").write_text(f"<testsuite>{case}</testsuite>")
    assert [test.message for test in read_records(tmp_path).tests] == ["OSError: two\nlines"]


@pytest.mark.parametrize(
    ("declared", "saved"), [("UTF-8", "utf-16"), ("UTF-8", "utf-16-be"), ("utf-16", "utf-8"), ("UTF-8", "utf-8-sig")]
)
def test_junit_is_read_however_it_was_saved(tmp_path, declared, saved):
    text = f'<?xml version="1.0" encoding="{declared}"?><testsuite><testcase name="é"><failure/></testcase></testsuite>'
    (tmp_path / "r.xml").write_text(text, encoding=saved)
    assert [(test.id, test.outcome) for test in read_records(tmp_path).tests] == [("é", "failed")]


def test_every_failure_of_a_case_is_kept(tmp_path):
    case = '<testcase name="a"><error message="one"/><failure message="two"/></testcase>'
    (tmp_path / "r.xml").write_text(f"\n<testsuite>{case}</testsuite>")
    assert [failure.message for failure in read_records(tmp_path).tests[0].failures] == ["one", "two"]
