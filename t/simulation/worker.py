"""A machine that serves as a worker, with what `lwj join` does there between one broker and the next."""

import math
from functools import partial

from .shell import GRACE, FakeNode

_LOOK_SECONDS = 0.25


class FakeWorker(FakeNode):
    """Whatever happens to it, it comes back in the end, so every job can run."""

    is_worker = True

    def __init__(self, world, invariants, inventory, user, timeout):
        super().__init__(world, invariants, inventory)
        self.name = inventory.name  # Rank 0 may give it another.
        self.idle_timeout = world.one_of(None, None, timeout)
        self.brokers = None  # While rank 0 is up.
        self._user = user
        self._timeout = timeout  # Its link's silence is as long.
        self._link = None
        self._is_cut_off = False
        self._due = {self._dial: world.now + world.one_of(0, 0, 0.005, 0.1)}
        self._former_ranks = set()
        self.has_joined = False
        self._start_afresh()

    @property
    def is_cut_off(self):
        return self._is_cut_off or not self._link

    @property
    def is_at_rest(self):
        return not (self.is_cut_off or self.tasks or self._link.is_leaving) and self._link.broker

    @property
    def is_at_work(self):
        return bool((self.shell and self.shell.start_requests.held) or (self._link and self._link.is_in_use))

    @property
    def deadline(self):
        return min(self._possible().values(), default=math.inf)

    def advance(self):
        for action, when in self._possible().items():
            if when <= self.world.now and self._due.get(action) == when:
                del self._due[action]
                action()

    def suffer(self):
        """Either side may notice the loss of the link at once, or only by the silence."""
        world, silence = self.world, self._timeout
        here, there = world.one_of(0, 0, 0.002, 1.1 * silence), world.one_of(0, 0, 0.002, 1.5 * silence)
        drop_link = partial(self.drop_link, self._outage(), here, there)
        be_removed = partial(self.be_removed, force=world.chance(0.6))
        others = self._lose_broker, self.kill_shell, self._die, self.leave
        world.one_of(*[drop_link] * 4, *[be_removed] * 2, *others)()

    def kill_shell(self):
        super().kill_shell()
        if not self._link:
            self._clear_up_soon()

    def lose_rank_0(self):
        """A host that goes down closes no connection, and the shell gets beats until that is noticed."""
        self.brokers = None
        self._due = {action: when for action, when in self._due.items() if action.__self__ is self}
        if self._link:
            unnoticed_for = self.world.one_of(0, 1.1 * self._timeout)
            if not self._is_cut_off:
                self._due[self._dial] = self.world.now + unnoticed_for + self._outage()
            self.link_ended(unnoticed_for)

    # What its link calls.

    def welcomed(self, rank, name):
        self.world.note(self.name, "rejoins" if self.has_joined else "joins", "as rank", rank)
        self.has_joined, self.name, self.inventory = True, name, self.inventory._replace(rank=rank)
        self._due.pop(self._time_out, None)

    def turned_away(self):
        self.world.note(self.name, "is turned away")
        self._link.is_leaving = True
        self.link_ended()

    def link_ended(self, unnoticed_for=0):
        link, self._link, self._is_cut_off, now = self._link, None, False, self.world.now
        self._due.pop(self.link_ended, None)
        link.end_broker()
        self._note_cut()
        self._due.setdefault(self._dial, now + self.world.one_of(0, 0.002, 0.1))
        if self.shell and link.broker:
            self.shell.lose_broker()
            self._due[self._time_out] = now + unnoticed_for + 1.1 * self._timeout
        if link.is_leaving:
            self.world.note(self.name, "has left")
            if self.shell:
                self.shell.quit()
            self._start_afresh()
            self._due[self._dial] = max(self._due[self._dial], now + 2 * GRACE * bool(self.tasks))
        self._clear_up_soon()

    # The faults.

    def drop_link(self, outage, noticed_here=0, noticed_there=0):
        if not self.is_cut_off:
            self.world.note(self.name, "drops its link")
            self._cut(noticed_there)
            self._due[self.link_ended] = self.world.now + noticed_here
            self._due[self._dial] = self.world.now + outage

    def _lose_broker(self):
        if self._link:
            self.world.note(self.name, "loses its broker")
            self.link_ended()

    def _die(self):
        self.world.note(self.name, "goes down")
        if self._link:
            self._cut(self.world.one_of(0, 1.5 * self._timeout))
        self.reboot()
        if self._link:
            self.link_ended()
        if self.world.chance(0.5):  # Its folder is gone too.
            self._start_afresh()
        self._due[self._dial] = self.world.now + self._outage()

    def leave(self, cause="it got SIGTERM"):
        if self._link and self._link.broker:
            self.world.note(self.name, "is told to leave")
            self._evict()
            self._link.leave(cause)

    def be_removed(self, force):
        if self.has_joined:
            if force:
                self._evict()
            self._user.remove_worker(self.name, force)

    def _evict(self):
        self.is_evicted = True
        if self.shell:
            self.invariants.results_lost(self.shell.start_requests.held)

    def _cut(self, noticed_there):
        self._is_cut_off = True
        self._link.cut()
        self._note_cut()
        self._due[self._link.close] = self.world.now + noticed_there

    def _note_cut(self):
        for tasks in self.tasks:
            tasks.was_cut_off = True

    def _outage(self):
        return self.world.one_of(0, 0.002, 0.1, *(each * self._timeout for each in (1.5, 3, 6, 7)))

    # What comes with time.

    def _possible(self):
        is_invited = self.brokers and self._user.has_invited
        conditions = {self._dial: is_invited and not self._link, self._remove_former_selves: is_invited}
        return {action: when for action, when in self._due.items() if conditions.get(action, True)}

    def _dial(self):
        self._clear_up()
        self._link = self.brokers.dial(self)

    def _time_out(self):
        if self.shell:
            self.world.note(self.name, "outlasts the timeout")
            self.shell.time_out()

    def _clear_up_soon(self):
        if self.tasks and not self.shell:
            self._due[self._clear_up] = self.world.now + _LOOK_SECONDS

    def _clear_up(self):
        """Kill what a shell that died has left."""
        for tasks in [tasks for tasks, shell in self.tasks.items() if shell is not self.shell]:
            self.remove(tasks)

    def _remove_former_selves(self):
        """Rank 0 cannot know that they will never return, so the user must say so."""
        for listed in self.brokers.ask("workers.list")["workers"]:
            if listed["rank"] in self._former_ranks:
                self._evict()  # The name may pass to this one meanwhile.
                self._user.remove_worker(listed["name"], force=True)

    def _start_afresh(self):
        if self.has_joined:
            self._former_ranks.add(self.inventory.rank)
            self._due.setdefault(self._remove_former_selves, self.world.now + 5 * self._timeout)
        self.secret, self.has_joined = self.world.random.randbytes(8), False
