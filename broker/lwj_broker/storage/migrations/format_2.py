"""Format 2 packs a job by position, with its attempt apart from its fields, and gives it an outcome.

Format 1 kept one table of fields for a job, and nothing of its earlier attempts. Exit codes are kept.
"""

import re
import sqlite3
from collections import Counter
from typing import Any

from lwj import wire

_PAGE = 5000
_UPDATE = "UPDATE jobs SET own = ?, outcome = ?, stop = ?, overrides = ? WHERE id = ?"
_QUEUED, _PENDING, _DONE = 1, 2, 8
_PHASE_OF_STATE = {1: 0, 2: _QUEUED, 21: 3, 22: 4, 23: 5, 24: 6, 26: 7}
_ENDED_STATES = {51: "cancelled", 52: "complete", 53: "failed"}
_STOPPED_BY_CANCEL = 4
_OUTCOME_OF_REASON = {
    "cancelled": re.compile("^cancelled by its user"),
    "timeout": re.compile("^reached its walltime"),
    "out-of-memory": re.compile("^out of memory|OUT_OF_MEMORY|TERM_MEMLIMIT|OOMKilled"),
    "lost": re.compile(
        r"^(its instance was stopped|the job shell of|the broker of rank 0|it (was running|may have started))"
        r"|^rank \d+ (on \S+ was (lost|stopped)|ended with)|was ended by the engine"
    ),
}


def upgrade(db: sqlite3.Connection) -> None:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'jobs'").fetchone():
        return  # Its first broker died before the first commit.
    for column in ("outcome TEXT", "stop INTEGER", "overrides BLOB"):
        db.execute(f"ALTER TABLE jobs ADD COLUMN {column}")
    db.execute(
        """CREATE TABLE reruns (
        first INTEGER PRIMARY KEY, last INTEGER NOT NULL, distance INTEGER NOT NULL)"""
    )
    tallies = db.execute("SELECT spec, state, exit_code, count FROM tallies")
    purged = Counter({(spec, state, code): count for spec, state, code, count in tallies})
    counts = Counter[tuple[int, str, int]]()
    query = (
        f"SELECT id, spec, state, line, own FROM jobs WHERE id > ? AND own NOT NULL ORDER BY id LIMIT {_PAGE}"
    )
    job_id = 0
    while page := db.execute(query, (job_id,)).fetchall():
        for job_id, spec, state, line, packed in page:
            own = wire.unpack(packed)
            tally = spec, _ENDED_STATES.get(state), own.get("exit_code")
            if rerun := own.pop("rerun-as", None):
                db.execute("INSERT INTO reruns VALUES (?, ?, ?)", (job_id, job_id, rerun - job_id))
            row, outcome, stop = _row(state, line, own)
            db.execute(_UPDATE, (row, outcome, stop, wire.pack(own) if own else None, job_id))
            if outcome and purged[tally]:
                purged[tally] -= 1
                counts[spec, outcome, tally[2]] += 1
    for (spec, state, code), count in (+purged).items():
        counts[spec, _outcome(state, code, ""), code] += count
    db.execute("DROP TABLE tallies")
    db.execute("""CREATE TABLE counts (
        spec INTEGER, outcome TEXT, exit_code INTEGER, count INTEGER NOT NULL,
        PRIMARY KEY (spec, outcome, exit_code)) WITHOUT ROWID""")
    db.executemany("INSERT INTO counts VALUES (?, ?, ?, ?)", [(*key, count) for key, count in counts.items()])


def _row(state: int, line: bytes | None, own: dict[str, Any]) -> tuple[bytes, str | None, int | None]:
    """Takes out of `own` all that belongs to the attempt. What is left overrides the submission."""
    ended = _ENDED_STATES.get(state)
    phase = _DONE if ended else _PHASE_OF_STATE[state]
    if phase == _QUEUED and ("seats" in own or "engine-tag" in own):
        phase = _PENDING
    number, verdict = own.pop("attempt", 1), own.pop("engine-verdict", None)
    engine = own.pop("engine-tag", ""), own.pop("engine-id", None), own.pop("engine-line", 0)
    is_cancelled = own.pop("stopping", False) or _OUTCOME_OF_REASON["cancelled"].search(own.get("reason", ""))
    stop = _STOPPED_BY_CANCEL if is_cancelled else None
    result = _result(ended, own) if ended else verdict and _result(verdict["state"], verdict)
    attempt = (
        *(number, own.pop("seats", ()), (), (), own.pop("follows", None)),
        engine if any(engine) and phase != _QUEUED else None,
        *(own.pop(f"{step}-time", None) for step in ("starting", "running", "completing", ended)),
        stop,
        own.pop("reason", None),
        result,
    )
    own.pop("array-index", None)
    if line is not None and own.get("cmdline") == ["sh", "-c", line.decode(errors="surrogateescape")]:
        del own["cmdline"]
    if "retry-time" in own:
        own["not-before"] = own.pop("retry-time")
    row = phase, attempt, number - 1, 0, ()
    return wire.pack(row), result[0] if ended else None, stop


def _result(state: str, own: dict[str, Any]) -> tuple[Any, ...]:
    code, reason = own.pop("exit_code"), own.pop("reason", None)
    entries = own.pop("exit_status", {}).get("entries", {})
    statuses = {status: tasks.strip("[]") for tasks, status in entries.items()}
    usage = own.pop("cpu-time", None), own.pop("peak-mem", None)
    return _outcome(state, code, reason or ""), code, state, reason, statuses, own.pop("errors", ()), *usage


def _outcome(state: str, code: int, reason: str) -> str:
    if state == "cancelled":
        return state
    by_reason = (outcome for outcome, words in _OUTCOME_OF_REASON.items() if words.search(reason))
    return next(by_reason, "failed" if code or state == "failed" else "succeeded")
