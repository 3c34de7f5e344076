"""How wrong each stated input could be before the saving over the best simple rule vanishes.

The simple rules are the constant actions and the user's baseline. Every rule keeps its actions, so its
lead over another is a straight line in any one input, and the answer is the nearest root of those lines.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from leastloss.evaluation.row_losses import RowLosses
from leastloss.policy.core import PolicyCore
from leastloss.utils import Floats, Ints

SEARCH_FACTOR = 10
"""The factor within which an amount, or the odds of a state, is tried: this many times less, to this many more."""
_MOST_LISTED = 12

InputKind = Literal["loss", "prior", "review_cost", "review_accuracy", "test_cost"]


@dataclass(frozen=True)
class BreakEven:
    """One stated input, and the value of it at which the saving vanishes."""

    kind: InputKind
    name: str | None
    """The action or the test that the input belongs to."""
    state: str | None
    """The state whose loss or rate it is; None for an action that loses the same in every state."""
    stated: float | None
    """The value as it stands; None for a formula, and `limit` is then a multiple of that."""
    limit: float | None
    """The nearest value at which the saving vanishes, if there is one in the range."""
    rival: str | None
    """The constant action that then does as well; None for the baseline."""


@dataclass(frozen=True)
class Sensitivity:
    """The inputs that come nearest to overturning the saving over the best simple rule."""

    inputs: list[BreakEven]
    """The first few inputs, nearest to break-even first. There are none if there is no saving to overturn."""
    tried: int
    """The number of inputs that were varied."""
    found: int
    """The number of inputs that have a limit."""


class _LossBreakdown(NamedTuple):
    """Where one rule's mean loss comes from. A reviewed row counts under the actions that follow its review."""

    cases: Floats
    """The share of cases: (n_actions, n_states)."""
    losses: Floats
    """The part of the mean loss: (n_actions, n_states)."""
    by_state: Floats
    """Each state's part of the mean loss, with the cost of review: (n_states,)."""
    reviewed: float = 0.0
    """The share of cases that are reviewed."""
    by_accuracy: float = 0.0
    """The slope of the whole loss in the reviewer's accuracy."""


class _Slopes(NamedTuple):
    """Some inputs of one kind, and how they move the policy's lead over each rival: to `lead + step × slope`."""

    kind: InputKind
    names: Sequence[tuple[str | None, str | None]]
    """Each input's action or test, and its state."""
    stated: Floats
    """Each input's value, or NaN for a formula: (n_inputs,)."""
    rivals: Ints
    """The rules to compare with, numbered as the constant actions and then the baseline: (n_rivals,)."""
    slopes: Floats
    """The change in each lead per step: (n_rivals, n_inputs)."""
    reach: Floats
    """The longest step; or 0 where a step is relative, to 1 + step times the input: (n_inputs,)."""


def sensitivity(policy: PolicyCore, held_out: RowLosses, baseline_actions: Ints | None, state: int) -> Sensitivity:
    """Return the break-even values of the stated losses, prior, review and tests.

    `baseline_actions` are those of the user's own rule: (n_rows,). With two states, only the rate of `state` is tried,
    as the other's says the same. An amount of 0 has no multiples, so it is tried as far as the largest loss.
    """
    sample, constants = held_out.sample, held_out.constant_losses
    chosen = _breakdown(held_out, held_out.choices.actions)
    baseline = None if baseline_actions is None else _breakdown(held_out, baseline_actions)
    spent = np.bincount(sample.states, sample.shares * held_out.spent_on_tests, len(policy.states))
    rivals = constants if baseline is None else np.vstack([constants, baseline.by_state])
    leads_by_state = rivals - chosen.by_state - spent
    leads = leads_by_state.sum(axis=1)
    if not leads.min() > 1e-12 * np.abs(chosen.losses).sum():
        return Sensitivity([], 0, 0)
    largest = float(np.abs(held_out.paid).mean(axis=2).max())
    lines = [
        *_loss_slopes(policy, held_out, chosen, baseline, largest),
        _prior_slopes(policy, sample.rates, leads_by_state, state),
        *_review_slopes(policy, chosen, baseline, len(leads), largest),
        _test_slopes(policy, held_out, len(leads), largest),
    ]
    return _ranked(lines, leads, policy.losses.actions)


def _breakdown(held_out: RowLosses, actions: Ints) -> _LossBreakdown:
    """Return where the mean loss comes from if the rows get these actions: (n_rows,)."""
    is_reviewed, n_states = actions == held_out.losses.review_action, held_out.losses.shape[1]
    cases, losses = _by_cell(held_out, np.flatnonzero(~is_reviewed), actions[~is_reviewed], 1.0)
    if (review := held_out.losses.review) is None:
        return _LossBreakdown(cases, losses, losses.sum(axis=0))
    rows, states = np.flatnonzero(is_reviewed), held_out.sample.states[is_reviewed]
    following = held_out.losses.take(rows).actions_after_review(held_out.simulated.posterior.take(rows, axis=1))
    more_cases, more_losses = _by_cell(held_out, rows, following, review.verdicts(n_states)[:, states])
    is_right = np.arange(n_states)[:, None] == states
    _, slopes = _by_cell(held_out, rows, following, np.where(is_right, 1, -1 / (n_states - 1)))
    reviewed, losses = more_cases.sum(axis=0), losses + more_losses
    by_state = losses.sum(axis=0) + review.cost * reviewed
    return _LossBreakdown(cases + more_cases, losses, by_state, float(reviewed.sum()), float(slopes.sum()))


def _by_cell(held_out: RowLosses, rows: Ints, actions: Ints, chances: Floats | float) -> list[Floats]:
    """Return the share of cases, and the part of the mean loss, by action and state: each (n_actions, n_states).

    The `rows` get the `actions` with the `chances`. Those two are (n_rows,), or (n_verdicts, n_rows) after review.
    """
    acting, states = held_out.paid, held_out.sample.states[rows]
    shares, (n_actions, n_states, n_tables) = held_out.sample.shares[rows] * chances, acting.shape
    cells, losses = (actions * n_states + states).ravel(), shares * acting[actions, states, rows if n_tables > 1 else 0]
    sums = [np.bincount(cells, each.ravel(), n_actions * n_states) for each in (shares, losses)]
    return [each.reshape(n_actions, n_states).astype(float) for each in sums]


def _loss_slopes(
    policy: PolicyCore, held_out: RowLosses, chosen: _LossBreakdown, baseline: _LossBreakdown | None, largest: float
) -> Iterator[_Slopes]:
    """Yield the slopes of each action's entries in the loss table.

    The rivals are that action, the best of the other constant actions, and the baseline. The entry does not touch those
    others, so only their best can be first to draw level.
    """
    acting, constants = held_out.paid, held_out.constant_losses
    stated = np.where(np.ptp(acting, axis=2) == 0, acting[:, :, 0], np.nan)
    is_zero, (best, second) = stated == 0, np.argsort(constants.sum(axis=1), kind="stable")[:2]
    of_rivals = [np.where(is_zero, held_out.sample.rates, constants), np.zeros_like(stated)]
    of_rivals += [np.where(is_zero, baseline.cases, baseline.losses)] if baseline else []
    slopes, reach = np.array(of_rivals) - np.where(is_zero, chosen.cases, chosen.losses), is_zero * largest
    for action, (name, entry) in enumerate((policy.problem.realised or policy.losses).amounts.items()):
        rivals = np.array([action, second if action == best else best, len(acting)][: len(of_rivals)])
        if isinstance(entry, dict):
            names = [(name, state) for state in policy.states]
            yield _Slopes("loss", names, stated[action], rivals, slopes[:, action], reach[action])
        else:
            summed = slopes[:, action].sum(axis=1, keepdims=True)
            yield _Slopes("loss", [(name, None)], stated[action, :1], rivals, summed, reach[action, :1])


def _prior_slopes(policy: PolicyCore, rates: Floats, leads: Floats, state: int) -> _Slopes:
    """Return the slopes of the states' odds, given each state's part of the `leads`: (n_rivals, n_states).

    Multiplying a state's odds multiplies its part of each lead; normalising afterwards moves no root.
    """
    tried = [state] if len(rates) == 2 else list(range(len(rates)))
    names = [(None, policy.states[each]) for each in tried]
    return _Slopes("prior", names, rates[tried], np.arange(len(leads)), leads[:, tried], np.zeros(len(tried)))


def _review_slopes(
    policy: PolicyCore, chosen: _LossBreakdown, baseline: _LossBreakdown | None, n_rivals: int, largest: float
) -> Iterator[_Slopes]:
    """Yield the slopes of the cost and the accuracy of review, if there is review."""
    if (review := policy.problem.review) is None:
        return

    def line(kind: InputKind, stated: float, of_policy: float, of_baseline: float, reach: float) -> _Slopes:
        slopes = np.append(np.zeros(n_rivals - 1), of_baseline)[:, None] - of_policy
        return _Slopes(kind, [(None, None)], np.array([stated]), np.arange(n_rivals), slopes, np.array([reach]))

    unit, reach = (review.cost, 0.0) if review.cost else (1.0, largest)
    yield line("review_cost", review.cost, chosen.reviewed * unit, baseline.reviewed * unit if baseline else 0, reach)
    yield line("review_accuracy", review.accuracy, chosen.by_accuracy, baseline.by_accuracy if baseline else 0, 1)


def _test_slopes(policy: PolicyCore, held_out: RowLosses, n_rivals: int, largest: float) -> _Slopes:
    """Return the slopes of the tests' costs, which no rival pays."""
    costs, shares = held_out.test_costs, (held_out.simulated.ordered * held_out.sample.shares).sum(axis=1)
    names = [(name, None) for name in policy.problem.tests]
    slopes = np.tile(-np.where(costs == 0, 1, costs) * shares, (n_rivals, 1))
    return _Slopes("test_cost", names, costs, np.arange(n_rivals), slopes, (costs == 0) * largest)


def _nearest(lines: _Slopes, leads: Floats) -> tuple[Floats, Floats, Ints]:
    """Return each input's limit, the share of its range before that (or infinity), and the rival: each (n_inputs,)."""
    steps, stated = -leads[lines.rivals, None] / lines.slopes, np.nan_to_num(lines.stated, nan=1)
    is_relative = lines.reach == 0
    distances = np.where(is_relative, np.abs(np.log1p(steps)) / np.log(SEARCH_FACTOR), np.abs(steps) / lines.reach)
    limits = np.where(is_relative, stated * (1 + steps), stated + steps)
    if lines.kind == "prior":
        limits = limits / (limits + 1 - stated)
    least = -np.inf if lines.kind == "loss" else 0
    most = 1 if lines.kind == "review_accuracy" else np.inf
    distances[~((distances <= 1) & (least <= limits) & (limits <= most) & np.isfinite(limits))] = np.inf
    nearest, inputs = distances.argmin(axis=0), np.arange(len(stated))
    return limits[nearest, inputs], distances[nearest, inputs], lines.rivals[nearest]


def _ranked(lines: list[_Slopes], leads: Floats, actions: tuple[str, ...]) -> Sensitivity:
    """Return the inputs in order of how near they are to their limits. `leads` is (n_rivals,)."""
    limits, distances, rivals = map(np.concatenate, zip(*(_nearest(each, leads) for each in lines), strict=True))
    names = [(each.kind, name) for each in lines for name in each.names]
    stated, inputs = np.concatenate([each.stated for each in lines]), []
    for i in np.argsort(distances.round(9), kind="stable")[:_MOST_LISTED]:
        (kind, (name, state)), has_limit = names[i], np.isfinite(distances[i])
        value = None if np.isnan(stated[i]) else float(stated[i])
        rival = actions[rivals[i]] if has_limit and rivals[i] < len(actions) else None
        inputs.append(BreakEven(kind, name, state, value, float(limits[i]) if has_limit else None, rival))
    return Sensitivity(inputs, len(names), int(np.isfinite(distances).sum()))
