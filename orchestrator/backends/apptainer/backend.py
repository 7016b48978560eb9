"""A builder that converts images, and a runtime that starts them."""

from orchestrator.backend_context import BackendContext
from orchestrator.backends.api import Builder, Runtime
from orchestrator.backends.apptainer.builder import ApptainerBuilder
from orchestrator.backends.apptainer.origins import Origins
from orchestrator.backends.apptainer.program import Apptainer
from orchestrator.backends.apptainer.runtime import ApptainerRuntime


def create(context: BackendContext) -> tuple[Builder, Runtime]:
    apptainer, origins = Apptainer(context), Origins(context)
    runtime = ApptainerRuntime(context, apptainer, origins.check)
    return ApptainerBuilder(context, apptainer, origins, runtime), runtime
