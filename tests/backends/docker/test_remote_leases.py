"""Leases kept on the real engine, between runs that do not see each other's locks."""

import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from types import SimpleNamespace

import pytest
from support.faulty_engine import faulty_engine
from support.waiting import wait_for

from orchestrator.backends.docker.engine import connection as engine_module
from orchestrator.backends.docker.engine.connection import Engine
from orchestrator.backends.docker.engine.endpoint import find_endpoint
from orchestrator.backends.docker.runtime import lease_store
from orchestrator.backends.docker.runtime.containers import Containers
from orchestrator.errors import BackendError
from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.model import Gpu
from orchestrator.leases.pool import Need, Pool, hold_run

GPUS = tuple(Gpu(id=f"GPU-{number}", hardware="a100", vendor="nvidia") for number in range(2))
ONE, BOTH, HALF = Need("a100", 1), Need("a100", 2), Need("a100", 0.5)
CPU, ALONE = Need("cpu", 0), Need("cpu", 0, exclusive=True)


@pytest.fixture
def person(base_image, monkeypatch):
    # Under a label of its own, so that an exclusive lease here holds up no other test.
    monkeypatch.setattr(lease_store, "LABEL", f"hwmatrix.test-{uuid.uuid4().hex}")
    monkeypatch.setattr(lease_store, "FRESH_SECONDS", 0.0)
    with ExitStack() as stack:

        def new(remote=True):
            run, engine = uuid.uuid4().hex, stack.enter_context(closing(Engine()))
            stack.enter_context(hold_run(run))
            containers = Containers(engine, SimpleNamespace(run_id=run, stop=threading.Event()))
            store = stack.enter_context(closing(lease_store.EngineLeaseStore(engine, containers, run, remote=remote)))
            pool = Pool(Machine(gpus=GPUS, cpus=None, memory=None), run, store=store)
            return SimpleNamespace(ask=pool.request, store=store, containers=containers, engine=engine)

        yield new
    with closing(Engine()) as engine:
        assert not engine.api.volumes(filters={"label": lease_store.LABEL})["Volumes"]


@pytest.mark.parametrize("remote", [(True, True), (True, False), (False, True)])
def test_shares_whole_gpus_and_the_whole_machine(person, remote):
    first, second = map(person, remote)
    half, other_half = first.ask(HALF, "a").poll(), second.ask(HALF, "b").poll()
    assert half.gpus == other_half.gpus == GPUS[:1]
    wide = second.ask(BOTH, "wide")
    assert wide.poll() is None
    assert "holds 0.5 of GPU-0" in wide.blockers()
    late = first.ask(ONE, "late")
    assert late.poll() is None
    assert "wide (" in late.blockers()
    half.release()
    other_half.release()
    assert late.poll() is None
    late.cancel()
    both, alone = wide.poll(), first.ask(ALONE, "alone")
    assert (both.gpus, alone.poll()) == (GPUS, None)
    both.release()
    machine = alone.poll()
    assert second.ask(CPU, "small").poll(reserve=False) is None
    machine.release()


def test_a_reservation_stays_ahead_of_a_machine_whose_clock_is_behind(person, monkeypatch):
    held = person().ask(BOTH, "held").poll()
    early, late = person().ask(BOTH, "early"), person().ask(BOTH, "late")
    assert early.poll() is None
    monkeypatch.setattr(time, "monotonic_ns", lambda: 1)
    assert late.poll() is None
    held.release()
    assert late.poll() is None
    assert early.poll()


def test_no_gpu_is_ever_overbooked_in_a_scramble(person):
    load, peaks, lock = dict.fromkeys(GPUS, 0), [], threading.Lock()

    def store(lease, share):
        with lock:
            for gpu in lease.gpus:
                load[gpu] += share
            peaks.append(max(load.values()))

    def work(who):
        for need in (BOTH, HALF, ONE) * 2:
            lease = wait_for(who.ask(need, "cell").poll)
            store(lease, need.share)
            time.sleep(0.03)
            store(lease, -need.share)
            lease.release()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, [person(), person(), person(), person(remote=False)]))
    assert (len(peaks), max(peaks)) == (48, 1)


def test_a_silent_run_keeps_its_gpus_only_while_its_container_runs(person, base_image, monkeypatch):
    monkeypatch.setattr(lease_store, "HEARTBEAT_SECONDS", 3600)
    monkeypatch.setattr(lease_store, "SILENCE_SECONDS", 0.2)
    asleep, waiting = person(), person().ask(BOTH, "waiting")
    leases = [asleep.ask(ONE, name).poll() for name in ("running", "unstarted")]
    arguments = {"image": base_image, "command": ["sleep", "600"], "network_mode": "none"}
    with (
        asleep.containers.create(arguments, "running") as running,
        asleep.containers.create(arguments, "unstarted") as unstarted,
    ):
        asleep.engine.api.start(running.name)
        wait_for(lambda: "though its container is running" in waiting.blockers())
        assert waiting.poll() is None
        assert "unstarted" not in waiting.blockers()
        assert not asleep.engine.api.containers(all=True, filters={"name": unstarted.name})
        asleep.store.confirm("running")
        with pytest.raises(BackendError, match="lease expired"):
            asleep.store.confirm("unstarted")
        asleep.engine.api.kill(running.name)
        assert wait_for(waiting.poll).gpus == GPUS
    for lease in leases:
        lease.release()


def test_a_run_with_a_heartbeat_keeps_its_gpus(person, monkeypatch):
    monkeypatch.setattr(lease_store, "HEARTBEAT_SECONDS", 0.05)
    holder, waiting = person(), person().ask(BOTH, "waiting")
    assert holder.ask(BOTH, "holder").poll()
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(lease_store, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def heartbeats():
        listed = holder.engine.api.volumes(filters={"label": lease_store.LABEL})["Volumes"]
        return {volume["Name"] for volume in listed if "pulse" in volume["Name"]}

    for _ in range(3):
        assert waiting.poll(reserve=False) is None
        seen = heartbeats()
        wait_for(lambda seen=seen: heartbeats() - seen)
        clock.now += 2 * lease_store.SILENCE_SECONDS


@contextmanager
def engine_at(address, monkeypatch):
    """A connection that is first used in the block stays with that address."""
    real = find_endpoint().address
    monkeypatch.setenv("DOCKER_HOST", address)
    yield
    monkeypatch.setenv("DOCKER_HOST", real)


def test_a_lease_outlasts_a_container_that_could_not_be_removed(person, project, base_image, monkeypatch):
    monkeypatch.setattr(engine_module, "retrying", partial(engine_module.retrying, attempts=1))
    waiting, faults = person().ask(BOTH, "waiting"), {"DELETE /containers/ID": "drop"}
    with faulty_engine(project, faults.get):
        with engine_at(project.env["DOCKER_HOST"], monkeypatch):
            unlucky = person()
            lease = unlucky.ask(ONE, "cell").poll()
        with unlucky.containers.create({"image": base_image, "command": ["true"]}, "cell") as container:
            pass
        lease.release()
        assert waiting.poll() is None
        faults.clear()
        unlucky.store.close()
        assert not unlucky.engine.api.containers(all=True, filters={"name": container.name})
    assert waiting.poll()


def test_no_cell_starts_on_a_lease_that_the_engine_did_not_take(person, project, monkeypatch):
    monkeypatch.setattr(engine_module, "retrying", partial(engine_module.retrying, attempts=1))
    with faulty_engine(project, lambda kind: "error" if kind == "POST /volumes/create" else None):
        with engine_at(project.env["DOCKER_HOST"], monkeypatch):
            unlucky = person()
            lease = unlucky.ask(ONE, "cell").poll()
        with pytest.raises(BackendError, match="cannot post a lease"):
            unlucky.store.confirm("cell")
        lease.release()
        unlucky.store.close()
