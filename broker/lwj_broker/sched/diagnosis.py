"""Which of the many things that can hold up a waiting job does so now."""

from . import reasons
from .limits import Limits
from .pauses import Pauses
from .pool import Pool
from .queue import Bucket, Queue


def why_waiting(bucket: Bucket, pool: Pool, queue: Queue, limits: Limits, pauses: Pauses, now: float) -> str:
    request = pool.timed(bucket.request, bucket.group)
    if limits.is_full(bucket.group):
        return f"its array is limited to {limits.max_running[bucket.group]} running (--max-running)"
    if not limits.in_time(now + bucket.request.time_needed):
        return reasons.OVERTIME
    nodes = list(pool.nodes.values())
    layout = pauses.layout(request, bucket.group) or pool.layout(request.avoiding(()))
    if layout is None and (pool.future.nodes or pool.future.awaits(request)):
        is_late = pool.layout(request._replace(walltime=0, longest_run=0))
        return reasons.lack_of_time(request) if is_late else reasons.NO_WORKER
    if layout is None:
        return f"waiting for a node that can hold it: {reasons.refusal(request, nodes)}"
    if pool.find(layout) is None:
        return reasons.shortage(layout, nodes) + reasons.avoidance(layout, pool.nodes)
    first = queue.first()
    if first is None or first is bucket:
        return "about to start"
    return f"behind job {first.head.first}, for which the free resources are kept"
