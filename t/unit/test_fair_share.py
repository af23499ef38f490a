"""Who is dealt the free GPUs of a box and who is preempted, case by case and over a lab's week."""

import heapq
import random
from collections import Counter, deque
from dataclasses import dataclass, field

import pytest

from lwj.host.hostlocks import uid_of
from lwj_broker.resource.box import fair_share
from lwj_broker.resource.box.fair_share import Box
from lwj_broker.resource.box.notices import Holding, Notice, Ticket
from lwj_broker.resource.box.usage_log import faded

GPUS = tuple("abcdefgh")
ANN, BOB, CAT = 1, 2, 3
NOW, HOUR, DAY = 10_000, 3600, 86400


def instance(user, jobs=(), needs=0, target=8, recent=0, since=NOW, preemptible=False, ends=None):
    """`jobs` are the numbers of GPUs of those that run, oldest first."""
    return locals()


def box_of(*instances, gpus=GPUS):
    free, holders, tickets, notices = list(gpus), {}, [], {}
    for number, each in enumerate(instances):
        holder, holdings = each["user"] << 30 | number, []
        for age, count in enumerate(each["jobs"]):
            taken, free = free[:count], free[count:]
            holders |= dict.fromkeys(taken, holder)
            end = each["ends"] and each["ends"][age]
            holdings.append(Holding(taken, age, end, age if each["preemptible"] else None))
        notices[holder] = Notice(holdings, each["needs"], each["target"], each["recent"], NOW)
        tickets += [Ticket(each["since"], holder, each["needs"], gpus)] if each["needs"] else []
    return Box(NOW, free, holders, tickets, notices)


def dealt(*instances):
    return Counter(uid_of(ticket.holder) for ticket in fair_share.deal(box_of(*instances)).values())


def preempted(*instances, gpus=GPUS):
    return "".join(
        sorted(gpu for (_, it), _ in fair_share.victims(box_of(*instances, gpus=gpus)) for gpu in it.gpus)
    )


def test_the_user_who_holds_fewest_goes_first_then_the_one_who_has_used_least():
    assert dealt(instance(ANN, [1] * 5, 1, since=0), instance(BOB, [1], 1, recent=9)) == {BOB: 2}
    assert dealt(instance(ANN, [3], 1, recent=2), instance(BOB, [3], 1, recent=1), instance(CAT, [1])) == {
        BOB: 1
    }
    assert dealt(instance(ANN, needs=1), instance(BOB, needs=1)) == {ANN: 4, BOB: 4}


def test_more_instances_give_a_user_no_more():
    assert dealt(*[instance(ANN, needs=1, since=0)] * 3, instance(BOB, needs=1)) == {ANN: 4, BOB: 4}


def test_what_one_user_cannot_use_goes_to_the_others():
    assert dealt(instance(ANN, needs=1, target=2), instance(BOB, needs=1)) == {ANN: 2, BOB: 6}


def test_gpus_are_gathered_for_a_job_within_the_fair_share():
    assert dealt(instance(ANN, [1] * 6, 1), instance(BOB, needs=4, recent=99)) == {BOB: 2}
    assert len(fair_share.deal(box_of(instance(ANN, [7], 1, target=7), instance(ANN, needs=8)))) == 1


@pytest.mark.parametrize(
    ("recent", "since", "first"), [(1, NOW, BOB), (9, NOW, ANN), (9, NOW - 2 * HOUR, BOB)]
)
def test_a_job_above_the_fair_share_gathers_once_its_user_is_owed_the_box(recent, since, first):
    assert dealt(instance(ANN, [1], 1, recent=5), instance(BOB, needs=8, recent=recent, since=since)) == {
        first: 7
    }


def test_beside_an_instance_that_posts_no_notice_the_oldest_ticket_goes_first():
    box = box_of(instance(ANN, [7], 1, since=0), instance(BOB, needs=1))
    del box.notices[box.tickets[1].holder]
    assert fair_share.deal(box) == {"h": box.tickets[0]}


def test_a_user_below_the_fair_share_preempts_the_youngest_up_to_it():
    hog = instance(ANN, [1] * 8, 1, recent=9, preemptible=True)
    assert preempted(hog, instance(BOB, needs=1)) == "efgh"
    assert preempted(hog, instance(BOB, needs=1, target=1)) == "h"
    assert preempted(hog, instance(ANN, needs=1)) == ""
    assert preempted(instance(ANN, [1] * 8), instance(BOB, needs=1)) == ""
    assert (
        preempted(instance(ANN, [2, 4, 1, 1], preemptible=True), instance(BOB, needs=2, target=2)) == "cdef"
    )


def test_users_do_not_preempt_each_other_merely_to_change_places():
    users = [
        instance(user, [1] * count, 1, recent=count, preemptible=True) for user, count in enumerate((3, 3, 2))
    ]
    assert preempted(*users) == ""


def test_on_one_gpu_users_take_turns_by_their_recent_use():
    holder = instance(ANN, [1], recent=5, preemptible=True)
    assert preempted(holder, instance(BOB, needs=1, recent=4), gpus=("a",)) == "a"
    assert preempted(holder, instance(BOB, needs=1, recent=6), gpus=("a",)) == ""


def test_a_job_is_safe_for_its_minimum_run_time_and_none_is_preempted_twice_over():
    box = box_of(instance(ANN, [4, 4], preemptible=True), instance(BOB, needs=1))
    old, young = box.notices[ANN << 30].holdings
    for changed, victims in (
        (young._replace(preemptible_at=NOW + 1), [old]),
        (young._replace(is_stopping=True), []),
    ):
        notices = box.notices | {ANN << 30: Notice([old, changed])}
        found = fair_share.victims(Box(NOW, box.free, box.holders, box.tickets, notices))
        assert [held.holding for held, _ in found] == victims


def test_place_and_start_follow_from_the_others_limits():
    running = instance(ANN, [1, 1, 6], ends=[NOW + 9, NOW + 5, None])
    box = box_of(
        running, instance(BOB, needs=1), instance(CAT, needs=1, recent=1), instance(4, needs=1, recent=2)
    )
    assert [fair_share.place_in_line(box, ticket) for ticket in box.tickets] == [1, 2, 3]
    assert [fair_share.expected_start(box, ticket) for ticket in box.tickets] == [NOW + 5, NOW + 9, None]


@dataclass
class User:
    """Submits a batch of jobs once or twice a day, and runs them in order."""

    jobs_per_batch: int
    seconds: float
    sizes: tuple
    queue: deque = field(default_factory=deque)
    since: float = 0
    recent: float = 0
    had: float = 0  # GPU-seconds while its jobs waited.
    due: float = 0  # Its fair share of those.


def simulate_week(seed):
    """Jain's index of what users had over what they were due, and how full the box was while jobs waited."""
    chance = random.Random(seed)
    users = [
        User(100, 600, (1,)),
        User(20, 1.5 * HOUR, (1,)),
        User(3, 8 * HOUR, (1,)),
        User(8, 2 * HOUR, (1, 2)),
        User(6, HOUR, (1, 1, 2, 4)),
    ]
    events = [(chance.uniform(0, 7 * DAY), uid, ()) for uid in range(len(users)) for _ in range(10)]
    heapq.heapify(events)
    holders, now, waited, allocated = {}, 0, 0, 0
    while events and events[0][0] < 7 * DAY:
        then, (now, uid, freed) = now, heapq.heappop(events)
        held = Counter(map(uid_of, holders.values()))
        wanted = [held[each] + sum(size for size, _ in user.queue) for each, user in enumerate(users)]
        share = fair_share.fair_share(wanted, len(GPUS))
        for each, user in enumerate(users):
            user.recent = faded(user.recent, then, now) + held[each] * (now - then)
            if user.queue:
                user.had += held[each] * (now - then)
                user.due += min(share, wanted[each]) * (now - then)
        if any(user.queue for user in users):
            waited, allocated = waited + now - then, allocated + (now - then) * len(holders) / len(GPUS)
        holders = {gpu: holder for gpu, holder in holders.items() if gpu not in freed}
        if not freed:
            user = users[uid]
            user.since = user.since if user.queue else now
            for _ in range(user.jobs_per_batch):
                user.queue.append((chance.choice(user.sizes), user.seconds * chance.uniform(0.5, 1.5)))
        while started := start_one(users, holders, now):
            heapq.heappush(events, started)
    ratios = [user.had / user.due for user in users]
    return sum(ratios) ** 2 / (len(ratios) * sum(ratio**2 for ratio in ratios)), allocated / waited


def start_one(users, holders, now):
    held, tickets, notices = Counter(holders.values()), [], {}
    for uid, user in enumerate(users):
        target = held[uid << 30] + sum(size for size, _ in user.queue)
        notices[uid << 30] = Notice((), len(user.queue), target, user.recent, now)
        tickets += [Ticket(user.since, uid << 30, user.queue[0][0], GPUS)] if user.queue else []
    deal = fair_share.deal(Box(now, [gpu for gpu in GPUS if gpu not in holders], holders, tickets, notices))
    for ticket in tickets:
        gpus = tuple(gpu for gpu, its in deal.items() if its is ticket)[: ticket.needed]
        if len(gpus) == ticket.needed:
            user = users[uid_of(ticket.holder)]
            user.since = now
            holders |= dict.fromkeys(gpus, ticket.holder)
            return now + user.queue.popleft()[1], uid_of(ticket.holder), gpus
    return None


@pytest.mark.parametrize("seed", range(5))
def test_a_lab_s_week_is_fair_and_keeps_the_gpus_busy(seed):
    fairness, allocated = simulate_week(seed)
    print(f"Jain's index {fairness:.3f}; {allocated:.1%} of the GPUs allocated while jobs waited")
    assert fairness >= 0.95 and allocated >= 0.95
