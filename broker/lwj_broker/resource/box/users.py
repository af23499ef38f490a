"""The users of a host's GPUs, as `lwj jobs --all-users --json` shows them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from lwj.host import users
from lwj.host.hostlocks import uid_of
from lwj_broker.resource.box.fair_share import Box
from lwj_broker.resource.box.notices import Holding


def describe(box: Box, host: str, names: Mapping[str, str]) -> list[dict[str, Any]]:
    """`names` are this host's own for its GPUs, so that no text from another user's file is shown."""
    holdings = {gpu: holding for _, holding in box.holdings for gpu in holding.gpus}
    waiting: Counter[int] = Counter()
    for holder, notice in box.notices.items():
        waiting[uid_of(holder)] += notice.waiting
    waiting.update(uid_of(ticket.holder) for ticket in box.tickets if ticket.holder not in box.notices)
    listed = []
    for uid in sorted({*map(uid_of, box.holders.values()), *+waiting}):
        gpus = [_gpu(names[gpu], holdings.get(gpu)) for gpu, it in box.holders.items() if uid_of(it) == uid]
        user = {"user": users.name_of(uid) or str(uid), "uid": uid, "host": host}
        listed.append({**user, "ngpus": len(gpus), "waiting": waiting[uid], "gpus": gpus})
    return listed


def _gpu(name: str, holding: Holding | None) -> dict[str, Any]:
    """Of an instance that posts no notice, only the lock is known."""
    return {
        "name": name,
        "since": holding and holding.since,
        "end_time": holding and holding.end,
        "preemptible": bool(holding and holding.preemptible_at is not None),
    }
