"""Checking the promise, from what the tasks left in the current folder and what the users were told."""

import re
from collections import Counter, defaultdict
from pathlib import Path

LOSS = re.compile(
    r"job shell of (rank \d+ on|worker) .* died|ended with the broker of rank 0"
    r"|worker \S+ (has left|left|is out of reach|was out of reach)"
)


def violations(load, jobs, keys, *, may_lose_attempts):
    """`jobs` are the instance's listings once it has settled, and `keys` the names under `chaos`."""
    yield from _lines("clashes")
    yield from (f"the answered write of {key} is lost" for key in load.answered_writes - keys)
    yield from (f"wreckrun lost or repeated output of {name}" for name in load.wrong_outputs)
    for command in load.failed_commands:
        if "Traceback" in command or not may_lose_attempts:
            yield f"a command failed: {command}"
    for log in "state/broker.log", "workers.log":
        yield from (f"in {log}: {line}" for line in _lines(log) if "Traceback" in line)

    starts = defaultdict(Counter)
    for line in _lines("starts"):
        job_id, task = line.split(".")
        starts[int(job_id)][task] += 1
    by_name = defaultdict(list)
    for job in jobs:
        by_name[job["name"]].append(job["id"])
        submission = load.submissions[job["name"]]
        if fault := _fault(job, submission, starts.pop(job["id"], Counter()), may_lose_attempts):
            yield f"job {job['id']} {fault}: {job['state']}, code {job['exit_code']}, {job['reason']}"
    yield from (f"job {job_id} ran, and has no record" for job_id in starts)
    for name, submission in load.submissions.items():
        ids = by_name[name]
        if submission.first_id is not None and ids[:1] != [submission.first_id]:
            yield f"job {submission.first_id} was printed, and is lost"
        elif len(ids) not in (0, submission.count):
            yield f"one submission of {submission.count} made {len(ids)} jobs, from {ids[0]}"


def _fault(job, submission, starts, may_lose_attempts):
    runs = max(starts.values(), default=0)
    if runs > min(job["attempt"], submission.retries + 1):
        return f"ran {runs} times"
    match job["state"]:
        case "cancelled" if submission.is_cancelled:
            return runs and "ran, though it is said not to have"
        case "complete" | "failed" if submission.is_cancelled and "cancelled" in (job["reason"] or ""):
            return None
        case "complete" if len(starts) < job["ntasks"]:
            return "did not run"
        case "complete":
            return job["exit_code"] != submission.code and "has the wrong exit code"
        case "failed" if may_lose_attempts and LOSS.search(job["reason"]):
            return job["attempt"] <= submission.retries and "had a retry left"
    return "should have completed"


def _lines(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []
