"""A loss as a function of a state and an action that are numbers, and what is known of its form."""

from typing import NamedTuple, Protocol, Self

from leastloss.utils import Floats, Ints


class Form(NamedTuple):
    """How a loss depends on one of its two numbers, where the other is given.

    Each point is an array that broadcasts against the given number, with NaN where there is none. A point that does
    not depend on the given number has at most one axis. Some points may prove to be of no account.
    """

    degree: float
    """The greatest power between the jumps and kinks. It is infinite unless that is a polynomial and all are listed."""
    jumps: list[Floats]
    kinks: list[Floats]
    landmarks: list[Floats]
    """Other points near which it may change quickly: where the argument of a power or a logarithm is 0."""
    periods: list[tuple[Floats, Floats]]
    """For each series of evenly spaced jumps, one of them and their spacing."""


class LossFunction(Protocol):
    """The loss of some rows, which run along the last axis of every array."""

    def __call__(self, states: Floats, actions: Floats) -> Floats:
        """Return the loss, or NaN where it has no value, in a shape that broadcasts against both arguments."""

    def take(self, rows: Ints | slice) -> Self:
        """Return the loss of these rows, in this order."""

    def form_in_state(self, actions: Floats) -> Form:
        """Return how the loss depends on the state under each of these actions: (n, n_rows)."""

    def form_in_action(self, states: Floats) -> Form:
        """Return how the loss depends on the action in each of these states: (n, n_rows)."""
