"""Ordering and backfill, with real leases and a fake clock."""

import heapq

from support.loop import FakeClock

from orchestrator.executors.local.dispatcher import Dispatcher
from orchestrator.executors.local.ordering import BACKFILL_SECONDS
from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.model import Gpu
from orchestrator.leases.pool import Need, Pool


def pool_of(count):
    return Pool(Machine(gpus=tuple(Gpu(id=f"GPU-{n}", vendor="nvidia", hardware="a100") for n in range(count))))


def starts(gpus, cells, *, jobs=None, recorded=True, cpu_jobs=2):
    """When each cell starts, in the order of starting. `cells` gives each one's GPUs and seconds."""
    clock, running, started = FakeClock(), [], {}
    dispatcher = Dispatcher(pool_of(gpus), jobs, cpu_jobs, lambda *_: None, clock.now)
    for name, (width, seconds) in cells.items():
        dispatcher.queue(name, Need("a100" if width else "cpu", width), name, seconds if recorded else None)
    while True:
        for name, lease in dispatcher.grants():
            started[name] = clock.now()
            heapq.heappush(running, (clock.now() + cells[name][1], name, lease))
        if not running:
            assert started.keys() == cells.keys()
            return started
        clock.seconds = running[0][0]
        while running and running[0][0] == clock.seconds:
            dispatcher.give_back(heapq.heappop(running)[2])


def test_wide_cells_go_first_then_long_ones():
    assert list(starts(2, {"short": (1, 1), "long": (1, 9), "wide": (2, 1)}, jobs=1)) == ["wide", "long", "short"]


def test_a_waiting_small_cell_does_not_get_ahead_of_wide_ones():
    assert starts(2, {"small": (1, 1), "wide1": (2, 5), "wide2": (2, 5)}) == {"wide1": 0, "wide2": 5, "small": 10}


def test_small_cells_fill_the_gap_that_a_waiting_wide_one_leaves():
    cells = {"wide1": (2, 10), "wide2": (2, 10), "small1": (1, 4), "small2": (1, 4)}
    assert starts(3, cells) == {"wide1": 0, "small1": 0, "small2": 4, "wide2": 10}


def test_backfill_ends_when_a_wide_cell_has_waited_long_enough():
    small = {f"small{number}": (1, 7) for number in range(40)}
    started = starts(4, {"first": (3, 200), "second": (3, 100), **small})
    assert started["second"] == 200
    # The one free GPU is saved up for it from then on.
    assert not [name for name in small if BACKFILL_SECONDS <= started[name] < 200]
    assert len([name for name in small if started[name] < BACKFILL_SECONDS]) == 9


def test_with_no_durations_the_sizes_take_turns():
    cells = {"a": (1, 1), "b": (1, 1), "c": (1, 1), "two1": (2, 1), "two2": (2, 1), "four": (4, 1)}
    assert list(starts(4, cells, jobs=1, recorded=False)) == ["four", "a", "two1", "b", "two2", "c"]


def test_cells_with_no_gpu_are_limited_apart_from_the_others():
    cells = {"gpu1": (1, 5), "gpu2": (1, 5), "cpu1": (0, 3), "cpu2": (0, 2)}
    assert starts(2, cells, cpu_jobs=1) == {"gpu1": 0, "gpu2": 0, "cpu1": 0, "cpu2": 3}


def test_a_waiting_cell_is_told_when_its_gpus_are_retired():
    pool = pool_of(1)
    dispatcher = Dispatcher(pool, None, 1, lambda *_: None, FakeClock().now)
    for name in ("first", "second"):
        dispatcher.queue(name, Need("a100", 1), name, None)
    [(_, lease)] = dispatcher.grants()
    pool.retire("GPU-0", "it fell off the bus")
    dispatcher.give_back(lease)
    [(name, why)] = dispatcher.grants()
    assert name == "second"
    assert "GPU-0 is out of service: it fell off the bus" in why
