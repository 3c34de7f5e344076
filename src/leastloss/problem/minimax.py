"""Reading `prior = "minimax"`, and finding the states of a problem that has no `[prior]` to list them."""

from collections.abc import Mapping

from leastloss.problem import entries, limits
from leastloss.problem.losses import LossSpec
from leastloss.utils import InputError, key

MINIMAX = "minimax"


def is_asked_for(prior: object, place: str) -> bool:
    """Return whether the prior is the word "minimax", and refuse any other word."""
    if isinstance(prior, str) and key(prior) != MINIMAX:
        raise InputError(
            "bad_value", '{place} is {prior!r}. Give each value by name under [prior], or write prior = "minimax".'
        ).format(place=place, prior=prior)
    return isinstance(prior, str)


def states(likelihood: object, losses: LossSpec | None, source: str) -> tuple[str, ...]:
    """Return the states that the first likelihood names, or else the losses, and refuse fewer than two."""
    found = losses.states if losses else ()
    for name, section in list(entries.section(likelihood, f"{source}, [likelihood]").items())[:1]:
        given = entries.section(section, f"{source}, [likelihood.{name}]")
        found = tuple(state for state, entry in given.items() if key(state) != "columns" or isinstance(entry, Mapping))
    if len(found) < 2:
        raise InputError(
            "missing", '{source}: prior = "minimax" needs two or more states. Name them in a likelihood or the losses.'
        ).format(source=source)
    limits.STATES.check(len(found), source)
    return found
