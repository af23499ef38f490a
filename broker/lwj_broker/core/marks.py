"""How a service says what it handles: a mark on each method, which whoever is given the service collects."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


def mark(name: str, value: object) -> Callable[[Method], Method]:
    def decorate(method: Method) -> Method:
        setattr(method, name, value)
        return method

    return decorate


def marked(services: Iterable[object], name: str) -> Iterator[tuple[Any, Callable[..., Any]]]:
    """Each bound method that has this mark, after the mark's value."""
    for service in services:
        for kind in type(service).__mro__[:-1]:
            for member_name, member in vars(kind).items():
                if hasattr(member, name):
                    yield getattr(member, name), getattr(service, member_name)
