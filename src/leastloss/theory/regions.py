"""Decision regions: the values of one observed number, and the beliefs, at which each action is best."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from leastloss.theory.bayes_rule import TIE, choose, posteriors
from leastloss.utils import Flags, Floats, Ints

Chooser = Callable[[Floats], tuple[Ints, Floats]]
"""A decision rule: from evidence, (n_states, n_rows), to each row's action and margin, both (n_rows,).

The action is -1 if no state is possible.
"""

_PROBES = 16
_MOST_ROUNDS = 300
_DIP_ROUNDS = 10
_MOST_POINTS, _MOST_TIED_GAPS = 100_000, 16
_ROUNDING = 1e-10  # in log odds; a choice that so slight a change would reverse is a tie
_NEGLIGIBLE = 1e-6


class Marginal(Protocol):
    """The distribution of one number in each state. `Univariate` is one, and documents the methods."""

    @property
    def is_discrete(self) -> bool: ...
    @property
    def support(self) -> tuple[float, float]: ...
    def log_prob(self, cells: Floats) -> Floats: ...
    def masses(self, edges: Floats) -> Floats: ...
    def grid(self) -> Floats: ...


class Region(NamedTuple):
    """An interval of values in which one action is taken. For counts, it includes both ends."""

    low: float
    high: float
    action: int


def chooser(log_prior: Floats, table: Floats, least_log_odds: float = -np.inf) -> Chooser:
    """Return the Bayes rule for this log prior, (n_states,), and these losses, (n_actions, n_states).

    It uses the same kernels that decide rows.
    """

    def rule(evidence: Floats) -> tuple[Ints, Floats]:
        posterior = posteriors(np.ascontiguousarray(evidence), log_prior.copy(), least_log_odds)
        actions, _, margins = choose(posterior, table[:, :, None].copy())
        return actions, margins

    return rule


def regions(marginal: Marginal, rule: Chooser) -> list[Region]:
    """Return the rule's regions from left to right, with boundaries as exact as floats allow.

    Gaps in the marginal's grid are subdivided wherever the action changes, which also finds a band between
    two others; and wherever the margin dips, which finds a band inside one. Where actions tie over a range, rounding
    may change the action without end, so many such gaps are left as they are.
    """
    points = marginal.grid()
    actions, margins, is_tied = _probed(marginal, rule, points)
    for round_ in range(_MOST_ROUNDS):
        unsure, within_tie = np.diff(actions) != 0, is_tied[:-1] & is_tied[1:]
        if round_ < _DIP_ROUNDS:
            unsure |= _dips(margins, unsure) & ~within_tie
        if (unsure & within_tie).sum() > _MOST_TIED_GAPS * len(np.unique(actions)):
            unsure &= ~within_tie
        lows, highs = points[:-1][unsure], points[1:][unsure]
        wide = highs - lows > 1e-14 * np.maximum(np.abs(lows), 1e-30)
        probes = np.linspace(lows[wide], highs[wide], _PROBES + 1).ravel()
        probes = np.setdiff1d(np.round(probes) if marginal.is_discrete else probes, points)
        if not len(probes) or len(points) > _MOST_POINTS:
            break
        points, order = np.unique(np.append(points, probes), return_index=True)
        found = zip((actions, margins, is_tied), _probed(marginal, rule, probes), strict=True)
        actions, margins, is_tied = (np.append(old, new)[order] for old, new in found)
    actions = _without_slight_ties(marginal, points, actions, is_tied)
    # Ties go to the first action, which moves a boundary by a rounding error. Only at 0 does that show.
    if rule(marginal.log_prob(np.zeros((1, 1))))[1] == 0:
        points = np.where(np.abs(points) < 1e-10 * np.median(np.abs(marginal.grid())), 0, points)
    return _as_regions(marginal, points, actions)


def region_rates(marginal: Marginal, regions: list[Region], actions: int) -> Floats:
    """Return the probability that a value falls in each action's regions: (n_states, n_actions)."""
    edges = np.array([-np.inf, *(region.high for region in regions[:-1]), np.inf])
    return marginal.masses(edges) @ np.eye(actions)[[region.action for region in regions]]


def _probed(marginal: Marginal, rule: Chooser, points: Floats) -> tuple[Ints, Floats, Flags]:
    """Return the action at each point, its margin, and whether it ties but for rounding. All are (n_points,)."""
    evidence = marginal.log_prob(points[None])
    (actions, margins), nudge = rule(evidence), _ROUNDING * np.arange(len(evidence))[:, None]
    return actions, margins, rule(evidence + nudge)[0] != rule(evidence - nudge)[0]


def _without_slight_ties(marginal: Marginal, points: Floats, actions: Ints, is_tied: Flags) -> Ints:
    """Return the actions, less the changes that only rounding makes within a stretch of ties. All are (n_points,).

    Far out in heavy tails, the likelihood ratio may settle on a threshold. The tie's own action is kept there only
    if it has some real chance of being taken.
    """
    actions = actions.copy()
    for start, end in np.flatnonzero(np.diff(is_tied, prepend=False, append=False)).reshape(-1, 2).tolist():
        if len(changes := start + 1 + np.flatnonzero(np.diff(actions[start:end]))) > 2:
            actions[changes[0] : changes[-1]] = np.bincount(actions[changes[0] : changes[-1]] + 1).argmax() - 1
        neighbours = {actions[at] for at in (start - 1, end) if 0 <= at < len(points)}
        if len(neighbours) == 1 and len(odd := start + np.flatnonzero(actions[start:end] != min(neighbours))):
            low = points[odd[0] - 1] if odd[0] else -np.inf
            high = points[odd[-1] + 1] - marginal.is_discrete if odd[-1] + 1 < len(points) else np.inf
            if marginal.masses(np.array([low, high])).max() < _NEGLIGIBLE:
                actions[odd] = min(neighbours)
    return actions


def _dips(margins: Floats, changes: Flags) -> Flags:
    """Mark the gaps, (n_points - 1,), on both sides of each point where the margin dips and might reach 0 nearby."""
    before, here, after = margins[:-2], margins[1:-1], margins[2:]
    dips = (here <= before) & (here <= after) & (np.maximum(before, after) > 2 * here) & ~changes[1:] & ~changes[:-1]
    return np.append(dips, False) | np.append(False, dips) if len(margins) > 2 else changes


def _as_regions(marginal: Marginal, points: Floats, actions: Ints) -> list[Region]:
    """Return a region for each run of increasing points that have the same action."""
    last = np.flatnonzero(np.diff(actions))
    highs, lows = points[last], points[last + 1]
    if not marginal.is_discrete:
        highs = lows = (highs + lows) / 2
    runs = zip([marginal.support[0], *lows], [*highs, marginal.support[1]], actions[[*last, -1]], strict=True)
    regions: list[Region] = []
    for low, high, action in runs:
        # A tie, or a density of 0, can hold at a single value, which has no chance of being observed.
        if action < 0 or (not marginal.is_discrete and high - low < 1e-11 * max(min(abs(low), abs(high)), 1e-20)):
            continue
        joins = regions and regions[-1].action == action and np.isclose(regions[-1].high, low, rtol=1e-10, atol=1e-30)
        regions.append(Region(regions.pop().low if joins else float(low), float(high), int(action)))
    return regions


def best_intervals(losses: Floats) -> tuple[Floats, Floats]:
    """For two states, return the least and greatest probability p of the second at which each action is best.

    `losses` is (n_actions, 2, n_tables), and each result is (n_actions, n_tables). An action that is never
    best has an interval that ends no later than it starts.

    Action a beats b where (1 - p) d₀ + p d₁ < 0, with d = loss(a) - loss(b): on one side of d₀ / (d₀ - d₁).
    """
    low, high = np.zeros_like(losses[:, 0]), np.ones_like(losses[:, 0])
    for b, other in enumerate(losses):
        first, second = (losses - other).transpose(1, 0, 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            crossing = first / (first - second)
        low = np.where(second < first, np.maximum(low, crossing), low)
        high = np.where(second > first, np.minimum(high, crossing), high)
        is_later = np.arange(len(losses))[:, None] > b
        high = np.where((first == second) & ((first > 0) | ((first == 0) & is_later)), 0, high)
    return low, np.where(high - low > TIE, high, low)


def can_be_best(table: Floats, action: int) -> bool:
    """Return whether some belief makes this action better than all others, bar later copies of it.

    `table` is (n_actions, n_states). The linear programme is to maximise m over beliefs p, where
    (loss(b) - loss(action)) · p ≥ m for every b.
    """
    from scipy.optimize import linprog

    gaps = table - table[action]
    gaps = gaps[(np.arange(len(table)) < action) | gaps.any(axis=1)]
    if (gaps > 0).all(axis=0).any():
        return True
    if (gaps <= 0).all(axis=1).any():
        return False
    states = table.shape[1]
    solution = linprog(
        np.append(np.zeros(states), -1),
        A_ub=np.column_stack([-gaps / np.abs(gaps).max(axis=1, keepdims=True), np.ones(len(gaps))]),
        b_ub=np.zeros(len(gaps)),
        A_eq=[[1.0] * states + [0.0]],
        b_eq=[1.0],
        bounds=[(0, 1)] * states + [(None, None)],
    )
    return bool(solution.fun is not None and -solution.fun > TIE)
