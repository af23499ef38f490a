"""`lwj workers add`."""

import os

from lwj import settings_paths
from lwj.client import connect
from lwj.engines.source_options import SOURCE_OPTIONS
from lwj.errors import LwjError, printable, quoted
from lwj.instance import INSTANCE_OPTIONS, with_absolute_paths
from lwj.job.fields import CLUSTERS, RESOURCES
from lwj.job.submitter import build_request
from lwj.options import Option
from lwj.units import format_duration
from lwj_cmd.command import DRY_RUN, Given, command
from lwj_cmd.terminal import say, warn

_FAKE_GPUS = next(option for option in INSTANCE_OPTIONS if option.name == "fake_gpus")
_FOR_SSH = ("cores", "gpus", "fake_gpus", "mem", "gpu_discovery", "idle_timeout")


@command(
    "[HOST...]",
    Option("ssh", "start a worker on each HOST, through ssh", default=False, section="Hosts"),
    *SOURCE_OPTIONS,
    _FAKE_GPUS.replace(help="with --ssh, pretend that each worker has N GPUs", section=RESOURCES),
    Option("no_check", "do not have the engine test the options first", default=False, section=CLUSTERS),
    DRY_RUN.replace(help="print what would be sent to the engine, and add nothing", section=CLUSTERS),
    place=1,
    examples={
        "lwj workers add --on slurm -T 4h --max 4 --gpus 4 --mem 64G": "Use up to four Slurm nodes",
        "lwj workers add --on k8s -T 12h --max 8 --gpus 1": "Use up to eight pods",
        "lwj workers add --ssh box2 box3": "Use two more hosts",
    },
)
def main(given: Given) -> None:
    """Add a source of workers, and print its name.

    With --on, lwj asks the engine for allocations while jobs that are ready, and would fit, wait. That needs
    -T and --max. This host then runs no jobs, unless --keep-local is given. Giving the same options again
    changes nothing. With --ssh, each HOST is a source of one worker.
    """
    if given["ssh"]:
        _add_hosts(given)
    elif given.operands:
        raise LwjError(
            f"unexpected {quoted(given.operands[0])}; put --ssh before hosts, or --on before an engine"
        )
    else:
        _add_engine(given)


def _add_engine(given: Given) -> None:
    if "fake_gpus" in given:
        raise LwjError("--fake-gpus is for --ssh; an engine gives out its own, so use --gpus")
    options = given.among(SOURCE_OPTIONS)
    body = {
        "options": options if options.get("on") == "k8s" else with_absolute_paths(options),
        "fields": build_request({}, []),
        "check": not given["no_check"],
        "dry_run": bool(given["dry_run"]),
        **settings_paths.of_submitter(),
    }
    with connect() as client:
        reply = client.call("workers.add", body, repeatable=True)
    if given["dry_run"]:
        say(reply["plan"])
        return
    say(reply["name"])
    if not reply["is_new"]:
        warn(f"{given.prog}: that source is there already, so nothing has changed")
    elif os.isatty(2):
        longest = format_duration(reply["longest_job"])
        warn(f"{given.prog}: it asks for workers when jobs wait; a job's -T may be up to {longest}")


def _add_hosts(given: Given) -> None:
    if not given.operands:
        raise LwjError("no HOST given; usage: lwj workers add --ssh HOST...")
    for name in given:
        if name not in (*_FOR_SSH, "ssh"):
            flag = "-T" if name == "walltime" else f"--{name.replace('_', '-')}"
            raise LwjError(f"{flag} is for an engine, not for --ssh; drop one of them")
    if "fake_gpus" in given and given.keys() & {"gpus", "gpu_discovery"}:
        raise LwjError("--fake-gpus stands in for real ones; leave out --gpus and --gpu-discovery")
    body = {
        "hosts": given.operands,
        "options": {name: given[name] for name in _FOR_SSH if name in given},
        "cwd": build_request({"skip_env": True}, [])["cwd"],
        "environ": dict(os.environ),
    }
    with connect() as client:
        reply = client.call("workers.add-ssh", body)
    for note in reply["notes"]:
        warn(f"{given.prog}: {printable(note)}")
    for name in reply["sources"]:
        say(printable(name))
