"""A pytest that could not load the plugin, as under tox, leaves nothing but its output."""

import re

_HEADINGS = ("= test session starts =", "= FAILURES =", "= ERRORS =", "= short test summary info =")
_COLOUR = r"\x1b\[[0-9;]*m"
_COUNT = r"\d+ [a-z ]{1,20}"
_BAD = r"\b[1-9]\d* (?:failed|errors?)\b|no tests ran"
_SUMMARY = rf"(?m)^(?:=+ )?((?:{_COUNT}, ){{0,18}}(?:{_COUNT}|no tests ran)) in \d+\.\d+ ?s"


def failed_pytest_summary(output: str) -> str | None:
    """Such as "1 failed, 2 passed". Other programs print counts too, so one of pytest's headings must be there."""
    if not any(heading in output for heading in _HEADINGS):
        return None
    # Only the last counts, since tests may run pytest themselves and expect it to fail.
    last = "".join(re.findall(_SUMMARY, re.sub(_COLOUR, "", output))[-1:])
    return last if re.search(_BAD, last) else None
