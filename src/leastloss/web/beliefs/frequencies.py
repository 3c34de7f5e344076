"""Natural frequencies: how some round number of cases divide by state, and by result or action."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from leastloss.utils import Floats, Ints, Message
from leastloss.web.beliefs.class_drawings import MOST_DRAWN
from leastloss.web.beliefs.scene import Scene

_DOTS, _ACROSS, _MOST_CASES = 1000, 50, 10**6


class Tallied(NamedTuple):
    """The cases that have one result, or that get one action."""

    result: str | None
    action: str | None
    counts: list[float]
    """The number that is expected in each state."""
    wholes: list[int]
    """The same, rounded so that all the groups' still add up."""
    errs: list[bool]
    """Whether the action is an error in each state."""


@dataclass(frozen=True)
class Frequencies:
    """So many cases, in groups."""

    cases: int
    groups: list[Tallied]

    @property
    def per_dot(self) -> int:
        return self.cases // _DOTS

    def dots(self, group: Tallied) -> tuple[int, list[str]]:
        """Return the number of lines of a group's dots, and a path through each state's dots, a unit apart."""
        ends = np.cumsum([0, *(round(count / self.per_dot) for count in group.counts)]).tolist()
        return -(-ends[-1] // _ACROSS), ["".join(_runs(*pair)) for pair in pairwise(ends)]


def frequencies_of(scene: Scene) -> Frequencies | None:
    """Return the cases by the result of the one observation, if it has a few; or else by action."""
    policy, losses, columns = scene.policy, scene.losses, scene.policy.columns
    if losses is None or scene.performance is None:
        return None
    results: list[str | None]
    if len(columns) == 1 and 0 < len(columns[0].categories) <= MOST_DRAWN:
        shares, posterior = scene.weighed([0], np.arange(len(columns[0].categories), dtype=float)[None])
        actions = losses.choose(posterior).actions.tolist()
        results = [Message("{name} = {result}", name=columns[0].name, result=each) for each in columns[0].categories]
    else:
        rates = np.array([list(each.values()) for each in scene.performance.action_rates.values()])
        shares, actions = policy.prior.probabilities[:, None] * rates, list(range(len(policy.actions)))
        results = [None] * len(actions)
    cases = _enough_cases(policy.prior.probabilities)
    groups = zip(results, actions, (cases * shares.T).tolist(), _rounded(cases * shares.T).tolist(), strict=True)
    return Frequencies(
        cases,
        [
            Tallied(result, policy.actions[at], counts, wholes, losses.errors()[at].tolist())
            for result, at, counts, wholes in groups
            if any(counts)
        ],
    )


def _enough_cases(prior: Floats) -> int:
    """Return a power of ten of which the rarest state has at least ten."""
    cases = _DOTS
    while cases < _MOST_CASES and cases * prior[prior > 0].min() < 9.99:
        cases *= 10
    return cases


def _rounded(counts: Floats) -> Ints:
    """Return whole numbers with the same total, by rounding up those with the largest remainders."""
    wholes = np.floor(counts).astype(int)
    wholes.flat[np.argsort(wholes - counts, axis=None, kind="stable")[: round(counts.sum()) - wholes.sum()]] += 1
    return wholes


def _runs(start: int, end: int) -> Iterator[str]:
    while start < end:
        line, place = divmod(start, _ACROSS)
        length = min(end - start, _ACROSS - place)
        yield f"M{place} {line}h{length - 0.9:g}"
        start += length
