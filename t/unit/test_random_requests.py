"""Whatever a request holds, the broker answers or refuses it: no handler fails, and no secret is quoted."""

import importlib
import inspect
import math
import pkgutil
import random
import types
import typing

import pytest

import lwj_broker
from lwj import wire
from lwj.client import connect
from lwj.job import states
from lwj.job.fields import REQUEST_FIELDS
from lwj.job.queries import CRITERIA
from lwj_broker.core.router import check_for

pytestmark = pytest.mark.usefixtures("instance")
LWJ_START = ("--cores", "2", "--gpus", "1")
TRIES = 150
SECRET = "hunter2"

# These would end the instance, signal other processes, start random commands, or reach for other hosts and
# engines, so they get ill-typed bodies.
ONLY_ILL_TYPED = ("instance.stop", "exec.run", "stdio.follow", "workers.add-ssh", "workers.add")
NOT_SENT = ("workers.invite",)  # It opens a port, and has no body to get wrong.
# No text here is the name of a program or a file, and tasks have nowhere to start.
TEXTS = (
    "",
    ".",
    "1",
    "2",
    "1-3",
    "0",
    "-1",
    "9" * 30,
    "lwj.1",
    "lwj.2.state",
    "zq.zq",
    "\0",
    "\x1b\n",
    "\udcff",
)
NOWHERE = "/dev/null/nowhere"
SAMPLES = {
    str: (*TEXTS, "put", "running", "zq" * 3000),
    int: (0, 1, 2, 3, -1, 15, (1 << 63) - 1, (1 << 64) - 1, -(1 << 63)),
    float: (0.0, 0.5, -1.0, 1e300, math.inf, math.nan),
    bool: (True, False),
    bytes: (b"", b"1", b"\xff\0"),
    types.NoneType: (None,),
}
NAMES = (
    *(name for name in REQUEST_FIELDS if name not in ("on", "notify")),
    *CRITERIA,
    "schedule",
    "parents",
    "jobid",
)


def handlers():
    for found in pkgutil.walk_packages(lwj_broker.__path__, "lwj_broker."):
        with open(importlib.util.find_spec(found.name).origin) as source:
            if "@handles(" not in source.read():
                continue
        for _, service in inspect.getmembers(importlib.import_module(found.name), inspect.isclass):
            yield from (
                (each.request[0], each) for each in vars(service).values() if hasattr(each, "request")
            )


HANDLERS = dict(handlers())


def value_of(kind, draw, depth=0):
    """Mostly a value of this type, so that it gets past the router."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return value_of(draw.choice(arguments), draw, depth)
    if origin is list:
        return [value_of(arguments[0], draw, depth + 1) for _ in range(draw.randrange(4))]
    if origin is dict:
        return {draw.choice(NAMES): value_of(arguments[1], draw, depth + 1) for _ in range(draw.randrange(3))}
    if kind in SAMPLES and draw.random() < 0.97:
        return draw.choice(SAMPLES[kind])
    nested = (list[typing.Any], dict[str, typing.Any]) if depth < 3 else ()
    return value_of(draw.choice((*SAMPLES, *nested)), draw, depth)


def body_for(topic, draw):
    _, _, *parameters = inspect.signature(HANDLERS[topic], eval_str=True).parameters.values()
    body = {
        each.name: value_of(each.annotation, draw)
        for each in parameters
        if each.default is each.empty or draw.random() < 0.4
    }
    if "jobs" in body and draw.random() < 0.7:
        body["jobs"] = draw.choice(({"all": True}, {"ids": "1"}, {"ids": "1-3"}))
    if isinstance(body.get("fields"), dict) and topic not in ("job.update", "job.rerun"):
        body["fields"] = {"cmdline": ["zq"], "environ": {"KEY": SECRET}, **body["fields"], "cwd": NOWHERE}
    if topic in ONLY_ILL_TYPED:
        body[draw.choice([each.name for each in parameters if not check_for(each.annotation)([[{}]])])] = [
            [{}]
        ]
    return body


def test_the_handlers_were_found():
    assert {"job.add", "kvs.commit", "cron.define", *ONLY_ILL_TYPED} <= HANDLERS.keys()


@pytest.mark.parametrize("topic", sorted(HANDLERS.keys() - NOT_SENT))
def test_random_bodies_get_only_clean_answers(topic):
    draw = random.Random(topic)
    with connect() as client:
        for hold in (False, True, True):
            last = client.call("job.add", {"fields": {"cmdline": ["zq"], "cwd": NOWHERE, "hold": hold}})[
                "last"
            ]
        if last > 3:  # Few jobs keep it quick, and the bodies name the first three.
            for cleanup in ("job.cancel", "job.purge"):
                client.call(cleanup, {"jobs": {"ids": f"4-{last}", "state": list(states.ALL)}})
        bodies = {}
        for _ in range(TRIES):
            body = body_for(topic, draw)
            bodies[client.send(topic, body)] = body
        log = next(iter(client.stream("log.read", {"clear": True})))
        refusals = [(text, bodies[tag]) for kind, tag, text in iter(client.take, None) if kind == wire.ERROR]
    assert [line[-1] for line in log if line[2] == "broker" and "Error" in line[-1]] == []
    assert [each for each in refusals if "see lwj dmesg" in each[0][1] or SECRET in each[0][1]] == []
    assert SECRET not in str(log)
