"""The attributes of a job control block, each a shape of some keys of the job's record."""

from collections.abc import Callable
from typing import Any, NamedTuple

from lwj.client import Body, Client
from lwj.errors import LwjError, quoted
from lwj.job import fields, states
from lwj.job.totals import TOTALS
from lwj.kvs_values import parse_json, to_json
from lwj_cmd.command import Subcommand
from lwj_cmd.kvs.access import lookup

REFUSED = 42
_SIZES = [field.key for field in fields.with_flag(fields.EVENT)]
_FIXED_AT_START = (*TOTALS, "R_lite")
_USUALLY_AFTER = {
    states.SUBMITTED: states.RESERVED,
    states.RUNREQUEST: states.SUBMITTED,
    states.SYNC: states.STARTING,
    states.RUNNING: states.STARTING,
    states.COMPLETING: states.RUNNING,
    states.COMPLETE: states.COMPLETING,
    states.FAILED: states.STARTING,
    states.CANCELLED: states.SUBMITTED,
    states.STARTING: states.RESERVED,
    states.RESERVED: states.NULL,
}


class _JstatCommand(Subcommand):
    def complain(self, prog: str, error: LwjError) -> int:
        super().complain(prog, error)
        return REFUSED


jstat_command = _JstatCommand.declare


class Attribute(NamedTuple):
    read: Callable[[Client, Body], object]
    write: Callable[[Client, Body, Any], object]


def attribute_named(name: str) -> Attribute:
    if name not in _ATTRIBUTES:
        raise LwjError(f"there is no attribute {quoted(name)}; use {', '.join(_ATTRIBUTES)}")
    return _ATTRIBUTES[name]


def _get(client: Client, job: Body, key: str) -> Any:
    value = lookup(client, f"lwj.{job['id']}.{key}")
    try:
        return parse_json(value if isinstance(value, bytes) else b"")
    except ValueError:
        raise LwjError(f"lwj.{job['id']}.{key} is no JSON value; write it with kvs put -j") from None


def _put(client: Client, job: Body, values: Body) -> None:
    ops = [("put", f"lwj.{job['id']}.{key}", to_json(value)) for key, value in values.items()]
    client.call("kvs.commit", {"ops": ops})


def _check_numbers(name: str, value: Any, keys: list[str], optional: tuple[str, ...] = ()) -> None:
    has_keys = isinstance(value, dict) and {*value, *optional} == {*keys}
    if not has_keys or any(type(number) not in (int, float) for number in value.values()):
        raise LwjError(f"{name} must be an object with the numbers {', '.join(keys)}")


def _write_jobid(client: Client, job: Body, value: object) -> None:
    raise LwjError("a job's id cannot change")


def _read_state_pair(client: Client, job: Body) -> Body:
    state = _get(client, job, "state")
    if "state-pair" in client.call("kvs.lookup", {"key": f"lwj.{job['id']}"})["entry"]:
        written = _get(client, job, "state-pair")
        if isinstance(written, dict) and written.get("nstate") == states.NUMBERS[state]:
            return written
    return {"ostate": states.NUMBERS[_USUALLY_AFTER.get(state, state)], "nstate": states.NUMBERS[state]}


def _write_state_pair(client: Client, job: Body, pair: Any) -> None:
    _check_numbers("state-pair", pair, ["ostate", "nstate"])
    for number in pair.values():
        if number not in states.NAMES:
            raise LwjError(f"{number} is the number of no state; use {', '.join(map(str, states.NAMES))}")
    client.call("job.set-state", {"id": job["id"], "state": states.NAMES[pair["nstate"]]})
    _put(client, job, {"state-pair": pair})


def _write_rdesc(client: Client, job: Body, sizes: Any) -> None:
    _check_numbers("rdesc", sizes, _SIZES, optional=("ngpus",))
    _write_fields(client, job, sizes)


def _write_fields(client: Client, job: Body, values: Body) -> None:
    """A job that has started keeps its resources, so only its record shows the new ones."""
    if job["state"] in states.STARTED:
        fixed = {key: value for key, value in values.items() if key in _FIXED_AT_START}
        client.call("job.note", {"id": job["id"], "record": fixed})
        values = {key: value for key, value in values.items() if key not in fixed}
    _put(client, job, values)


def _write_r_lite(client: Client, job: Body, value: object) -> None:
    if not isinstance(value, list):
        raise LwjError(f"R_lite must be an array, not {quoted(value)}")
    _write_fields(client, job, {"R_lite": value})


_ATTRIBUTES = {
    "jobid": Attribute(lambda client, job: job["id"], _write_jobid),
    "state-pair": Attribute(_read_state_pair, _write_state_pair),
    "rdesc": Attribute(lambda client, job: {key: _get(client, job, key) for key in _SIZES}, _write_rdesc),
    "R_lite": Attribute(lambda client, job: _get(client, job, "R_lite"), _write_r_lite),
    "rdl": Attribute(
        lambda client, job: _get(client, job, "rdl"),
        lambda client, job, value: _put(client, job, {"rdl": value}),
    ),
}
