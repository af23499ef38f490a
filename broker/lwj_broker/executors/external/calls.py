"""Calls to an engine. They may block, so they are made in threads, a few at a time."""

from collections.abc import Callable
from typing import TypeVar

import trio

T = TypeVar("T")

_TURNS = trio.CapacityLimiter(4)


async def call(function: Callable[..., T], *arguments: object) -> T:
    return await trio.to_thread.run_sync(function, *arguments, limiter=_TURNS, abandon_on_cancel=True)
