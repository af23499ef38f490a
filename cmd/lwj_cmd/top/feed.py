"""What `lwj top` asks of the broker. Every answer is bounded, however many jobs there are."""

from dataclasses import dataclass, field
from itertools import chain

from lwj.client import Body, Client
from lwj.errors import counted
from lwj.job import queries, states
from lwj.job.fields import REQUEST_FIELDS

ROWS = 50  # Of the oldest open submissions, of the newest, and of the jobs that ended last.


@dataclass(frozen=True)
class Row:
    """A job, or all the waiting jobs of an array, for which the first of them stands."""

    job: Body
    array: Body | None = None

    @property
    def key(self) -> int:
        """What tells it from other rows, and stays the same while its jobs move on."""
        return int(-self.array["first"] if self.array else self.job["id"])

    @property
    def ids(self) -> str:
        return f"{self.job['id']}-{self.array['last']}" if self.array else str(self.job["id"])

    @property
    def selection(self) -> Body:
        return {"ids": self.ids, "state": list(states.WAITING)} if self.array else {"ids": self.ids}

    def __str__(self) -> str:
        if self.array:
            return f"{counted(self.array['waiting'], 'waiting job')} of {self.ids}"
        return f"job {self.ids}"


@dataclass(frozen=True)
class Snapshot:
    ranks: list[Body]
    lost: list[Body]
    counts: Body
    rows: list[Row]
    unavailable: list[Body] = field(default_factory=list)


def snapshot(client: Client, unfolded: int | None) -> Snapshot:
    """The jobs that run, wait and have just ended. The array that starts at `unfolded` has a row a job."""
    resources = client.call("resource.list", repeatable=True)
    # In the order of a job's life, so that one that moves on meanwhile is seen twice rather than never.
    waiting = _waiting(client, unfolded)
    running = map(Row, next(queries.pages(client, {"state": list(states.STARTED)})))
    ended = map(Row, client.call("job.latest", {"rows": ROWS}, repeatable=True))
    rows = sorted({row.key: row for row in chain(waiting, running, ended)}.values(), key=_place)
    counts = client.call("job.counts", repeatable=True)
    return Snapshot(resources["ranks"], resources["lost"], counts, rows, resources.get("unavailable", []))


def index_of(row: Row, rows: list[Row], otherwise: int) -> int:
    """Where a row is now: itself, else its first job if it was opened, else the row that it is folded in."""
    places = {each.key: index for index, each in enumerate(rows)}
    keys = row.key, row.job["id"], -(row.job["array"] or 0)
    return next((places[key] for key in keys if key in places), otherwise)


def cancel(client: Client, row: Row) -> str:
    client.call("job.cancel", {"jobs": row.selection}, repeatable=True)
    return f"Cancelled {row}"


def toggle_hold(client: Client, row: Row) -> str:
    is_held = _afresh(client, row)["hold"]
    client.call("job.release" if is_held else "job.hold", {"jobs": row.selection}, repeatable=True)
    return f"{'Released' if is_held else 'Held'} {row}"


def shift_priority(step: int, client: Client, row: Row) -> str:
    priority = REQUEST_FIELDS["priority"].check(_afresh(client, row)["priority"] + step)
    client.call("job.update", {"jobs": row.selection, "fields": {"priority": priority}}, repeatable=True)
    return f"Priority {priority} for {row}"


def _afresh(client: Client, row: Row) -> Body:
    """Keys may come faster than snapshots, and each must build on the last."""
    return queries.info(client, row.job["id"])


def _waiting(client: Client, unfolded: int | None) -> list[Row]:
    rows: list[Row] = []
    for submission in client.call("job.overview", {"rows": ROWS}, repeatable=True)["rows"]:
        row = Row(**submission)
        if row.job["state"] not in states.WAITING:
            continue
        if row.array and row.array["first"] == unfolded:
            rows += map(Row, next(queries.pages(client, row.selection)))
        else:
            rows.append(row if row.array and row.array["waiting"] > 1 else Row(row.job))
    return rows


def _place(row: Row) -> tuple[float, ...]:
    job = row.job
    if job["state"] in states.STARTED:
        return 0, job["id"]
    if job["state"] in states.WAITING:
        return 1, -job["priority"], job["id"]
    return 2, -job[f"{job['state']}_time"], -job["id"]
