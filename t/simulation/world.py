"""What every part of a simulation shares: its random numbers, its clock and its messages in flight."""

import math
import random
from collections import Counter, deque

import trio


class World(trio.abc.Clock):
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now = self._began = 1_000_000_000.0
        self.pipes = []
        self.seen = Counter()  # How often each kind of event has happened.
        self._steps = []

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return self.random.choice(choices)

    def note(self, who, event, *details):
        self.seen[event] += 1
        self._steps.append((self.now, who, event, details))

    def steps(self):
        return [
            f"{when - self._began:9.3f}  {who:<9} {event} {' '.join(map(str, details))}"
            for when, who, event, details in self._steps
        ]

    def pipe(self, receive):
        self.pipes.append(Pipe(receive))
        return self.pipes[-1]

    def start_clock(self):
        pass

    def current_time(self):
        return self.now

    def deadline_to_sleep_time(self, deadline):
        return 0 if deadline <= self.now else math.inf


class Pipe:
    """Items arrive in order, but only when the simulation chooses."""

    def __init__(self, receive):
        self.receive = receive
        self.items = deque()
        self.put = self.items.append

    def deliver(self, count):
        self.receive([self.items.popleft() for _ in range(count)])


class Connection:
    """A broker's socket to a shell. The broker sets `reports.receive`, and None there is a hang-up."""

    def __init__(self, world, obey):
        self.orders = world.pipe(obey)
        self.reports = world.pipe(None)
