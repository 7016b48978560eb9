"""Whole kinds of failure: each wording against each peer, amid the noise of a real log."""

import subprocess
import sys

import pytest

from orchestrator.causes.classify import classify
from orchestrator.errors import RETRIED_CAUSES

HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def traceback(exception, file="job.py"):
    return f'Traceback (most recent call last):\n  File "{file}", line 3, in main\n    go(timeout=5)\n{exception}\n'


def cause(log, phase="test"):
    return classify(log, phase=phase, exit_code=1).cause


@pytest.mark.parametrize(
    "trouble",
    [
        "EOF",
        "i/o timeout",
        "connect: connection refused",
        "read: connection reset by peer",
        "write: broken pipe",
        "context deadline exceeded",
        "use of closed network connection",
        "http2: client connection force closed",
    ],
)
def test_the_peer_decides_what_a_broken_connection_means(trouble):
    assert cause(f'Error response from daemon: Get "https://r.test/v2/": {trouble}', "image") == "network"
    assert cause(f'Error response from daemon: Get "https://r.test/v2/": {trouble}', "start") == "network"
    assert cause(f'Post "http://%2Fvar%2Frun%2Fdocker.sock/v1.44/images/create": {trouble}', "image") == "engine"
    assert cause(f'Get "https://data.test/a.tar": {trouble}') == "network"
    assert cause(f'Get "http://127.0.0.1:8000/health": {trouble}') == "test"


@pytest.mark.parametrize(
    "wording",
    [
        "HTTP Error {}: Sorry",
        "unexpected status code {}",
        "httpx.HTTPStatusError: bad status '{}'",
        "The requested URL returned error: {}",
        "ClientResponseError: response code={}",
        "An error occurred ({}) when calling the HeadObject operation",
        "E: Failed to fetch http://m.test/a.deb  {}  Sorry [IP: 192.0.2.1 80]",
    ],
)
def test_an_http_status_in_any_wording(wording):
    for phase in ("image", "test"):
        assert {cause(wording.format(status), phase) for status in (429, 500, 503)} == {"network"}
    assert {cause(wording.format(status), "image") for status in (302, 403, 404)} == {"config"}


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        ("device", "cudaErrorECCUncorrectable CUDA_ERROR_NVLINK_UNCORRECTABLE NVML_ERROR_RESET_REQUIRED"),
        ("contention", "cudaErrorDevicesUnavailable CUDA_ERROR_MPS_MAX_CLIENTS_REACHED"),
        ("host", "cudaErrorDeviceNotLicensed CUDA_ERROR_OPERATING_SYSTEM cudaErrorMpsConnectionFailed"),
        ("incompatible", "cudaErrorCallRequiresNewerDriver CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH"),
        ("config", "cudaErrorInvalidDevice CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED cudaErrorJitCompilerNotFound"),
        ("oom", "CUFFT_ALLOC_FAILED CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED miopenStatusAllocFailed"),
        ("crash", "cudaErrorInvalidPc CUDA_ERROR_INVALID_ADDRESS_SPACE HSA_STATUS_ERROR_MEMORY_FAULT"),
        ("timeout", "cudaErrorLaunchTimeout hipErrorLaunchTimeOut"),
        ("test", "cudaErrorInvalidValue cudaErrorInvalidDevicePointer CUDNN_STATUS_BAD_PARAM ncclInvalidUsage"),
    ],
)
def test_gpu_status_names(expected, names):
    assert {name: cause(traceback(f"RuntimeError: {name}")) for name in names.split()} == dict.fromkeys(
        names.split(), expected
    )


BUILD = """\
#7 [3/5] RUN ./setup.sh
#7 0.21 ./setup.sh: line 2: nvidia-smi: command not found
#7 0.90 No module named 'optional', going on without it
#7 1.02 Collecting demo
#7 9.50 {0}
#7 ERROR: process "/bin/sh -c ./setup.sh --timeout 60" did not complete successfully: exit code: 1
------
 > [3/5] RUN ./setup.sh:
9.50 {0}
------
Dockerfile:4
--------------------
   3 |     # Connection reset by peer is common here
   4 | >>> RUN ./setup.sh --timeout 60
--------------------
ERROR: failed to solve: process "/bin/sh -c ./setup.sh --timeout 60" did not complete successfully: exit code: 1
make: *** [Makefile:2: image] Error 1
Error: Process completed with exit code 2.
"""
JOB = """\
E0000 cuda_dnn.cc:9] Unable to register cuDNN factory
No module named 'optional', going on without it
curl: (56) Connection reset by peer
bind: Address already in use
Listening on port 8001
Epoch 1/2
{0}
[W ProcessGroupNCCL.cpp:1] Warning: destroy_process_group() was not called before program exit
make: *** [Makefile:2: test] Error 1
Error: Process completed with exit code 2.
"""


@pytest.mark.parametrize(
    ("line", "in_build", "in_job"),
    [
        ("fatal: early EOF", "network", "network"),
        ("botocore.exceptions.ConnectionClosedError: closed early", "network", "network"),
        ("E: Could not get lock /var/lib/apt/lists/lock", "contention", "contention"),
        ("OSError: [Errno 28] No space left on device", "host", "host"),
        ("curl: (22) The requested URL returned error: 404", "config", "config"),
        ("something else went wrong", "config", "test"),
    ],
)
def test_the_telling_line_is_found_amid_noise(line, in_build, in_job):
    assert cause(BUILD.format(line), "image") == in_build
    assert cause(JOB.format(line)) == in_job


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("HTTP Error 503: Service Unavailable", "network"),
        ("HTTP Error 404: Not Found", "config"),
        ("certificate verify failed", "host"),
        ("the archive is empty", "test"),
    ],
)
def test_a_failed_download_takes_its_cause_from_its_reason(reason, expected):
    last = traceback("RuntimeError: Error downloading digits.gz")
    assert cause(f"Failed to download (trying next):\n{reason}\n{last}") == expected
    assert cause(traceback(f"OSError: {reason}") + HANDLING + last) == expected


@pytest.mark.parametrize(
    ("phase", "expected", "log"),
    [
        ("test", "device", "tests/test_a.py::test_b[1-x] HW Exception by GPU node-3\nFatal Python error: Aborted"),
        ("test", "device", "test_b (a.Tests) ... HW Exception by GPU node-3"),
        ("test", "test", "Mar  1 05:50:43 AssertionError: 'Address already in use' != ''"),
        ("image", "network", "fatal: early EOF\nFAILED: deps/a-stamp/a-download\nninja: build stopped"),
        ("image", "network", "E: Failed to fetch https://m.test/Packages  Some new complaint"),
        ("image", "config", "Failed to download and build `demo`\nThe build backend returned an error"),
        ("image", "host", "fatal: unable to access 'https://m.test/': tlsv1 alert protocol version"),
        ("image", "engine", "failed to register layer: driver: something new"),
        ("image", "config", "failed to register layer: lchown /a: invalid argument"),
    ],
)
def test_what_other_programs_wrap_round_a_failure(phase, expected, log):
    assert cause(log, phase) == expected


CLIENT = "/lib/python3.11/http/client.py:286: in begin"


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("", "test"),
        (CLIENT, "test"),
        (f"    # See https://m.test/faq\n{CLIENT}", "test"),
        (f"tests/test_a.py:3: in test_download\n{CLIENT}", "test"),
        (f"url = 'https://m.test/a.npz'\n{CLIENT}", "network"),
        (f"{CLIENT}\n/lib/python3.11/ssl.py:1134: in read", "network"),
        (f"/site-packages/torch/hub.py:620: in download_url_to_file\n{CLIENT}", "network"),
        (f"url = 'https://127.0.0.1:8443/'\n{CLIENT}\n/lib/python3.11/ssl.py:1134: in read", "test"),
        (f"url = 'https://m.test/a.npz'\n{CLIENT}\n/lib/python3.11/unittest/mock.py:1183: in _call", "test"),
    ],
)
@pytest.mark.parametrize(
    "message",
    [
        "ConnectionResetError: [Errno 104] Connection reset by peer",
        "urllib.error.URLError: <urlopen error [Errno 111] Connection refused>",
        "TimeoutError: timed out",
        "http.client.RemoteDisconnected: Remote end closed connection without response",
        "httpx.ReadTimeout",
        "requests.exceptions.ConnectionError: ('Connection aborted.', BrokenPipeError(32, 'Broken pipe'))",
    ],
)
def test_a_failed_test_that_names_no_peer_is_judged_by_its_traceback(message, shown, expected):
    assert classify(shown, failures=[message]).cause == expected
    assert cause(f"=== FAILURES ===\n___ test_a ___\n{shown}\nE   {message}") == expected


def test_a_reported_failure_takes_its_reason_from_the_exception_that_it_handled():
    last = "RuntimeError: Error downloading digits.gz"
    trace = f"E   urllib.error.HTTPError: HTTP Error 503: Service Unavailable\n{HANDLING}E   {last}"
    assert classify(trace, failures=[last]).cause == "network"
    assert classify("", failures=[last]).cause == "test"


def test_a_script_that_lost_a_peer_of_its_own_is_not_retried():
    reset = traceback("ConnectionResetError: [Errno 104] Connection reset by peer")
    assert cause(reset) == "network"
    assert cause(reset.replace("go(", "sock.recv(")) == "test"
    assert cause(reset.replace("go(", "get('http://localhost:80', ")) == "test"
    assert cause(traceback("TimeoutError: timed out", "/lib/python3.11/ssl.py")) == "network"
    assert cause(traceback("TimeoutError: timed out", "/lib/python3.11/http/client.py")) == "test"


@pytest.mark.parametrize(
    "message",
    [
        "ValueError: layer conv1 does not exist",
        "RuntimeError: snapshot 3 is not known",
        "RuntimeError: too many requests in the batch",
        "RuntimeError: the queue is full, try again later",
        "RuntimeError: failed to acquire the lock",
        "sqlite3.OperationalError: database is locked",
        "ValueError: name conv1 is already in use",
        "RuntimeError: an operation is already in progress",
        "ValueError: mean squared error: 503.2",
        "ValueError: the response of 500 neurons is zero",
        "ValueError: tensor of shape (429, 503)",
        "RuntimeError: the skip connection failed to match at http://docs.test/resnet",
        "RuntimeError: step timed out, see https://wiki.test/help",
        "RuntimeError: simulated: Connection reset by peer",
        "OSError: injected fault: Address already in use",
        "RuntimeError: the client should have survived HTTP 503",
        "ValueError: cannot parse line 'GPU is lost'",
        "ValueError: unknown event: 'uncorrectable ECC error'",
        "TypeError: handler for requests.exceptions.ConnectionError takes 1 argument",
        "requests.exceptions.HTTPError: 503 Server Error: Service Unavailable for url: http://localhost:8000/",
        "httpx.ConnectError: [Errno 111] Connection refused",
        "urllib.error.URLError: <urlopen error [Errno 111] Connection refused>",
        "grpc.RpcError: UNAVAILABLE: failed to connect to all addresses; ipv4:127.0.0.1:50051",
        "RuntimeError: rpc error: code = Unavailable desc = transport is closing",
        "asyncio.exceptions.TimeoutError",
        "EOFError: Ran out of input",
        "ValueError: port 3 is already used by another edge of this node",
    ],
)
def test_real_failures_that_sound_transient_are_not_retried(message):
    for found in (cause(message), cause(traceback(message)), classify("", failures=[message]).cause):
        assert found not in RETRIED_CAUSES


@pytest.mark.parametrize(
    "log",
    [
        "Connection reset by peer\nValueError: bad shape",
        "Uncorrectable ECC errors : 0\nwrong answer",
        "tests/test_a.py::test_b[GPU is lost] PASSED\ntest_c (a.EADDRINUSE) ... ok",
        "--- FAIL: TestHealth (0.00s)\n    health_test.go:9: GPU is lost",
        "not ok 3 reports faults\n# uncorrectable ECC error",
        "thread 'binds' panicked: Address already in use\ntest result: FAILED. 1 passed; 1 failed",
        "HTTP Error 503, retrying\n" + traceback("ValueError: bad shape"),
        traceback("OSError: HTTP Error 503") + HANDLING + traceback("NameError: name 'failed to download' is unknown"),
        traceback("OSError: HTTP Error 503") + HANDLING + traceback("AssertionError: download failed"),
    ],
)
def test_trouble_beside_a_real_failure_is_not_retried(log):
    assert cause(log) == "test"


def test_patterns_are_not_loaded_until_a_text_has_to_be_read():
    script = (
        "import sys; from orchestrator.causes import patterns; from orchestrator.judging import judge, observation;"
        "observation.classify('', timed_out=True);"
        "print(patterns.knowledge.cache_info().currsize, 'orchestrator.causes.normalise' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0 False\n"
