"""A bad card among stand-ins, through `run`, `doctor` and `repro`."""

import json

from support.runs import statuses_of_tests, write_inventory, write_matrix

from orchestrator.doctor.checks import check_gpus
from orchestrator.hardware.discovery.machine import Machine
from orchestrator.hardware.model import Gpu
from orchestrator.leases.pool import Need, Pool

MACHINE = Machine(gpus=tuple(Gpu(id=f"GPU-{n}", vendor="nvidia", hardware="a100") for n in range(2)))


def test_a_suspect_card_is_taken_only_when_no_other_is_free():
    pool = Pool(MACHINE)
    pool.suspects = frozenset({"GPU-0"})
    leases = [pool.request(Need("a100", 1), "cell").poll() for _ in range(2)]
    assert [lease.gpus[0].id for lease in leases] == ["GPU-1", "GPU-0"]
    for lease in leases:
        lease.release()


def test_a_wanted_card_is_waited_for():
    pool = Pool(MACHINE, wanted=frozenset({"GPU-1"}))
    first, second = pool.request(Need("a100", 1), "first").poll(), pool.request(Need("a100", 1), "second")
    assert (first.gpus[0].id, second.poll()) == ("GPU-1", None)
    first.release()
    lease = second.poll()
    assert lease.gpus[0].id == "GPU-1"
    lease.release()


def test_a_device_fault_is_the_cards_and_the_card_is_then_used_last(project):
    bad, sound = write_inventory(project, "a100", "a100")
    project.write(
        "test_a.py",
        f"""
        import os

        def test_sum():
            if os.environ["CUDA_VISIBLE_DEVICES"] == "{bad}":
                raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
        """,
    )
    write_matrix(project, {"unit": "pytest"}, matrix={"hardware": "a100"})

    [cell] = project.run().values()
    assert (cell["status"], statuses_of_tests(cell)) == ("passed", {"test_sum": "passed"})
    assert f"Device fault on {bad}, in 1 attempt: test_a.py::test_sum: RuntimeError" in project.last.stdout
    assert "flaky" not in (project.last.stdout + (project.out / "junit.xml").read_text()).lower()

    [cell] = project.run().values()
    assert [attempt["gpus"] for attempt in cell["attempts"]] == [[sound]]
    assert f"{bad} is suspect, and is used last" in project.last.stdout


def test_doctor_shows_a_suspect_card(monkeypatch):
    monkeypatch.setattr("orchestrator.doctor.checks.suspect_gpus", lambda host: {"GPU-1": "a device fault: ECC"})
    checks = [check for check in check_gpus(MACHINE, {}) if check.topic == "gpu"]
    assert [check.status for check in checks] == ["ok", "warning"]
    assert checks[1].text.endswith("is suspect: a device fault: ECC")


def test_repro_asks_for_the_recorded_card_and_says_when_it_got_another(project):
    first, bad = write_inventory(project, "a100", "a100")
    write_matrix(project, {"unit": f'test "$CUDA_VISIBLE_DEVICES" != {bad}'}, matrix={"hardware": "a100"})
    project.run(code=1, env={"CUDA_VISIBLE_DEVICES": bad})

    again = project.hwmatrix("repro", "unit", "--from", project.out, "--json", code=1)
    assert json.loads(again.stdout)["cells"][0]["attempts"][0]["gpus"] == [bad]
    assert "card:" not in again.stderr

    other = project.hwmatrix("repro", "unit", "--from", project.out, env={"CUDA_VISIBLE_DEVICES": first})
    assert f"card: {bad} -> {first} (not the recorded card" in other.stderr
