"""The mean loss, its interval and the savings over simpler rules, from totals that add across blocks of rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leastloss.evaluation.bootstrap import PowerSums
from leastloss.evaluation.row_losses import RowLosses
from leastloss.policy.core import PolicyCore
from leastloss.tables import CountAndFirst, RowNotes, Table
from leastloss.utils import Additive, Floats, InputError, Ints, key, suggestion


@dataclass(frozen=True)
class Totals(Additive):
    """The sums over some held-out rows from which all figures follow. Each is Σ weight × value, by state."""

    loss: PowerSums
    savings: tuple[PowerSums, ...]
    """The saving over each baseline."""
    baselines: Floats
    """The loss of each baseline: (n_baselines, n_states)."""
    differing: Ints
    """The number of rows, unweighted, in which a baseline might lose other than the policy does: (n_baselines,)."""
    constants: Floats
    """The loss of always taking each action but review: (n_actions, n_states)."""
    promised: Floats
    """The loss that the model expected: (n_states,)."""
    counts: Floats
    """The weight that got each action: (n_actions, n_states)."""
    ordered: Floats
    """The weight for which each test was ordered: (n_tests, n_states)."""
    spent: Floats
    """The cost of those tests, repeats included: (n_states,)."""
    ruled: Floats
    """The weight to which each of the problem's rules applied: (n_rules, n_states)."""
    undecided: Floats
    """The weight that has no action: (n_states,)."""
    rejected: CountAndFirst

    @classmethod
    def of(cls, held_out: RowLosses, baselines: dict[str, Floats]) -> Self:
        """Return the totals of these rows. `baselines` has each other rule's losses: (n_states, n_rows)."""
        sample, by_policy, (n_actions, n_states) = held_out.sample, held_out.by_policy, held_out.losses.shape
        counts = np.bincount(held_out.choices.actions * n_states + sample.states, sample.weights, n_actions * n_states)
        applied = np.empty((0, 0)) if held_out.losses.permissions is None else held_out.losses.permissions.rules
        return cls(
            loss=sample.power_sums(held_out.incurred(by_policy)),
            savings=tuple(sample.power_sums(held_out.incurred(each - by_policy)) for each in baselines.values()),
            baselines=np.array([sample.by_state(held_out.incurred(each)) for each in baselines.values()]),
            differing=np.array([(each != by_policy).any(axis=0).sum() for each in baselines.values()]),
            constants=held_out.constant_totals,
            promised=sample.by_state(held_out.choices.expected_loss + held_out.spent_on_tests),
            counts=counts.reshape(n_actions, n_states).astype(float),
            ordered=np.array([*map(sample.by_state, (held_out.simulated.ordered > 0) * 1.0)]).reshape(-1, n_states),
            spent=sample.by_state(held_out.spent_on_tests),
            ruled=np.array([*map(sample.by_state, applied * 1.0)]).reshape(-1, n_states),
            undecided=held_out.undecided,
            rejected=held_out.rejected,
        )


Overall = tuple[Totals, Floats]
"""The totals of all the rows, and their case shares: (n_states,)."""


@dataclass(frozen=True)
class Saving:
    """How much less the policy loses than another rule does on the same rows."""

    mean: float
    interval: tuple[float, float]
    proven: bool
    """Whether the whole interval is above 0, and nothing casts doubt on the rows."""
    same_actions: bool
    """Whether the two would lose the same on every row, whatever its state."""


@dataclass(frozen=True)
class Figures:
    """A policy's mean loss and its savings. `Evaluation` inherits the fields, and explains them."""

    loss: float
    interval: tuple[float, float]
    promised: float
    baselines: dict[str, float]
    savings: dict[str, Saving]

    def widened(self, other: "Figures") -> Self:
        """Return the figures with each interval stretched to take in the other figures' too."""

        def hull(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
            return min(first[0], second[0]), max(first[1], second[1])

        savings = {
            name: replace(each, interval=hull(each.interval, theirs.interval), proven=each.proven and theirs.proven)
            for name, each in self.savings.items()
            for theirs in [other.savings.get(name, each)]
        }
        return replace(self, interval=hull(self.interval, other.interval), savings=savings)

    def unproven(self) -> Self:
        """Return the figures with no saving called proven."""
        return replace(self, savings={name: replace(each, proven=False) for name, each in self.savings.items()})


def figures(held_out: RowLosses, baselines: dict[str, Floats], whole: Overall | None = None) -> Figures:
    """Return the mean loss, its interval and the savings. Every such figure that a user sees comes from here.

    `baselines` has each other rule's losses on these rows, as (n_states, n_rows). If the rows are only a sample,
    `whole` has the totals and case shares of all rows, and the sample supplies only the bounds on a row's loss.
    """
    totals, shares = whole or (Totals.of(held_out, baselines), held_out.sample.case_shares)
    (least, most), stratified, savings = held_out.extremes, held_out.sample.stratified, {}
    for (name, losses), saved, differing in zip(baselines.items(), totals.savings, totals.differing, strict=True):
        interval = saved.interval(shares, stratified, *held_out.bounds_of_saving(losses))
        savings[name] = Saving(float(shares @ saved.totals), interval, interval[0] > 0, not differing)
    return Figures(
        loss=float(totals.loss.totals @ shares),
        interval=totals.loss.interval(shares, stratified, least, most),
        promised=float(totals.promised @ shares),
        baselines={name: float(each @ shares) for name, each in zip(baselines, totals.baselines, strict=True)},
        savings=savings,
    )


def mean_loss(held_out: RowLosses) -> float:
    """Return the `loss` of `figures` alone, for a curve that needs many means and no interval."""
    return held_out.sample.mean(held_out.incurred(held_out.by_policy))


def baseline_losses(held_out: RowLosses, constant: int, baseline: Ints | None) -> dict[str, Floats]:
    """Return what each row would lose in each state by each simpler rule: (n_states, n_rows).

    `constant` is the one action to take always, and `baseline` has the actions of the user's own rule: (n_rows,).
    """
    baselines = {
        "constant": held_out.by_actions(held_out.obeying(np.full(len(held_out.rows), constant))),
        "likeliest": held_out.by_actions(held_out.obeying(held_out.likeliest_actions(), has_results=True))
        + held_out.spent_on_tests,
    }
    if baseline is not None:
        baselines["baseline"] = held_out.by_actions(baseline) + held_out.baseline_fee
    if held_out.losses.review:
        baselines["no_review"] = held_out.without_review().by_policy
    if len(held_out.test_costs):
        for name, order_all in (("order_nothing", False), ("order_everything", True)):
            # Other results send other cases to review, which must still keep to its capacity.
            baselines[name] = (
                (held_out.whole or held_out).with_tests(order_all).at_capacity().by_policy_in_rows_of(held_out)
            )
    return baselines


def baseline_actions(policy: PolicyCore, table: Table, rows: Ints) -> Ints | None:
    """Return the action of the user's own rule for these rows of the table, if there is such a rule: (n_rows,)."""
    if (formula := policy.problem.baseline_over(policy.actions)) is None:
        return None
    from leastloss.formulas.numpy_backend import NumpyEvaluator

    table = table.take(rows)
    evaluator, notes = NumpyEvaluator(formula, table, policy.formula_kinds), RowNotes(len(table))
    codes, names = evaluator.texts()
    for name, kind in evaluator.measured.items():
        notes.reject_unreadable(table, name, kind)
    if notes.rejected.any():
        row, reason = notes.first_rejection
        raise InputError("bad_cell", "{place}: {reason}, and the baseline needs it. Correct or empty the cell.").format(
            place=table.place(row), reason=reason
        )
    indices = {key(action): index for index, action in enumerate(policy.actions)}
    actions = np.array([*(indices.get(key(name), -1) for name in names), -1])[codes]
    if (actions < 0).any():
        code, row_place = codes[actions.argmin()], table.place(int(actions.argmin()))
        if code < 0:
            raise InputError("missing", "{place} gives no action for {row}. Add an ELSE, or use COALESCE.").format(
                place=formula.place, row=row_place
            )
        raise InputError("unknown_name", "{place} gives {name!r} for {row}, and that is not an action. {hint}").format(
            place=formula.place, name=names[code], row=row_place, hint=suggestion(names[code], policy.actions)
        )
    return actions
