"""The measures that credit and medicine expect of a policy with two states, from sums that add across blocks."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from leastloss.evaluation.bootstrap import Bounds, Interval, PowerSums, WeightedSample
from leastloss.evaluation.measures.ranking import MOST_CHANCES, ChanceCounts
from leastloss.evaluation.measures.rates import CrossTable, Estimate, cell_sums
from leastloss.evaluation.row_losses import RowLosses
from leastloss.policy.core import PolicyCore
from leastloss.utils import Additive, Flags, Floats, Ints

Measures = dict[str, Estimate | None]
"""Each measure by its name. One that the rows cannot show, such as a predictive value among no cases, is None."""
_ZERO_TO_ONE = np.zeros((1, 1)), np.ones((1, 1))


class RowValues(NamedTuple):
    """What the measures need of each held-out row. Each field is (n_rows,)."""

    actions: Ints
    chances: Floats
    """The posterior of the positive state."""
    placements: Floats
    stakes: Floats
    """How much less the positive action loses than the other, in the row's true state."""
    benefits: Floats
    """How much less the policy loses than never taking the positive action would."""

    def take(self, rows: Ints) -> "RowValues":
        """Return the values of the rows with these indices."""
        return RowValues._make(each[rows] for each in self)


@dataclass(frozen=True)
class MeasureSums(Additive):
    """The sums over some rows from which all their measures follow."""

    chances: ChanceCounts
    placements: PowerSums
    """By state and action."""
    squared_errors: PowerSums
    benefits: PowerSums
    stakes: Floats
    """Σ weight × stake: (n_states,)."""


@dataclass(frozen=True, eq=False)
class Measurer:
    """Which state and action are the positive ones, and so how any block of held-out rows is measured."""

    state: int
    action: int | None
    """The action that is taken to meet the positive state, if there are just two."""
    action_count: int
    sampled: ChanceCounts
    """The chances of the sample. The rows' places among them show how alike the rows of one case are."""

    @classmethod
    def of(cls, policy: PolicyCore, held_out: RowLosses) -> Self | None:
        """Return the measurer of a policy with these held-out rows, unless it has other than two states."""
        if len(policy.states) != 2:
            return None
        state, sample, action = policy.rare_state, held_out.sample, None
        if len(policy.actions) == 2 and not policy.problem.choice and not policy.problem.review:
            losses = held_out.mean_losses
            action = int((losses[:, state] - losses[:, 1 - state]).argmin())
        sampled = ChanceCounts.of(held_out.simulated.posterior[state], sample.states == state, sample.weights)
        return cls(state, action, held_out.losses.shape[0], sampled)

    def values(self, held_out: RowLosses) -> RowValues:
        """Return what is to be summed of each of these rows."""
        chances, stakes = held_out.simulated.posterior[self.state], np.zeros(len(held_out.rows))
        placements, benefits = self.sampled.placements(chances, held_out.sample.states == self.state), stakes
        if self.action is not None:
            never, always = (self._by(held_out, action) for action in (1 - self.action, self.action))
            stakes, benefits = held_out.incurred(never - always), held_out.incurred(never - held_out.by_policy)
        return RowValues(held_out.choices.actions, chances, placements, stakes, benefits)

    def sums(self, values: RowValues, sample: WeightedSample, most_chances: int = MOST_CHANCES) -> MeasureSums:
        """Return the sums of some rows."""
        is_positive = sample.states == self.state
        return MeasureSums(
            ChanceCounts.of(values.chances, is_positive, sample.weights, most_chances),
            cell_sums(sample, values.actions, self.action_count, values.placements),
            sample.power_sums((is_positive - values.chances) ** 2),
            sample.power_sums(values.benefits),
            sample.by_state(values.stakes),
        )

    def benefit_bounds(self, held_out: RowLosses) -> Bounds:
        """Return the least and the most that each row might save over never taking the positive action."""
        return _ZERO_TO_ONE if self.action is None else held_out.bounds_of_saving(self._by(held_out, 1 - self.action))

    def true_positive_worth(self, sums: MeasureSums) -> float:
        """Return what the positive action saves on a positive case, on average. It is the unit of net benefit."""
        return float(sums.stakes[self.state] / max(sums.benefits.weights[self.state], 1e-300))

    def measures(self, sums: MeasureSums, shares: Floats, stratified: bool, worth: float, bounds: Bounds) -> Measures:
        """Return the measures of some rows, whose case shares are (n_states,).

        `worth` is that of a true positive among all the rows, and `bounds` are these rows' `benefit_bounds`.
        """
        table = CrossTable(sums.placements, shares, stratified)
        found = _of_ranking(sums.chances, table) | {"brier": _mean(sums.squared_errors, table, _ZERO_TO_ONE, 1.0)}
        if self.action is None:
            return found
        is_positive, is_flagged = self._is_positive, np.arange(2) == self.action
        return found | {
            "sensitivity": table.rate(is_flagged, is_positive),
            "specificity": table.rate(~is_flagged, ~is_positive),
            "ppv": table.rate(is_positive, is_flagged),
            "npv": table.rate(~is_positive, ~is_flagged),
            "net_benefit": _mean(sums.benefits, table, bounds, worth) if worth > 0 else None,
        }

    @cached_property
    def _is_positive(self) -> Flags:
        return np.asarray(np.arange(2)[:, None] == self.state)

    @staticmethod
    def _by(held_out: RowLosses, action: int) -> Floats:
        return np.broadcast_to(held_out.paid[action], (2, len(held_out.rows)))


def split(measures: Measures) -> tuple[dict[str, float | None], dict[str, Interval]]:
    """Return the measures as plain numbers, and the intervals of those that have a value."""
    values = {name: None if each is None else each.value for name, each in measures.items()}
    return values, {name: each.interval for name, each in measures.items() if each}


def _of_ranking(chances: ChanceCounts, table: CrossTable) -> Measures:
    if not chances.weights.sum(axis=1).all():
        return dict.fromkeys(("auc", "gini", "ks"))
    auc = chances.auc(effect := table.design_effect_of_means())
    gini = Estimate(2 * auc.value - 1, (2 * auc.interval[0] - 1, 2 * auc.interval[1] - 1))
    return {"auc": auc, "gini": gini, "ks": chances.ks(effect)}


def _mean(sums: PowerSums, table: CrossTable, bounds: Bounds, unit: float) -> Estimate:
    low, high = sums.interval(table.case_shares, table.stratified, *bounds)
    return Estimate(float(sums.totals @ table.case_shares / unit), (low / unit, high / unit))
