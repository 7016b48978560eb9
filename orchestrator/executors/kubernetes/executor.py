"""Submits each attempt as a Kubernetes Job, and has what its pod left judged."""

import dataclasses
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import asdict, replace
from packaging.version import Version

from orchestrator.attempts.work import Work
from orchestrator.backends.api import Backend
from orchestrator.backends.command_line import secret_values
from orchestrator.backends.job import Environment, Job
from orchestrator.errors import Cancelled, InputError, MachineError, NotBuilt, Refusal
from orchestrator.executors.kubernetes.attempt import PodAttempt
from orchestrator.executors.kubernetes.cluster import objects
from orchestrator.executors.kubernetes.cluster.api import Api, Object, Rejected, Unreachable
from orchestrator.executors.kubernetes.cluster.nodes import list_nodes
from orchestrator.executors.kubernetes.cluster.rights import lack_of
from orchestrator.executors.kubernetes.doctor import NO_REGISTRY, examine_cluster
from orchestrator.executors.kubernetes.dry_run import manifest_lines
from orchestrator.executors.kubernetes.folder import Folder, KubernetesSubmission
from orchestrator.executors.kubernetes.placement import Fleet, Placement
from orchestrator.executors.kubernetes.pods.manifests import (
    MOST_INLINE_BYTES,
    PodRequest,
    has_lasting_cache,
    manifests_of,
)
from orchestrator.executors.kubernetes.pods.records import PodEnding
from orchestrator.executors.kubernetes.sites import pod_site, with_images
from orchestrator.executors.kubernetes.survey import Survey
from orchestrator.executors.kubernetes.tracker import Tracker
from orchestrator.hardware.model import Hardware
from orchestrator.judging.attempt_record import AttemptRecord
from orchestrator.machine_settings import machine_settings
from orchestrator.plan.cell import Cell
from orchestrator.plan.environment import EnvironmentSpec
from orchestrator.results.record import Results
from orchestrator.run.admission import admit
from orchestrator.run.cluster.executor import ClusterExecutor, refused_cells
from orchestrator.run.cluster.submission import Submission
from orchestrator.run.dry_run import DryRunLine
from orchestrator.run.executor import Answer, Findings
from orchestrator.run.session import RunSession
from orchestrator.run.sites import Admitted, open_backend
from orchestrator.source.freeze import freeze
from orchestrator.util.text import counted
from orchestrator.util.threads import abandonable

#: For how many seconds an absent API server is waited for, while there are Jobs and otherwise.
_PATIENCE, _SHORT_PATIENCE = 900, 10
_STEP_SECONDS = 0.2


class KubernetesExecutor(ClusterExecutor[Placement, KubernetesSubmission]):
    folder_type = Folder

    def __init__(self, session: RunSession, results: Results) -> None:
        super().__init__(session, results)
        self._folder = Folder(session.out)
        #: Lowered for the rest of the run once a node has cut a record out of a log.
        self._most_inline_bytes = MOST_INLINE_BYTES
        self._is_cleared = False

    def open(self, cells: Sequence[Cell]) -> Admitted:
        """Asks the cluster about every cell before anything is built."""
        session = self.session
        session.options = dataclasses.replace(session.options, backends=with_images(session.unopened_backends()))
        if not machine_settings().registry:
            raise InputError(f"--on kubernetes: {NO_REGISTRY}")
        self._api = Api(session.stop, session.progress.notice, _SHORT_PATIENCE)
        site = pod_site(session)
        wanted = [cell for cell in (admit(cell, site) for cell in cells) if not isinstance(cell, Refusal)]
        survey = Survey(self._api, session.project.catalog, wanted)
        self._insist_on_rights(survey)
        placements, reasons = survey.place()
        if reasons:
            raise refused_cells(reasons)
        self.admitted = open_backend(session, cells, partial(pod_site, session))
        processor = self.admitted.site.processor
        self.requests = {cell.id: placements[cell.id].of(cell, processor) for cell in self.admitted.cells}
        self._point_out_unknown_drivers(self.admitted.cells)
        if any(cell.settings.cache and not has_lasting_cache(cell) for cell in self.admitted.cells):
            session.notice("`cache` lasts only as long as a pod, unless `kubernetes.pod` has a volume named `cache`")
        # The source is in the images, so whoever attaches needs only the plan.
        freeze(session.project, (), self._folder.source, session.out)
        return self.admitted

    def build(self, admitted: Admitted, spec: EnvironmentSpec, cells: Sequence[Cell]) -> Environment:
        builder = admitted.backend.builder
        environment = builder.build(spec)
        if Version(environment.python or "0") < Version("3.7"):
            raise NotBuilt(
                "a pod needs Python 3.7 or later to hand its results over; add python3 to the image", "config"
            )
        return replace(environment, published=builder.publish(spec, environment))

    def extended(self, common: Submission[Placement]) -> KubernetesSubmission:
        return KubernetesSubmission(**asdict(common), login=self._api.login)

    def attached_without(self, secrets: Sequence[str]) -> None:
        raise InputError(
            f"--attach: the pods were given {', '.join(secrets)}, which could not be masked in their logs and reports; "
            "set the same values here as at submission"
        )

    def follow(self, submission: KubernetesSubmission) -> None:
        session = self.session
        self._api = Api(session.stop, session.notice, _PATIENCE, submission.login)
        self._bench = session.bench(session.unopened_backend(submission.backend))
        self._tracker = Tracker(
            self._api,
            self.results.run,
            session.progress,
            self._folder.state,
            most=submission.most_jobs,
            only_submits=session.options.detach,
        )
        session.resources.callback(self._tracker.close)

    def ask(self, work: Work, answer: Answer) -> None:
        if saved := self._folder.record(work):
            answer.set_result([saved])
            return
        work = dataclasses.replace(work, cell=self.requests[work.cell.id].as_admitted(work.cell))
        jobs: list[Object] = []
        attempt = PodAttempt(work, self.requests[work.cell.id], self._bench, partial(self._start, work, jobs))
        begun = attempt.begin()
        if isinstance(begun, AttemptRecord):
            answer.set_result([begun])
            return

        def judge() -> None:
            try:
                answer.set_result([self._conclude(work, attempt, begun.result(), jobs)])
            except BaseException as error:
                answer.set_exception(error)

        begun.add_done_callback(lambda _: abandonable(judge))

    def poll(self) -> float:
        try:
            self._tracker.step()
        except MachineError as error:
            raise MachineError(f"{error}\nThe jobs are left as they are; 'hwmatrix run --attach' goes on.") from None
        return _STEP_SECONDS

    def withdraw(self) -> None:
        self._tracker.cancel(self._api.with_patience(0, threading.Event()))
        self._clear()

    def has_other_machine(self, work: Work) -> bool:
        was_on_a_node = bool(work.earlier[-1].attempt and work.earlier[-1].attempt.node)
        needed = len(work.nodes) + work.cell.settings.node_count
        return was_on_a_node and len(self._fleet.fitting(self.requests[work.cell.id])) >= needed

    def unsent(self) -> int | None:
        return self._tracker.unsent if self.is_following else None

    def finish(self) -> None:
        if self.is_following:
            self._clear()
        super().finish()

    @classmethod
    def describe(cls, session: RunSession, cells: Sequence[Cell]) -> Iterator[DryRunLine]:
        return manifest_lines(session, cells)

    @classmethod
    def usable(cls, backends: Sequence[Backend]) -> tuple[str, ...]:
        return with_images(backends)

    @classmethod
    def examine(cls, catalog: Mapping[str, Hardware], cells: Sequence[Cell]) -> Findings:
        return examine_cluster(catalog, cells)

    @cached_property
    def _fleet(self) -> Fleet:
        nodes = None
        with suppress(Rejected, Unreachable, Cancelled):
            nodes = list_nodes(self._api.with_patience(_SHORT_PATIENCE))
        return Fleet(nodes, self.session.project.catalog)

    def _insist_on_rights(self, survey: Survey) -> None:
        for namespace, missing in survey.missing.items():
            if any(right.is_vital for right in missing):
                raise MachineError(lack_of(missing, namespace))
            if missing:
                self.session.notice(lack_of(missing, namespace))

    def _point_out_unknown_drivers(self, cells: Sequence[Cell]) -> None:
        for cell in cells:
            placement = self.requests[cell.id]
            unknown = {"firmware"} if placement.driver else {"firmware", "driver"}
            for verdict in cell.verdicts if placement.gpus else ():
                for fact in sorted(unknown & verdict.pending.names()) if verdict.pending else ():
                    self.session.notice(f"{verdict.place}: this rule goes by `{fact}`, which the nodes do not tell")

    def _start(self, work: Work, jobs: list[Object], job: Job, number: int) -> "Future[list[PodEnding]]":
        last = work.earlier[-1].failure if work.earlier else None
        request = PodRequest(
            run=self.results.run,
            key=f"{work.folder(Path())}/{number}",
            cell=work.cell,
            job=job,
            placement=self.requests[work.cell.id],
            secrets=secret_values(job.secrets),
            tried_nodes=work.nodes,
            must_move=last is not None and last.cause in ("host", "device") and self.has_other_machine(work),
            most_inline_bytes=self._most_inline_bytes,
        )
        manifests = manifests_of(request)
        jobs.append(manifests.job)
        ended = self._tracker.order(work.name, manifests)
        ended.add_done_callback(self._distrust_logs_if_rotated)
        return ended

    def _distrust_logs_if_rotated(self, ended: "Future[list[PodEnding]]") -> None:
        if any(ending.was_rotated for ending in ended.result()):
            self._most_inline_bytes = 0
            self.session.notice("a node rotates logs early, so from now on each pod waits for its output to be fetched")

    def _conclude(
        self, work: Work, attempt: PodAttempt, first: list[PodEnding], jobs: Sequence[Object]
    ) -> AttemptRecord:
        record = attempt.finish(first)
        if record.refusal and record.refusal.kind == "cancelled" and self.session.stop.is_set():
            return record
        self._folder.save_record(work, record)
        with suppress(Cancelled, Unreachable):  # What is left goes at the end of the run.
            for job in jobs:
                objects.delete_job(self._api, job)
        return record

    def _clear(self) -> None:
        if self._is_cleared:
            return
        self._is_cleared = True
        api, selector = self._api.with_patience(_SHORT_PATIENCE, threading.Event()), self._tracker.selector
        try:
            if left := objects.clear(api, {str(each.namespace) for each in self.requests.values()}, selector):
                self.session.progress.notice(f"{counted(left, 'pod')} will go only when their nodes answer again")
        except (Rejected, Unreachable) as error:
            self.session.progress.notice(f"Jobs may be left ({error}); run: kubectl delete jobs -l {selector}")
