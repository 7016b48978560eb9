"""Plays the pipelines that `init --ci` writes: each job's own scripts, in a clone and cache of its own.

    with GitHub(repository, scratch) as ci:
        ci.push()
        ci.night()
        run = ci.pull_request("a-branch")
        run.passed, run.summary, run.results, [(job.name, job.runner, job.seconds) for job in run.jobs]

`repository` is a git repository whose branch `main` has the pipeline. Jobs run one after another, with the hwmatrix
that is on PATH. The service's artifacts and API are a mock on loopback. A benchmark may use this too.
"""

from support.ci_players.buildkite import Buildkite
from support.ci_players.github import GitHub
from support.ci_players.gitlab import GitLab

PLAYERS = [GitHub, GitLab, Buildkite]
