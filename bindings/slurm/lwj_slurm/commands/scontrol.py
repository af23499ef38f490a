"""scontrol."""

import os
import time
from collections.abc import Callable, Iterable, Mapping

from lwj import limits
from lwj.client import connect
from lwj.errors import LwjError, printable, quoted
from lwj.places import INVENTED_CLUSTER, is_slurm_invented
from lwj_slurm import finding, nodes, values
from lwj_slurm.commands.squeue import FIELDS, MIN_JOB_AGE
from lwj_slurm.finding import Finder
from lwj_slurm.jobs import OPEN_STATES, PARTITION, PENDING, Job, group, user
from lwj_slurm.options import VERSION, Given, Syntax, read, unsupported
from lwj_slurm.values import show_duration, show_moment, show_size

_SYNTAX = Syntax(
    """scontrol [OPTIONS] show job|node|partition|config|hostnames|hostlist [NAME]
       scontrol hold|release|requeue JOB...
       scontrol update JobId=JOB TimeLimit=[+|-]TIME|Nice=N|Priority=N|ArrayTaskThrottle=N...
       scontrol write batch_script JOB [FILE]
       scontrol ping""",
    "oneliner,o",
    ignored="all,a clusters,M= details,d federation future,F hide local quiet,Q sibling verbose,v",
    refused={"json? yaml?": "use --oneliner, or lwj info --json", "uid,u=": "leave it out"},
)
_SQUEUE_FIELDS = {field.name: field for field in FIELDS}
# What `update` takes, with the job's field for each.
_UPDATES: dict[str, tuple[str, Callable[[str], int]]] = {
    "timelimit": ("walltime", values.time_limit),
    "priority": ("priority", values.integer),
    "nice": ("priority", lambda text: -values.integer(text)),
    "arraytaskthrottle": ("max_running", lambda text: values.integer(text) or limits.JOBS_PER_ARRAY),
}

Record = list[Mapping[str, object]]  # Its lines.


def main(argv: list[str]) -> None:
    given, words = _SYNTAX.parse(argv, interleaved=True)
    verb, *operands = words or ["without a command"]
    if verb.lower() == "show" and operands:
        entity, _, name = operands[0].partition("=")
        _show(entity.lower(), " ".join([name, *operands[1:]]).strip(), given)
    elif verb.lower() in _ACTIONS:
        with connect() as client:
            _ACTIONS[verb.lower()](Finder(client), operands)
    elif verb.lower() == "version":
        print(f"slurm {VERSION}")
    else:
        raise unsupported(f"scontrol {verb}", "scontrol --help lists what it does")


def _show(entity: str, name: str, given: Given) -> None:
    if entity in ("hostname", "hostnames", "hostlist", "hostlistsorted"):
        _show_hosts(entity, name or os.environ.get("SLURM_JOB_NODELIST", ""))
        return
    if entity in ("config", "conf"):
        _show_config()
        return
    describe = _RECORDS.get(entity.removesuffix("s"))
    if describe is None:
        raise unsupported(f"scontrol show {entity}", "scontrol --help lists what it shows")
    with connect() as client:
        records = list(describe(Finder(client), name))
    for record in records:
        lines = [
            printable(" ".join(f"{key}={value}" for key, value in line.items())) for line in record if line
        ]
        print(" ".join(lines) if "oneliner" in given else "\n   ".join(lines) + "\n")
    if not records:
        print("No jobs in the system")


def _show_hosts(entity: str, text: str) -> None:
    hosts = read(text, values.hosts, f"show {entity}")
    if not hosts:
        raise LwjError("host list is empty; give one, or run this in a job")
    if entity == "hostlistsorted":
        hosts.sort(key=lambda host: (host.rstrip("0123456789"), len(host), host))
    print("\n".join(hosts) if entity.startswith("hostname") else values.show_hosts(hosts))


def _show_config() -> None:
    settings = {
        "AccountingStorageType": "accounting_storage/slurmdbd",  # Tools take it to mean that sacct works.
        "ClusterName": INVENTED_CLUSTER,
        "GresTypes": "gpu",
        "JobRequeue": 1,
        "MaxArraySize": limits.JOBS_PER_ARRAY,
        "MaxJobCount": limits.JOBS_PER_ARRAY,
        "MinJobAge": f"{MIN_JOB_AGE} sec",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CORE_MEMORY",
        "SLURM_VERSION": VERSION,
    }
    print(f"Configuration data as of {show_moment(time.time())}")
    print("\n".join(f"{name:23} = {value}" for name, value in settings.items()))


def _jobs(finder: Finder, name: str) -> Iterable[Record]:
    ids = finding.parse_ids([_without_its_array(name)])
    for job_id in ids:
        finder.require(job_id)
    return map(_job, finding.with_arrays_folded(finder.matching(Given(), ids, time.time() - MIN_JOB_AGE)))


def _job(job: Job) -> Record:
    def as_in_squeue(**names: str) -> dict[str, str]:
        return {key: _SQUEUE_FIELDS[name].of(job) for key, name in names.items()}

    array = as_in_squeue(ArrayJobId="ArrayJobID", ArrayTaskId="ArrayTaskID") if job.array else {}
    if job.listing["max_running"]:
        array["ArrayTaskThrottle"] = job.listing["max_running"]
    memory = "MinMemoryCPU" if "mem-per-cpu" in job.options else "MinMemoryNode"
    gres = as_in_squeue(TresPerJob="tres-per-job", TresPerNode="tres-per-node", TresPerTask="tres-per-task")
    files = as_in_squeue(StdErr="STDERR", StdIn="STDIN", StdOut="STDOUT") if job.is_batch else {}
    return [
        {"JobId": job.id, **array, "JobName": job.name},
        {
            "UserId": f"{user()}({os.geteuid()})",
            "GroupId": f"{group()}({os.getegid()})",
        },
        as_in_squeue(Priority="PriorityLong", Nice="Nice", Account="Account", QOS="QOS"),
        as_in_squeue(JobState="State", Reason="Reason", Dependency="Dependency"),
        as_in_squeue(Requeue="Requeue", Restarts="RestartCnt", BatchFlag="BatchFlag")
        | {"ExitCode": job.exit_code},
        {"RunTime": show_duration(job.elapsed), "TimeLimit": job.show_time_limit()},
        as_in_squeue(SubmitTime="SubmitTime", EligibleTime="EligibleTime"),
        {
            "StartTime": show_moment(job.expected_start_time),
            "EndTime": show_moment(job.end_time or job.deadline),
        },
        {"Partition": job.partition},
        {"NodeList": job.nodelist},
        {"BatchHost": job.hosts[0]} if job.hosts else {},
        as_in_squeue(NumNodes="NumNodes", NumCPUs="NumCPUs", NumTasks="NumTasks")
        | {"CPUs/Task": job.cpus_per_task},
        {"TRES": job.tres},
        as_in_squeue(MinCPUsNode="MinCpus", **{memory: "MinMemory"}),
        as_in_squeue(Features="Feature", OverSubscribe="OverSubscribe", Licenses="Licenses"),
        as_in_squeue(Command="Command"),
        as_in_squeue(WorkDir="WorkDir"),
        as_in_squeue(Comment="Comment") if "comment" in job.options else {},
        *({key: value} for key, value in (files | gres).items() if value != "N/A"),
    ]


def _nodes(finder: Finder, name: str) -> Iterable[Record]:
    found, wanted = nodes.of(finder.client), read(name, values.hosts, "show node")
    if missing := set(wanted) - {node.name for node in found}:
        raise LwjError(f"Node {quoted(min(missing))} not found; sinfo lists the nodes")
    for node in found:
        if not wanted or node.name in wanted:
            gpus = f",gres/gpu={len(node.gpus)}" if node.gpus else ""
            yield [
                {"NodeName": node.name, "CoresPerSocket": node.cpus},
                {"CPUAlloc": node.allocated_cpus, "CPUEfctv": node.cpus, "CPUTot": node.cpus},
                {"Gres": node.gres()},
                {"NodeAddr": node.name, "NodeHostName": node.name, "Version": VERSION},
                {
                    "RealMemory": node.megabytes,
                    "AllocMem": node.megabytes - node.free_megabytes,
                    "Sockets": 1,
                },
                {"State": node.state.upper(), "ThreadsPerCore": 1},
                {"Partitions": PARTITION},
                {"CfgTRES": f"cpu={node.cpus},mem={show_size(node.megabytes * values.MEGABYTE)}{gpus}"},
                {"Reason": node.reason} if node.reason else {},
            ]


def _partitions(finder: Finder, name: str) -> Iterable[Record]:
    found = nodes.of(finder.client)
    yield [
        {"PartitionName": name or PARTITION},
        {"AllowGroups": "ALL", "AllowAccounts": "ALL", "AllowQos": "ALL"},
        {"Default": "YES" if name in ("", PARTITION) else "NO", "DefaultTime": "NONE"},
        {"MaxNodes": "UNLIMITED", "MaxTime": "UNLIMITED", "MinNodes": 0, "MaxCPUsPerNode": "UNLIMITED"},
        {"Nodes": values.show_hosts(node.name for node in found)},
        {"State": "UP", "TotalCPUs": sum(node.cpus for node in found), "TotalNodes": len(found)},
        {"DefMemPerNode": "UNLIMITED", "MaxMemPerNode": "UNLIMITED"},
    ]


def _without_its_array(word: str) -> str:
    """The first job of an array has the array's id. When it names itself, it does not mean the others."""
    index = os.environ.get("SLURM_ARRAY_TASK_ID")
    is_itself = is_slurm_invented() and word.rpartition("=")[2] == os.environ.get("SLURM_JOB_ID")
    return f"{os.environ.get('SLURM_ARRAY_JOB_ID')}_{index}" if index and is_itself else word


def _open_jobs(finder: Finder, words: list[str]) -> list[Job]:
    ids = finding.parse_ids(word.lower().removeprefix("jobid=").removeprefix("job=") for word in words)
    if not ids:
        raise LwjError("no job is given; give its id")
    jobs = [job for job_id in ids for job in finder.require(job_id) if job.state in OPEN_STATES]
    if not jobs:
        raise LwjError(f"Job has already finished: {ids[0].text}; lwj rerun runs a job again, under a new id")
    return jobs


def _hold(finder: Finder, words: list[str]) -> None:
    if waiting := [job for job in _open_jobs(finder, words) if job.state == PENDING]:
        finder.client.call("job.hold", {"jobs": finding.selection(waiting)}, repeatable=True)


def _release(finder: Finder, words: list[str]) -> None:
    finder.client.call("job.release", {"jobs": finding.selection(_open_jobs(finder, words))}, repeatable=True)


def _requeue(finder: Finder, words: list[str]) -> None:
    jobs = _open_jobs(finder, list(map(_without_its_array, words)))
    if barred := next((job for job in jobs if job.options and not job.listing["requeue"]), None):
        cause = "has --no-requeue" if barred.is_batch else "is no batch job"
        raise LwjError(f"Requested operation is presently disabled for job {barred.full_id}, which {cause}")
    finder.client.call("job.requeue", {"jobs": finding.selection(jobs)})


def _update(finder: Finder, words: list[str]) -> None:
    if words[1:] and words[0].lower() in ("job", "jobid"):
        words = ["=".join(words[:2]), *words[2:]]
    targets = [word for word in words if word.lower().startswith(("jobid=", "job="))]
    fields: dict[str, int] = {}
    extension = 0
    for word in words:
        name, _, text = word.replace("+=", "=+").replace("-=", "=-").partition("=")
        if name.lower() == "timelimit" and text.startswith(("+", "-")):
            extension = read(text[1:], values.time_limit, name) * (1 if text[0] == "+" else -1)
        elif name.lower() in _UPDATES:
            field, parse = _UPDATES[name.lower()]
            fields[field] = read(text, parse, name)
        elif word not in targets:
            remedy = "it changes a job's TimeLimit, Nice, Priority and ArrayTaskThrottle"
            raise unsupported(f"scontrol update {quoted(name)}", remedy)
    by_limit: dict[int, list[Job]] = {}
    for job in _open_jobs(finder, list(map(_without_its_array, targets))):
        if extension and not (job.time_limit and job.time_limit + extension > 0):
            raise LwjError(f"job {job.full_id} has the time limit {job.show_time_limit()}; give a new one")
        by_limit.setdefault(job.time_limit, []).append(job)
    for limit, jobs in by_limit.items():
        changes = fields | ({"walltime": limit + extension} if extension else {})
        finder.client.call(
            "job.update", {"jobs": finding.selection(jobs), "fields": changes}, repeatable=True
        )


def _write(finder: Finder, words: list[str]) -> None:
    import json

    if words[:1] != ["batch_script"] or len(words) not in (2, 3):
        raise unsupported(" ".join(["scontrol write", *words]), "it takes batch_script JOB [FILE]")
    job = finder.require(finding.JobId(words[1]))[0]
    if not job.is_batch:
        raise LwjError(f"job {job.full_id} did not come from sbatch, so it has no script")
    script = json.loads(finder.client.call("kvs.lookup", {"key": f"lwj.{job.id}.script"})["entry"])
    path = words[2] if words[2:] else f"slurm-{job.id}.sh"
    if path == "-":
        print(script, end="")
        return
    with open(path, "wb") as file:
        file.write(os.fsencode(script))
    print(f"batch script for job {job.id} written to {path}")


def _ping(finder: Finder, _words: list[str]) -> None:
    finder.client.call("job.counts", repeatable=True)
    print(f"Slurmctld(primary) at {os.uname().nodename} is UP")


_RECORDS: dict[str, Callable[[Finder, str], Iterable[Record]]] = {
    "job": _jobs,
    "jobid": _jobs,
    "node": _nodes,
    "part": _partitions,
    "partition": _partitions,
}
_ACTIONS: dict[str, Callable[[Finder, list[str]], None]] = {
    "hold": _hold,
    "uhold": _hold,
    "release": _release,
    "requeue": _requeue,
    "update": _update,
    "write": _write,
    "ping": _ping,
}
