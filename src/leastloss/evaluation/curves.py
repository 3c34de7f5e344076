"""The figures behind the report's charts: reliability, and loss as the costs, the prior and review vary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastloss.evaluation.row_losses import RowLosses
from leastloss.evaluation.sensitivity import Sensitivity, sensitivity
from leastloss.evaluation.totals import mean_loss
from leastloss.policy.constraints import ROUNDING
from leastloss.policy.core import PolicyCore
from leastloss.utils import Floats, Ints

MOST_STATES_VARIED = 8
"""The most states for which the curves by cost ratio and by prior are worked out."""
_MULTIPLES = 2.0 ** np.linspace(-3, 3, 13)
_EDGES = np.array([1e-4, 3e-4, 0.001, 0.003, 0.01, 0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98, 0.99, 0.999])
_MOST_LOSSES, _LEAST_ROWS = 100_000, 1_000
_MOST_CONSTANTS = 3
_REVIEW_STEPS = 20
_Z = 1.96


@dataclass(frozen=True)
class ReliabilityBin:
    """One bin of the reliability diagram: cases that were given much the same chance."""

    promised: float
    """The mean chance that they were given."""
    observed: float
    """The rate at which it came true."""
    interval: tuple[float, float]
    """The 95% interval of that rate."""
    share: float
    """The bin's share of all cases."""


@dataclass(frozen=True)
class LossCurve:
    """The mean loss at each value of one input, with every row decided anew."""

    values: list[float]
    loss: list[float]
    constants: dict[str, list[float]]
    """The loss of always taking one action, for the few that do best."""
    stated: float
    """The value that the evaluation itself is at."""


@dataclass(frozen=True)
class Charts:
    """The figures of every chart of an evaluation. A curve is None where it does not apply, or overflows."""

    state: str
    """The rarest state, whose costs and rate are varied."""
    reliability: list[ReliabilityBin]
    """The reliability of the rarest state's chance; with more than two states, of each row's likeliest."""
    cost_ratio: LossCurve | None
    """The loss by the multiple of what errors in the rarest state cost."""
    prior: LossCurve | None
    """The loss by the rarest state's rate."""
    sampled: int | None
    """The number of rows that `cost_ratio` and `prior` rest on, if not on all."""
    review: LossCurve | None
    """The loss by the share of cases reviewed."""
    overturning: Sensitivity
    """The break-even values of the stated inputs."""


def charts(policy: PolicyCore, held_out: RowLosses, baseline: Ints | None) -> Charts:
    """Return the charts' figures for these rows. `baseline` has the actions of the user's own rule: (n_rows,)."""
    prior, rates = policy.prior.probabilities, held_out.sample.rates
    is_present = (rates > 0) & (prior > 0)
    # Ties go to the last, as they do in the rule. With two states both may be charted, present or not.
    rarity = prior if len(prior) == 2 else np.where(is_present, prior, np.inf)
    state = len(prior) - 1 - int(rarity[::-1].argmin())
    can_vary = len(prior) <= MOST_STATES_VARIED and is_present[state] and is_present.sum() > 1
    can_vary &= not policy.problem.requirements  # each point would need prices of its own
    thinned = _thinned(held_out) if can_vary else held_out
    is_free = not policy.problem.requirements and not policy.problem.rules
    with np.errstate(all="ignore"):  # a curve that overflows is left out
        return Charts(
            state=policy.states[state],
            reliability=reliability(held_out, state),
            cost_ratio=_by_cost_ratio(policy, thinned, state) if can_vary else None,
            prior=_by_prior(policy, thinned, state) if can_vary else None,
            sampled=None if thinned is held_out else len(thinned.rows),
            review=_by_review_share(held_out) if held_out.losses.review and is_free else None,
            overturning=sensitivity(policy, held_out, baseline, state) if is_free else Sensitivity([], 0, 0),
        )


def reliability(held_out: RowLosses, state: int) -> list[ReliabilityBin]:
    """Return the bins that hold any case: by the chance of `state`, or of each row's likeliest among more than two."""
    posterior, sample = held_out.simulated.posterior, held_out.sample
    charted = np.full(len(held_out.rows), state) if len(posterior) == 2 else posterior.argmax(axis=0)
    chances = posterior[charted, np.arange(len(charted))]
    bins = np.searchsorted(_EDGES, chances.round(12), side="right")
    # A row's part in Σ share² over independent cases: rows of one case that fall in one bin count as one.
    (codes, is_one_case), shares = sample.clusters, sample.shares
    cells = np.unique(codes * (len(_EDGES) + 1) + bins, return_inverse=True)[1]
    case_share = np.where(is_one_case[codes], np.bincount(cells, shares)[cells], sample.case_shares[sample.states])
    terms = (1.0, chances, charted == sample.states, case_share)
    sums = np.array([np.bincount(bins, sample.shares * term) for term in terms])
    return [
        # The count is Kish's: rows that stand for unequal shares of cases are worth fewer.
        ReliabilityBin(promised / share, hits / share, _wilson(hits / share, share * (share / squares)), share)
        for share, promised, hits, squares in sums.T.tolist()
        if squares > 0
    ]


def _wilson(rate: float, count: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a rate that was observed among `count` cases."""
    centre = (count * rate + _Z**2 / 2) / (count + _Z**2)
    half_width = _Z * max(count * rate * (1 - rate) + _Z**2 / 4, 0) ** 0.5 / (count + _Z**2)
    return max(centre - half_width, 0.0), min(centre + half_width, 1.0)


def _thinned(held_out: RowLosses) -> RowLosses:
    """Return the rows, or a sample of them if they are too many to decide anew at each point of a curve.

    It has equally many of each state, drawn by weight, so that a rare state is not lost and all keep their rates.
    """
    sample, (n_actions, n_states) = held_out.sample, held_out.losses.shape
    limit = max(_MOST_LOSSES // (n_actions * n_states), _LEAST_ROWS)
    if len(held_out.rows) <= limit:
        return held_out
    weights = np.zeros(len(held_out.rows))
    for state in range(n_states):
        rows = np.flatnonzero(sample.states == state)
        rows = rows[np.argsort(held_out.simulated.posterior[state, rows], kind="stable")]
        weights[rows] = _systematic_sample(sample.weights[rows], limit // n_states)
    return held_out.take(np.flatnonzero(weights), weights[weights != 0])


def _systematic_sample(weights: Floats, count: int) -> Floats:
    """Return the weights of a systematic sample of `count` draws, which have the same total: (n_rows,)."""
    if len(weights) <= count:
        return weights
    step = weights.sum() / count
    return np.asarray(np.diff(np.floor(np.cumsum(weights) / step + 0.5), prepend=0) * step)


def _by_cost_ratio(policy: PolicyCore, held_out: RowLosses, state: int) -> LossCurve | None:
    """Return the loss as the cost of errors in this state is multiplied.

    An error's cost is what an action loses beyond the best one for the state, so gains scale rightly too.
    """

    def scaled(acting: Floats, multiple: float) -> Floats:
        errors = np.zeros_like(acting)
        errors[:, state] = acting[:, state] - acting[:, state].min(axis=0)
        return np.asarray(acting + (multiple - 1) * errors)

    variants = [
        replace(
            held_out,
            losses=replace(held_out.losses, acting=scaled(held_out.losses.acting, each), review=policy.review),
            realised=None if held_out.realised is None else scaled(held_out.realised, each),
        )
        for each in _MULTIPLES
    ]
    return _curve(policy, _MULTIPLES, variants)


def _by_prior(policy: PolicyCore, held_out: RowLosses, state: int) -> LossCurve | None:
    """Return the loss as this state's rate varies. The other states keep their proportions."""
    rates, prior = held_out.sample.rates, policy.prior.probabilities
    is_varied = np.arange(len(rates)) == state
    # Without a stated prior, rows given later may have other rates than the policy believes.
    correction = (rates[state] / rates[~is_varied].sum()) / (prior[state] / prior[~is_varied].sum())
    variants = []
    for multiple in _MULTIPLES:
        scale = np.where(is_varied, multiple, 1)
        posterior = held_out.simulated.posterior * np.where(is_varied, multiple * correction, 1)[:, None]
        simulated = held_out.simulated._replace(posterior=posterior / posterior.sum(axis=0))
        sample = replace(held_out.sample, case_shares=held_out.sample.case_shares * scale / (rates @ scale))
        variants.append(replace(held_out, simulated=simulated, sample=sample))
    return _curve(policy, np.array([each.sample.rates[state] for each in variants]), variants)


def _curve(policy: PolicyCore, values: Floats, variants: Sequence[RowLosses]) -> LossCurve | None:
    """Return the curve of one variant of the rows for each value, or None if it overflows. The middle is as stated."""
    loss = np.array([mean_loss(each.at_capacity()) for each in variants])
    constants = np.array([each.constant_losses.sum(axis=1) for each in variants]).T
    if not all(np.isfinite(each).all() for each in (values, loss, constants)):
        return None
    best = np.argsort((constants - constants.min(axis=0)).min(axis=1), kind="stable")[:_MOST_CONSTANTS]
    shown = {policy.actions[action]: constants[action].tolist() for action in sorted(best)}
    return LossCurve(values.tolist(), loss.tolist(), shown, float(values[len(values) // 2]))


def _by_review_share(held_out: RowLosses) -> LossCurve:
    """Return the loss that `at_capacity` gives at each capacity, from one sort. It ends where review stops paying."""
    gains, shares, review = held_out.choices.gains, held_out.sample.shares, held_out.losses.review_action
    unreviewed = held_out.without_review()
    change = held_out.by_actions(np.full(len(gains), review)) + held_out.spent_on_tests - unreviewed.by_policy
    queue = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
    # Rows of equal gain share their places, so the loss is linear from one such run's end to the next.
    stops = np.flatnonzero(np.diff(gains[queue], append=0) < 0)
    reviewed = np.append(0, np.cumsum(shares[queue])[stops])
    changes = np.append(0, np.cumsum(shares[queue] * change[held_out.sample.states[queue], queue])[stops])
    stated = held_out.review_share
    if held_out.is_turned_away is not None:
        at = np.searchsorted(reviewed, stated)
        changes = np.insert(changes, at, np.interp(stated, reviewed, changes))
        reviewed = np.insert(reviewed, at, stated)
    capacities = np.append(np.linspace(0, reviewed[-1], _REVIEW_STEPS + 1), stated)
    kept = np.unique(np.searchsorted(reviewed, capacities * ROUNDING, side="right") - 1)
    return LossCurve(reviewed[kept].tolist(), (mean_loss(unreviewed) + changes[kept]).tolist(), {}, stated)
