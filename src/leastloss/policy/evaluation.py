"""What a policy loses on rows that it has not seen, and what it saves over simpler rules."""

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from leastloss.arrays import Flags, Floats, Ints
from leastloss.errors import InputError, counted, quoted, suggestion
from leastloss.models.folds import Units, folds, units
from leastloss.models.training import Training
from leastloss.names import find
from leastloss.policy.calculator import Calculator
from leastloss.policy.giveaways import giveaways
from leastloss.policy.interval import Sample
from leastloss.policy.labelled import Labelled
from leastloss.policy.notes import Notes
from leastloss.policy.rule import Rule, rule
from leastloss.policy.summary import Summary
from leastloss.tables.table import Table
from leastloss.theory.kernels import choose

if TYPE_CHECKING:
    from leastloss.policy.policy import Policy

Method = Literal["folds", "groups", "latest", "given"]
"""How rows came to be held out: dealt at random, dealt by group, by being the latest, or given later."""


@dataclass(frozen=True)
class Saving:
    """How much less the policy loses than a simpler rule does on the same rows."""

    mean: float
    interval: tuple[float, float]
    proven: bool
    """The whole interval is above 0."""
    same_actions: bool


@dataclass(frozen=True)
class Evaluation(Summary):
    """Losses are means per row, at the stated prior if there is one. Intervals are of 95%."""

    loss: float
    interval: tuple[float, float]
    promised: float
    """The mean loss that the model expected."""
    baselines: dict[str, float]
    """The loss of `constant`, of `likeliest` and, if the problem has one, of `baseline`."""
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
    data_rates: dict[str, float]
    stated_rates: dict[str, float] | None
    giveaways: tuple[str, ...]
    """Columns that alone tell the state."""
    reading: tuple[str, ...]
    """What was assumed in reading the files, such as an encoding."""
    notes: tuple[str, ...]


class HeldOut(NamedTuple):
    """Posteriors from models that never saw the rows. A row that stands for many may appear again."""

    rows: Ints
    weights: Floats
    posterior: Floats
    method: Method


def evaluation(
    policy: "Policy", data: Labelled, training: Training, held: HeldOut, losses: Floats, notes: Notes
) -> Evaluation:
    """`losses` and `notes` are of all the rows of `data`."""
    states, actions = policy.states, policy.actions
    decided = ~notes.stopped[held.rows]
    if not decided.any():
        row, reason = notes.first_stop
        raise InputError(f"No held-out row has an action. {data.table.place(row)}: {reason}. Fill such cells.")
    rows, posterior = held.rows[decided], np.ascontiguousarray(held.posterior[:, decided])
    tables = losses if losses.shape[2] == 1 else losses.take(rows, axis=2)
    sample = _sample(policy, data, held, decided, units(training))
    chosen, expected, _ = choose(posterior, tables)

    def loss(action: Ints, state: Ints = sample.states) -> Floats:
        return np.broadcast_to(tables, (*tables.shape[:2], len(rows)))[action, state, np.arange(len(rows))]

    constant = int(np.argmin([sample.mean(loss(np.full(len(rows), a))) for a in range(len(actions))]))
    certain = np.equal.outer(np.arange(len(states)), choose(posterior, 1 - np.eye(len(states))[:, :, None])[0]).astype(
        float
    )
    rivals = {"constant": np.full(len(rows), constant), "likeliest": choose(certain, tables)[0]}
    if policy.problem.baseline is not None:
        rivals["baseline"] = _baseline_actions(policy, data.table.take(rows))
    least, most = _extremes(tables, chosen)

    def saving(rival: Ints) -> Saving:
        theirs = np.take_along_axis(tables, rival[None, None], axis=0)[0]
        saved = loss(rival) - loss(chosen)
        interval = sample.interval(saved, theirs - most, theirs - least)
        return Saving(sample.mean(saved), interval, interval[0] > 0, bool((rival == chosen).all()))

    counts = np.bincount(chosen * len(states) + sample.states, sample.weights, len(actions) * len(states))
    mix = np.bincount(sample.states, sample.shares, len(states))
    return Evaluation(
        loss=sample.mean(loss(chosen)),
        interval=sample.interval(loss(chosen), least, most),
        promised=sample.mean(expected),
        baselines={name: sample.mean(loss(rival)) for name, rival in rivals.items()},
        savings={name: saving(rival) for name, rival in rivals.items()},
        constant_action=actions[constant],
        rule=rule(policy.losses, states, policy.prior.probabilities, tables),
        method=held.method,
        rows=float(sample.weights.sum()),
        undecided=float(held.weights[~decided].sum()),
        counts={a: _named(states, line) for a, line in zip(actions, counts.reshape(len(actions), -1), strict=True)},
        action_shares=_named(actions, np.bincount(chosen, sample.shares, len(actions))),
        data_rates=_named(states, training.counts / training.counts.sum()),
        stated_rates=None if policy.problem.prior is None else dict(policy.prior),
        giveaways=tuple(policy.columns[index].name for index in giveaways(training, folds(training, 20_000, 100))),
        reading=data.table.notes,
        notes=(*data.notes, *_undecided_note(data.table, notes, _named(states, mix))),
    )


def _named(names: tuple[str, ...], values: Floats | Ints) -> dict[str, float]:
    return dict(zip(names, map(float, values), strict=True))


def _sample(policy: "Policy", data: Labelled, held: HeldOut, decided: Flags, cases: Units) -> Sample:
    """A row of state s stands for prior(s) / count(s) of all cases, and so for more of those decided."""
    truth, stated = data.truth[held.rows], policy.problem.prior is not None
    shares = np.ones(len(policy.states))
    if stated:
        counts = np.bincount(truth, held.weights, len(shares))
        for state, count in zip(policy.states, counts, strict=True):
            if not count and policy.prior[state] > 0:
                raise InputError(
                    f"{data.table.source}: no {'latest ' * (held.method == 'latest')}row has the state "
                    f"{quoted(state)}, so the loss at the stated prior cannot be measured. Add such rows."
                )
        shares = policy.prior.probabilities / np.where(counts > 0, counts, 1)
    truth, weights = truth[decided], held.weights[decided]
    if not (total := (shares[truth] * weights).sum()):
        raise InputError(f"{data.table.source}: every row with an action has a state whose prior is 0. Add others.")
    return Sample(truth, weights, Units(cases.codes[held.rows[decided]], cases.whole), shares / total, stated)


def _extremes(tables: Floats, chosen: Ints) -> tuple[Floats, Floats]:
    """The least and the most that a row of each state might lose.

    An action that the policy never took counts only as far as the range of those that it did take, so
    that one priced out of reach does not swamp the interval.
    """
    taken = tables[np.unique(chosen)]
    return (
        np.maximum(tables.min(axis=0), taken.min(axis=(0, 1))),
        np.minimum(tables.max(axis=0), taken.max(axis=(0, 1))),
    )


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
