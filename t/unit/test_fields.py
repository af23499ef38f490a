"""Every declared field is in each view that it declares, and in no other."""

import json
import subprocess

import pytest

from lwj import kinds
from lwj.client import connect
from lwj.errors import LwjError
from lwj.job import fields, views
from lwj.job.input_routes import InputRoutes
from lwj.job.params import Grid, Params
from lwj.job.shell_options import ShellOptions
from lwj.job.soft_limits import SoftLimits
from lwj.job.step_parts import StepParts
from lwj.job.submitter import build_request, submit
from lwj.job.warning import EarlyWarning
from lwj_cmd.commands import submit as submit_command
from lwj_cmd.commands import wreckrun

ABSENT = object()
RUNNING_JOB = 2  # Every number is this one, since some fields refer to a job.
WITH_A_GPU = {"gpus_per_task": 1}  # Some fields make no sense without one.
# What to type for each kind. A field of a new kind fails here until its kind has a line.
TYPED = {
    kinds.Amount: "2",
    kinds.Choice: "local",
    kinds.Duration: "2m",
    kinds.Ids: "2",
    kinds.Integer: "2",
    kinds.Size: "2M",
    kinds.Text: "sample",
    kinds.Words: "sample",
    EarlyWarning: "usr2@5s",
    Grid: "name=sample",
    InputRoutes: "sample:0",
    ShellOptions: "gpubind=off",
}
SENT = {
    kinds.Json: 2,
    kinds.Switch: True,
    kinds.TextTable: {"NAME": "sample"},
    Params: {"name": "sample"},
    SoftLimits: {"core": 2},
    StepParts: [{"tasks": 1, "cores": 1, "gpus": 0, "nodes": []}],
}

# Given a key and then a command line, prints what `w:jobreq()` has there: a scalar, or the word "table".
LUA_PROBE = """
local key = table.remove(arg, 1)
local w = require("wreck").new { prog = "probe" }
assert(w:parse_cmdline(arg))
local value = assert(w:jobreq())
for name in key:gmatch("[^/]+") do value = value and value[name] end
print(type(value) == "table" and "table" or value)
"""


def each(chosen):
    return pytest.mark.parametrize("field", chosen, ids=lambda field: field.key)


def sample(field):
    kind = field.kind
    if isinstance(kind, kinds.Choice):
        return kind.choices[-1]
    value = field.parse(TYPED[type(kind)]) if type(kind) in TYPED else SENT[type(kind)]
    assert value != field.default
    return value


def as_typed(field):
    return [f"--{field.flag}", TYPED[type(field.kind)]] if field.kind.metavar else [f"--{field.flag}"]


def dig(table, path):
    for name in path:
        table = table.get(name, ABSENT) if isinstance(table, dict) else ABSENT
    return table


def by_key(table, field):
    return dig(table, field.key.split("/"))


def in_listing(listing, field):
    return dig(listing, ["opts", field.name] if field.key.startswith("opts.") else [field.name])


def expected(field, view):
    return sample(field) if field.flags & view else ABSENT


@pytest.fixture(scope="module")
def client():
    """The default instance, which alone keeps every field of a request."""
    try:
        with connect() as client:
            submit(client, build_request({}, ["true"]))
            subprocess.run(["wreckrun", "-w", "running", "sleep", "1000"], check=True)
            assert client.call("job.last") == RUNNING_JOB
            yield client
    finally:
        subprocess.run(["lwj", "stop", "--force"], check=True)


@each(fields.FIELDS)
def test_views_of_a_job(field):
    job = {field.key: sample(field)}
    assert by_key(views.record(job), field) == expected(field, fields.RECORD)
    assert by_key(views.event(job), field) == expected(field, fields.EVENT)
    assert by_key(views.lua_table(job), field) == expected(field, fields.LUA)
    assert in_listing(views.listing(job), field) == expected(field, fields.LISTING)
    assert views.request_of(job).get(field.name, ABSENT) == expected(field, fields.MESSAGE)


@each(fields.with_flag(fields.FLAG | fields.RUN_FLAG))
def test_flags_become_the_message(field):
    for command, view in (wreckrun.main, fields.FLAG | fields.RUN_FLAG), (submit_command.main, fields.FLAG):
        assert (f" --{field.flag} " in command.help("prog")) == bool(field.flags & view)
        if field.flags & view:
            given = command.parse("prog", [*as_typed(field), "true"])
            assert build_request(given, given.operands)[field.name] == sample(field)


@each(fields.with_flag(fields.FLAG))
def test_flags_reach_the_lua_table(client, field):
    command = ["lwj", "lua", "-", field.key, *as_typed(field), "true"]
    printed = subprocess.check_output(command, input=LUA_PROBE, text=True).strip()
    value = expected(field, fields.LUA)
    assert printed == (
        "nil" if value is ABSENT else "table" if isinstance(value, list | dict) else str(value).lower()
    )


@each(fields.with_flag(fields.MESSAGE))
def test_a_sent_field_reaches_the_views_of_an_instance(client, field):
    events = client.stream("event.sub", {"prefixes": ["wreck.state.reserved"]})
    heard = iter(events)
    assert next(heard) is None
    job_id = submit(client, WITH_A_GPU | {field.name: sample(field)}, reserve=True)["first"]
    _, event = next(heard)
    client.hang_up(events.tag)

    key, *members = field.key.split("/")
    record = client.call("kvs.lookup", {"key": f"lwj.{job_id}", "deep": True})["entry"]
    stored = dig(record, key.split("."))
    assert dig(stored if stored is ABSENT else json.loads(stored), members) == expected(field, fields.RECORD)
    assert by_key(event, field) == expected(field, fields.EVENT)
    assert in_listing(client.call("job.info", {"id": job_id}), field) == expected(field, fields.LISTING)


@each([field for field in fields.FIELDS if field.name not in fields.REQUEST_FIELDS])
def test_no_other_field_can_be_sent(client, field):
    with pytest.raises(LwjError, match=f"no field '{field.name}'"):
        submit(client, {field.name: sample(field)}, reserve=True)


@each(fields.with_flag(fields.MESSAGE))
def test_an_ill_typed_field_is_refused_by_name(client, field):
    with pytest.raises(LwjError, match=f"^{field.name} takes"):
        submit(client, {field.name: b"bytes suit no field"}, reserve=True)
