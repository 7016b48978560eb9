import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.causes.classify import Diagnosis, classify
from orchestrator.causes.patterns import Patterns, knowledge
from orchestrator.errors import RETRIED_CAUSES

RESET = "ConnectionResetError: [Errno 104] Connection reset by peer"
OUTAGE = "socket.gaierror: [Errno -3] Temporary failure in name resolution"
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
FOOTER = "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."
PEER = "RuntimeError: [gloo/transport/tcp/pair.cc:598] Connection closed by peer [10.0.0.2]:4100"
LAUNCHER = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:"
NOT_LISTED = (
    "ERROR: Could not find a version that satisfies the requirement demo (from versions: {})\n"
    "ERROR: No matching distribution found for demo"
)


def traceback(exception, prefix="", file="job.py"):
    lines = ["Traceback (most recent call last):", f'  File "{file}", line 3, in main', "    go(timeout=5)", exception]
    return "".join(f"{prefix}{line}\n" for line in lines)


def chained(first, second, link):
    return f"{traceback(first)}\n{link}\n\n{traceback(second)}"


def engine(message, status="500 Server Error"):
    return f'{status} for http+docker://localhost/v1.41/containers/0a1b/start: Internal Server Error ("{message}")'


def pip_retry(left, why="NewConnectionError('[Errno -3] Temporary failure in name resolution')"):
    return f"WARNING: Retrying (Retry(total={left}, connect=None)) after connection broken by '{why}': /simple/demo/\n"


IMAGE = [
    ("network", engine('Get "https://registry.test/v2/": net/http: TLS handshake timeout')),
    ("network", engine('Head "https://registry.test/v2/a/manifests/1": EOF')),
    ("network", "toomanyrequests: slow down"),
    ("network", "unexpected status from HEAD request to https://registry.test/v2/a: 503 Service Unavailable"),
    ("network", pip_retry(1) + pip_retry(0) + NOT_LISTED.format("none")),
    ("config", pip_retry(4) + NOT_LISTED.format("none")),
    ("config", pip_retry(0) + NOT_LISTED.format("1.0, 1.1")),
    ("host", pip_retry(0, "SSLError('[SSL: CERTIFICATE_VERIFY_FAILED]')") + NOT_LISTED.format("none")),
    ("config", pip_retry(0) + "kernel.cu(12): error: identifier is undefined"),
    (
        "network",
        "W: Failed to fetch http://m.test/InRelease  Temporary failure resolving\nE: Unable to locate package x",
    ),
    ("network", "W: Failed to fetch http://m.test/InRelease  Undetermined Error\nE: Unable to locate package x"),
    ("config", "Ign:1 http://m.test s InRelease\nHit:1 http://m.test s InRelease\nE: Unable to locate package x"),
    ("network", "E: Failed to fetch http://m.test/a.deb  Hash Sum mismatch"),
    ("config", "CondaHTTPError: HTTP 404 NOT FOUND for url <https://m.test>\nHTTP errors are often intermittent"),
    ("network", "CondaHTTPError: HTTP 000 CONNECTION FAILED for url <https://m.test>"),
    ("network", "  ━━╸  13.1/90.0 MB 5.0 MB/s eta 0:00:38\nERROR: Wheel 'demo' located at /tmp/demo.whl is invalid."),
    ("config", "  ━━━  90.0/90.0 MB 5.0 MB/s eta 0:00:00\nERROR: Wheel 'demo' located at /tmp/demo.whl is invalid."),
    ("host", "cause: Request failed after 3 retries\ncause: invalid peer certificate: UnknownIssuer"),
    ("contention", "E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process 7"),
    ("host", engine("write /var/lib/docker/tmp/blob: no space left on device")),
    ("incompatible", engine("no matching manifest for linux/arm64 in the manifest list entries")),
    ("config", engine("manifest for a:1 not found: manifest unknown", "404 Client Error")),
    ("config", "curl: (6) Could not resolve host: m.test\nSuccessfully installed demo-1\nmake: *** [all] Error 2"),
    ("config", "bash: line 3: syntax error: unexpected EOF"),
    ("config", "fatal: remote error: upload-pack: not our ref 0a1b\nfatal: the remote end hung up unexpectedly"),
    ("network", "error: failed to download https://m.test/a.tar: a reason that nobody has seen"),
    ("config", "error: failed to download https://m.test/a.tar\n  its checksum is 0a1b, not 2c3d"),
    ("contention", "error: timed out waiting for the cache lock"),
    ("engine", "ERROR: failed to solve: inconsistent graph state"),
    ("oom", "The command '/bin/sh -c make' returned a non-zero code: 137"),
]
START = [
    ("config", engine("something that nobody has seen")),
    ("engine", "500 Server Error for http+docker://localhost/v1.41/containers/create: Internal Server Error"),
    ("engine", engine("failed to create shim task: ttrpc: closed: unknown")),
    ("engine", engine("OCI runtime create failed: container with id exists: 0a1b: unknown")),
    ("config", engine("failed to create shim task: OCI runtime create failed: unable to start container process: x")),
    ("engine", engine("containerd: container did not start before the specified timeout")),
    ("engine", "('Connection aborted.', RemoteDisconnected('Remote end closed connection without response'))"),
    ("engine", "UnixHTTPConnectionPool(host='localhost', port=None): Read timed out."),
    ("contention", engine("failed programming external connectivity: Bind for :80 failed: port is already allocated")),
    ("config", engine('failed to create shim task: exec: "pytest": executable file not found in $PATH')),
    ("host", engine('exec: "nvidia-container-runtime-hook": executable file not found in $PATH')),
    ("host", engine('could not select device driver "" with capabilities: [[gpu]]')),
    ("host", engine("crun: cannot stat `/usr/lib64/libEGL_nvidia.so.535.161.07`: No such file or directory")),
    ("host", engine('runc: error mounting "/run/nvidia-persistenced/socket" to rootfs: no such file or directory')),
    ("host", engine('failed to stat CDI host device "/dev/dri/card1": no such file or directory')),
    ("host", engine('lookup init binary: exec: "catatonit": executable file not found in $PATH')),
    ("incompatible", engine("nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.6")),
    ("device", engine("nvidia-container-cli: detection error: nvml error: unknown error")),
]
TEST = [
    ("network", traceback("urllib.error.HTTPError: HTTP Error 503: Service Unavailable")),
    ("config", traceback("urllib.error.HTTPError: HTTP Error 404: Not Found")),
    ("test", traceback("requests.exceptions.HTTPError: 500 Server Error: Oops for url: http://localhost:8000/")),
    ("host", traceback("requests.exceptions.SSLError: Max retries exceeded (certificate verify failed)")),
    ("device", traceback(ECC) + FOOTER),
    ("test", traceback("RuntimeError: CUDA error: invalid argument") + FOOTER),
    ("contention", traceback("RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable")),
    ("incompatible", traceback("RuntimeError: HIP error: invalid device function")),
    ("incompatible", traceback("AttributeError: _ARRAY_API not found")),
    ("crash", traceback("RuntimeError: HIP error: hipErrorLaunchFailure")),
    ("oom", traceback("MemoryError:") + "Out of memory error on GPU 0.\nPlease check whether there is any other"),
    ("oom", traceback("ValueError: RESOURCE_EXHAUSTED: Failed to allocate request for 2GiB")),
    ("host", traceback("AssertionError:") + "Found no NVIDIA driver on your system."),
    ("host", "Unable to open /dev/kfd read-write: Cannot allocate memory"),
    ("config", "NCCL WARN Call to posix_fallocate failed : No space left on device"),
    ("config", traceback("RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error.")),
    ("config", traceback("RuntimeError: The server socket has failed to listen on any address (errno: 13)")),
    ("config", "collected 0 items\n\n=== no tests ran in 0.01s ==="),
    ("test", "E cuda_dnn.cc:9] Unable to register cuDNN factory\nW dso_loader.cc:6] libcuda.so.1: cannot open shared"),
    ("test", "tests/test_oom.py::test_out_of_memory PASSED\ntests/test_net.py::test_ReadTimeout PASSED"),
    # What was overcome, or is only quoted, is not the cause.
    ("test", traceback(RESET) + traceback("ValueError: bad shape")),
    ("test", traceback("ValueError: bad shape") + RESET),
    ("test", traceback("ValueError: bad shape") + "Exception ignored in: <function close>\n" + traceback(RESET)),
    ("engine", traceback(RESET) + "UnixHTTPConnectionPool(host='localhost', port=None): Read timed out."),
    ("test", "neural network error: 0.93"),
    ("network", traceback("SSLError: HTTPSConnectionPool(host='m.test'): TLS/SSL connection has been closed (EOF)")),
    ("test", f"{RESET}\nepoch 1\nepoch 2\ngiving up"),
    ("test", f"{RESET}\naccuracy 0.41 is below 0.75"),
    ("config", f"{RESET}\nbash: line 2: pytset: command not found"),
    ("test", "Address already in use, trying port 8001\nwrong answer"),
    ("test", traceback("KeyError: 'Address already in use'")),
    ("test", "AssertionError: 'uncorrectable ECC error' not found in 'fine'"),
    ("test", traceback(RESET, file="/usr/lib/python3.11/unittest/mock.py")),
    ("test", traceback(RESET, file="/usr/lib/python3.11/multiprocessing/connection.py")),
    ("test", f"tests/test_a.py::test_a FAILED\ntests/test_a.py::test_b\n{ECC}"),
    ("test", chained(RESET, "RuntimeError: oops", "During handling of the above exception, another occurred:")),
    ("network", chained(RESET, "RuntimeError: no data", "The above exception was the direct cause of this:")),
    # Several ranks.
    ("device", traceback(PEER, "[rank0]: ") + traceback(ECC, "[rank1]: ") + traceback(LAUNCHER)),
    ("test", traceback("ValueError: bad", "[rank0]: ") + traceback(RESET, "[rank1]: ") + traceback(LAUNCHER)),
    ("test", traceback(PEER) + "Sending process 7 closing signal SIGTERM\n" + traceback(LAUNCHER)),
    ("crash", traceback(PEER) + traceback(LAUNCHER) + "  traceback : Signal 11 (SIGSEGV) received by PID 7"),
    ("test", "Last error:\nsocketProgress: Call to recv from 10.0.0.2<4100> failed : Connection reset by peer"),
    ("oom", traceback(PEER) + "mpirun noticed that process rank 1 exited on signal 9 (Killed)."),
    # GoogleTest.
    ("test", 'a.cc:7: Failure\nValue of: error\n  Actual: "Address already in use"\n[  FAILED  ] A.B'),
    ("oom", 'unknown file: Failure\nC++ exception with description "std::bad_alloc" thrown\n[  FAILED  ] A.B'),
    # Canaries.
    ("host", traceback("AssertionError: 3 != 4") + "Demo cannot compute on the GPU (device 0): 3 != 4"),
    ("incompatible", "Demo cannot compute on the GPU (device 0): no kernel image is available"),
    (
        "incompatible",
        "a.py:1: UserWarning: The NVIDIA driver on your system is too old\nDemo cannot compute on the GPU",
    ),
    ("device", f"Demo cannot compute on the GPU (device 1): {ECC}"),
]


@pytest.mark.parametrize(
    ("phase", "cause", "log"),
    [(phase, *case) for phase, cases in (("image", IMAGE), ("start", START), ("test", TEST)) for case in cases],
    ids=lambda value: value[-40:],
)
def test_the_cause_of_a_log_however_it_is_dressed(phase, cause, log):
    dressed = "".join(f"2026-01-02T03:04:05.678Z \x1b[31m{line}\x1b[0m\r\n" for line in log.splitlines())
    plain = classify(log, phase=phase, exit_code=1)
    assert plain.cause == cause
    assert classify(dressed, phase=phase, exit_code=1) == plain


@pytest.mark.parametrize(
    ("log", "code", "cause"),
    [
        ("", 139, "crash"),
        ("", -11, "crash"),
        ("", 132, "incompatible"),
        ("", 124, "timeout"),
        ("", 127, "config"),
        ("", 137, "crash"),
        ("run.sh: line 3:    71 Killed                  python job.py", 137, "oom"),
        (f"terminate called after throwing an instance of 'Error'\n  what():  {ECC}", 134, "device"),
        ("bind: Address already in use\nSegmentation fault (core dumped)", 139, "contention"),
        ("a.out: a.c:3: main: Assertion `n > 0' failed.", 134, "crash"),
        ("", 11, "test"),
    ],
)
def test_the_exit_code_decides_only_when_the_text_does_not(log, code, cause):
    assert classify(log, exit_code=code).cause == cause


@pytest.mark.parametrize(
    ("failures", "cause"),
    [
        ([OUTAGE, ECC], "network"),
        ([OUTAGE, "ValueError: bad shape"], "test"),
        ([OUTAGE, "ModuleNotFoundError: No module named 'demo'"], "config"),
        ([f"AssertionError: assert '{ECC}' == ''"], "test"),
        (["AssertionError: No module named 'demo'\nassert 1 == 0"], "test"),
        ([f"AssertionError: {RESET}"], "test"),
        (["AssertionError: Torch not compiled with CUDA enabled"], "config"),
        (["Failed: DID NOT RAISE <class 'MemoryError'>"], "test"),
        (["Failed: Timeout >5.0s"], "timeout"),
        ([f"RuntimeError: expected '{RESET}' but got nothing"], "test"),
        (["ProcessRaisedException:\n" + traceback(f"AssertionError: '{ECC}' != ''")], "test"),
        ([""], "test"),
    ],
)
def test_reported_failures_are_all_that_is_read(failures, cause):
    assert classify("Address already in use", exit_code=1, failures=failures).cause == cause


def test_structure_comes_first_then_the_users_patterns_then_ours():
    patterns = [(r"ECC \w+", "host"), ("licence server", "network")]
    assert classify(ECC, patterns=patterns) == Diagnosis("host", ECC)
    assert classify(ECC, patterns=patterns, timed_out=True).cause == "timeout"
    assert classify(ECC, patterns=patterns, oom_killed=True).cause == "oom"
    assert classify("", patterns=patterns, failures=["OSError: licence server is away"]).cause == "network"
    assert classify("", patterns=patterns, failures=["assert 'licence server' == ''"]).cause == "test"
    assert classify(traceback("AssertionError: 'licence server' != ''"), patterns=patterns).cause == "test"


@pytest.mark.parametrize("filler", ["x", "_ ", "= ", "\x1b[", "failed to fetch ", "[rank0]: ", "1 passed, "])
def test_the_last_error_is_found_after_a_huge_line(filler):
    assert classify(filler * (2_000_000 // len(filler)) + f"\n{ECC}") == Diagnosis("device", ECC)


@given(st.text(), st.sampled_from(["image", "start", "test"]))
def test_evidence_is_one_short_harmless_line(text, phase):
    evidence = classify(f"{text * 50}\x1b]0;title\x07\x00", phase=phase).evidence
    assert 0 < len(evidence) <= 300
    assert not re.search("[\x00-\x1f\x7f-\x9f]", evidence)


@given(st.lists(st.sampled_from([log for _, log in IMAGE + START + TEST if "cannot compute" not in log]), max_size=3))
def test_a_failed_comparison_is_never_retried_whatever_came_before(logs):
    log = "\n".join([*logs, traceback("AssertionError: 1 != 2")])
    assert classify(log, exit_code=1).cause not in RETRIED_CAUSES


def test_every_pattern_can_match_text_in_lower_case():
    parts = [knowledge(), *knowledge().rules]
    values = [getattr(part, name) for part in parts for name in part.__struct_fields__]
    sources = [source for value in values if isinstance(value, Patterns) for source in value.sources]
    assert len(sources) > 100
    assert [source for source in sources if re.search(r"(?<!\\)[A-Z]", source) or re.search(source, "")] == []


@pytest.mark.parametrize(
    "summary",
    ["100% tests passed, 0 tests failed out of 2", "ok. 3 passed; 0 failed", "Tests run: 3, Failures: 0, Errors: 0"],
)
def test_a_count_of_no_failures_is_not_the_evidence(summary):
    assert classify(f"{summary}\nthe totals differ", exit_code=1).evidence == "the totals differ"
    failed = summary.replace(" 0", " 10")
    assert classify(f"{failed}\ncleaning up", exit_code=1).evidence == failed
