"""Trouble with what jobs share (caches, the engine, GPUs and fabrics), and the real failures that look like it."""

import pytest

from orchestrator.causes.classify import classify

LOST_PACKETS = "n1:7:9 [0] NCCL WARN NET/IB : Got completion from peer 10.0.0.2<4100> with status=12 opcode=0"
NCCL_FAILED = "torch.distributed.DistBackendError: NCCL error in: a.cpp:1, remote process exited"
CUT = "EOFError: Compressed file ended before the end-of-stream marker was reached"
KERNEL_DB = "MIOpen Error: db.cpp:9: Internal error while accessing SQLite database: locking protocol"

TRANSIENT = [
    ("contention", "OSError: [Errno 116] Stale file handle"),
    ("contention", "OSError: [Errno 16] Device or resource busy: '.nfs00000000a1b2c3d4'"),
    ("contention", "FileNotFoundError: [Errno 2] No such file or directory: '/home/ci/.triton/cache/0a1b/add.cubin'"),
    ("contention", "FileNotFoundError: [Errno 2] No such file or directory: '/hub/blobs/0a1b.incomplete'"),
    ("contention", "ImportError: /tmp/torchinductor_ci/ab/kernel.so: file too short"),
    ("contention", "FileExistsError: [Errno 17] File exists: '/home/ci/.cache/demo/weights'"),
    ("contention", "OSError: [Errno 39] Directory not empty: '/data/huggingface/datasets/demo'"),
    ("device", "RuntimeError: CUDA error: unknown error"),
    ("device", "RuntimeError: backend failed with UR_RESULT_ERROR_DEVICE_LOST"),
    ("device", "RuntimeError: CUDA error: GPU is lost For debugging consider passing CUDA_LAUNCH_BLOCKING=1"),
    ("device", f"RuntimeError: {LOST_PACKETS}"),
    ("device", "RuntimeError: Transport retry count exceeded on mlx5_1:1/IB"),
    ("device", "RuntimeError: NET/IB : mlx5_1:1 Got async event : port error"),
    ("device", "RuntimeError: NET/OFI Request completed with error. Error: Unresponsive receiver"),
    ("network", "RuntimeError: Error 503 while asking for the index"),
]
LASTING = [
    ("test", "FileExistsError: [Errno 17] File exists: 'out/model.pt'"),
    ("test", "FileExistsError: [Errno 17] File exists: '/tmp/pytest-of-ci/pytest-0/test_a0/.cache/demo'"),
    ("test", "FileNotFoundError: [Errno 2] No such file or directory: '/home/ci/.cache/demo/weights.pt'"),
    ("test", "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)"),
    ("test", "RuntimeError: miopenStatusInternalError"),
    ("test", CUT),
    ("config", "ImportError: /root/.cache/torch_extensions/a/a.so: cannot open shared object file: No such file"),
    ("host", "RuntimeError: CUDA unknown error - this may be due to an incorrectly set up environment"),
    ("host", "OSError: [Errno 37] No locks available"),
    ("host", f"RuntimeError: {LOST_PACKETS.replace('=12', '=4')}"),
    ("oom", "ValueError: Free memory on device (1.0/24.0 GiB) on startup is less than desired"),
]


def traceback(exception, file="job.py"):
    return f'Traceback (most recent call last):\n  File "{file}", line 3, in main\n    go()\n{exception}\n'


def cause(log, phase="test"):
    return classify(log, phase=phase, exit_code=1).cause


@pytest.mark.parametrize(("expected", "message"), TRANSIENT + LASTING)
def test_a_line_a_traceback_and_a_failed_test_agree(expected, message):
    assert {cause(message), cause(traceback(message)), classify("", failures=[message]).cause} == {expected}


@pytest.mark.parametrize("message", [message for _, message in TRANSIENT])
def test_a_failed_comparison_outweighs_each_of_them(message):
    assert cause(traceback(f"AssertionError: {message!r} != ''")) == "test"
    assert cause(f"{message}\n{traceback('AssertionError: 1 != 2')}") == "test"
    assert cause(f"FAIL [0.2s]: test_sum (a.Tests)\nthe sums differ\n{'=' * 70}\n{message}") == "test"
    assert classify("", failures=[message, "assert 1 == 2"]).cause == "test"


@pytest.mark.parametrize(
    ("file", "message", "expected"),
    [
        ("/site-packages/triton/compiler/compiler.py", "json.decoder.JSONDecodeError: Expecting value", "contention"),
        ("/site-packages/diskcache/core.py", "sqlite3.OperationalError: database is locked", "contention"),
        ("/site-packages/torchvision/datasets/download.py", CUT, "network"),
    ],
)
def test_a_broken_file_is_judged_by_who_was_reading_it(file, message, expected):
    assert cause(traceback(message, file)) == expected
    assert cause(traceback(message)) == "test"


def test_miopen_gives_its_reason_before_the_exception():
    assert cause(f"{KERNEL_DB}\n{traceback('RuntimeError: miopenStatusInternalError')}") == "contention"
    assert cause(f"{KERNEL_DB}\n{traceback('ValueError: bad shape')}") == "test"


@pytest.mark.parametrize(
    ("besides", "expected"),
    [
        (traceback(NCCL_FAILED), "device"),
        (traceback("RuntimeError: Watchdog caught collective operation timeout"), "device"),
        ("mpirun noticed that process rank 1 exited on signal 6 (Aborted).", "device"),
        ("mpirun noticed that process rank 1 exited on signal 11 (Segmentation fault).", "crash"),
        ("mpirun noticed that process rank 1 exited on signal 9 (Killed).", "oom"),
        (traceback("ValueError: bad shape") + traceback(NCCL_FAILED), "test"),
    ],
)
def test_the_fabric_is_blamed_only_if_no_rank_failed_by_itself(besides, expected):
    assert cause(f"{LOST_PACKETS}\n{besides}") == expected


@pytest.mark.parametrize(
    ("expected", "log"),
    [
        ("contention", "Caused by: failed to open `/root/.cache/uv/archive-v0/a`: No such file or directory"),
        ("contention", "error: [Errno 39] Directory not empty: 'build/lib'"),
        ("engine", "failed to solve: failed to load cache: 0a1b not found"),
        ("engine", "failed to unpack: snapshot 0a1b: already exists"),
        ("network", "gzip: stdin: unexpected end of file\ntar: Error is not recoverable: exiting now"),
        ("oom", "nvcc error : 'cicc' died due to signal 9 (Kill signal)"),
        ("config", "dockerfile parse error on line 3: unknown instruction: RNU"),
        ("config", traceback("RuntimeError: Error compiling objects for extension")),
    ],
)
def test_in_a_build(expected, log):
    found = classify(log, phase="image", exit_code=1)
    assert (found.cause, found.known) == (expected, True)
