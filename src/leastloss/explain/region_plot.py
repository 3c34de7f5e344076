"""The numbers behind a plot of decision regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastloss.explain.marginals import LearnedMarginal, evidence_along, marginal_of
from leastloss.explain.overview import Overview, observed_columns
from leastloss.policy.case import Case
from leastloss.policy.core import PolicyCore
from leastloss.theory.bayes_rule import posteriors
from leastloss.theory.regions import Marginal
from leastloss.utils import Flags, Floats, InputError, Ints, Message

_TAIL = 5e-4  # the share of a state that an axis may leave out at each end


@dataclass(frozen=True, eq=False)
class RegionPlot:
    """The decision regions of one or two numbers, on a grid of shape (n_x,) or (n_y, n_x)."""

    overview: Overview
    names: tuple[str, ...]
    actions: tuple[str, ...]
    axes: tuple[Floats, ...]
    """The values of each number: (n_x,) and, if there are two, (n_y,)."""
    chosen: Ints
    """The action at each point of the grid, or -1 where no state is possible."""
    heights: Floats | None
    """Prior × likelihood at each point: (n_states, *grid). None for two numbers of a learned model."""
    errors: Flags
    """Whether each action is an error in each state: (n_actions, n_states)."""


def has_regions(policy: PolicyCore, overview: Overview, by: Sequence[str] | str) -> bool:
    """Return whether there are regions to draw over the columns in `by`."""
    columns = observed_columns(policy, by)
    return _are_drawable(policy, columns) and (len(columns) == 2 or overview.regions is not None)


def _are_drawable(policy: PolicyCore, columns: list[int]) -> bool:
    return len(columns) in (1, 2) and all(policy.columns[column].kind in ("number", "count") for column in columns)


def region_plot(policy: PolicyCore, case: Case, by: Sequence[str] | str, overview: Overview) -> RegionPlot:
    """Return the decision regions of the columns in `by`, and refuse any but one or two numbers."""
    columns, losses = observed_columns(policy, by), case.losses(needs_conditions=False)
    names = tuple(policy.columns[column].name for column in columns)
    if not _are_drawable(policy, columns):
        numbers = [column.name for column in policy.columns if column.kind == "number"]
        choices = Message("Choose from {names:list} with --by COLUMN.", names=numbers)
        raise InputError("unsupported", "A plot needs one or two observations that are numbers. {hint}").format(
            hint=choices if numbers else Message("This policy has none.")
        )
    if len(columns) == 1 and overview.regions is None:
        raise InputError(
            "unsupported", "{note} So there are no regions to draw. Use decide on a range of values."
        ).format(note=overview.notes[0])
    marginals = [marginal_of(policy, column) for column in columns]
    bounds = [end for rule in (overview.rules or {}).values() for r in rule.regions or () for end in (r.low, r.high)]
    axes = tuple(_axis(each, 1200 if len(columns) == 1 else 400, bounds) for each in marginals)
    grid = np.array(np.meshgrid(*axes))
    evidence = evidence_along(policy, columns, grid.reshape(len(axes), -1))
    posterior = posteriors(np.ascontiguousarray(evidence), policy.prior.logs.copy(), policy.model.least_log_odds)
    chosen, likelihood = losses.choose(posterior).actions.reshape(grid.shape[1:]), None
    if policy.model.likelihoods:
        likelihood = np.exp(np.where(evidence > 700, np.nan, evidence))
    elif len(marginals) == 1 and isinstance(marginals[0], LearnedMarginal):
        likelihood = marginals[0].densities(axes[0])
    prior = policy.prior.probabilities[:, None]
    heights = None if likelihood is None else (prior * likelihood).reshape(-1, *chosen.shape)
    return RegionPlot(overview, names, policy.actions, axes, chosen, heights, losses.errors())


def _axis(marginal: Marginal, count: int, bounds: Sequence[float | None]) -> Floats:
    """Return up to `count` values that span the bulk of every state, and any region's bound not far outside it."""
    points = marginal.grid()
    below = np.cumsum(marginal.masses(np.append(-np.inf, points)), axis=1)

    def between(tail: float) -> tuple[float, float]:
        return points[(below.max(axis=0) > tail).argmax()], points[(below.min(axis=0) >= 1 - tail).argmax()]

    (low, high), (inner_low, inner_high) = between(_TAIL), between(0.05)
    width = inner_high - inner_low or high - low or 1
    low, high = max(low, inner_low - width), min(high, inner_high + width)  # a long tail would squeeze the rest
    near = [bound for bound in bounds if bound is not None and low - width / 2 < bound < high + width / 2]
    low = max(min([low, *near]) - width / 20, marginal.support[0])
    high = min(max([high, *near]) + width / 20, marginal.support[1])
    values = np.linspace(low, high, count)
    return np.unique(np.round(values)) if marginal.is_discrete else values
