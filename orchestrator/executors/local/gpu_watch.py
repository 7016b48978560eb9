"""What a run learns about its GPUs: on which the canary has passed, and which keep failing."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence

from orchestrator.hardware.model import Gpu
from orchestrator.leases.pool import Pool

_FAULTS_TO_RETIRE = 2


class GpuWatch:
    def __init__(self, pool: Pool, notice: Callable[[str], None]) -> None:
        self._pool = pool
        self._notice = notice
        self._verified: set[tuple[bytes, str]] = set()
        self._faults: Counter[str] = Counter()
        self._lock = threading.Lock()

    def is_verified(self, setup: bytes, gpus: Sequence[Gpu]) -> bool:
        return all((setup, gpu.id) in self._verified for gpu in gpus)

    def verified(self, setup: bytes, gpus: Sequence[Gpu]) -> None:
        with self._lock:
            self._verified.update((setup, gpu.id) for gpu in gpus)

    def faulted(self, gpu_ids: Sequence[str], evidence: str) -> None:
        with self._lock:
            self._faults.update(gpu_ids)
            self._verified = {(setup, gpu) for setup, gpu in self._verified if gpu not in gpu_ids}
            retired = [gpu for gpu in gpu_ids if self._faults[gpu] == _FAULTS_TO_RETIRE]
        for gpu in retired:
            self._pool.retire(gpu, evidence)
            self._notice(f"{gpu} failed twice and sits out the rest of this run: {evidence}")
