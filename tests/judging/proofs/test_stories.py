"""Exit 0 comes only if everything asked for passed on the newest source, and an honest pass gets it."""

import os
from random import Random

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from support.stories.chunks import tell_of_chunks
from support.stories.jobs import keep_off_the_disk
from support.stories.story import Story, tell

from orchestrator.attempts import attempt
from orchestrator.causes import reader
from orchestrator.judging import conclusion, ranks
from orchestrator.results import chunks
from orchestrator.results.identity import Runs

STORIES = int(os.environ.get("STORIES", 600))
CHOICES = st.randoms(use_true_random=False)


class Stories(RuleBasedStateMachine):
    @initialize(random=CHOICES)
    def begin(self, random):
        self.story = Story(random)

    @rule(random=CHOICES)
    def run(self, random):
        self.story.run(random)

    @rule(random=CHOICES)
    def run_shards(self, random):
        self.story.run_shards(random)

    @rule(random=CHOICES)
    def edit(self, random):
        self.story.edit(random)

    @rule(random=CHOICES)
    def merge(self, random):
        self.story.merge(random)


def test_stories_that_hypothesis_draws(monkeypatch):
    keep_off_the_disk(monkeypatch)
    run_state_machine_as_test(Stories, settings=settings(max_examples=80, stateful_step_count=10))


def test_stories_from_plain_seeds(monkeypatch):
    """They cost a fraction of those that Hypothesis draws, so that very many can be told."""
    keep_off_the_disk(monkeypatch)
    for seed in range(STORIES):
        tell(Random(seed))


@pytest.mark.parametrize("seed", [53903, 71317, 97124])
def test_a_rerun_must_answer_a_failed_test_that_a_failing_retry_skipped(monkeypatch, seed):
    keep_off_the_disk(monkeypatch)
    tell(Random(seed))


@pytest.mark.parametrize(
    "changes",
    [
        [(ranks, "_as_one", lambda views: views[0])],
        [(reader._Reader, "programs", lambda *words, **options: [])],
        [(conclusion, "with_unanswered_failures", lambda records: records[-1])],
        [(attempt, "wrong_when_built", lambda *words: None), (attempt, "wrong_when_run", lambda *words: None)],
        [(Runs, "narrowing", lambda runs, result: ())],
        [(Runs, "is_on_newest_source", lambda runs, result: True)],
    ],
    ids=["one-rank-counts", "last-program-counts", "last-attempt-counts", "any-version", "any-rerun", "any-commit"],
)
def test_the_model_finds_a_fault_that_is_put_back(monkeypatch, changes):
    keep_off_the_disk(monkeypatch)
    for change in changes:
        monkeypatch.setattr(*change)
    with pytest.raises(AssertionError, match=r"^false green|^a real failure was retried"):
        tell_until_one_is_green_or_retried_wrongly()


def test_stories_of_chunks_from_plain_seeds(monkeypatch):
    keep_off_the_disk(monkeypatch)
    for seed in range(STORIES):
        tell_of_chunks(Random(seed))


@pytest.mark.parametrize("check", ["_gap", "_missing_proofs"])
def test_the_model_finds_a_check_of_chunks_that_is_taken_out(monkeypatch, check):
    keep_off_the_disk(monkeypatch)
    monkeypatch.setattr(chunks, check, lambda results: None if check == "_gap" else iter(()))
    with pytest.raises(AssertionError, match=r"^false green"):
        tell_until_one_is_green_or_retried_wrongly(tell_of_chunks)


def tell_until_one_is_green_or_retried_wrongly(tell=tell):
    for seed in range(2000):
        try:
            tell(Random(seed))
        except AssertionError as error:
            if not str(error).startswith(("false red", "a passing failure was not retried")):
                raise
