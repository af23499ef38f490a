"""`flux start`."""

import os

from lwj.instance import INSTANCE_OPTIONS
from lwj.kinds import Choice, Text, Words
from lwj.options import NO_EFFECT, Option
from lwj_cmd.command import Given, command
from lwj_cmd.commands import start

_OURS = {option.name: option for option in INSTANCE_OPTIONS if option.name != "no_sched"}


@command(
    "[CMD...]",
    *(_OURS | {"size": Option("size", _OURS["size"].help, _OURS["size"].kind, letter="s")}).values(),
    Option("sched", "schedule jobs; without it they all start at once"),
    Option("bootstrap", "selfpmi: never join a launcher's other tasks", Choice("selfpmi", "pmi"), letter="b"),
    Option(
        "broker_opts", "-SNAME=VALUE sets an attribute; the rest is ignored", Words("OPT,..."), letter="o"
    ),
    Option("killer_timeout", NO_EFFECT, Text("SECONDS"), letter="k"),
    Option("verbose", NO_EFFECT, letter="v"),
)
def main(given: Given) -> int:
    """Run CMD, or a shell, in a new instance, which ends with it."""
    values = {name: value for name, value in given.items() if name in _OURS}
    if given["bootstrap"] == "selfpmi":
        values.setdefault("size", 1)
    if values.get("size", 1) > 1 and not given["sched"]:
        # Nothing is allocated, and each of wreck's ranks saw the whole host.
        values.setdefault("cores", len(os.sched_getaffinity(0)))
    if attributes := _attributes(",".join(given.get("broker_opts", ()))):
        values["setattr"] = [*values.get("setattr", ()), *attributes]
    values |= {"no_sched": not given["sched"], "no_wait": True, "rm": True}
    # With this, wreck's scripts find their own job's record in the enclosing instance.
    kept = ("FLUX_JOB_KVSPATH",)
    return start.run_instance(
        Given(given.prog, start.main.options, values, given.operands), kept, as_wreck=True
    )


def _attributes(broker_options: str) -> list[str]:
    words = iter(broker_options.replace("--setattr=", "-S").replace("--setattr", "-S").split(","))
    return [word.removeprefix("-S") or next(words, "") for word in words if word.startswith("-S")]
