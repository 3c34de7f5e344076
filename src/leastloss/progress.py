"""Long work says how far it has got. Nothing is shown unless a caller listens."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Listener = Callable[[str, int, int], None]
"""Takes a label, the steps done and the steps in all."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def steps(label: str, items: Sequence[Item]) -> Iterator[Item]:
    """The items, one by one, with each reported once the next is asked for."""
    report = _listener.get() or (lambda *_: None)
    try:
        for done, item in enumerate(items):
            report(label, done, len(items))
            yield item
    finally:
        report(label, len(items), len(items))
