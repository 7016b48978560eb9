import os

import pytest
from support.fake_gpus import FakeNvml, FakeSystem, write_files

from orchestrator.errors import InputError
from orchestrator.hardware.catalog import load_catalog
from orchestrator.hardware.devices import process_devices
from orchestrator.hardware.discovery import find as discovery
from orchestrator.hardware.discovery import foreign_processes
from orchestrator.hardware.model import Gpu
from orchestrator.leases.pool import Need, Pool

NO_LIBRARY = "!12"
INVENTORY = """\
gpus:
  - {id: GPU-0aa, hardware: a100, memory: 40G, driver: 570.86.15, cpus: 0-31}
  - {id: GPU-1aa, hardware: a100}
  - {id: GPU-2aa, hardware: a100}
  - {id: GPU-3aa, hardware: a100}
"""


@pytest.fixture
def nvml(tmp_path_factory, monkeypatch):
    return FakeNvml(tmp_path_factory, monkeypatch)


@pytest.fixture
def system(tmp_path):
    return FakeSystem(tmp_path)


@pytest.fixture
def find(nvml, system, tmp_path):
    def find(inventory=None, remote=False, **environ):
        if inventory is not None:
            (tmp_path / "gpus.yaml").write_text(inventory)
            environ["HWMATRIX_INVENTORY"] = str(tmp_path / "gpus.yaml")
        return discovery.find_gpus(load_catalog(), environ, remote=remote, system=system.root)

    return find


def ids(holder):
    return [gpu.id for gpu in holder.gpus]


def take(machine, hardware, gpus):
    return Pool(machine).request(Need(hardware, gpus), "cell").poll()


def test_nvidia_gpus_are_described(nvml, find):
    nvml.add(memory=40 << 30, vbios="92.00.36.00.02", affinity=0b1011_0111)
    nvml.add("NVIDIA A10", cc="8.6")
    nvml.add("NVIDIA GeForce RTX 4080", cc="8.9")
    machine = find()
    assert machine.gpus[0] == Gpu(
        id="GPU-0aa",
        hardware="a100",
        vendor="nvidia",
        model="NVIDIA A100-SXM4-40GB",
        memory=40 << 30,
        driver="570.86.15",
        firmware="92.00.36.00.02",
        cpus="0-2,4-5,7",
        index=0,
        target="8.0",
    )
    assert [(gpu.hardware, gpu.fault) for gpu in machine.gpus[1:]] == [("a10", None), (None, None)]
    assert (machine.faults, machine.from_inventory) == ({}, False)


@pytest.mark.parametrize(("answer", "remedy"), [("!9", "modprobe nvidia"), ("!18", "reboot"), ("!999", "nvidia-smi")])
def test_a_broken_driver_is_a_fault_of_its_vendor_alone(nvml, system, find, answer, remedy):
    nvml.system(init=answer)
    system.amd_gpu(128)
    machine = find()
    assert remedy in machine.faults["nvidia"]
    assert [gpu.hardware for gpu in machine.gpus] == ["mi300x"]
    assert remedy in Pool(machine).shortfall(Need("a100", 1))
    assert Pool(machine).is_broken_for(Need("a100", 1), "nvidia")
    assert not Pool(machine).is_broken_for(Need("mi210", 1), "amd")


@pytest.mark.parametrize(
    ("first", "mps", "visible"),
    [
        ({"pci": "0:07:0"}, False, "1"),
        ({"pci": "0:07:0"}, True, "GPU-1aa"),
        ({"pci": "1:07:0"}, False, "GPU-1aa"),
        ({}, False, "GPU-1aa"),
        ({"pci": "0:07:0", "handle": "!15"}, False, "GPU-1aa"),
        ({"pci": "0:07:0", "handle": "!4"}, False, "GPU-1aa"),
        ({"pci": "0:07:0", "mig": 1}, False, "GPU-1aa"),
    ],
)
def test_a_process_gets_a_number_only_where_cuda_is_sure_to_count_alike(nvml, system, find, first, mps, visible):
    nvml.add(**first)
    nvml.add(pci="0:0f:0")
    write_files(system.root, {"tmp/nvidia-mps/control": ""} if mps else {})
    env = process_devices("nvidia", find().gpus[-1:])
    assert env["CUDA_VISIBLE_DEVICES"] == visible
    assert env.get("CUDA_DEVICE_ORDER") == ("PCI_BUS_ID" if visible == "1" else None)


@pytest.mark.parametrize(("mode", "mps", "shared"), [(0, False, True), (3, False, False), (3, True, True)])
def test_a_gpu_that_takes_one_process_is_not_shared(nvml, find, tmp_path, mode, mps, shared):
    nvml.add(compute_mode=mode)
    write_files(tmp_path, {"pipes/control": ""} if mps else {})
    machine = find(CUDA_MPS_PIPE_DIRECTORY=str(tmp_path / "pipes"))
    first = take(machine, "a100", 0.25)
    assert (first.shared, take(machine, "a100", 0.25) is not None) == (shared, shared)


def test_a_hung_driver_is_a_fault(nvml, find, monkeypatch):
    nvml.system(init=3600)
    monkeypatch.setattr(discovery, "PATIENCE", 0.2)
    assert "no answer" in find().faults["nvidia"]


@pytest.mark.parametrize(
    ("vendor", "kind", "driver", "faults"),
    [
        ("0x10de", "0x030200", None, ["nvidia"]),
        ("0x10de", "0x030000", "nouveau", ["nvidia"]),
        ("0x10de", "0x030200", "vfio-pci", []),
        ("0x10de", "0x040300", None, []),
        ("0x1002", "0x120000", None, ["amd"]),
        ("0x1002", "0x038000", "amdgpu", ["amd"]),
        ("0x1002", "0x030000", "radeon", []),
        ("0x8086", "0x030000", None, []),
    ],
)
def test_a_card_with_no_driver_is_a_fault(nvml, system, find, vendor, kind, driver, faults):
    nvml.system(init=NO_LIBRARY)
    system.pci_card(vendor, kind, driver)
    machine = find()
    assert (machine.gpus, list(machine.faults)) == ((), faults)


@pytest.mark.parametrize(
    ("answers", "fault"),
    [
        ({"handle": "!15"}, "GPU is lost"),
        ({"rows": "!16"}, "reset it"),
        ({"uncorrected_volatile": 2}, "ECC errors since its last reset: 2"),
        ({"rows": "0 8 0 1"}, "needs replacing"),
        ({"compute_mode": 2}, "PROHIBITED"),
        ({"mig": 1}, "no instance"),
    ],
)
def test_a_sick_gpu_takes_only_itself_out(nvml, find, answers, fault):
    nvml.add(**answers)
    nvml.add(uncorrected_volatile=0, other_ecc=7, rows="3 1 1 0", compute_mode=0, mig=0, memory="!4")
    machine = find()
    assert fault in machine.gpus[0].fault
    assert ids(take(machine, "a100", "all")) == ["GPU-1aa"]
    assert fault in Pool(machine).shortfall(Need("a100", 2))
    assert Pool(machine).is_broken_for(Need("a100", 2), "nvidia")
    assert not Pool(machine).is_broken_for(Need("a100", 3), "nvidia")


def test_mig_instances_stand_for_their_board_and_are_never_combined(nvml, find):
    board = nvml.add(vbios="92.00")
    nvml.add_instance(board, 0)
    nvml.add_instance(board, 4)
    nvml.add()
    machine = find()
    assert [(gpu.id, gpu.hardware, gpu.memory, gpu.firmware) for gpu in machine.gpus[:2]] == [
        ("MIG-00", "a100", 5 << 30, "92.00"),
        ("MIG-04", "a100", 5 << 30, "92.00"),
    ]
    assert "cannot be combined" in Pool(machine).shortfall(Need("a100", 2))
    assert ids(take(machine, "a100", "all")) == ["GPU-1aa"]
    for visible, expected in {"1": ["GPU-1aa"], "MIG-04": ["MIG-04"], "GPU-0aa": ["MIG-00", "MIG-04"]}.items():
        assert ids(find(CUDA_VISIBLE_DEVICES=visible)) == expected


def test_under_mig_only_the_instances_are_asked_for_their_compute_mode(nvml, find):
    board = nvml.add(compute_mode="!2")  # NVML's "invalid argument"
    nvml.add_instance(board, 0)
    nvml.add_instance(board, 1)
    nvml.set(101, compute_mode=2)
    assert [(gpu.id, "PROHIBITED" in str(gpu.fault)) for gpu in find().gpus] == [("MIG-00", False), ("MIG-01", True)]


def test_nvlink_is_closer_than_a_pcie_switch_which_is_closer_than_the_rest(nvml, find):
    nvml.add(pcie1=50, pcie2=50, pcie3=50, pcie4=50)
    nvml.add(pcie2=50, pcie3=10, pcie4=50)
    nvml.add(pcie3=50, pcie4=50, nvlink4=0)
    nvml.add(pcie4=50)
    nvml.add()
    assert [ids(take(find(), "a100", 2)) for _ in range(2)] == [["GPU-2aa", "GPU-4aa"], ["GPU-1aa", "GPU-3aa"]]


def test_a_strangers_gpu_is_waited_for_without_holding_others_back(nvml, find, monkeypatch):
    monkeypatch.setattr(foreign_processes, "REMEMBER_SECONDS", 0)
    nvml.add(process=os.getppid())
    nvml.add(process=os.getpid())
    pool = Pool(find())
    both = pool.request(Need("a100", 2), "both")
    assert both.poll() is None
    assert "GPU-0aa is in use outside hwmatrix by " in both.blockers()
    assert f"(pid {os.getppid()})" in both.blockers()
    one = pool.request(Need("a100", 1), "one").poll()
    assert ids(one) == ["GPU-1aa"]
    one.release()
    nvml.set(0, process="")
    assert len(both.poll().gpus) == 2


def test_an_old_driver_tells_of_processes_too(nvml, find):
    nvml.system(before_v3="")
    nvml.add(process=4321)
    assert find().watchers["GPU-0aa"]() == [4321]


def test_the_process_of_another_runs_cell_is_no_stranger(nvml, find):
    nvml.add()
    assert take(find(), "a100", 0.5)
    nvml.set(0, process=os.getppid())
    assert take(find(), "a100", 0.5)


def test_amd_gpus_are_described(system, find):
    system.node(cpu_cores_count=64, simd_count=0)
    system.amd_gpu(136, location_id=0x3B01, domain=1)
    write_files(system.root, {"sys/module/amdgpu/version": "6.10.5\n"})
    write_files(system.root, {"sys/bus/pci/devices/0001:3b:00.0/local_cpulist": "0-47\n"})
    assert find().gpus == (
        Gpu(
            id="GPU-000000000000ab88-136",
            hardware="mi300x",
            vendor="amd",
            model="AMD gfx942 0x74a1 (304 CUs)",
            memory=192 << 30,
            driver="6.10.5",
            firmware="150",
            cpus="0-47",
            render="/dev/dri/renderD136",
            index=0,
            target="gfx942",
        ),
    )


@pytest.mark.parametrize(
    ("version", "device", "units", "name"),
    [
        (90010, 0x740F, 104, "mi210"),
        (90010, 0x740C, 104, "mi250"),
        (90010, 0x740C, 110, "mi250x"),
        (90402, 0x74A5, 304, "mi325x"),
        (90402, 0x7777, 304, None),
        (110000, 0x744C, 96, "navi31"),
        (0, 0x6860, 64, None),
    ],
)
def test_amd_products_are_told_apart(system, find, version, device, units, name):
    system.amd_gpu(128, units, gfx_target_version=version, device_id=device)
    assert [gpu.hardware for gpu in find().gpus] == [name]


def test_amd_gpus_are_numbered_as_the_runtime_numbers_them(system, find):
    for _ in range(8):
        system.node(simd_count=0)
    system.node()  # Denied by a cgroup.
    for minor in (130, 129, 128):
        system.amd_gpu(minor, unique_id=0xF)
    (system.root / "dev/dri/renderD129").unlink()
    gpus = find().gpus
    assert [(gpu.id[-3:], gpu.index) for gpu in gpus] == [("130", 0), ("129", None), ("128", 1)]
    assert "renderD129 is missing" in gpus[1].fault
    assert len(find(ROCR_VISIBLE_DEVICES="GPU-000000000000000f").gpus) == 2


def test_amd_leases_keep_to_one_hive_and_off_a_strangers_gpu(system, find):
    for minor, hive in {128: 1, 129: 2, 130: 1, 131: 2}.items():
        system.amd_gpu(minor, hive_id=hive)
    write_files(system.root / system.KFD / "proc/77", {"vram_5128": 4096, "vram_5129": 0})
    assert [gpu.index for gpu in take(find(), "mi300x", 2).gpus] == [1, 3]


@pytest.mark.parametrize("inventory", [None, INVENTORY], ids=["discovered", "listed"])
@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({}, "0123"),
        ({"CUDA_VISIBLE_DEVICES": "3, 1"}, "13"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-2aa,GPU-3"}, "23"),
        ({"CUDA_VISIBLE_DEVICES": "0,9,1"}, "0"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-"}, ""),
        ({"CUDA_VISIBLE_DEVICES": ""}, ""),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, ""),
        ({"ROCR_VISIBLE_DEVICES": "0"}, "0123"),
        ({"SLURM_JOB_ID": "7"}, ""),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "2,3", "CUDA_VISIBLE_DEVICES": "2,3"}, "23"),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "2,3", "SLURM_STEP_GPUS": "3"}, "3"),
    ],
)
def test_the_environment_narrows_the_pool(nvml, find, inventory, environ, expected):
    for _ in range(4):
        nvml.add()
    machine = find(inventory, **environ)
    assert "".join(id[4] for id in ids(machine)) == expected
    assert (machine.hidden is None) == (expected == "0123")


@pytest.mark.parametrize("inventory", [None, INVENTORY], ids=["discovered", "listed"])
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, ["GPU-1aa", "GPU-3aa"]),
        ({"CUDA_VISIBLE_DEVICES": "0"}, ["GPU-1aa"]),
        ({}, ["GPU-1aa", "GPU-3aa"]),
    ],
)
def test_slurms_job_relative_numbers_never_pick_another_jobs_gpu(nvml, find, inventory, variables, expected):
    for handle in ("!4", "", "!4", ""):
        nvml.add(handle=handle)
    assert ids(find(inventory, SLURM_JOB_ID="7", SLURM_JOB_GPUS="1,3", **variables)) == expected


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({"ROCR_VISIBLE_DEVICES": "1,2"}, [1, 2]),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "CUDA_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1,2"}, [1, 2]),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, [2]),
        ({"HIP_VISIBLE_DEVICES": "2"}, [2]),
        ({"CUDA_VISIBLE_DEVICES": "2"}, [2]),
    ],
)
def test_amds_variables_narrow_the_pool(system, find, environ, expected):
    for minor in (128, 129, 130):
        system.amd_gpu(minor)
    assert [gpu.index for gpu in find(**environ).gpus] == expected


def test_a_remote_engine_owes_nothing_to_this_machine(nvml, find):
    nvml.add()
    assert "HWMATRIX_INVENTORY" in Pool(find(remote=True)).shortfall(Need("a100", 1))
    machine = find(INVENTORY, remote=True, CUDA_VISIBLE_DEVICES="", SLURM_JOB_ID="7")
    assert Pool(machine).shortfall(Need("a100", 4, cpus=4096)) is None
    assert "has 64" in Pool(find(INVENTORY + "cpus: 64", remote=True)).shortfall(Need("a100", 4, cpus=65))


def test_an_inventory_replaces_discovery(nvml, find):
    nvml.system(init="!9")
    machine = find(
        INVENTORY
        + "  - {id: '0x5f2c', hardware: mi300x, render: /dev/dri/renderD136}\n"
        + "  - {id: b, hardware: mi300x, render: /dev/dri/renderD129, fault: fan}\n"
        + "kfd: /dev/null\n"
    )
    first, *_, later, earlier = machine.gpus
    assert (first.memory, first.driver, first.cpus, first.vendor) == (40 << 30, "570.86.15", "0-31", "nvidia")
    assert (later.id, later.index, later.kfd, earlier.index, earlier.fault) == ("0x5f2c", 1, "/dev/null", 0, "fan")
    assert (machine.faults, machine.from_inventory) == ({}, True)
    assert find("gpus: []").gpus == ()


def test_every_mistake_in_an_inventory_has_its_line(find):
    mistakes = {
        "{id: a, hardware: a1OO}": "did you mean 'a100'",
        "{id: a, hardware: a100}": "two GPUs have the id 'a'",
        "{id: b, hardware: mi300x}": "needs `render`",
        "{id: c, hardware: a100, render: /dev/dri/renderD128}": "is for AMD GPUs",
        "{id: d, hardware: a100, memory: lots}": "not a size",
        "{id: e, hardware: a100, cpus: left}": "such as 0-31",
        "{id: 'f,g', hardware: a100}": "one word",
        "{id: all, hardware: a100}": "give the GPU's UUID",
        "{id: h, hardware: a100, drivr: 570}": "did you mean 'driver'",
        "{id: i, hardware: cpu}": "unknown GPU 'cpu'",
    }
    with pytest.raises(InputError) as caught:
        find("gpus:\n" + "".join(f"  - {entry}\n" for entry in mistakes))
    for line, (problem, words) in enumerate(zip(caught.value.problems, mistakes.values(), strict=True), 2):
        assert problem.place.line == line
        assert words in problem.message


def test_a_missing_inventory_is_an_error(find):
    with pytest.raises(InputError, match="HWMATRIX_INVENTORY names /no/such"):
        find(HWMATRIX_INVENTORY="/no/such")
