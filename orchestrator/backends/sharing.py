"""What a backend adds when runs on other machines can use its machine too."""

from typing import Protocol, runtime_checkable

from orchestrator.leases.store import LeaseStore


@runtime_checkable
class SharedMachine(Protocol):
    #: A remote machine's, once the backend is open.
    cpus: int | None
    memory: int | None

    @property
    def ledger(self) -> LeaseStore:
        """Where its leases are kept."""
