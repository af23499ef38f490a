"""sacct. The instance's own records stand in for Slurm's accounting database."""

import os
import re
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lwj.client import connect
from lwj.errors import LwjError, nearest, printable, quoted
from lwj.job import outcome
from lwj.places import INVENTED_CLUSTER
from lwj_slurm import finding, values
from lwj_slurm.finding import Finder
from lwj_slurm.jobs import BATCH, OPEN_STATES, PENDING, RUNNING, Job, group, user
from lwj_slurm.options import Given, Syntax
from lwj_slurm.values import show_duration, show_moment, show_size

_SYNTAX = Syntax(
    "sacct [OPTIONS]",
    """accounts,A= allocations,X array brief,b constraints,C= delimiter= endtime,E= fields= format,o=
    helpformat,e jobs,j= long,l name= noheader,n nodelist,N= parsable,p parsable2,P partition,r= qos,q=
    starttime,S= state,s= uid= units= user,u= wckeys,W=""",
    ignored="""allclusters,L allusers,a clusters,M= completion,c duplicates,D federation local noconvert
    truncate,T use-local-uid verbose,v whole-hetjob?""",
    refused={
        "json? yaml?": "use --parsable2, or lwj jobs --json",
        "batch-script,B": "use scontrol write batch_script ID -",
        """associations,x= env-vars file,f= flags,F= gid,g= group= ncpus,I= nnodes,i= reason,R=
        timelimit-max,K= timelimit-min,k=""": "leave it out",
    },
    lists="jobs format fields",
)
_FORMATS = {
    "brief": "JobID,State,ExitCode",
    "long": "JobID,JobIDRaw,JobName,Partition,MaxRSS,NTasks,AllocCPUS,Elapsed,State,ExitCode,"
    "ReqMem,AllocTRES",
}
_FORMAT = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
_WIDEST = 4096
# By their widths. They stay empty, as on a Slurm that does not gather them.
_UNMEASURED = {
    6: "QOSRAW",
    7: "AssocID",
    8: "MaxPages ReservationId",
    9: "Layout",
    10: """AveCPU AveCPUFreq AvePages AveRSS AveVMSize DBIndex MaxRSSNode MaxRSSTask MaxVMSize MinCPU
        MinCPUNode MinCPUTask Planned ReqCPUFreq Reserved ResvCPU ResvCPURAW SystemCPU UserCPU WCKeyID""",
    12: "MaxDiskRead MaxDiskWrite MaxPagesNode McsLabel",
    13: "ReqCPUFreqGov ReqCPUFreqMax ReqCPUFreqMin",
    14: """AveDiskRead AveDiskWrite ConsumedEnergy MaxPagesTask MaxVMSizeNode MaxVMSizeTask TRESUsageInAve
        TRESUsageInMax TRESUsageInMin TRESUsageInTot""",
    15: """AdminComment MaxDiskReadNode MaxDiskReadTask SystemComment TRESUsageOutAve TRESUsageOutMax
        TRESUsageOutMin TRESUsageOutTot""",
    16: "BlockID MaxDiskWriteNode MaxDiskWriteTask",
    17: "ConsumedEnergyRaw",
    18: "TRESUsageInMaxNode TRESUsageInMaxTask TRESUsageInMinNode TRESUsageInMinTask",
    19: "Container Flags TRESUsageOutMaxNode TRESUsageOutMaxTask TRESUsageOutMinNode TRESUsageOutMinTask",
    20: "SubmitLine",
}


class Size(int):
    """Bytes, which `--units` may convert."""


class Field(NamedTuple):
    name: str
    width: int  # Negative for one that is aligned left.
    value: Callable[[Job], object] = lambda _: ""


def _of_job(value: Callable[[Job], object]) -> Callable[[Job], object]:
    """For a field that steps leave empty."""
    return lambda job: "" if job.parent else value(job)


def _option(name: str) -> Callable[[Job], object]:
    return _of_job(lambda job: job.options.get(name, ""))


def _exit_code(job: Job) -> str:
    ending = job.listing["outcome"]
    if ending == outcome.OUT_OF_MEMORY:
        return "0:125"
    return "0:0" if ending in (outcome.CANCELLED, outcome.TIMEOUT) and not job.parent else job.exit_code


def _derived_exit_code(job: Job) -> str:
    """That of the worst step."""
    steps = [step for step in job.steps if step.step != BATCH]
    return max(steps, key=lambda step: step.status).exit_code if steps else "0:0"


def _cpu_time(job: Job) -> str:
    seconds = sum(each.listing["cpu_time"] or 0 for each in job.steps or [job])
    shown = show_duration(seconds)
    return f"{shown[3:]}.{int(seconds % 1 * 1000):03}" if 0 < seconds < 3600 else shown


def _peak_memory(job: Job) -> object:
    peak = job.listing["peak_mem"]
    return Size(peak >> 10 << 10) if job.parent and peak else ""


# A name may be cut short, and then means the first that it begins.
FIELDS = (
    Field("Account", 10, lambda job: job.job.options.get("account", "")),
    Field("AllocCPUS", 10, lambda job: job.cpus),
    Field("AllocNodes", 10, lambda job: len(job.hosts)),
    Field("AllocTRES", 10, lambda job: ",".join(sorted(job.tres.split(","))) if job.hosts else ""),
    Field("Cluster", 10, lambda _: INVENTED_CLUSTER),
    Field("Comment", 14, _option("comment")),
    Field("Constraints", 19, _option("constraint")),
    Field("CPUTime", 10, lambda job: show_duration(job.elapsed * job.cpus)),
    Field("CPUTimeRAW", 10, lambda job: job.elapsed * job.cpus),
    Field("DerivedExitCode", 15, _of_job(_derived_exit_code)),
    Field("Elapsed", 10, lambda job: show_duration(job.elapsed)),
    Field("ElapsedRaw", 10, lambda job: job.elapsed),
    Field("Eligible", 19, lambda job: show_moment(job.eligible_time)),
    Field("End", 19, lambda job: show_moment(job.end_time)),
    Field("ExitCode", 8, _exit_code),
    Field("GID", 6, _of_job(lambda _: os.getegid())),
    Field("Group", 9, _of_job(lambda _: group())),
    Field("JobID", -12, lambda job: job.full_id),
    Field("JobIDRaw", -12, lambda job: job.raw_id),
    Field("JobName", 10, lambda job: job.name),
    Field("MaxRSS", 10, _peak_memory),
    Field("NCPUS", 10, lambda job: job.cpus),
    Field("NNodes", 8, lambda job: len(job.layout)),
    Field("NodeList", 15, lambda job: job.nodelist or "None assigned"),
    Field("NTasks", 8, lambda job: sum(job.layout) if job.parent else ""),
    Field("Partition", 10, _of_job(lambda job: job.partition)),
    Field("Priority", 10, _of_job(lambda job: job.listing["priority"])),
    Field("QOS", 10, _option("qos")),
    Field("Reason", 22, _of_job(lambda job: job.reason if job.state == PENDING else "None")),
    Field("ReqCPUS", 8, lambda job: job.cpus),
    Field("ReqMem", 10, _of_job(lambda job: Size(job.mem_per_node * len(job.layout)))),
    Field("ReqNodes", 8, lambda job: len(job.layout)),
    Field("ReqTRES", 10, _of_job(lambda job: ",".join(sorted(job.tres.split(","))))),
    Field("Reservation", 20, _option("reservation")),
    Field("Restarts", 8, _of_job(lambda job: job.listing["attempt"] - 1)),
    Field("Start", 19, lambda job: show_moment(job.start_time)),
    Field("State", 10, lambda job: job.state),
    Field("StdErr", 20, _of_job(lambda job: job.file("error"))),
    Field("StdIn", 20, _of_job(lambda job: job.file("input"))),
    Field("StdOut", 20, _of_job(lambda job: job.file("output"))),
    Field("Submit", 19, lambda job: show_moment(job.submit_time)),
    Field("Suspended", 10, lambda _: show_duration(0)),
    Field("Timelimit", 10, _of_job(lambda job: job.show_time_limit())),
    Field("TimelimitRaw", 10, _of_job(lambda job: -(-job.time_limit // 60) or "UNLIMITED")),
    Field("TotalCPU", 10, _cpu_time),
    Field("UID", 6, _of_job(lambda _: os.geteuid())),
    Field("User", 9, _of_job(lambda _: user())),
    Field("WCKey", 10, _option("wckey")),
    Field("WorkDir", 20, _of_job(lambda job: job.listing["cwd"])),
    *(Field(name, width) for width, names in _UNMEASURED.items() for name in names.split()),
)


def main(argv: list[str]) -> None:
    given = _SYNTAX.parse_options(argv)
    if "helpformat" in given:
        print("\n".join(sorted(field.name for field in FIELDS)))
        return
    if "uid" in given:
        given["user"] = given["uid"]
    unit = given.read("units", _unit) or ""
    columns = _columns(given)
    with connect() as client:
        rows = _rows(Finder(client), given)
    if "noheader" not in given:
        _print_header(given, columns)
    for row in rows:
        found = (column.value(row) for column in columns)
        texts = [show_size(each, unit) if isinstance(each, Size) else printable(str(each)) for each in found]
        print(_line(given, columns, texts))


def _unit(text: str) -> str:
    if not re.fullmatch("[KMGTP]", text.upper()):
        raise ValueError("K, M, G, T or P")
    return text.upper()


def _columns(given: Given) -> list[Field]:
    chosen = [form for option, form in _FORMATS.items() if option in given]
    chosen += filter(None, map(given.get, ("format", "fields")))
    columns: list[Field] = []
    for item in re.findall(r"[^,\s]+", ",".join(chosen) or os.environ.get("SACCT_FORMAT") or _FORMAT):
        name, _, width = item.lower().partition("%")
        field = next((field for field in FIELDS if field.name.lower().startswith(name)), None)
        if name == "all":
            columns += FIELDS
        elif field and re.fullmatch(r"(-?[0-9]{1,9})?", width):
            columns.append(field._replace(width=max(-_WIDEST, min(int(width or 0), _WIDEST)) or field.width))
        else:
            remedy = nearest(name, (field.name for field in FIELDS), "sacct -e lists the fields")
            raise LwjError(f"Invalid field requested: {quoted(item)}; {remedy}")
    return columns


def _rows(finder: Finder, given: Given) -> list[Job]:
    ids = finding.parse_ids([given.get("jobs", "")])
    states = given.read("state", finding.parse_states)
    start, end = (given.read(option, values.moment) for option in ("starttime", "endtime"))
    if start is None:
        start = 0 if ids else values.moment("now" if states else "today")
    jobs = (
        job
        for job in finder.matching(given, ids, start)
        if _is_selected(job, states, start, end or time.time())
    )
    shown = (finding.with_arrays_unfolded if "array" in given else finding.with_arrays_folded)(jobs)
    for job in shown:
        job.steps = finder.steps(job)
    if "allocations" in given:
        return shown
    return [row for job in shown for row in _with_steps(finder, job, ids)]


def _is_selected(job: Job, states: frozenset[str] | None, start: float, end: float) -> bool:
    """A job is selected by the state that it has now, if it had that within the window."""
    state = RUNNING if job.state in OPEN_STATES - {PENDING} else job.state
    if states is not None and state not in states:
        return False
    began = (job.end_time or job.start_time) if states else None
    return (began or job.submit_time) < end + 1 and (job.end_time or start) >= start


def _with_steps(finder: Finder, job: Job, ids: list[finding.JobId]) -> Iterator[Job]:
    if not ids or not all(job_id.step for job_id in ids):
        yield job
    yield from finder.named_steps(job, ids)


def _print_header(given: Given, columns: list[Field]) -> None:
    is_table = not ("parsable" in given or "parsable2" in given)
    print(
        _line(given, columns, [column.name[: abs(column.width) if is_table else None] for column in columns])
    )
    if is_table:
        print(_line(given, columns, ["-" * abs(column.width) for column in columns]))


def _line(given: Given, columns: list[Field], texts: list[str]) -> str:
    delimiter = given.get("delimiter", "|")
    if "parsable2" in given:
        return delimiter.join(texts)
    if "parsable" in given:
        return delimiter.join([*texts, ""])
    cells = []
    for column, text in zip(columns, texts, strict=True):
        width = abs(column.width)
        cut = text if len(text) <= width else f"{text[: width - 1]}+"
        cells.append(cut.ljust(width) if column.width < 0 else cut.rjust(width))
    return " ".join([*cells, ""])
