"""What a builder of Dockerfiles is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator.backends.docker.building.dockerfile.reading import Dockerfile


@dataclass(frozen=True, kw_only=True)
class BuildRequest:
    """One build of a Dockerfile, for whichever builder."""

    dockerfile: Dockerfile
    tag: str
    labels: Mapping[str, str]
    #: Build arguments that builders keep out of the image's history and out of their cache's keys.
    proxies: Mapping[str, str]
    from_scratch: bool
    #: Patterns of what the build must not see in its context.
    ignored: Sequence[str] = ()
    #: An image in a registry whose layers may serve.
    cache_from: str | None = None
