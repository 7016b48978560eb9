"""A real Podman service of its own, with real CDI and stand-in device nodes.

It keeps everything in one folder and uses no bridge, so it can run beside a Docker engine. To have one by hand:

    PYTHONPATH=tests python -m support.podman [IMAGE...]
"""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import docker
import pytest

from support import needs

#: The ids that `write_inventory` gives. The CDI device of the Nth puts a stand-in at /dev/nvidiaN.
GPUS = [f"GPU-{number:04x}" for number in range(8)]

# Test machines often may not raise limits, lack systemd, or have the hybrid cgroups that crun refuses.
_CONTAINERS_CONF = """
[containers]
netns = "host"
init_path = "{init}"
default_ulimits = ["nofile={files}:{files}", "nproc={processes}:{processes}"]
log_driver = "k8s-file"

[network]
network_config_dir = "{folder}/networks"

[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "{folder}/tmp"
cdi_spec_dirs = ["{folder}/cdi"]
"""
_STORAGE_CONF = """
[storage]
driver = "{driver}"
graphroot = "{folder}/store"
runroot = "{folder}/run"
"""
_REGISTRIES_CONF = """
[[registry]]
location = "127.0.0.1"
insecure = true
"""


class Podman:
    def __init__(self, folder):
        self.folder = folder
        #: For DOCKER_HOST.
        self.address = f"unix://{folder}/podman.sock"
        self._program = Path(needs.program("podman"))
        self._env = os.environ | {
            "PATH": f"{self._program.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder),
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        }

    def configure(self):
        folder = self.folder
        for name in ("cdi", "networks", ".config/containers"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        init = needs.program("catatonit", "docker-init")
        files, processes = (resource.getrlimit(limit)[1] for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC))
        settings = _CONTAINERS_CONF.format(folder=folder, init=init, files=files, processes=processes)
        (folder / "containers.conf").write_text(settings)
        (folder / "storage.conf").write_text(_STORAGE_CONF.format(folder=folder, driver=_storage_driver(folder)))
        (folder / ".config/containers/registries.conf").write_text(_REGISTRIES_CONF)
        (folder / ".config/containers/policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
        self.write_cdi()

    def write_cdi(self, gpus=GPUS, libraries=()):
        """What `nvidia-ctk cdi generate` would write. A library that does not exist makes the file a stale one."""
        devices = []
        for gpu in gpus:
            node = {"path": f"/dev/nvidia{GPUS.index(gpu)}", "hostPath": "/dev/null"}
            devices.append({"name": gpu, "containerEdits": {"deviceNodes": [node]}})
        shared = {
            "deviceNodes": [{"path": "/dev/nvidiactl", "hostPath": "/dev/null"}],
            "mounts": [{"hostPath": path, "containerPath": path, "options": ["ro", "bind"]} for path in libraries],
        }
        spec = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices, "containerEdits": shared}
        (self.folder / "cdi/nvidia.json").write_text(json.dumps(spec))

    def command(self, *words, **options):
        return subprocess.run([self._program, *words], env=self._env, check=True, capture_output=True, **options)

    def client(self):
        return docker.DockerClient(self.address, timeout=600)

    def copy_from_docker(self, image):
        with closing(docker.from_env(timeout=600)) as source, closing(self.client()) as target:
            target.images.load(source.api.get_image(image))

    @contextmanager
    def serving(self):
        log = self.folder / "log"
        words = [self._program, "system", "service", "--time=0", self.address]
        with log.open("w") as output, subprocess.Popen(words, env=self._env, stdout=output, stderr=output) as service:
            try:
                while not (self.folder / "podman.sock").exists():
                    assert service.poll() is None, log.read_text()
                    time.sleep(0.02)
                yield
                self.command("rm", "--all", "--force", "--time=0")
            finally:
                service.terminate()


def _storage_driver(folder):
    """vfs copies every layer whole, so it is only for where overlays cannot be mounted, as on another overlay."""
    lower, upper, work = (tempfile.mkdtemp(dir=folder) for _ in range(3))
    options = f"lowerdir={lower},upperdir={upper},workdir={work}"
    trial = subprocess.run(["unshare", "-m", "mount", "-t", "overlay", "-o", options, "x", lower], capture_output=True)
    return "vfs" if trial.returncode else "overlay"


@contextmanager
def running_podman(*images):
    """With copies of these images of the Docker engine. All that it stored is removed at the end."""
    if os.getuid() != 0:
        needs.missing("root, to run Podman")
    # Not under TMPDIR, which may be too long for a socket's path.
    podman = Podman(Path(tempfile.mkdtemp(prefix="hwmatrix-podman-", dir="/tmp")))
    try:
        podman.configure()
        with podman.serving():
            for image in images:
                podman.copy_from_docker(image)
            yield podman
    finally:
        subprocess.run(["umount", "--lazy", podman.folder / "store/overlay"], capture_output=True)
        shutil.rmtree(podman.folder, ignore_errors=True)


@pytest.fixture(scope="session")
def podman(base_image):
    with running_podman(base_image) as running:
        yield running


@pytest.fixture
def podman_project(docker_project, podman):
    docker_project.env["DOCKER_HOST"] = podman.address
    return docker_project


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.signal(signal.SIGINT, lambda *_: None)
    with running_podman(*sys.argv[1:]) as started:
        print(f"export DOCKER_HOST={started.address}", flush=True)
        signal.pause()
