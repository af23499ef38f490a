"""The one declaration of a job's fields.

A *request* maps the names of the fields that were given to their values. A *job* maps keys to values.
The key is the field's place in the KVS record: `gpus_per_task` has the key `opts.gpus-per-task`, and a
`/` in a key leads into a JSON object. A job holds no defaults; the views add them.
"""

from __future__ import annotations

from lwj import limits
from lwj.job import outcome, states
from lwj.job.input_routes import EVERY_TASK, STDIN, InputRoutes
from lwj.job.params import Grid, Params
from lwj.job.shell_options import ShellOptions
from lwj.job.soft_limits import SoftLimits
from lwj.job.step_parts import StepParts
from lwj.job.warning import EarlyWarning
from lwj.kinds import Amount, Choice, Duration, Ids, Integer, Json, Size, Text, TextTable, Words
from lwj.options import SWITCH, Option, under

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from lwj.kinds import Kind

# The views that can show a field.
MESSAGE = 1  # A request may give it.
FLAG = 2  # `lwj run`, `lwj submit` and `wreckrun` have an option for it.
RUN_FLAG = 4  # Only a command that stays with the job has.
RECORD = 8  # It is a key under `lwj.N`.
EVENT = 16  # The events of the states `reserved` and `submitted` carry it.
LISTING = 32  # `lwj info` and the other JSON views show it.
LUA = 64  # `w:jobreq()` has it.
UPDATE = 128  # `lwj update` can change it.

# What else is true of a field.
FIRST_RUN_ONLY = 1 << 8  # `lwj rerun` does not repeat it.
WRITABLE_LIVE = 1 << 9  # A write to the record can change it after the job has started.
LOCAL_ONLY = 1 << 10  # A job for an engine may not have it.
ENGINE_ONLY = 1 << 11  # Only a job for an engine may have it.
STAYS_HERE = 1 << 12  # An engine's nodes do not get it: this instance acts on it, or it is of this host.
NOT_FOR_PODS = 1 << 13  # A pod has its image's own, and a manifest is no place for secrets.
RESULT = 1 << 14  # An engine's nodes send it back at the job's end.
SUBMIT_FLAG = 1 << 15  # Only `lwj submit` has an option for it, since it is about a whole submission.
BROKER_ONLY = 1 << 16  # No shell and no attached client is sent it, for it is large or secret.

_SHOWN = RECORD | LISTING
_SENT = MESSAGE | _SHOWN | LUA
_GIVEN = _SENT | FLAG
_GIVEN_TO_RUN = _SENT | RUN_FLAG | FIRST_RUN_ONLY | LOCAL_ONLY
_TOTAL = _SHOWN | EVENT | LUA
_QUEUEING = _GIVEN | STAYS_HERE
_ENDING = _SHOWN | RESULT
_OF_SWEEP = MESSAGE | SUBMIT_FLAG | STAYS_HERE
_OF_CODE = MESSAGE | _SHOWN | STAYS_HERE


class Field(Option):
    def __init__(self, name: str, help: str, kind: Kind, flags: int, key: str = "", **rest: Any) -> None:
        super().__init__(name, help, kind, **rest)
        self.flags = flags
        self.key = key or self.flag
        self.is_opt = self.key.startswith("opts.")


def _opt(name: str, help: str, kind: Kind, flags: int = 0, **rest: Any) -> Field:
    """An option about resources. Those stand under `opts`, apart from the totals."""
    return Field(name, help, kind, _GIVEN | flags, f"opts.{name.replace('_', '-')}", **rest)


def _time(name: str, help: str) -> Field:
    return Field(f"{name}_time", f"when {help}, in epoch seconds", _NUMBER, _SHOWN)


_TASKS = Integer(1, limits.TASKS_PER_JOB)
_CORES = Amount("a number of cores such as 4 or 0.25", least=0.001)
_GPUS = Amount("a whole number of GPUs, or a share of one such as 0.25", least=0, whole_above_one=True)
_PRIORITY = Integer(-1_000_000, 1_000_000)
_NUMBER = Json("number")
_NAME = Text("NAME", most=limits.NAME_CHARACTERS)
_FILE = Text("FILE")
_COMMAND = Text("CMD")

# Sections of `--help` to which commands add options of their own.
RESOURCES = "Resources"
SET_UP = "Name and environment"
CLUSTERS = "Clusters"
SWEEPS = "Many jobs at once"

LOCAL = "local"
_ENGINE = Choice("slurm", "k8s", "lsf", LOCAL, metavar="ENGINE")

# fmt: off
FIELDS = (
    # What the user asks for.
    *under(
        RESOURCES,
        _opt("ntasks", "number of tasks (default 1)", _TASKS, letter="n", mistakes=("np",)),
        _opt("nnodes", "number of nodes (default: the fewest that fit)", _TASKS, letter="N",
             mistakes=("nodes",)),
        _opt("tasks_per_node", "tasks on each node", _TASKS, letter="t", default=1,
             mistakes=("ntasks-per-node", "nproc-per-node")),
        _opt("cores_per_task", "cores for each task, or a share of one", _CORES, UPDATE, letter="c",
             mistakes=("ncores", "cores", "cpus", "cpus-per-task")),
        _opt("gpus_per_task", "GPUs for each task, or a share of one", _GPUS, UPDATE, letter="g",
             mistakes=("ngpus", "gpus", "gpu", "gres", "G", "gpus-per-node", "resource")),
        _opt("mem", "memory for each task, enforced; auto learns it", Size("auto"), UPDATE,
             mistakes=("memory", "m", "mem-per-cpu", "mem-per-task", "mem-per-gpu")),
        _opt("gpu_mem", "GPU memory for each task; alone, that share of a GPU", Size(), UPDATE),
        _opt("gpu_model", "use only GPUs whose model has this name", Text("MODEL")),
        Field("gpu_idle_limit", "end the job if it leaves a GPU unused for so long", Duration(), _GIVEN),
        Field("walltime", "send SIGTERM when the job has run so long, then SIGKILL", Duration(whole=True),
              _GIVEN | EVENT | UPDATE | WRITABLE_LIVE, letter="T", default=0,
              mistakes=("time", "time-limit", "timeout")),
    ),
    *under(
        SET_UP,
        Field("name", "a name to list in place of the command", _NAME, _GIVEN | WRITABLE_LIVE, letter="J",
              mistakes=("job-name",)),
        Field("options", "options for the job shell, such as gpubind=per-task", ShellOptions(), _GIVEN,
              letter="o", default={}),
        Field("epilog", "run CMD on each node as the job completes", _COMMAND, _GIVEN, "epilog.pre",
              letter="x"),
        Field("postscript", "run CMD on each node after the job", _COMMAND, _GIVEN, "epilog.post",
              letter="p"),
    ),
    *under(
        "Input and output",
        Field("output", "copy output to FILE, which may hold {{id}}, {{taskid}}, {{cmd}} and {{index}}",
              _FILE, _GIVEN | STAYS_HERE, "output/files/stdout", letter="O", mistakes=("stdout",)),
        Field("error", "copy stderr to FILE, apart from stdout", _FILE, _GIVEN | STAYS_HERE,
              "output/files/stderr", letter="E", mistakes=("stderr", "e")),
        Field("label_io", "start each line with its task's number", SWITCH, _GIVEN, "output/labelio",
              letter="l", aliases=("labelio",), mistakes=("label",)),
        Field("input", "which tasks read which file (default: all read stdin)", InputRoutes(), _GIVEN,
              "input.config", letter="i", default=[{"dst": EVERY_TASK, "src": STDIN}], mistakes=("stdin",)),
    ),
    *under(
        "Scheduling",
        Field("priority", "higher runs first (default 0)", _PRIORITY, _QUEUEING | UPDATE | WRITABLE_LIVE,
              default=0, mistakes=("nice",)),
        Field("hold", "wait until lwj release", SWITCH, _QUEUEING | FIRST_RUN_ONLY, default=False,
              mistakes=("H",)),
        Field("after", "wait until these jobs have succeeded", Ids(), _QUEUEING | FIRST_RUN_ONLY),
        Field("after_any", "wait until these jobs have ended", Ids(), _QUEUEING | FIRST_RUN_ONLY),
        Field("retries", "run again after a failure, up to N times", Integer(0, 1000), _QUEUEING, default=0,
              mistakes=("retry", "restart", "crash-limit")),
        Field("requeue", "run again if it is lost with its node or instance", SWITCH, _QUEUEING,
              default=False),
        Field("max_running", "run at most N jobs of this array at once", Integer(1), _QUEUEING | UPDATE),
    ),
    *under(
        "Checkpoints",
        Field("signal", "warn with SIG so long before the time is up, and at a preemption", EarlyWarning(),
              _GIVEN),
        Field("grace", "time between the signal that stops it and SIGKILL", Duration(), _GIVEN),
        Field("timeout_retries", "run again after the walltime, up to N times", Integer(0, 1000), _QUEUEING,
              default=0),
        Field("preemptible", "let it be stopped and queued again for others; implies --requeue", SWITCH,
              _QUEUEING, default=False),
    ),
    *under(
        CLUSTERS,
        Field("on", "run on slurm, k8s or lsf; local overrides a default", _ENGINE, _QUEUEING),
        Field("engine_arg", "add ARG to sbatch or bsub, such as a partition", Words(),
              _QUEUEING | ENGINE_ONLY),
        Field("gpu_provider", "on k8s, whose GPUs to ask for (default nvidia.com)", Text("DOMAIN"),
              _QUEUEING | ENGINE_ONLY),
    ),
    *under(
        SWEEPS,
        Field("grid", "a job for each value, which it finds in {{NAME}}; repeat this for their product",
              Grid(), _OF_SWEEP | BROKER_ONLY),
        Field("max_fails", "cancel the rest of the array when N of its jobs have failed", Integer(1),
              _OF_SWEEP | _SHOWN, mistakes=("max-failures", "fail-fast", "halt")),
    ),
    *under(
        "Notifications",
        Field("notify", "when all have ended, tell this Apprise URL; may be repeated", Words("URL"),
              _OF_SWEEP | BROKER_ONLY, mistakes=("mail-user",)),
        Field("notify_cmd", "when all have ended, run CMD with a summary as JSON on its stdin", _COMMAND,
              _OF_SWEEP | BROKER_ONLY),
        Field("notify_on", "first-failure also notifies when the first job fails",
              Choice("end", "first-failure", metavar="EVENT"), _OF_SWEEP | _SHOWN, mistakes=("mail-type",)),
    ),
    Field("params", "its values of the sweep's parameters, by name", Params(), MESSAGE | _SHOWN),
    Field("given_variables", "the variables that were set for the job, as by --env", Words(), MESSAGE),
    Field("given_cwd", "its folder was named for the job, as by --cwd", SWITCH, MESSAGE),
    Field("missing_cwd", "its submitter lacks that folder, so it must run elsewhere or later", SWITCH,
          MESSAGE | FIRST_RUN_ONLY | STAYS_HERE),
    Field("templated_variables", "the variables in which placeholders are filled in", Words(), MESSAGE),
    Field("immediate", "start now, bypassing the scheduler", SWITCH, _GIVEN_TO_RUN, letter="I"),
    Field("jobid", "run a task on each rank of job N, in its resources", Integer(1), _GIVEN_TO_RUN, "inside"),
    Field("pty", "give the task a terminal", SWITCH, _GIVEN_TO_RUN, mistakes=("tty", "interactive")),

    # Where the user stood.
    Field("cmdline", "the command and its arguments", Words(empty=False), _SENT),
    Field("cwd", "the folder in which tasks start", Text(), _SENT | NOT_FOR_PODS),
    Field("environ", "the submitter's environment", TextTable(), _SENT & ~LISTING | NOT_FOR_PODS),
    Field("slurm_conf", "SLURM_CONF, which --on slurm needs and no task gets", Text(empty=True), MESSAGE),
    Field("slurm_environ", "the other variables that configure Slurm's commands", TextTable(),
          MESSAGE | STAYS_HERE),
    Field("outer_jobids", "the *_JOBID variables, for -o no-filter-jobid", TextTable(), MESSAGE),
    Field("default_path", "its PATH if no environment gives one", Text(), MESSAGE),
    Field("umask", "the submitter's umask", Integer(0, 0o777), _SENT & ~LISTING),
    Field("nice", "the submitter's nice value", Integer(-20, 19), MESSAGE | STAYS_HERE),
    Field("soft_limits", "the submitter's soft resource limits", SoftLimits(), MESSAGE | STAYS_HERE),
    Field("gpu_mask", "the GPUs that the submitter could see", Words(), _SENT),
    Field("gpu_order", "the CUDA_DEVICE_ORDER under which that mask was written", Text(empty=True), MESSAGE),
    Field("walltime_signal", "the signal for the walltime, unless the KVS names one", Text(), MESSAGE),
    Field("append_output", "its -O and -E files are not emptied first", SWITCH, MESSAGE),
    Field("stdin", "a client will feed its standard input", SWITCH, MESSAGE | FIRST_RUN_ONLY),
    Field("engine_instance", "it is lwj start --on, with these flags", Words(), MESSAGE | STAYS_HERE),
    Field("engine_attempt", "which attempt an engine's nodes run, for LWJ_ATTEMPT", Integer(2), MESSAGE),
    Field("awaited", "lwj wait --all waits for it", SWITCH, MESSAGE),
    Field("caller", "the Executor whose calls it makes, and with which it ends", Text(),
          MESSAGE | FIRST_RUN_ONLY),
    Field("not_rerunnable", "lwj rerun refuses it, since its files are named after its id", SWITCH, MESSAGE),
    Field("terminal_rows", "the height of the submitter's terminal", Integer(0, 0xFFFF), MESSAGE),
    Field("terminal_columns", "the width of the submitter's terminal", Integer(0, 0xFFFF), MESSAGE),

    # For a front end that stands in for another batch system.
    Field("script", "text that its first node puts in the file LWJ_SCRIPT", Text(),
          MESSAGE | RECORD | LOCAL_ONLY),
    Field("task_environ", "variables whose values may hold {{id}}, {{taskid}}, {{host}} and the like",
          TextTable(), MESSAGE | LOCAL_ONLY),
    Field("annotations", "what its submitter wants recorded; lwj does not read it", TextTable(),
          MESSAGE | _SHOWN | STAYS_HERE),
    Field("parts", "with jobid, the tasks, cores and GPUs that it wants on each node", StepParts(),
          MESSAGE | _SHOWN | FIRST_RUN_ONLY | LOCAL_ONLY),
    Field("overlap", "its parts may share cores and GPUs with other steps", SWITCH,
          MESSAGE | FIRST_RUN_ONLY | LOCAL_ONLY),
    Field("not_before", "its earliest start, in epoch seconds; a lost attempt sets it too", _NUMBER,
          MESSAGE | FIRST_RUN_ONLY | STAYS_HERE),
    Field("conditions", "it waits until these hold: start:IDS, end:IDS, succeed:IDS or fail:IDS",
          Words(empty=False), MESSAGE | FIRST_RUN_ONLY | STAYS_HERE),
    Field("any_condition", "one of its conditions is enough", SWITCH, MESSAGE | FIRST_RUN_ONLY | STAYS_HERE),

    # Which code it runs.
    Field("checkout", "the git checkout in which it was submitted", Text(), _OF_CODE),
    Field("git_commit", "the commit that was checked out then", Text(), _OF_CODE, "git_commit"),
    Field("git_dirty", "the checkout had changes that were not committed", SWITCH, _OF_CODE, "git_dirty"),
    Field("snapshot", "its working folder, which holds a frozen copy of the code", Text(), _OF_CODE),
    Field("submit_dir", "with a snapshot, the folder from which -O and -E count", Text(), _OF_CODE),
    Field("code_files", "a fingerprint of each file that its command names", TextTable(),
          MESSAGE | STAYS_HERE | BROKER_ONLY),

    # What the broker derives.
    Field("id", "the job's number", Integer(1), LISTING),
    Field("ntasks", "tasks in all", _TASKS, _TOTAL),
    Field("nnodes", "nodes in all; 0 while the scheduler may choose", Integer(), _TOTAL),
    Field("ncores", "cores in all", _NUMBER, _TOTAL),
    Field("ngpus", "GPUs in all", _NUMBER, _TOTAL),
    Field("mem", "bytes of memory in all; 0 for no limit", Size(least=0), _SHOWN | LUA),
    Field("array", "the first id of the job's array", Integer(1), _SHOWN),
    Field("array_index", "the job's index in its array", Integer(), _SHOWN),
    Field("placeholder_gpus", "its GPUs are names with no GPU behind them", SWITCH, _SHOWN),

    # What becomes of the job.
    Field("state", "where the job is in its life", Choice(*states.ALL), _ENDING),
    Field("outcome", "what became of it; null while it is active", Choice(*outcome.ALL), _ENDING),
    Field("reason", "why it waits, or why it ended as it did", Text(), _ENDING),
    Field("engine_id", "what its engine calls it", Text(), _SHOWN),
    Field("attempt", "1 for the first run, 2 for the next, and so on", Integer(1), _SHOWN, default=1),
    Field("attempts", "each run: its outcome, times, hosts, GPUs and usage", Json("array"), LISTING | RESULT),
    Field("steps", "the jobs that have run inside it, in the order of their starts", Json("array"), _SHOWN),
    Field("rerun_as", "the job that lwj rerun last made of it", Integer(1), _SHOWN),
    Field("R_lite", "its cores and GPUs on each rank, as indexes", Json("array"), _SHOWN, "R_lite"),
    Field("exit_code", "its tasks' highest code, 128 + N for signal N; 0 only if it succeeded", Integer(),
          _ENDING, "exit_code"),
    Field("exit_status", "raw wait statuses, by task", Json("object"), _ENDING, "exit_status"),
    Field("errors", "what went wrong on its ranks", Words(), _ENDING),
    Field("cpu_time", "CPU seconds of all its processes, in all attempts", Duration(), _ENDING),
    Field("peak_mem", "the most bytes that it held at once, where measured", Size(least=0), _ENDING),
    Field("code_changed", "a file that its command names changed while it waited", SWITCH, _SHOWN,
          "code_changed"),
    Field("changed_files", "those files", Words(), _SHOWN),
    Field("notify_error", "why a notification of its submission failed", Text(), _SHOWN),
    Field("gpu_seconds", "its GPUs times the seconds for which it held them, in all attempts", _NUMBER,
          _SHOWN),
    Field("gpu_utilization", "how busy it kept them, as a mean in percent, where measured", _NUMBER, _SHOWN),
    Field("peak_gpu_mem", "the most bytes that it held on one GPU, where measured", Size(least=0), _SHOWN),
    _time("create", "it was recorded"),
    _time("starting", "its shell took it up"),
    _time("running", "all of its tasks had started"),
    _time("completing", "its last task ended"),
    _time("complete", "all of its processes were gone"),
    _time("failed", "it failed"),
    _time("cancelled", "it was cancelled"),

    # What the broker keeps for itself.
    Field("output_limit", "bytes of its output to keep, if the settings say", Integer(1), 0),
    Field("notes", "a state, and what the record shows in it in place of the truth", Json("array"), 0),
    Field("avoided_gpus", "where its last run failed at once, as [rank, index]", Json("array"), 0),
    Field("allocation_tmpdir", "the TMPDIR of the batch allocation in which it was submitted", Text(), 0),
    Field("allocation_end", "when the first of its attempt's nodes stops running jobs", _NUMBER, 0),
    Field("root_address", "where the workers of its attempt reach the host of rank 0", Text(), 0),
    Field("evaluator", "the plug-in that filled in its request, and hears its end", Text(), 0),
    Field("engine", "the settings of the engine that it is for", Json("object"), 0),
    Field("code_changes", "from which time on which of the code_files differed", Json("array"), BROKER_ONLY),
    Field("by_task", "a task's own environ and cwd, by task id", Json("object"), 0),
)
# fmt: on


def with_flag(flag: int) -> tuple[Field, ...]:
    return tuple(field for field in FIELDS if field.flags & flag)


def names_with(flag: int) -> frozenset[str]:
    return frozenset(field.name for field in with_flag(flag))


JOB_OPTIONS = with_flag(FLAG)
UPDATE_OPTIONS = with_flag(UPDATE)
RUN_OPTIONS = with_flag(RUN_FLAG)
SUBMIT_OPTIONS = with_flag(SUBMIT_FLAG)
BROKER_ONLY_KEYS = frozenset(field.key for field in with_flag(BROKER_ONLY))
REQUEST_FIELDS = {field.name: field for field in with_flag(MESSAGE)}
BY_KEY = {field.key: field for field in FIELDS}
