# Written by `hwmatrix init --ci github`. The jobs come from the matrix file, so this one seldom has to change.
name: hwmatrix

env:
  # What pip installs as hwmatrix: a requirement, a URL or a path. Empty: the runners have it.
  HWMATRIX_PACKAGE: ""
  # What a push or a pull request runs, such as a profile's name. Empty: every cell. Comments choose for themselves.
  HWMATRIX_SELECT: ""
  # Set this repository variable to build each image once, on a CPU runner.
  HWMATRIX_REGISTRY: ${{ vars.HWMATRIX_REGISTRY }}

on:
  push:
    branches: [main, master]
  pull_request:
  issue_comment:
    types: [created]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: hwmatrix-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  # Decides which commit is tested, before any of its code runs. A fork waits for a maintainer's comment.
  gate:
    if: >-
      (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository) &&
      (github.event_name != 'issue_comment' || (github.event.issue.pull_request &&
      contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'), github.event.comment.author_association)))
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: read
    outputs:
      commit: ${{ steps.decide.outputs.commit }}
      head: ${{ steps.decide.outputs.head }}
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
          head = event.get("pull_request", {}).get("head")
          if comment := event.get("comment"):
              if not re.search(COMMAND, re.sub(INERT, "", comment["body"])):
                  sys.exit(0)
              if ask(f"collaborators/{comment['user']['login']}/permission")["permission"] not in ("admin", "write"):
                  sys.exit("Only those who may push to this repository can start its tests.")
              head = ask(f"pulls/{event['issue']['number']}")["head"]
              if not head["repo"]:
                  sys.exit("The fork of this pull request was deleted.")
              commit, trusted = head["sha"], head["repo"]["full_name"] == repository
              if not trusted and head["repo"]["pushed_at"] >= comment["created_at"]:
                  sys.exit("The fork was pushed to after the comment. Read what is new, and comment again.")
          with open(os.environ["GITHUB_OUTPUT"], "a") as file:
              print(f"commit={commit}", file=file)
              print(f"head={head['sha'] if head else ''}", file=file)
              print(f"trusted={'yes' if trusted else ''}", file=file)

  plan:
    needs: gate
    if: needs.gate.outputs.commit
    runs-on: ubuntu-latest
    outputs:
      tests: ${{ steps.plan.outputs.tests }}
      builds: ${{ steps.plan.outputs.builds }}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ needs.gate.outputs.commit }}
          persist-credentials: false
          submodules: recursive
      - name: Install hwmatrix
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
        name: Plan the jobs
        env:
          COMMENT: ${{ github.event.comment.body }}
        run: |
          choice=("$HWMATRIX_SELECT")
          if [ -n "$COMMENT" ]; then choice=(--comment="$COMMENT"); fi
          tests=$(hwmatrix ci github "${choice[@]}")
          echo "tests=$tests" >> "$GITHUB_OUTPUT"
          if [ -n "$HWMATRIX_REGISTRY" ]; then
            builds=$(hwmatrix ci github --builds "${choice[@]}") || [ $? = 5 ]
            echo "builds=$builds" >> "$GITHUB_OUTPUT"
          fi

  build:
    name: build ${{ matrix.name }}
    needs: [gate, plan]
    if: needs.plan.outputs.builds && needs.gate.outputs.trusted
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.builds) }}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ needs.gate.outputs.commit }}
          persist-credentials: false
          submodules: recursive
      - name: Install hwmatrix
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
      - name: Log in to the registry
        if: vars.HWMATRIX_REGISTRY && needs.gate.outputs.trusted
        env:
          REGISTRY_USER: ${{ vars.HWMATRIX_REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ needs.gate.outputs.trusted && secrets.HWMATRIX_REGISTRY_PASSWORD || '' }}
        run: |
          [ -n "$REGISTRY_PASSWORD" ] || exit 0
          # In the job's own folder, so that the next job on this machine does not find it.
          export DOCKER_CONFIG="$RUNNER_TEMP/docker"
          echo "DOCKER_CONFIG=$DOCKER_CONFIG" >> "$GITHUB_ENV"
          printenv REGISTRY_PASSWORD | docker login "${HWMATRIX_REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin
      - name: Build and push
        env:
          SELECT: ${{ matrix.select }}
        run: |
          hwmatrix images push "$SELECT"

  test:
    name: test ${{ matrix.name }}
    needs: [gate, plan, build]
    # Without a pushed image, a job builds its own.
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.tests) }}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ needs.gate.outputs.commit }}
          persist-credentials: false
          submodules: recursive
      - name: Install hwmatrix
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
      - name: Log in to the registry
        if: vars.HWMATRIX_REGISTRY && needs.gate.outputs.trusted
        env:
          REGISTRY_USER: ${{ vars.HWMATRIX_REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ needs.gate.outputs.trusted && secrets.HWMATRIX_REGISTRY_PASSWORD || '' }}
        run: |
          [ -n "$REGISTRY_PASSWORD" ] || exit 0
          # In the job's own folder, so that the next job on this machine does not find it.
          export DOCKER_CONFIG="$RUNNER_TEMP/docker"
          echo "DOCKER_CONFIG=$DOCKER_CONFIG" >> "$GITHUB_ENV"
          printenv REGISTRY_PASSWORD | docker login "${HWMATRIX_REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin
      - name: Run the cells
        env:
          SELECT: ${{ matrix.select }}
          FOLDER: ${{ strategy.job-index }}-${{ github.run_attempt }}
        run: |
          # 5: all of this job's tests were skipped. The report fails if that is so in every job.
          hwmatrix run "$SELECT" --require-hardware --out "$RUNNER_TEMP/results/$FOLDER" || {
            code=$?
            [ "$code" = 5 ] || exit "$code"
          }
      - name: Pack the files whose names an upload refuses
        if: always()
        env:
          FOLDER: ${{ strategy.job-index }}-${{ github.run_attempt }}
        run: |
          cd "$RUNNER_TEMP/results/$FOLDER" || exit 0
          find . -name $'*[":<>|*?\r\n]*' -prune -print0 > "$RUNNER_TEMP/odd"
          [ ! -s "$RUNNER_TEMP/odd" ] || tar --null --files-from "$RUNNER_TEMP/odd" --remove-files -cf odd-names.tar
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          include-hidden-files: true
          name: results-${{ strategy.job-index }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/results

  report:
    needs: [gate, plan, test]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ needs.gate.outputs.commit }}
          persist-credentials: false
          submodules: recursive
      - name: Install hwmatrix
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
      - uses: actions/download-artifact@v8
        with:
          pattern: results-*
          merge-multiple: true
          path: ${{ runner.temp }}/results
      - name: Merge the results
        run: |
          hwmatrix report "$RUNNER_TEMP"/results/* --out "$RUNNER_TEMP/report"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          include-hidden-files: true
          name: report-${{ github.run_attempt }}
          path: ${{ runner.temp }}/report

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
