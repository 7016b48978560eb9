"""Folds the chunks of a split cell into one result, which is green only if each test ran in exactly one of them."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from orchestrator.results.combine import TestKey, badness, by_key, deciding
from orchestrator.results.record import FAILING, Attempt, CellResult, Share, Tally, TestResult
from orchestrator.util.text import abbreviated_list


def fold_chunks(chunks: Sequence[CellResult]) -> CellResult:
    """For results of different chunks of one count, in a run or in a merge."""
    chunks = sorted(chunks, key=_index)
    worst = deciding(chunks)
    # The worst goes last, where reports look for the evidence.
    in_order = [*(chunk for chunk in chunks if chunk is not worst), worst]
    cell = replace(
        worst,
        chunk=None,
        share=None,
        attempts=[attempt for chunk in in_order for attempt in chunk.attempts],
        tests=_tests_of(in_order),
        devices=list({device.id: device for chunk in chunks for device in chunk.devices}.values()),
        gpu_verified=all(chunk.gpu_verified for chunk in chunks),
        required=any(chunk.required for chunk in chunks),
        cached=all(chunk.cached for chunk in chunks),
    )
    if any(chunk.judged_by == "tests" for chunk in chunks):
        cell.judged_by = "tests"

    gap = _gap(chunks)
    flaw = None if gap or not all(map(_ran_to_its_end, chunks)) else next(_missing_proofs(chunks), None)
    if cell.status in FAILING:
        is_whole = not (gap or flaw) and all(map(_ran_to_its_end, chunks))
        return cell if is_whole else replace(cell, attempts=list(map(_with_more_than_tests, cell.attempts)))
    if gap:
        return replace(cell, status="cancelled", cause=None, reason=gap)
    if flaw:
        return replace(cell, status="failed", cause="config", reason=flaw)
    return cell


def ignored_split(chunks: Sequence[CellResult]) -> str | None:
    """A notice, if the chunks seem to have done the same work."""
    shares = [chunk.share for chunk in chunks if chunk.share]
    statuses = {chunk.status for chunk in chunks}
    if len(shares) < 2 or statuses & FAILING or statuses == {"skipped"}:
        return None
    remedy = "have the runner read $HWMATRIX_CHUNK and $HWMATRIX_CHUNKS, or remove `split`"
    if _others_are_repeated(shares):
        same = "the same" if shares[0].other_ids else "what seem to be the same"
        return f"{chunks[0].id} ignores its split: each chunk ran {same} {shares[0].others} tests; {remedy}"
    if not any(share.found.tests or share.others or share.is_heeded for share in shares):
        unknown = "no test runner shows that it ran only its chunk"
        return f"{chunks[0].id} may ignore its split: {unknown}, and no command names $HWMATRIX_CHUNK; {remedy}"
    return None


def attempts_by_chunk(cell: CellResult) -> list[list[Attempt]]:
    """Within each list, an attempt is a retry of the one before it. A cell that is not split has one list."""
    by_chunk: dict[tuple[int, int] | None, list[Attempt]] = {}
    for attempt in cell.attempts:
        by_chunk.setdefault(attempt.chunk, []).append(attempt)
    return list(by_chunk.values())


def seconds_in_one_piece(cell: CellResult) -> float:
    """How long its last attempt took, or those of all its chunks together."""
    return sum(max(0.0, own[-1].seconds) for own in attempts_by_chunk(cell))


def _index(chunk: CellResult) -> int:
    assert chunk.chunk
    return chunk.chunk[0]


def _gap(chunks: Sequence[CellResult]) -> str | None:
    """A cell of which no chunk could run is no more a gap than one that is not split."""
    assert chunks[0].chunk
    count = chunks[0].chunk[1]
    ran = {_index(chunk) for chunk in chunks if chunk.status != "unavailable" and not _was_skipped_by_rule(chunk)}
    absent = [f"{index}/{count}" for index in range(1, count + 1) if index not in ran]
    if absent and (ran or (len(chunks) < count and any(map(_was_skipped_by_rule, chunks)))):
        return f"Chunk {abbreviated_list(absent)} of {chunks[0].id} never reported."
    return None


def _was_skipped_by_rule(chunk: CellResult) -> bool:
    return chunk.status == "skipped" and not (chunk.attempts or chunk.share)


def _ran_to_its_end(chunk: CellResult) -> bool:
    """One that stopped at a failure has not collected the tests of its later commands."""
    if chunk.status in ("passed", "flaky", "skipped"):
        return True
    return chunk.status != "cancelled" and bool(chunk.attempts) and chunk.attempts[-1].only_tests_failed


def _with_more_than_tests(attempt: Attempt) -> Attempt:
    return replace(attempt, only_tests_failed=False)


def _missing_proofs(chunks: Sequence[CellResult]) -> Iterator[str]:
    if not any(chunk.share for chunk in chunks):
        return
    shares = [chunk.share or Share() for chunk in chunks]
    first = shares[0]
    for chunk, share in zip(chunks, shares, strict=True):
        if share.found != first.found:
            numbers = f"{first.found.tests} in chunk 1 and {share.found.tests} in chunk {_index(chunk)}"
            if share.found.tests == first.found.tests:
                numbers = f"{first.found.tests} each in chunks 1 and {_index(chunk)}, but not with the same ids"
            yield (
                f"the chunks collected different tests ({numbers}), so some may not have run;"
                " keep ids and collection independent of random numbers, the time, memory addresses and the machine"
            )
    taken = Tally.of(share.taken for share in shares)
    if taken != first.found:
        yield (
            f"the chunks were dealt by different plans, and took {taken.tests} tests that are not the"
            f" {first.found.tests} collected, each once; merge only the jobs of one pipeline"
        )
    for kind in first.doubts:
        if all(kind in share.doubts for share in shares):
            yield from filter(None, (share.doubts[kind] for share in shares))
    others = first.others if _others_are_repeated(shares) else sum(share.others for share in shares)
    if (ran := others + sum(share.ran for share in shares)) < first.min_tests:
        yield (
            f"`min_tests` is {first.min_tests}, but {ran} ran in all chunks together;"
            " find what skips or leaves out the others, or lower the number"
        )


def _others_are_repeated(shares: Sequence[Share]) -> bool:
    """Tests that have no names can be compared only by their number."""
    first = shares[0]
    are_alike = all((share.others, share.other_ids) == (first.others, first.other_ids) for share in shares)
    return are_alike and first.others > 0 and (bool(first.other_ids) or not first.is_heeded)


def _tests_of(chunks: Sequence[CellResult]) -> list[TestResult]:
    """What every chunk reports is listed once: a file that skips itself or is broken, or an undivided runner's test."""
    tests: dict[tuple[TestKey, int], TestResult] = {}
    attempts_before = 0
    for chunk in chunks:
        has_only_dealt_tests = chunk.share is not None and not chunk.share.other_ids
        for key, test in by_key(chunk.tests).items():
            failures = [failure.after(attempts_before) for failure in test.failures]
            test = replace(test, failures=failures, chunk=_index(chunk))
            place = key, _index(chunk) if has_only_dealt_tests and "::" in test.id else 0
            if same := tests.get(place):
                better, worse = sorted((same, test), key=badness, reverse=True)
                test = replace(worse, failures=[*better.failures, *worse.failures])
            tests[place] = test
        attempts_before += len(chunk.attempts)
    return sorted(tests.values(), key=lambda test: (test.id.partition("::")[0], test.chunk))
