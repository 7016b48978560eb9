"""Plays a workflow, with as much of GitHub's expressions, actions and API as the generated ones use."""

import json
import re
import shutil
import sys
from pathlib import Path

from support.ci_players.player import TOKEN, Player, copy
from support.history import git

_EVENTS = {"night": "schedule", "comment": "issue_comment", "manual": "workflow_dispatch"}
_OURS, _FORK = "team/lib", "fork/lib"
_WORDS = re.compile(r"'[^']*'|&&|\|\||!(?!=)|[A-Za-z_][\w.-]*\(?")
_STATUS_FUNCTION = re.compile(r"(always|cancelled)\(")
#: `gh api` is called only to set the commit's status.
_GH = 'gh() { printf "%s\\n" "$@" > "$RUNNER_TEMP/status"; }\n'


def evaluate(expression, context):
    def look_up(path):
        value = context
        for key in path.split("."):
            value = value.get(key, "") if isinstance(value, dict) else ""
        return value

    def in_python(match):
        word = match[0]
        operator = {"&&": " and ", "||": " or ", "!": " not "}.get(word)
        return operator or (word if word[0] == "'" or word[-1] == "(" else f"look_up({word!r})")

    functions = {
        "look_up": look_up,
        "always": lambda: True,
        "cancelled": lambda: False,
        "fromJSON": json.loads,
        "contains": lambda items, item: item in items,
        "hashFiles": lambda pattern: any(context["workspace"].glob(pattern)),
    }
    return eval(f"({_WORDS.sub(in_python, expression)})", functions)


def filled(value, context):
    if not isinstance(value, str):
        return value
    if whole := re.fullmatch(r"\$\{\{([^}]*)\}\}", value):
        return evaluate(whole[1], context)
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(evaluate(found[1], context)), value)


def _all_filled(values, context):
    return {name: filled(value, context) for name, value in (values or {}).items()}


def _holds(condition, context, all_is_well):
    text = (condition or "").removeprefix("${{").removesuffix("}}")
    return (all_is_well or _STATUS_FUNCTION.search(text)) and (not text or evaluate(text, context))


def _pairs(file):
    return dict(line.split("=", 1) for line in file.read_text().splitlines() if "=" in line) if file.exists() else {}


class GitHub(Player):
    system = "github"

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.variables, self.secrets = {}, {}
        self._uploads = []

    def comment(self, branch, text="/ci", *, fork=True):
        return self._played(self.new_run("comment", branch, comment=text, is_of_a_fork=fork))

    def plant(self, run, history):
        self._upload(run, "hwmatrix-history", history)

    def play(self, run, workflow):
        event = _EVENTS.get(run.event, run.event)
        assert event in workflow[True], f"the workflow does not start on {event}"  # YAML reads `on` as true.
        github = {"event_name": event, "event": self._event(run), "repository": _OURS, "token": TOKEN, "run_attempt": 1}
        ended, tested = {}, {"GITHUB_SHA": self._commit_of(run)}
        for name, job in workflow["jobs"].items():
            needs = job.get("needs", [])
            needs = {each: ended[each] for each in ([needs] if isinstance(needs, str) else needs)}
            context = {"github": github, "needs": needs, "vars": self.variables, "secrets": self.secrets}
            ended[name] = {"result": "skipped", "outputs": {}}
            if not _holds(job.get("if"), context, all(each["result"] == "success" for each in needs.values())):
                continue
            entries = filled(job["strategy"]["matrix"], context)["include"] if "strategy" in job else [{}]
            codes = []
            for index, entry in enumerate(entries):
                context |= {"matrix": entry, "strategy": {"job-index": index}, "steps": {}}
                machine = self._job(run, filled(job.get("name", name), context), filled(job["runs-on"], context))
                env = _all_filled(workflow["env"], context) | self.variables_of(run, machine.folder) | tested
                self._steps(run, machine, job["steps"], context, env)
                codes.append(machine.code)
            outputs = _all_filled(job.get("outputs"), context)
            ended[name] = {"result": "failure" if any(codes) else "success", "outputs": outputs}
        run.report = self.artifacts_of(run) / "report-1"
        summaries = (job.folder / "summary" for job in run.jobs)
        run.summary = "".join(file.read_text() for file in summaries if file.exists()).strip()
        run.passed = not any(job.code for job in run.jobs)
        if run.event in ("pull_request", "comment"):
            [status] = (job.folder / "status" for job in run.stage("status"))
            assert f"/statuses/{run.commit}\n" in status.read_text()
            run.passed = _pairs(status)["state"] == "success"

    def _steps(self, run, job, steps, context, env):
        if job.code:
            return
        context |= {"runner": {"temp": str(job.folder)}, "workspace": job.clone}
        for step in steps:
            if not _holds(step.get("if"), context, not job.code):
                continue
            if "uses" in step:
                self._action(run, job, step["uses"], _all_filled(step["with"], context))
                continue
            output = job.folder / f"output-{step.get('id')}"
            own = env | _pairs(job.folder / "env") | _all_filled(step.get("env"), context) | {"GITHUB_OUTPUT": output}
            if step.get("shell") == "python":
                job.run(step["run"], own, (sys.executable, "-c"))
            else:
                job.run(_GH + step["run"], own)
            context["steps"][step.get("id")] = {"outputs": _pairs(output)}

    def _action(self, run, job, action, given):
        if action.startswith("actions/checkout@"):
            job.check_out(self.repository, given["ref"], whole=given.get("fetch-depth") == 0)
        elif action.startswith("actions/upload-artifact@"):
            assert given["include-hidden-files"]
            self._upload(run, given["name"], job.clone / given["path"])
        else:
            assert action.startswith("actions/download-artifact@")
            assert "name" in given or given["merge-multiple"]
            found = list(self.artifacts_of(run).glob(given.get("name") or given["pattern"]))
            assert found or "pattern" in given, f"there is no artifact {given['name']}"
            for artifact in found:
                copy(artifact, job.clone / given["path"])

    def _upload(self, run, name, folder):
        if any(folder.rglob("*")):
            assert not list(folder.rglob('*[":<>|?]*')), "GitHub refuses such a name"
            copy(folder, self.artifacts_of(run) / name)
            self._uploads.append((run, name))

    def _commit_of(self, run):
        """A pull request tests the result of its merge, and a comment's run is of the main branch."""
        if run.event != "pull_request":
            return git(self.repository, "rev-parse", "main" if run.event == "comment" else run.commit)
        tree = git(self.repository, "merge-tree", "--write-tree", "main", run.commit)
        merge = git(self.repository, "commit-tree", tree, "-p", "main", "-p", run.commit, "-m", "Merge")
        git(self.repository, "update-ref", f"refs/pull/{run.id}/merge", merge)
        return merge

    def _event(self, run):
        event = {} if run.event == "night" else {"repository": {"default_branch": "main"}}
        if run.event == "pull_request":
            event["pull_request"] = self._pull(run.id)
        if run.event == "comment":
            event["issue"] = {"number": run.id, "pull_request": {"url": "there"}}
            event["comment"] = {"body": run.comment, "user": {"login": "maintainer"}, "author_association": "MEMBER"}
            event["comment"]["created_at"] = "2030-01-02T00:00:00Z"
        return event

    def variables_of(self, run, folder):
        (folder / "event").write_text(json.dumps(self._event(run)))
        ref = f"refs/pull/{run.id}/merge" if run.event == "pull_request" else "refs/heads/main"
        return {
            **{f"GITHUB_{name.upper()}": folder / name for name in ("env", "path")},
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.address,
            "GITHUB_EVENT_NAME": _EVENTS.get(run.event, run.event),
            "GITHUB_EVENT_PATH": folder / "event",
            "GITHUB_REF": ref,
            "GITHUB_REF_NAME": ref.split("/", 2)[2],
            "GITHUB_REPOSITORY": _OURS,
            "GITHUB_STEP_SUMMARY": folder / "summary",
            "RUNNER_TEMP": folder,
        }

    def routes(self):
        return {
            f"/repos/{_OURS}/collaborators/maintainer/permission": lambda: {"permission": "write"},
            rf"/repos/{_OURS}/pulls/(\d+)": self._pull,
            f"/repos/{_OURS}/actions/artifacts": self._artifacts,
            rf"/repos/{_OURS}/actions/artifacts/(\d+)/zip": self._zip,
            rf"/repos/{_OURS}/actions/runs/(\d+)": self._run,
        }

    def _pull(self, number):
        run = self.runs[int(number) - 1]
        repository = {"full_name": _FORK if run.is_of_a_fork else _OURS, "pushed_at": "2030-01-01T00:00:00Z"}
        return {"number": run.id, "head": {"sha": run.commit, "repo": repository}, "base": {"ref": "main"}}

    def _run(self, number):
        event = self.runs[int(number) - 1].event
        return {"event": _EVENTS.get(event, event)}

    def _artifacts(self, name, per_page, page):
        listed = [
            {
                "id": number,
                "expired": not (self.artifacts_of(run) / name).exists(),
                "created_at": f"2030-01-01T00:00:00.{number:06}Z",
                "workflow_run": {
                    "id": run.id,
                    "repository_id": 1,
                    "head_repository_id": 2 if run.is_of_a_fork and run.event != "comment" else 1,
                    "head_branch": "main" if run.event == "comment" else run.branch,
                },
            }
            for number, (run, its_name) in enumerate(self._uploads)
            if its_name == name
        ]
        return {"artifacts": listed[::-1][(int(page) - 1) * int(per_page) :][: int(per_page)]}

    def _zip(self, number):
        run, name = self._uploads[int(number)]
        folder = self.artifacts_of(run) / name
        if not folder.exists():
            return 410
        return Path(shutil.make_archive(self.scratch / "download", "zip", folder)).read_bytes()
