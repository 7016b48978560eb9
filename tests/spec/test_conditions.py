from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.spec.conditions import And, Not, Or, Term, conjuncts, parse_condition
from orchestrator.spec.versions import compare, sort_key

FACTS = {
    "v": ("2.1.2",),
    "ten": ("2.10",),
    "new": ("latest",),
    "own": ("preinstalled",),
    "framework": ("jax", "pytorch"),
    "tier": ("L10",),
    "gpus": ("0.25",),
    "firmware": ("1.2",),
    "flags": ("-O2 -g",),
    "pip.ml-dtypes": ("0.5.1",),
}
TRUE = [
    *("v = 2.1", "v<=2.1", "v == 1,2", "v > 2.1.1", "ten > 2.9", "new > 999", "own = preinstalled", "not cc >= 8"),
    *("framework = jax framework = pytorch", "framework != mxnet,paddle", "tier > L2", "gpus < 0.3", "gpus < all"),
    *('flags = "-O2 -g"', "v = 2 or v = 1 and v = 3", "not v = 1 and v = 2", "pip.ML_dtypes >= 0.5"),
]
FALSE = [
    *("v > 2.1", "v != 2.1", "ten = 2.1", "ten <= 2.1", "own > 1", "own < 1", "cc != 8.0", "cc < 8.0", "gpus = 0"),
    *("framework != jax", "firmware = 1", "(v = 2 or v = 1) and v = 3", "not (v = 1 or v = 2)", "tier = L1"),
]


@pytest.mark.parametrize("text", TRUE + FALSE)
def test_meaning(text):
    assert parse_condition(text).holds(FACTS) is (text in TRUE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a term"),
        ("a =", "expected a value after '='"),
        ("(a = 1", r"expected '\)'"),
        ("a = 1 && b = 2", "the words and, or and not"),
        ("a = 1 or", "found nothing"),
        ("a100", "needs a name"),
        ("gfx > gfx90a", "only = and !="),
        ("a < 1,2", "one value"),
        ("a = 'x", "never closed"),
        ("not " * 5000 + "a = 1", "nested"),
    ],
    ids=range(10),
)
def test_mistakes(text, message):
    with pytest.raises(ValueError, match=message):
        parse_condition(text)


def test_versions():
    ordered = ["preinstalled", "1.7.0rc1", "1.7.0", "1.7.0.post2", "1.9", "1.10", "latest", "nightly"]
    assert sorted(ordered[1::2] + ordered[::2], key=sort_key) == ordered
    assert compare("1.7.0.post2", "1.7.0") == compare("2.1.0+cpu", "2.1.0") == compare("2.1", "2.1.0") == 0
    assert compare("1.7.0", "1.7.0.post2") == -1
    assert compare("main", "1") is None


VALUES = st.sampled_from(["1", "1.2", "2", "", "or", "x y"])
TERMS = st.builds(Term, st.sampled_from("abc"), st.sampled_from(["=", "!=", "<", ">="]), st.tuples(VALUES))
CONDITIONS = st.recursive(
    TERMS,
    lambda part: st.builds(Not, part) | st.builds(And, st.tuples(part, part)) | st.builds(Or, st.tuples(part, part)),
    max_leaves=6,
)


@given(CONDITIONS, st.dictionaries(st.sampled_from("abc"), st.tuples(VALUES)))
def test_printing_splitting_and_deciding_in_two_steps_keep_the_meaning(condition, facts):
    expected = condition.holds(facts)
    assert parse_condition(str(condition)).holds(facts) is expected
    assert all(part.holds(facts) for part in conjuncts(condition)) is expected
    rest = condition.given({name: value for name, value in facts.items() if name != "c"}, {"c"})
    assert (rest if isinstance(rest, bool) else rest.holds(facts)) is expected


@given(st.lists(st.sampled_from([*"()=<!,'\" a1", "not ", " or ", " and ", "a=1"]) | st.text(max_size=2)).map("".join))
def test_any_text_parses_or_is_refused(text):
    with suppress(ValueError):
        assert parse_condition(text).holds(FACTS) in (True, False)
