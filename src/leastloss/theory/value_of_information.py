"""The value of information: what it is worth to learn more before acting.

Each `table` of losses is (n_actions, n_states).
"""

from collections.abc import Sequence
from itertools import product
from math import prod, sqrt
from typing import NamedTuple

from leastloss.theory.belief import Belief
from leastloss.theory.distributions import Observable
from leastloss.theory.regions import chooser
from leastloss.theory.risk import Experiment
from leastloss.utils import Floats

Prospect = Sequence[tuple[float, Observable | None]]
"""The ways that one measurement may go, each with its chance: a result with this likelihood, or None for no news."""


class InformationValue(NamedTuple):
    """The loss that some measurements are expected to save."""

    value: float
    standard_error: float | None
    """The value's standard error from simulation, or None if it is exact."""


def perfect_information(belief: Belief, table: Floats) -> float:
    """Return the value of knowing the state, min_a E loss(a, s) - E min_a loss(a, s). No test is worth more."""
    return float(((table - table.min(axis=0)) @ belief.probabilities).min())


def sample_information(belief: Belief, table: Floats, prospects: Sequence[Prospect]) -> InformationValue:
    """Return the least expected loss now, less the Bayes risk of acting on the results. It is never negative."""
    prior, rule = belief.probabilities, chooser(belief.logs, table)
    # Measured from the action that is best now, results that change nothing are worth exactly 0.
    excess = table - table[(table @ prior).argmin()]
    value, variances = 0.0, []
    for branch in product(*prospects):
        chance = prod(chance for chance, _ in branch)
        branch_rates = Experiment([each for _, each in branch if each is not None], len(prior)).rates(rule, len(table))
        value -= chance * branch_rates.risk(prior, excess)
        if (error := branch_rates.standard_error(prior, excess)) is not None:
            variances.append((chance * error) ** 2)
    return InformationValue(max(value, 0.0) + 0.0, sqrt(sum(variances)) if variances else None)
