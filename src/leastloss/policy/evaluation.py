"""What a policy loses on rows that it has not seen, and what it saves over simpler rules."""

from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from leastloss.arrays import Floats, Ints
from leastloss.errors import InputError, counted, quoted, suggestion
from leastloss.models.training import Training
from leastloss.names import find
from leastloss.policy.calculator import Calculator
from leastloss.policy.charts import Charts, charts
from leastloss.policy.giveaways import giveaways
from leastloss.policy.labelled import Labelled
from leastloss.policy.notes import Notes
from leastloss.policy.outcomes import Method, Outcomes, Saving
from leastloss.policy.rule import Rule, rule
from leastloss.policy.summary import Summary
from leastloss.tables.table import Table

if TYPE_CHECKING:
    from leastloss.policy.policy import Policy


@dataclass(frozen=True)
class Evaluation(Summary):
    """Losses are means per row, at the stated prior if there is one. Intervals are of 95%."""

    loss: float
    interval: tuple[float, float]
    promised: float
    """The mean loss that the model expected."""
    baselines: dict[str, float]
    """The loss of `constant`, of `likeliest` and, where they apply, of `baseline`, `no_review`, `order_nothing`
    and `order_everything`."""
    savings: dict[str, Saving]
    constant_action: str
    rule: Rule
    method: Method
    rows: float
    """How many rows the figures rest on."""
    undecided: float
    """How many more had no action."""
    counts: dict[str, dict[str, float]]
    """Rows by action and state."""
    action_shares: dict[str, float]
    test_shares: dict[str, float]
    """The share of cases for which each test was ordered."""
    test_cost: float
    """Per row; part of the loss."""
    data_rates: dict[str, float]
    stated_rates: dict[str, float] | None
    giveaways: tuple[str, ...]
    """Columns that alone tell the state."""
    reading: tuple[str, ...]
    """What was assumed in reading the files, such as an encoding."""
    notes: tuple[str, ...]
    charts: Charts = field(repr=False)

    @property
    def best_simple_rule(self) -> str:
        """`constant` or `baseline`, whichever loses less. Neither needs a model."""
        return min(
            (name for name in ("constant", "baseline") if name in self.baselines), key=self.baselines.__getitem__
        )


def evaluation(policy: "Policy", data: Labelled, training: Training, found: Outcomes, notes: Notes) -> Evaluation:
    states, actions, sample = policy.states, policy.actions, found.sample
    constant, chosen = found.constant(), found.choices.actions
    rivals = {"constant": found.by_state(constant), "likeliest": found.by_state(found.likeliest()) + found.spent}
    baseline = None if policy.problem.baseline is None else _baseline_actions(policy, data.table.take(found.rows))
    if baseline is not None:
        rivals["baseline"] = found.by_state(baseline)
    if found.reviewer is not None:
        rivals["no_review"] = found.without_review().own
    if len(found.test_costs):
        rivals |= {"order_nothing": found.ordering(False).own, "order_everything": found.ordering(True).own}
    counts = np.bincount(chosen * len(states) + sample.states, sample.weights, len(actions) * len(states))
    mix = _named(states, np.bincount(sample.states, sample.shares, len(states)))
    return Evaluation(
        loss=found.mean_loss(),
        interval=found.interval(),
        promised=found.promised(),
        baselines={name: found.mean_loss(rival) for name, rival in rivals.items()},
        savings={name: found.saving(rival) for name, rival in rivals.items()},
        constant_action=actions[constant[0]],
        rule=rule(policy, found.tables),
        method=found.method,
        rows=float(sample.weights.sum()),
        undecided=found.undecided,
        counts={a: _named(states, line) for a, line in zip(actions, counts.reshape(len(actions), -1), strict=True)},
        action_shares=_named(actions, np.bincount(chosen, sample.shares, len(actions))),
        test_shares={
            name: sample.mean(ordered * 1.0)
            for name, ordered in zip(policy.problem.tests, found.seen.ordered, strict=False)
        },
        test_cost=sample.mean(found.spent),
        data_rates=_named(states, training.counts / training.counts.sum()),
        stated_rates=None if policy.problem.prior is None else dict(policy.prior),
        giveaways=tuple(
            policy.columns[index].name for index in ([] if policy.problem.is_stated else giveaways(training))
        ),
        reading=data.table.notes,
        notes=(*data.notes, *_undecided_note(data.table, notes, mix)),
        charts=charts(policy, found, baseline),
    )


def _named(names: tuple[str, ...], values: Floats | Ints) -> dict[str, float]:
    return dict(zip(names, map(float, values), strict=True))


def _baseline_actions(policy: "Policy", table: Table) -> Ints:
    formula = policy.problem.baseline_over(policy.actions)
    assert formula is not None
    calculator, notes = Calculator(formula, table, policy.formula_kinds), Notes(len(table))
    codes, names = calculator.texts()
    for name, kind in calculator.measured.items():
        notes.faults(table, name, kind)
    if notes.stopped.any():
        row, reason = notes.first_stop
        raise InputError(f"{table.place(row)}: {reason}, and the baseline needs it. Correct or empty the cell.")
    found = [find(name, policy.actions) for name in names]
    actions = np.array([*(policy.actions.index(action) if action else -1 for action in found), -1])[codes]
    if (actions < 0).any():
        code, place = codes[actions.argmin()], table.place(int(actions.argmin()))
        if code < 0:
            raise InputError(f"{formula.place} gives no action for {place}. Add an ELSE, or use COALESCE.")
        raise InputError(
            f"{formula.place} gives {quoted(names[code])} for {place}, and that is not an action. "
            f"{suggestion(names[code], policy.actions)}"
        )
    return actions


def _undecided_note(table: Table, notes: Notes, mix: dict[str, float]) -> list[str]:
    if not notes.stopped.any():
        return []
    row, reason = notes.first_stop
    return [
        f"The figures leave out rows that can have no action: {counted(notes.stopped.sum(), 'row')} "
        f"in all, the first at {table.place(row)} ({reason}). The cases that remain are "
        + ", ".join(f"{share:.1%} {state}" for state, share in islice(mix.items(), 8))
        + "."
    ]
