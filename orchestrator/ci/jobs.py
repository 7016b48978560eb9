"""Groups cells into the jobs of a CI system."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import reduce
from operator import and_
from statistics import median
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from orchestrator.errors import InputError
from orchestrator.plan.cell import Cell
from orchestrator.plan.cuts import Times, chunk_word, chunks_wanted, cut_into
from orchestrator.plan.select.condition_writer import MOST_CHARACTERS, ConditionWriter, join
from orchestrator.plan.select.shards import image_key, plan_digest

T = TypeVar("T")
Runner = tuple[str, ...]

#: A job is not split below this, since each pays for a runner's start and an image.
_SECONDS_WORTH_A_JOB = 600
_MOST_BUILD_JOBS = 40
_LONGEST_NAME = 100


class CiJob(NamedTuple):
    name: str
    runner: Runner
    select: str
    cells: tuple[Cell, ...]


class System(NamedTuple):
    """What the grouping must know of a CI system."""

    title: str
    most_jobs: int
    #: For cells that name no `runner`. GPU cells get their hardware's name after these labels.
    cpu_runner: Runner = ()
    gpu_runner: Runner = ()

    def runner_of(self, cell: Cell) -> Runner:
        default = (*self.gpu_runner, cell.hardware.name) if cell.settings.gpus else self.cpu_runner
        return cell.settings.runner or default


class _Batch(NamedTuple):
    """Cells that stay in one job."""

    cells: list[Cell]
    runner: Runner
    seconds: float
    #: None if they are selected by their ids.
    condition: str | None = None


def plan_tests(
    cells: Sequence[Cell],
    system: System,
    durations: Mapping[str, float],
    speller: ConditionWriter | None = None,
    times: Mapping[str, Times] = {},
) -> list[CiJob]:
    """Each of `cells` in one job, or in one for each of its chunks, the longest job first.

    Without a `speller`, jobs list their cells' ids. `times` are those of the cells with `split`.
    """
    known = [durations[cell.id] for cell in cells if cell.id in durations]
    usual = median(known) if known else 1.0
    seconds = {cell.id: max(durations.get(cell.id, usual), 0.001) for cell in cells}
    chunks = _chunks(cells, system, times, seconds)
    are_split = {chunk.cells[0].id for chunk in chunks}
    indivisible = [*(chunk.seconds for chunk in chunks), *(seconds[name] for name in seconds.keys() - are_split)]
    longest = max(_SECONDS_WORTH_A_JOB, *indivisible, sum(seconds.values()) / system.most_jobs)
    batches = []
    for group in _alike([cell for cell in cells if cell.id not in are_split], system):
        count = math.ceil(sum(seconds[cell.id] for cell in group) / longest) if known else 1
        for share in _balanced(group, count, lambda cell: seconds[cell.id]):
            for part, condition in _spelt(share, speller):
                batches.append(_Batch(part, system.runner_of(part[0]), sum(seconds[c.id] for c in part), condition))
    merged = [*_within_limit(batches, system, system.most_jobs - len(chunks)), *([chunk] for chunk in chunks)]
    merged.sort(key=lambda job: -_seconds(job))
    digest = plan_digest(cells)
    return _jobs(merged, lambda index: f"part:{index}/{len(merged)}:{digest} ")


def plan_builds(cells: Sequence[Cell], system: System, runner: Runner = ()) -> list[CiJob]:
    """A job for each image, named by one of its cells. Cards on another processor build their own.

    It goes to `runner`, or else to that of a cell which needs the image and no GPU, or else to the system's CPU runner.
    """
    batches = []
    for group in _grouped(filter(is_portable, cells), image_key):
        without_gpu = (system.runner_of(cell) for cell in group if not cell.settings.gpus)
        batches.append(_Batch([replace(group[0], cut=None)], runner or next(without_gpu, system.cpu_runner), 1))
    pools = _grouped(batches, lambda batch: batch.runner)
    merged = []
    for pool in pools:
        merged += _balanced(pool, max(1, _MOST_BUILD_JOBS // len(pools)), lambda batch: batch.seconds)
    return _jobs(merged, lambda index: "")


def is_portable(cell: Cell) -> bool:
    """Whether a usual CPU runner can build its image."""
    return cell.hardware.arch in (None, "x86_64")


def _alike(cells: Sequence[Cell], system: System) -> list[list[Cell]]:
    return _grouped(cells, lambda cell: (image_key(cell), cell.hardware.name, system.runner_of(cell), _width(cell)))


def _width(cell: Cell) -> int | str:
    """A job holds a runner for its widest cell, whose other GPUs idle while a narrower one ends."""
    return "all" if cell.settings.gpus == "all" else math.ceil(cell.settings.gpus) * cell.settings.node_count


def _chunks(
    cells: Sequence[Cell], system: System, times: Mapping[str, Times], seconds: Mapping[str, float]
) -> list[_Batch]:
    """A batch for each chunk. Where the system takes too few jobs, the shortest chunks are made longer."""
    split = {cell.id: cell for cell in cells if cell.settings.split}
    if not split:
        return []
    counts = {name: chunks_wanted(cell, times.get(name, Times())) for name, cell in split.items()}
    lengths = {name: times.get(name, Times()).divisible or seconds[name] for name in split}
    runners = len({system.runner_of(cell) for cell in cells})
    for_the_rest = max(runners, min(len(_alike(cells, system)), system.most_jobs // 2))
    excess = sum(count for count in counts.values() if count > 1) + for_the_rest - system.most_jobs
    shortest = sorted((lengths[name] / count, name) for name, count in counts.items() if count > 1)
    while excess > 0 and shortest:
        _, name = heapq.heappop(shortest)
        counts[name] -= 1
        excess -= 1 if counts[name] > 1 else 2
        if counts[name] > 1:
            heapq.heappush(shortest, (lengths[name] / counts[name], name))
    batches = []
    for name, count in counts.items():
        if count > 1:
            cut = cut_into(count, times.get(name, Times()))
            for index in range(1, count + 1):
                chunk = replace(split[name], cut=replace(cut, index=index))
                batches.append(_Batch([chunk], system.runner_of(chunk), lengths[name] / count))
    return batches


def _spelt(cells: list[Cell], speller: ConditionWriter | None) -> list[tuple[list[Cell], str | None]]:
    """The cells with their condition, in as many parts as it takes to fit each in one argument."""
    condition = speller.condition(cells) if speller else None
    if len(join([(cells, condition)]).encode()) <= MOST_CHARACTERS or len(cells) == 1:
        return [(cells, condition)]
    half = len(cells) // 2
    return _spelt(cells[:half], speller) + _spelt(cells[half:], speller)


def _within_limit(batches: list[_Batch], system: System, most: int) -> list[list[_Batch]]:
    """Merge batches that share a runner, and if possible hardware and a number of GPUs too, into `most` jobs."""
    pools = _grouped(batches, lambda batch: (batch.runner, batch.cells[0].hardware.name, _width(batch.cells[0])))
    if len(pools) > most:
        pools = _grouped(batches, lambda batch: (batch.runner, batch.cells[0].hardware.name))
    if len(pools) > most:
        pools = _grouped(batches, lambda batch: batch.runner)
    if len(pools) > most:
        raise InputError(
            f"these cells need {len(pools)} different runners, and {system.title} takes {system.most_jobs} jobs; "
            "select fewer cells, or give more of them the same `runner`"
        )
    counts, totals = [1] * len(pools), list(map(_seconds, pools))
    for _ in range(min(most, len(batches)) - len(pools)):
        divisible = (index for index, pool in enumerate(pools) if counts[index] < len(pool))
        counts[max(divisible, key=lambda index: totals[index] / counts[index])] += 1
    return [
        job for pool, count in zip(pools, counts, strict=True) for job in _balanced(pool, count, lambda b: b.seconds)
    ]


def _jobs(merged: list[list[_Batch]], prefix: Callable[[int], str]) -> list[CiJob]:
    members = [tuple(cell for batch in batches for cell in batch.cells) for batches in merged]
    jobs = []
    for index, (name, cells, batches) in enumerate(zip(_names(members), members, merged, strict=True), 1):
        select = join([(batch.cells, batch.condition) for batch in batches])
        if cells[0].cut:
            select = f"{chunk_word(cells[0].cut)} {select}"
        if len(select.encode()) > MOST_CHARACTERS:
            raise InputError(f"the job {name} has too many cells to name in one argument; select fewer, or use --cover")
        jobs.append(CiJob(name, batches[0].runner, prefix(index) + select, cells))
    return jobs


def _names(members: list[tuple[Cell, ...]]) -> list[str]:
    """What the ids of each job's cells have in common, numbered where two jobs have the same."""
    stems = [_stem(cells) for cells in members]
    uses = Counter(stems)
    names: list[str] = []
    for stem in stems:
        name, number = stem, 0
        while name in names or uses[name] > (name == stem):
            number += 1
            name = f"{stem}.{number}"
        names.append(name)
    return names


def _stem(cells: Sequence[Cell]) -> str:
    chunk = ".{}of{}".format(*cells[0].chunk) if cells[0].chunk else ""
    return (_shared_words(cells)[: _LONGEST_NAME - len(chunk)] or "mixed") + chunk


def _shared_words(cells: Sequence[Cell]) -> str:
    shared = reduce(and_, (Counter(cell.id.split("-")) for cell in cells))
    words = []
    for word in cells[0].id.split("-"):
        shared[word] -= 1
        if shared[word] >= 0:
            words.append(word)
    return "-".join(words)


def _seconds(batches: list[_Batch]) -> float:
    return sum(batch.seconds for batch in batches)


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _balanced(items: Sequence[T], count: int, weight: Callable[[T], float]) -> list[list[T]]:
    """At most `count` lists, each in the items' order. The heaviest item goes first, into the lightest list."""
    loads = [0.0] * min(count, len(items))
    bins: list[list[int]] = [[] for _ in loads]
    for index in sorted(range(len(items)), key=lambda index: -weight(items[index])):
        lightest = loads.index(min(loads))
        bins[lightest].append(index)
        loads[lightest] += weight(items[index])
    return [[items[index] for index in sorted(indices)] for indices in bins]
