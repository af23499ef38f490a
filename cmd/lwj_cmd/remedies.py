"""What to say to somebody who typed a word of Slurm, Docker or HyperQueue. Only a refusal loads this.

A word that is simply another name for one of our options is among that option's `mistakes` instead.
Each table's keys are words with blanks between them.
"""

import errno
from collections.abc import Iterable, Mapping

from lwj.errors import LwjError, nearest, quoted
from lwj.job.fields import JOB_OPTIONS, UPDATE_OPTIONS
from lwj.options import UnknownOptionError

COMMANDS = {
    "lwj": {
        "srun": "use lwj run",
        "sbatch": "use lwj submit, or lwj slurm sbatch for a script with #SBATCH lines",
        "batch bsub qsub add enqueue": "use lwj submit",
        "salloc": "use lwj run --pty bash for a shell with resources, or lwj start --on slurm",
        "alloc": "use lwj workers add for allocations on demand, or lwj run --pty bash for a shell",
        "squeue sacct bjobs qstat list ls ps queue": "use lwj jobs",
        "job task container": "job commands stand alone here, as in lwj jobs, lwj info and lwj cancel",
        "scancel bkill qdel abort": "use lwj cancel",
        "rm remove delete": "lwj cancel ends jobs, and lwj purge removes those that have ended",
        "prune clean forget": "use lwj purge",
        "scontrol": "use lwj info, lwj update, lwj hold, lwj release or lwj drain",
        "inspect show describe seff": "use lwj info",
        "cat tail output log follow": "use lwj logs",
        "sattach": "use lwj attach",
        "sinfo nodes gpus": "use lwj resources",
        "worker": "use lwj workers, or lwj join to be one",
        "stats sstat dashboard watch": "use lwj top",
        "progress": "use lwj wait",
        "retry resubmit": "use lwj rerun",
        "pause suspend": "lwj hold keeps a waiting job back, and lwj kill -STOP pauses one that runs",
        "unpause resume": "lwj release lets a held job start, and lwj kill -CONT continues a paused one",
        "server daemon": "lwj starts its instance by itself; see lwj status, lwj start and lwj stop",
        "scrontab crontab": "use lwj cron",
        "version": "use lwj --version",
    },
    "kvs": {
        "getroot": "KVS snapshots are not supported; keep a state of a directory with kvs copy",
        "eventlog": "KVS event logs are not supported; use kvs put --append and kvs get --watch",
        "namespace namespace-create namespace-remove namespace-list --namespace -N": (
            "KVS namespaces are not supported; use a directory, or a nested instance"
        ),
        "set": "use kvs put",
        "rm del delete": "use kvs unlink",
    },
    "workers": {
        "ls info status": "use lwj workers list",
        "rm delete stop": "use lwj workers remove",
        "start": "use lwj workers add, or lwj join on the worker's own host",
    },
    "cron": {"ls": "use lwj cron list", "rm delete": "use lwj cron remove"},
}

_TO_SLURM = {
    "--partition --account --qos --constraint --reservation --nodelist --exclude --mail-type --mail-user "
    "--signal --licenses --begin --comment": "pass it on to Slurm with --on slurm --engine-arg=OPTION=VALUE",
    "-A -q -C -L": "pass it on to Slurm with --on slurm --engine-arg=OPTIONVALUE",
    "--exclusive --contiguous --oversubscribe": "pass it on to Slurm with --on slurm --engine-arg=OPTION",
}
_OF_A_JOB = {
    # wreckrun has these four letters, with the second meaning.
    "-t": "for a time limit use -T, as in -T 30m; for tasks on each node, --tasks-per-node",
    "-p": "for a partition use --on slurm --engine-arg=--partition=NAME; for a last command, --postscript",
    "-x": "to exclude nodes use --on slurm --engine-arg=--exclude=NODES; for an epilog, --epilog",
    "-S": "for Slurm's spare cores use --engine-arg=--core-spec=N; to send no environment, --skip-env",
    "-e": "for a file with stderr use -E; for a variable, --env NAME=VALUE",
    "--wrap": "give the command itself after the options, with sh -c before a shell line",
    "--rm": "a job's record stays until lwj purge removes it, so leave this out",
    "--pin --cpu-bind": "use -o cpu-affinity=per-task",
    "--gpu-bind": "use -o gpubind=per-task",
    "--kill-on-bad-exit -K": "use -o exit-on-error",
    **_TO_SLURM,
}
_DEPENDENCY = "to wait for other jobs use --after IDS (afterok), or --after-any IDS (afterany)"
_FIXED = " ".join(word for field in JOB_OPTIONS if field not in UPDATE_OPTIONS for word in field.spellings())
OPTIONS = {
    "lwj run": {
        **_OF_A_JOB,
        "--dependency": _DEPENDENCY,
        "--array -a --each": "lwj submit runs many jobs, and its --wait waits for them",
        "-w": "for a folder use --cwd; for Slurm's nodes, --on slurm --engine-arg=--nodelist=NODES",
        "-I --immediate --wait-until -P --pre-launch-hook": "only wreckrun has that, with wreck's meaning",
        "--wait": "lwj run always waits, so leave this out",
    },
    "lwj submit": {
        **_OF_A_JOB,
        "--dependency -d": _DEPENDENCY,
        "-w": "for a folder use --cwd; for Slurm's nodes, --on slurm --engine-arg=--nodelist=NODES",
        "--parsable --detach": "lwj submit always prints the id alone and returns, so leave this out",
        "--pty --jobid": "use lwj run, which stays with the job",
    },
    "lwj rerun": {**_OF_A_JOB, "--dependency -d": _DEPENDENCY},
    "lwj cron add": _OF_A_JOB,
    "wreckrun": {
        **_TO_SLURM,
        "--dependency": _DEPENDENCY,
        "--env --cwd --chdir": "lwj run has --env and --cwd",
    },
    "lwj start": {
        "-t --time": "for the allocation's time limit use -T, as in -T 30m",
        "-p": "use --engine-arg=--partition=NAME",
        **_TO_SLURM,
    },
    "lwj update": {
        "--hold": "use lwj hold",
        _FIXED: "a job keeps that for good; use lwj cancel, and then give it to lwj rerun",
    },
    "lwj jobs": {
        "-u --user --me": "an instance has only your own jobs, so leave this out",
        "-j --jobs": "give the ids alone, as in lwj jobs 7",
        "-i --iterate --watch": "use lwj top",
    },
    "lwj cancel": {
        "-u --user --me": "an instance has only your own jobs, so use --all",
        "-s --signal -9 -f --force": "lwj kill sends a signal of your choice, as in lwj kill -9 7",
    },
}

# For a command that takes no job, and was given one.
OPERANDS = {
    "lwj stop": "this ends the whole instance; to end a job, use lwj cancel {}",
    "lwj top": "this shows every job; for one, use lwj info {}",
}

_BY_ERRNO = {
    errno.ENOENT: "check the path",
    errno.ENOTDIR: "check the path",
    errno.EEXIST: "check the path",
    errno.EISDIR: "name a file",
    errno.EACCES: "check its permissions",
    errno.EPERM: "check its permissions",
    errno.EROFS: "choose another place",
    errno.ENOSPC: "free some room",
    errno.EDQUOT: "free some room",
}


def for_command(prog: str, name: str, known: Iterable[str]) -> str:
    table = COMMANDS.get(prog.replace("-", " ").rpartition(" ")[2], {})
    return _look_up(table, name.partition("=")[0]) or nearest(name, known, f"{prog} --help lists them")


def for_option(prog: str, error: UnknownOptionError) -> LwjError:
    remedy = _look_up(OPTIONS.get(prog, {}), error.spelt)
    if error.spelt == "--state-dir" and prog.startswith("lwj "):
        remedy = f"put it before the command, as in lwj --state-dir DIR {prog.removeprefix('lwj ')}"
    return UnknownOptionError(error.spelt, remedy.replace("OPTION", error.spelt)) if remedy else error


def for_operand(prog: str, word: str) -> str:
    return OPERANDS.get(prog, "").format(word if word.isdecimal() else "ID")


def explain(error: OSError) -> LwjError:
    """The system's error as one of ours: a cause, and a remedy."""
    cause = error.strerror or str(error)
    if error.filename:
        cause = f"cannot use {quoted(str(error.filename))}: {cause}"
    remedy = _BY_ERRNO.get(error.errno or 0)
    return LwjError(f"{cause}; {remedy}" if remedy else cause, error.errno or errno.EIO)


def _look_up(table: Mapping[str, str], word: str) -> str:
    return next((remedy for words, remedy in table.items() if word in words.split()), "")
