"""The numbers behind the picture of one case: its belief, and the expected loss of each action."""

from dataclasses import dataclass

import numpy as np

from leastloss.explain.quantity.answer import NumberAnswer, ask_number
from leastloss.explain.quantity.working import Working
from leastloss.policy.case import Case
from leastloss.policy.core import PolicyBase
from leastloss.utils import Floats

_POINTS, _BINS, _MOST_BARS, _LEAST_ATOM = 301, 60, 120, 1e-6


@dataclass(frozen=True)
class CasePlot:
    """What is drawn. Each pair of arrays holds the places along an axis, and the heights there."""

    answer: NumberAnswer
    bars: tuple[Floats, Floats] | None
    """The values of a number that have a probability of their own."""
    curves: dict[str, tuple[Floats, Floats]]
    """The density of the "posterior" and, if they are stated, of the "prior", and the "likelihood" to any scale."""
    losses: tuple[Floats, Floats] | None
    """The expected loss about the chosen number."""


def case_plot(policy: PolicyBase, case: Case) -> CasePlot:
    """Return the picture of a case."""
    answer = ask_number(policy, case, working := Working(policy, case))
    losses = working.nearby(150) if answer.choice else None
    if policy.states:
        return CasePlot(answer, None, {}, losses)
    beliefs, observed = working.quadrature.beliefs, working.observed
    values = np.unique(beliefs.quantiles(np.linspace(0.0005, 0.9995, 2000)))
    if answer.posterior is not None and len(answer.posterior) <= _MOST_BARS:
        values = np.array(list(answer.posterior), float)
    chances = (beliefs.cdf(values[:, None]) - beliefs.cdf(values[:, None], inclusive=False))[:, 0]
    is_discrete = chances.sum() > 0.99 and len(values) <= _MOST_BARS
    is_bar = is_discrete | (chances > 0.02)
    bars = (values[is_bar], chances[is_bar]) if is_bar.any() else None
    low, high = beliefs.quantiles([0.002, 0.998])[:, 0]
    curves: dict[str, tuple[Floats, Floats]] = {}
    if observed is not None and (is_discrete or observed.model.prior.values is None):
        if not is_discrete:
            least, most = observed.model.continuous_prior.support
            values = np.linspace(max(1.2 * low - 0.2 * high, least), min(1.2 * high - 0.2 * low, most), _POINTS)[1:-1]
            curves["posterior"] = values, np.exp(observed.log_posterior(values))
        if observed.observations:
            curves["prior"] = values, np.exp(observed.first(0).log_posterior(values))
            curves["likelihood"] = values, np.exp((logs := observed.log_likelihood(values)) - logs.max())
    elif not is_discrete and high > low:
        edges = np.linspace(low, high, _BINS + 1)
        if (chances > _LEAST_ATOM).mean() > 0.5:  # each bin must hold as many of the values on a step
            step = np.diff(values).min()
            edges = np.arange(low - step / 2, high + step, step * np.ceil((high - low) / step / _BINS))
        below = beliefs.cdf(edges[:, None])[:, 0] - chances[is_bar] @ (values[is_bar, None] <= edges)
        curves["posterior"] = (edges[1:] + edges[:-1]) / 2, np.diff(below) / np.diff(edges)
    return CasePlot(answer, bars, curves, losses)
