"""What a run on Kubernetes keeps where it was submitted. The cluster sees none of it."""

from pathlib import Path

from orchestrator.attempts.work import Work
from orchestrator.executors.kubernetes.cluster.api import Login
from orchestrator.executors.kubernetes.placement import Placement
from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.results.store import write
from orchestrator.run.cluster.folder import ClusterFolder, read_state
from orchestrator.run.cluster.submission import Submission
from orchestrator.util.encoding import encode


class KubernetesSubmission(Submission[Placement], kw_only=True):
    login: Login


class Folder(ClusterFolder[KubernetesSubmission]):
    """An attempt's record is saved before its Jobs are deleted, so that whoever attaches finds one or the other."""

    name = "kubernetes"
    submission_type = KubernetesSubmission

    def record(self, work: Work) -> AttemptRecord | None:
        file = self._record_file(work)
        return read_state(file, AttemptRecord) if file.exists() else None

    def save_record(self, work: Work, record: AttemptRecord) -> None:
        write(self._record_file(work), encode(record))

    def _record_file(self, work: Work) -> Path:
        return work.folder(self.state) / "record.json"
