# Written by `hwmatrix init --ci github`. The jobs come from the matrix file, so this one seldom has to change.
# A pull request runs the profile `pr`, as far as it changed anything, and fails only for what is new.
# The main branch and every night run everything, and carry the history on in an artifact.
name: hwmatrix

env:
  # What pip installs as hwmatrix: a requirement, a URL or a path. Empty: the runners have it.
  HWMATRIX_PACKAGE: "."
  # Only these cells run, unless a comment asks for others. Empty: every cell.
  HWMATRIX_SELECT: "cpu"
  # Set this repository variable to build each image once, `install` included, on a CPU runner.
  HWMATRIX_REGISTRY: ${{ vars.HWMATRIX_REGISTRY }}
  # The labels of that runner, with commas. Empty: ubuntu-latest, whose 14 GB of disk are too few for a large image.
  HWMATRIX_BUILD_RUNNER: ""

on:
  push:
    branches: ["main", "master"]
  pull_request:
  issue_comment:
    types: [created]
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  actions: read
  contents: read

concurrency:
  group: hwmatrix-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  # Decides which commit is tested, before any of its code runs. A fork waits for a maintainer's comment.
  # The script asks who may push: a comment's author_association does not show an organisation's private members.
  gate:
    if: >-
      (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository) &&
      (github.event_name != 'issue_comment' || github.event.issue.pull_request)
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: read
    outputs:
      commit: ${{ steps.decide.outputs.commit }}
      head: ${{ steps.decide.outputs.head }}
      target: ${{ steps.decide.outputs.target }}
      trusted: ${{ steps.decide.outputs.trusted }}
    steps:
      - id: decide
        name: Choose the commit
        shell: python
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          import json, os, re, sys, urllib.request

          INERT = r"(?ms)^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|<!--.*?(?:-->|\Z)"
          COMMAND = r"(?im)^ {0,3}(?:(?:!build|/(?:te-)?ci|@[\w-]*bot +run +ci)(?=[\s\[]|$)(.*)|\[all\]\s*?$)"
          repository = os.environ["GITHUB_REPOSITORY"]

          def ask(path):
              url = f"{os.environ['GITHUB_API_URL']}/repos/{repository}/{path}"
              headers = {"Authorization": f"Bearer {os.environ['GITHUB_TOKEN']}"}
              return json.load(urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=60))

          with open(os.environ["GITHUB_EVENT_PATH"], encoding="utf-8") as file:
              event = json.load(file)
          commit, trusted = os.environ["GITHUB_SHA"], True
          pull = event.get("pull_request")
          if comment := event.get("comment"):
              if comment["user"].get("type") == "Bot" or not re.search(COMMAND, re.sub(INERT, "", comment["body"])):
                  sys.exit(0)
              if ask(f"collaborators/{comment['user']['login']}/permission")["permission"] not in ("admin", "write"):
                  sys.exit("Only those who may push to this repository can start its tests.")
              pull = ask(f"pulls/{event['issue']['number']}")
              if not (head := pull["head"])["repo"]:
                  sys.exit("The fork of this pull request was deleted.")
              commit, trusted = head["sha"], head["repo"]["full_name"] == repository
              if not trusted and head["repo"]["pushed_at"] >= comment["created_at"]:
                  sys.exit("The fork was pushed to after the comment. Read what is new, and comment again.")
          with open(os.environ["GITHUB_OUTPUT"], "a") as file:
              print(f"commit={commit}", file=file)
              print(f"head={pull['head']['sha'] if pull else ''}", file=file)
              print(f"target={pull['base']['ref'] if pull else ''}", file=file)
              print(f"trusted={'yes' if trusted else ''}", file=file)

  plan:
    needs: gate
    if: needs.gate.outputs.commit
    runs-on: ubuntu-latest
    outputs:
      tests: ${{ steps.plan.outputs.tests }}
      builds: ${{ steps.plan.outputs.builds }}
    steps:
      - &check-out
        uses: actions/checkout@v7
        with: {ref: "${{ needs.gate.outputs.commit }}", fetch-depth: 0, submodules: recursive, persist-credentials: false}
      - &install
        name: Install hwmatrix
        run: |
          mkdir -p .hwmatrix
          echo '*' > .hwmatrix/.gitignore
          if [ -n "${HWMATRIX_PACKAGE:-}" ]; then
            python3 -m venv --clear .hwmatrix/tool
            .hwmatrix/tool/bin/python -m pip install --quiet "$HWMATRIX_PACKAGE"
            mkdir .hwmatrix/tool/path
            ln -s ../bin/hwmatrix .hwmatrix/tool/path/
            PATH="$PWD/.hwmatrix/tool/path:$PATH"
          elif ! command -v hwmatrix > /dev/null; then
            echo 'This runner has no hwmatrix; set HWMATRIX_PACKAGE to where pip can get hwmatrix, such as git+https://HOST/PATH@COMMIT' >&2
            exit 2
          fi
          echo "$PWD/.hwmatrix/tool/path" >> "$GITHUB_PATH"
      - id: plan
        run: |
          hwmatrix pipeline plan github >> "$GITHUB_OUTPUT"
        env:
          HWMATRIX_TARGET: ${{ needs.gate.outputs.target }}
          HWMATRIX_API_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@v7
        with: {name: plan, path: .hwmatrix/plan, include-hidden-files: true, overwrite: true, retention-days: 7}

  build:
    name: build ${{ matrix.name }}
    needs: [gate, plan]
    if: needs.plan.outputs.builds && needs.gate.outputs.trusted
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.builds) }}
    runs-on: ${{ matrix.runner }}
    steps:
      - *check-out
      - *install
      - uses: actions/download-artifact@v8
        with: {name: plan, path: .hwmatrix/plan}
      - run: exec hwmatrix pipeline build "$JOB"
        env:
          JOB: ${{ matrix.name }}
          HWMATRIX_REGISTRY_USER: ${{ vars.HWMATRIX_REGISTRY_USER }}
          HWMATRIX_REGISTRY_PASSWORD: ${{ needs.gate.outputs.trusted && secrets.HWMATRIX_REGISTRY_PASSWORD || '' }}

  test:
    name: test ${{ matrix.name }}
    needs: [gate, plan, build]
    # Without a pushed image, a job builds its own.
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.tests }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.tests) }}
    runs-on: ${{ matrix.runner }}
    steps:
      - *check-out
      - *install
      - uses: actions/download-artifact@v8
        with: {name: plan, path: .hwmatrix/plan}
      - run: exec hwmatrix pipeline test "$JOB"
        env:
          JOB: ${{ matrix.name }}
          HWMATRIX_REGISTRY_USER: ${{ vars.HWMATRIX_REGISTRY_USER }}
          HWMATRIX_REGISTRY_PASSWORD: ${{ needs.gate.outputs.trusted && secrets.HWMATRIX_REGISTRY_PASSWORD || '' }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: results-${{ strategy.job-index }}-${{ github.run_attempt }}
          path: .hwmatrix/results
          include-hidden-files: true

  report:
    needs: [gate, plan, test]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    steps:
      - *check-out
      - *install
      - uses: actions/download-artifact@v8
        with: {name: plan, path: .hwmatrix/plan}
      - uses: actions/download-artifact@v8
        with: {pattern: results-*, path: .hwmatrix/results, merge-multiple: true}
      - run: hwmatrix pipeline report
        env:
          HWMATRIX_API_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@v7
        if: always()
        with: {name: "report-${{ github.run_attempt }}", path: .hwmatrix/report, include-hidden-files: true}
      # Later runs ask GitHub whose artifact this is, and take only that of a push or a night on the main branch.
      - uses: actions/upload-artifact@v7
        if: always() && hashFiles('.hwmatrix/history/*')
        with: {name: hwmatrix-history, path: .hwmatrix/history, include-hidden-files: true, overwrite: true, retention-days: 30}

  # The one job that may write, so it runs none of the tested code. Require the status `hwmatrix` before a merge:
  # GitHub counts a skipped job as a pass, and does not show a comment's run on the pull request.
  status:
    needs: [gate, report]
    if: ${{ !cancelled() && needs.gate.outputs.head }}
    runs-on: ubuntu-latest
    permissions:
      statuses: write
    steps:
      - name: Set the commit's status
        env:
          GH_TOKEN: ${{ github.token }}
          COMMIT: ${{ needs.gate.outputs.head }}
          STATE: ${{ needs.report.result == 'success' && 'success' || 'failure' }}
        run: |
          gh api "repos/$GITHUB_REPOSITORY/statuses/$COMMIT" -f context=hwmatrix -f state="$STATE" \
            -f target_url="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
