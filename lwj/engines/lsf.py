"""IBM Spectrum LSF, through its commands."""

import json
import os
import re
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from lwj.engines import templates
from lwj.engines.batch import BatchEngine, Spread, complaint, run
from lwj.engines.engine import EngineJob, EngineState, Status
from lwj.errors import LwjError

_WAITING = ("PEND", "WAIT", "PROV", "PSUSP")
_ALREADY_GONE = re.compile(rb"already finished|No matching job")


class Lsf(BatchEngine):
    cluster_variables = ("LSF_ENVDIR",)
    unfollowable = re.compile(r"-K|-I[psSX]*")
    unfollowable_variables = ("BSUB_BLOCK", "BSUB_CHK_RESREQ", "BSUB_QUIET", "BSUB_STDERR")

    def command(self, engine_job: EngineJob, folder: Path) -> list[str]:
        return [
            "bsub",
            *templates.arguments(engine_job, _as_text),
            "-cwd",
            str(folder),
            "-o",
            str(folder / "log"),
        ]

    def id_in(self, receipt: str) -> str | None:
        found = re.search(r"Job <(\d+)> is submitted", receipt)
        return found[1] if found else None

    def poll(self, ids: Collection[str]) -> dict[str, Status]:
        records = _records("jobid stat exit_reason pend_reason", ids, self.environ)
        return {record["JOBID"]: status_of(record) for record in records if "STAT" in record}

    def cancel(self, engine_id: str) -> None:
        outcome = run(["bkill", engine_id], self.environ)
        if outcome.returncode and not _ALREADY_GONE.search(outcome.stdout + outcome.stderr):
            raise complaint(outcome)

    def last_words(self, engine_job: EngineJob) -> str:
        """LSF puts a report of its own before the output."""
        return super().last_words(engine_job).rpartition("The output (if any) follows:")[2]


def status_of(record: Mapping[str, str]) -> Status:
    state = record["STAT"]
    if state in _WAITING:
        return Status(EngineState.WAITING, record.get("PEND_REASON", "").strip("; ") or state)
    if state in ("DONE", "EXIT", "ZOMBI"):
        reason = record.get("EXIT_REASON", "")
        return Status(EngineState.ENDED, reason or state, reason.startswith("TERM_") or state == "ZOMBI")
    return Status(EngineState.RUNNING)


def spread(most_nodes: int | None) -> Spread:
    """The job's command runs on its first host, and blaunch reaches the others."""
    hosts = list(dict.fromkeys(os.environ.get("LSB_MCPU_HOSTS", "").split()[::2]))
    others = hosts[1:most_nodes]
    launchers = [[], ["blaunch", "-n", "-z", " ".join(others), "-no-shell"]] if others else [[]]
    return Spread(1 + len(others), launchers, _end())


def _end() -> float | None:
    for record in _records("jobid time_left", [os.environ["LSB_JOBID"]], os.environ):
        # L marks a limit, as against an estimate.
        if found := re.fullmatch(r"(\d+):(\d+) L", record.get("TIME_LEFT", "").strip()):
            return time.time() + int(found[1]) * 3600 + int(found[2]) * 60
    return None


def _records(columns: str, ids: Collection[str], environ: Mapping[str, str]) -> list[dict[str, str]]:
    """An unknown id fails the command but still gets a record, so only the JSON tells."""
    outcome = run(["bjobs", "-json", "-o", columns, *ids], environ)
    try:
        return list(json.loads(outcome.stdout.decode(errors="replace"), strict=False)["RECORDS"])
    except (ValueError, KeyError, TypeError):
        raise LwjError(str(complaint(outcome))) from None


def _as_text(value: str) -> str:
    """To LSF, brackets in a name make an array, and a line break starts a directive. It has no escapes."""
    return re.sub(r"[\[\]\x00-\x1f]", "_", value)
