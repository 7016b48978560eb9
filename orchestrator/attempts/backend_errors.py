"""Names the cause when a pull, a build or a start goes wrong."""

from orchestrator.causes.classify import Diagnosis, classify
from orchestrator.errors import BackendError, Phase
from orchestrator.plan.cell import Retry
from orchestrator.util.logfile import LogFile


def diagnose_error(error: BackendError, log: LogFile, phase: Phase, retry: Retry) -> Diagnosis:
    """Also ends the log with the error."""
    output = log.tail()
    log.write(f"{error}\n".encode(errors="replace"))
    headline = log.mask(str(error)).strip().partition("\n")[0]
    if error.cause:
        return Diagnosis(error.cause, headline)
    found = classify(log.tail(), phase=phase, exit_code=error.exit_code, patterns=retry.patterns)
    if found.known or found.evidence != headline or error.exit_code is None or not output.strip():
        return found
    # An exit code alone would make every failure of a step the same failure.
    last_words = classify(output, phase=phase, exit_code=error.exit_code).evidence
    return found._replace(evidence=f"{headline}: {last_words}")


def diagnose_build(error: BackendError, log: LogFile, retry: Retry) -> tuple[Diagnosis, tuple[str, ...]]:
    """With the remedy in its evidence, where the fault is the project's; and the errors that followed that one."""
    from orchestrator.causes.failed_builds import explain

    found = diagnose_error(error, log, "image", retry)
    is_the_projects = error.cause is None and found.cause in ("config", "incompatible")
    if is_the_projects and (explanation := explain(log.tail())):
        return Diagnosis(found.cause, explanation.reason), explanation.more
    return found, ()
