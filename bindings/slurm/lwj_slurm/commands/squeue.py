"""squeue."""

import os
import time
from collections.abc import Callable

from lwj.client import connect
from lwj.errors import LwjError
from lwj.places import INVENTED_CLUSTER
from lwj_slurm import finding, formats
from lwj_slurm.finding import Finder
from lwj_slurm.formats import Column, Field
from lwj_slurm.jobs import COMPLETED, OPEN_STATES, PENDING, STATE_CODES, Job, group, user
from lwj_slurm.options import Given, Syntax
from lwj_slurm.values import count, show_duration, show_moment, show_size

MIN_JOB_AGE = 300  # For so long after its end, `--states` finds a job that is not named.

_SYNTAX = Syntax(
    "squeue [OPTIONS]",
    """account,A= array,r format,o= Format,O= iterate,i= jobs,j? licenses,L= long,l name,n= nodelist,w=
    noheader,h partition,p= qos,q= reservation,R= sort,S= start states,t= steps,s? user,u= users= me""",
    ignored="""all,a array-unique clusters,M= federation hide local noconvert only-job-state priority,P
    sibling verbose,v""",
    refused={"json? yaml?": "use --format, or lwj jobs --json"},
)
_VARIABLES = {
    "SQUEUE_FORMAT": "format",
    "SQUEUE_FORMAT2": "Format",
    **{f"SQUEUE_{name.upper()}": name for name in ("account", "array", "partition", "qos", "sort", "states")},
    "SQUEUE_NAMES": "name",
    "SQUEUE_USERS": "user",
}
_FORMATS = {
    "steps": "%.15i %.8j %.9P %.8u %.9M %N",
    "start": "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R",
    "long": "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R",
}
_FORMAT = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
_NULL, _NOT_APPLICABLE = "(null)", "N/A"


def _option(name: str, otherwise: str = _NULL) -> Callable[[Job], str]:
    return lambda job: job.options.get(name) or otherwise


def _gres(*names: str) -> Callable[[Job], str]:
    def show(job: Job) -> str:
        asked = next(filter(None, map(job.options.get, names)), None)
        return f"gres:gpu:{asked.removeprefix('gpu:')}" if asked else _NOT_APPLICABLE

    return show


def _place_or_reason(job: Job) -> str:
    has_reason = job.state == PENDING or job.reason != "None"
    return f"({job.reason})" if has_reason and job.state != COMPLETED else job.nodelist


def _time_left(job: Job) -> str:
    return show_duration(job.time_limit - job.elapsed, short=True) if job.time_limit else "UNLIMITED"


def _min_cpus(job: Job) -> int:
    return job.cpus_per_task * (job.options.read("ntasks-per-node", count) or 1)


def _min_memory(job: Job) -> str:
    is_per_cpu = "mem-per-cpu" in job.options
    return show_size(job.mem_per_node // (max(job.cpus_by_node) if is_per_cpu else 1))


def _pending_time(job: Job) -> int:
    return int((job.start_time or time.time()) - job.submit_time)


# fmt: off
FIELDS: list[Field[Job]] = [
    Field("Account", "a", "ACCOUNT", _option("account")),
    Field("tres-per-node", "b", "TRES_PER_NODE", _gres("gres", "gpus-per-node")),
    Field("MinCpus", "c", "MIN_CPUS", _min_cpus),
    Field("MinTmpDisk", "d", "MIN_TMP_DISK", _option("tmp", "0")),
    Field("EndTime", "e", "END_TIME", lambda job: show_moment(job.end_time or job.deadline, _NOT_APPLICABLE)),
    Field("Feature", "f", "FEATURES", _option("constraint")),
    Field("GroupName", "g", "GROUP", lambda _: group()),
    Field("OverSubscribe", "h", "OVER_SUBSCRIBE", lambda job: "NO" if "exclusive" in job.options else "OK"),
    Field("JobArrayID", "i", "JOBID", lambda job: job.full_id),
    Field("Name", "j", "NAME", lambda job: job.name),
    Field("Comment", "k", "COMMENT", _option("comment")),
    Field("TimeLimit", "l", "TIME_LIMIT", lambda job: job.show_time_limit(short=True)),
    Field("MinMemory", "m", "MIN_MEMORY", _min_memory),
    Field("ReqNodes", "n", "REQ_NODES", _option("nodelist", "")),
    Field("Command", "o", "COMMAND", lambda job: job.command or _NULL),
    Field("Priority", "p", "PRIORITY", lambda job: f"{job.listing['priority']:.14f}"),
    Field("QOS", "q", "QOS", _option("qos")),
    Field("Reason", "r", "REASON", lambda job: job.reason),
    Field("StateCompact", "t", "ST", lambda job: STATE_CODES[job.state]),
    Field("UserName", "u", "USER", lambda _: user()),
    Field("Reservation", "v", "RESERVATION", _option("reservation")),
    Field("WCKey", "w", "WCKEY", _option("wckey")),
    Field("ExcNodes", "x", "EXC_NODES", _option("exclude", "")),
    Field("Nice", "y", "NICE", _option("nice", "0")),
    Field("SCT", "z", "S:C:T", "*:*:*"),
    Field("JobID", "A", "JOBID", lambda job: job.raw_id),
    Field("BatchHost", "B", "EXEC_HOST", lambda job: job.hosts[0] if job.hosts else "n/a"),
    Field("NumCPUs", "C", "CPUS", lambda job: job.cpus),
    Field("NumNodes", "D", "NODES", lambda job: len(job.layout)),
    Field("Dependency", "E", "DEPENDENCY", _option("dependency")),
    Field("ArrayJobID", "F", "ARRAY_JOB_ID", lambda job: job.job.array or job.job.id),
    Field("GroupID", "G", "GROUP", lambda _: os.getegid()),
    Field("Sockets", "H", "SOCKETS_PER_NODE", "*"),
    Field("Cores", "I", "CORES_PER_SOCKET", "*"),
    Field("Threads", "J", "THREADS_PER_CORE", "*"),
    Field("ArrayTaskID", "K", "ARRAY_TASK_ID", lambda job: job.job.index_text or _NOT_APPLICABLE),
    Field("TimeLeft", "L", "TIME_LEFT", _time_left),
    Field("TimeUsed", "M", "TIME", lambda job: show_duration(job.elapsed, short=True)),
    Field("NodeList", "N", "NODELIST", lambda job: job.nodelist),
    Field("Contiguous", "O", "CONTIGUOUS", "0"),
    Field("Partition", "P", "PARTITION", lambda job: job.partition),
    Field("PriorityLong", "Q", "PRIORITY", lambda job: job.listing["priority"]),
    Field("ReasonList", "R", "NODELIST(REASON)", _place_or_reason),
    Field("StartTime", "S", "START_TIME", lambda job: show_moment(job.expected_start_time, _NOT_APPLICABLE)),
    Field("State", "T", "STATE", lambda job: job.state),
    Field("UserID", "U", "UID", lambda _: os.geteuid()),
    Field("SubmitTime", "V", "SUBMIT_TIME", lambda job: show_moment(job.submit_time)),
    Field("Licenses", "W", "LICENSES", _option("licenses")),
    Field("CoreSpec", "X", "CORE_SPEC", _NOT_APPLICABLE),
    Field("SchedNodes", "Y", "SCHEDNODES", _NULL),
    Field("WorkDir", "Z", "WORK_DIR", lambda job: job.listing["cwd"]),
    Field("BatchFlag", "", "BATCH_FLAG", lambda job: int(job.is_batch)),
    Field("Cluster", "", "CLUSTER", INVENTED_CLUSTER),
    Field("cpus-per-task", "", "CPUS_PER_TASK", lambda job: job.cpus_per_task),
    Field("Deadline", "", "DEADLINE", _NOT_APPLICABLE),
    Field("EligibleTime", "", "ELIGIBLE_TIME", lambda job: show_moment(job.eligible_time)),
    Field("exit_code", "", "EXIT_CODE", lambda job: job.status),
    Field("Gres", "", "TRES_PER_NODE", _gres("gres", "gpus-per-node")),
    Field("HetJobID", "", "HET_JOB_ID", _NOT_APPLICABLE),
    Field("HetJobOffset", "", "HET_JOB_OFFSET", _NOT_APPLICABLE),
    Field("MaxCPUs", "", "MAX_CPUS", lambda job: job.cpus),
    Field("MaxNodes", "", "MAX_NODES", lambda job: len(job.layout)),
    Field("Nodes", "", "NODELIST", lambda job: job.nodelist),
    Field("NTPerNode", "", "TASKS_PER_NODE", _option("ntasks-per-node", "0")),
    Field("NumTasks", "", "TASKS", lambda job: sum(job.layout)),
    Field("PendingTime", "", "PENDING_TIME", _pending_time),
    Field("Requeue", "", "REQUEUE", lambda job: int(job.listing["requeue"])),
    Field("RestartCnt", "", "RESTART_COUNT", lambda job: job.listing["attempt"] - 1),
    Field("STDERR", "", "STDERR", lambda job: job.file("error")),
    Field("STDIN", "", "STDIN", lambda job: job.file("input")),
    Field("STDOUT", "", "STDOUT", lambda job: job.file("output")),
    Field("StepID", "", "STEPID", lambda job: job.full_id),
    Field("StepName", "", "NAME", lambda job: job.name),
    Field("StepState", "", "STATE", lambda job: job.state),
    Field("tres", "", "TRES_ALLOC", lambda job: job.tres),
    Field("tres-alloc", "", "TRES_ALLOC", lambda job: job.tres),
    Field("tres-per-job", "", "TRES_PER_JOB", _gres("gpus")),
    Field("tres-per-task", "", "TRES_PER_TASK", _gres("gpus-per-task")),
]
# fmt: on


def main(argv: list[str]) -> None:
    options, operands = _SYNTAX.parse(argv, interleaved=True)
    if "format" in options or "Format" in options or _FORMATS.keys() & options:
        variables = {name: option for name, option in _VARIABLES.items() if option.lower() != "format"}
    else:
        variables = _VARIABLES
    given = Given(_SYNTAX.from_environ(variables) | options)
    if "users" in given:
        given["user"] = given["users"]
    if operands and not ("jobs" in given or "steps" in given):
        raise LwjError(f"Unrecognized option: {operands[0]}; for jobs, write -j ID,ID")
    ids = finding.parse_ids([given.get("jobs", ""), given.get("steps", ""), *operands])
    columns, pause = _columns(given), given.read("iterate", count)
    with connect() as client:
        while True:
            rows = _rows(Finder(client), given, ids)
            if ("long" in given or pause) and "noheader" not in given:
                print(time.strftime("%a %b %d %H:%M:%S %Y"))
            formats.show(columns, rows, header="noheader" not in given)
            if not pause:
                return
            print(flush=True)
            time.sleep(pause)


def _columns(given: Given) -> list[Column[Job]]:
    fields = FIELDS
    if "steps" in given:
        fields = [field._replace(header="STEPID") if field.letter == "i" else field for field in FIELDS]
    if "Format" in given:
        return formats.parse_long(given["Format"], fields)
    default = next((form for option, form in _FORMATS.items() if option in given), _FORMAT)
    return formats.parse_short(given.get("format", default), fields)


def _rows(finder: Finder, given: Given, ids: list[finding.JobId]) -> list[Job]:
    states = given.read("states", finding.parse_states) or ({PENDING} if "start" in given else OPEN_STATES)
    if len(ids) == 1 and not finder.get(ids[0].number):
        finder.require(ids[0])
    since = None if states <= OPEN_STATES else time.time() - MIN_JOB_AGE
    jobs = (job for job in finder.matching(given, ids, since) if job.state in states)
    if "steps" in given:
        rows = [step for job in jobs for step in finder.named_steps(job, ids) if step.state in OPEN_STATES]
        formats.sort(rows, given.get("sort", "P,i"), FIELDS)
        return rows
    rows = (finding.with_arrays_unfolded if "array" in given else finding.with_arrays_folded)(jobs)
    order = list(STATE_CODES)
    rows.sort(key=lambda job: (job.partition, order.index(job.state), -job.listing["priority"]))
    if "sort" in given:
        formats.sort(rows, given["sort"], FIELDS)
    return rows
