import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.errors import MachineError
from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.model import Gpu
from orchestrator.leases import store
from orchestrator.leases.lockdir import LockDirectory
from orchestrator.leases.pool import Need, Pool, hold_run, lock_dir_id, run_is_alive
from orchestrator.machine_settings import machine_settings

CPU = Need("cpu", 0)
ONE = Need("a100", 1)


@pytest.fixture(autouse=True)
def reservations_outlast_a_slow_machine(monkeypatch):
    monkeypatch.setattr(store, "RESERVATION_LAPSE_SECONDS", 3600)


def pool(a100=2, t4=0):
    kinds = ["a100"] * a100 + ["t4"] * t4
    gpus = tuple(Gpu(id=f"G{index}", hardware=kind, vendor="nvidia") for index, kind in enumerate(kinds))
    return Pool(Machine(gpus, cpus=8, memory=16 << 30))


def take(pool, need, holder="cell"):
    return pool.request(need, holder).poll(reserve=False)


def waiting(pool, need, holder="waiter"):
    request = pool.request(need, holder)
    assert request.poll() is None
    return request


def ids(lease):
    return [gpu.id for gpu in lease.gpus]


def test_a_gpu_has_one_holder_until_it_is_released():
    first, second = take(pool(), ONE), take(pool(), ONE)
    assert (ids(first), ids(second), first.shared, len(first.descriptors)) == (["G0"], ["G1"], False, 1)
    assert take(pool(), ONE) is None
    assert ids(take(pool(), Need("a100", 0))) == []
    second.release()
    second.release()
    assert take(pool(), Need("a100", "all")) is None
    assert ids(take(pool(), ONE)) == ["G1"]


@pytest.mark.parametrize(("share", "fit"), [(0.1, 10), (1 / 3, 3), (0.4, 2), (0.75, 1)])
def test_fractions_fill_one_gpu_before_the_next(share, fit):
    leases = [take(pool(), Need("a100", share)) for _ in range(fit + 1)]
    assert [ids(lease) for lease in leases] == [["G0"]] * fit + [["G1"]]
    assert leases[0].shared


def test_a_fraction_joins_the_fullest_gpu_unless_it_must_be_alone():
    first = take(pool(), ONE)
    take(pool(), Need("a100", 0.25))
    first.release()
    assert ids(take(pool(), Need("a100", 0.25))) == ["G1"]
    alone = take(pool(), Need("a100", 0.25, whole=True))
    assert (ids(alone), alone.shared) == (["G0"], False)
    assert take(pool(), Need("a100", 0.75)) is None


def test_an_avoided_gpu_is_used_only_when_there_are_too_few_others():
    other = take(pool(), Need("a100", 1, avoid=frozenset({"G0"})))
    assert ids(other) == ["G1"]
    assert take(pool(), Need("a100", 1, avoid=frozenset({"G0"}))) is None
    other.release()
    assert sorted(ids(take(pool(), Need("a100", 2, avoid=frozenset({"G0"}))))) == ["G0", "G1"]


def test_listed_gpus_with_the_same_cpus_go_together():
    gpus = tuple(Gpu(id=str(n), hardware="a100", vendor="nvidia", cpus=("0-7", "8-15")[n % 2]) for n in range(6))
    assert ids(take(Pool(Machine(gpus)), Need("a100", 3))) == ["0", "2", "4"]


@pytest.mark.parametrize(
    ("need", "reason"),
    [
        (Need("a100", 3), "needs 3 a100, and this machine has 2"),
        (Need("h100", "all"), "needs 1 h100, and this machine has 2 a100, 1 t4"),
        (Need("cpu", 0, cpus=8.5), "needs 8.5 CPUs, and this machine has 8"),
        (Need("cpu", 0, memory=17 << 30), "needs 17G of memory, and this machine has 16G"),
        (Need("h100", 0, cpus=8, memory=16 << 30), None),
    ],
)
def test_what_can_never_be_met_says_why(need, reason):
    assert pool(t4=1).shortfall(need) == reason


def test_a_waiter_whose_gpu_is_retired_holds_nobody_back():
    ours = pool()
    take(ours, ONE)
    pair = waiting(ours, Need("a100", 2))
    ours.retire("G0", "Xid 79")
    assert pair.poll() is None
    assert "G0 is out of service: Xid 79" in pair.blockers()
    assert ids(take(ours, Need("a100", "all"))) == ["G1"]


@pytest.mark.parametrize(("resource", "unit"), [("cpus", 1), ("memory", 2 << 30)])
def test_cpus_and_memory_are_not_over_booked_and_a_large_cell_does_not_starve(resource, unit):
    def need(amount):
        return Need("cpu", 0, **{resource: amount * unit})

    first = take(pool(), need(5))
    large = waiting(pool(), need(7))
    assert take(pool(), need(2)) is None
    assert take(pool(), ONE)
    first.release()
    assert large.poll()
    assert take(pool(), need(1))
    assert take(pool(), need(1)) is None


def test_an_exclusive_cell_runs_alone_and_does_not_starve():
    running = take(pool(), CPU)
    alone = waiting(pool(), Need("a100", 1, exclusive=True))
    later = waiting(pool(), CPU)
    running.release()
    assert later.poll() is None
    lease = alone.poll()
    assert later.poll() is None
    lease.release()
    assert take(pool(), Need("cpu", 0, exclusive=True)) is None
    assert later.poll()


def test_a_wide_waiter_holds_back_only_what_could_delay_it():
    machine = {"a100": 3, "t4": 1}
    running = [take(pool(**machine), ONE) for _ in range(2)]
    pair = waiting(pool(**machine), Need("a100", 2))
    assert take(pool(**machine), Need("a100", 0.1)) is None
    assert take(pool(**machine), CPU)
    assert take(pool(**machine), Need("t4", 1))
    for lease in running:
        lease.release()
    assert take(pool(**machine), ONE)
    assert take(pool(**machine), ONE) is None
    assert len(pair.poll().gpus) == 2


@pytest.mark.parametrize("how", ["unreserved", "cancelled", "no longer polled"])
def test_a_request_that_is_not_waiting_holds_nobody_back(how):
    take(pool(), ONE)
    pair = pool().request(Need("a100", 2), "pair")
    assert pair.poll(reserve=how != "unreserved") is None
    if how == "cancelled":
        pair.cancel()
        assert pair.poll() is None
    elif how == "no longer polled":
        (reservation,) = machine_settings().lock_dir.glob("gate-*")
        os.utime(reservation, (0, 0))
        assert pair.poll() is None
        assert take(pool(), ONE) is None
        os.utime(reservation, (0, 0))
    assert take(pool(), ONE)


def test_of_two_that_look_at_the_same_moment_only_one_gets_the_gpu(monkeypatch):
    publish, rivals = LockDirectory.publish, []

    def publish_after_a_rival(*arguments):
        monkeypatch.setattr(LockDirectory, "publish", publish)
        rivals.append(take(pool(), ONE))
        return publish(*arguments)

    monkeypatch.setattr(LockDirectory, "publish", publish_after_a_rival)
    assert (ids(take(pool(), ONE)), ids(rivals[0])) == (["G1"], ["G0"])


def test_a_waiter_says_who_holds_what():
    take(pool(), Need("a100", 0.5, cpus=2), "half\x1b[2J")
    take(pool(), CPU, "bystander")
    waiting(pool(), Need("a100", 2), "pair")
    half, pair = waiting(pool(), ONE).blockers().split("; ")
    assert half.startswith("half?[2J (")
    assert half.endswith(f", pid {os.getpid()}) holds 0.5 of G0 and 2 CPUs")
    assert pair.startswith("pair (")
    assert pair.endswith("is ahead for G0, G1")


NEEDS = st.builds(
    Need,
    hardware=st.sampled_from(["a100", "a100", "t4"]),
    gpus=st.sampled_from([0, 0.25, 0.6, 1, 2, "all"]),
    exclusive=st.sampled_from([False, False, False, True]),
    cpus=st.sampled_from([None, 3, 8]),
    avoid=st.frozensets(st.sampled_from(["G0", "G1"])),
)


@given(st.lists(NEEDS, max_size=10), st.randoms())
def test_any_mix_is_served_in_any_order_of_polls_and_leaves_no_file(needs, random):
    shutil.rmtree(machine_settings().lock_dir)
    machine_settings().lock_dir.mkdir()
    requests = [pool(3, 2).request(need, "cell") for need in needs]
    running = {}
    while requests or running:
        for request in random.sample(requests, len(requests)):
            if lease := request.poll():
                requests.remove(request)
                running[lease] = request.need
        assert running, "deadlock"
        assert len(running) == 1 or not any(need.exclusive for need in running.values())
        assert sum(need.cpus or 0 for need in running.values()) <= 8
        for gpu in ("G0", "G1", "G2", "G3", "G4"):
            shares = [need.gpus if lease.shared else 1 for lease, need in running.items() if gpu in ids(lease)]
            assert sum(shares) <= 1
        ended = random.choice(list(running))
        ended.release()
        del running[ended]
    assert os.listdir(machine_settings().lock_dir) == []


def test_foreign_files_in_the_directory_do_no_harm():
    (machine_settings().lock_dir / "lease-garbage").write_bytes(b'{"holder": "\xff')
    (machine_settings().lock_dir / "lease-folder").mkdir()
    (machine_settings().lock_dir / "gate-link").symlink_to("nowhere")
    os.mkfifo(machine_settings().lock_dir / "lease-pipe")
    assert take(pool(), Need("a100", "all", exclusive=True))


def test_a_live_runs_containers_are_never_given_up_for_dead():
    dead = []
    ours = Pool(pool().machine, "ours", dead.append)
    with hold_run("../theirs"):
        assert run_is_alive("../theirs")
        assert not run_is_alive("theirs")
        os.close(take(Pool(ours.machine, "../theirs"), Need("a100", 2)).descriptors[0])
        assert (take(ours, ONE), dead) == (None, [])
    assert take(ours, ONE)
    assert dead == ["../theirs"]


def test_a_lock_directory_has_its_own_id_and_says_when_it_is_unusable(monkeypatch, tmp_path):
    first = lock_dir_id()
    assert lock_dir_id() == first
    monkeypatch.setenv("HWMATRIX_LOCK_DIR", str(tmp_path / "other"))
    assert lock_dir_id() != first
    (tmp_path / "file").touch()
    monkeypatch.setenv("HWMATRIX_LOCK_DIR", str(tmp_path / "file"))
    with pytest.raises(MachineError, match="HWMATRIX_LOCK_DIR"):
        take(pool(), CPU)


def test_a_link_in_the_lock_directorys_place_makes_no_folder_where_it_points(monkeypatch, tmp_path):
    (tmp_path / "locks").symlink_to(tmp_path / "elsewhere")
    monkeypatch.setenv("HWMATRIX_LOCK_DIR", str(tmp_path / "locks"))
    with pytest.raises(MachineError, match="HWMATRIX_LOCK_DIR"):
        lock_dir_id()
    assert not (tmp_path / "elsewhere").exists()


def test_the_lock_directory_may_be_named_through_a_folder_that_is_not_made_yet(monkeypatch, tmp_path):
    monkeypatch.setenv("HWMATRIX_LOCK_DIR", f"{tmp_path}/build/../locks")
    through = lock_dir_id()
    monkeypatch.setenv("HWMATRIX_LOCK_DIR", f"{tmp_path}/locks")
    assert lock_dir_id() == through
