"""What the week takes as given. docs/contributing/week.md has the source of each."""

from datetime import datetime, timezone

MINUTE, HOUR, DAY = 60, 3600, 86400

#: FlashInfer's commit of the recorded durations, and the last whole week before it.
COMMIT = "76c58365"
MONDAY = datetime(2026, 7, 27, tzinfo=timezone.utc)

GPUS = ("h100", "b200")
TOOLKITS = ("cu12", "cu13")
PR_PROFILE = {"cover": 2}
#: Suites that take longer are split to this length, by both sides that split.
CHUNK = HOUR
#: A file's cases are joined into equal tests of at most this length.
LONGEST_TEST = 2 * MINUTE

#: The folders of tests/ in each suite. `rest` also has the files that lie in tests/ itself.
FOLDERS = {
    "attention": "attention",
    "gemm": "gemm",
    "moe": "moe moe_ep grouped_mm",
    "linear": "gdn kda mamba",
    "rest": "autotuner cli comm mhc model_optimizations norm trace trace_apply utils",
}
#: A suite's `paths` are its tests, and whatever under these roots has one of its names.
SOURCE_ROOTS = ("flashinfer", "csrc", "include")
NAMES = {
    "attention": "*attention* *fmha* *mla* *xqa* cascade* pod* sparse* decode.py prefill.py batch_* single_*",
    "gemm": "*gemm* bmm_* mm_*",
    "moe": "*moe* grouped_mm",
    "linear": "gdn* *kda* *mamba* *ssu* selective_state*",
    "rest": "autotuner comm *allreduce* *alltoall* mhc* *norm* trace* *sampling* *topk* rope* activation* logits_*",
}
#: What FlashInfer's own workflow tests nothing for. Every side has this list.
NOT_TESTED = ("*.md", "*.txt", "docs", "docker", "licenses", "LICENSE", "NOTICE", "benchmarks", ".github/CODEOWNERS")

#: What a job costs before its first test: a runner, a checkout, an image and a container.
JOB_START = 4.5 * MINUTE
INSTALL = 10 * MINUTE
PULL_OF_INSTALL = 1 * MINUTE
SET_UP_OF_HWMATRIX = 0.5 * MINUTE
#: A job that only decides or merges, on a CPU runner.
SMALL_JOB = 1 * MINUTE
#: Runners of each kind of GPU, with one GPU each. The first is the headline's.
POOLS = (48, 32, 96, 10_000)

#: How often a run of the whole matrix meets each kind of trouble.
TROUBLE = {"device": 57 / 200, "lost": 53 / 200, "network": 8 / 200}
SEED = 0
