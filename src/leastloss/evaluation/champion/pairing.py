"""Deciding the same rows by a champion, and pricing its actions by the challenger's losses."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.sampling import Dataset
from leastloss.evaluation.champion.comparable import (
    FLATTERS_CHAMPION,
    Contender,
    as_read_by,
    places,
    rows_as_read_by,
    unrecorded_notes,
)
from leastloss.evaluation.champion.swaps import HIGHER, LOWER, PairedRows
from leastloss.evaluation.given_rows import as_one_batch, evaluation_set
from leastloss.evaluation.quantity.row_losses import NumberRowLosses
from leastloss.evaluation.row_losses import RowLosses
from leastloss.evaluation.selection import selection_doubt
from leastloss.evaluation.subsets import bounds_in
from leastloss.models.training_set import Clusters
from leastloss.policy.core import PolicyCore
from leastloss.tables import Table
from leastloss.theory.review import Review
from leastloss.utils import Floats, InputError, Ints, Message, key

_SELECTED = Message(
    "The cases to which the champion gives some action have few or no outcomes here, so these rows cannot show what "
    "any rule would gain or lose by treating those otherwise. They are not reweighted to a stated prior."
)


class _Acted(NamedTuple):
    """What the champion does on the rows that it can decide. A row that it parts appears once for each action."""

    rows: Ints
    weights: Floats
    actions: Floats
    """The chosen number, or the index of the action among the champion's own."""
    held_out: RowLosses | None = None
    """The decided rows with their tests and posteriors, where the states are classes and the actions are named."""


@dataclass(frozen=True, eq=False)
class Champion:
    """A policy to compare with, and what the sample showed of it."""

    policy: PolicyCore
    challenger: PolicyCore
    left_out: int
    """The number of rows that it alone was fitted on."""
    doubts: tuple[str, ...]
    notes: tuple[str, ...]
    selection: str | None
    """A sentence on what the rows cannot show, if they have outcomes only for some of its actions."""
    review: Review | None = None
    """Its terms of review in this batch."""
    assigned: _Acted | None = field(default=None, repr=False)
    """What it does on the sample, if it must meet totals there. Otherwise it decides any row on its own."""

    @classmethod
    def of(
        cls, champion: Contender, contender: Contender, dataset: Dataset, left_out: int, doubts: tuple[str, ...]
    ) -> Self:
        """Return the champion once it has decided the sample of the challenger's dataset as one batch."""
        policy, challenger, own = champion.policy, contender.policy, as_read_by(champion.policy, dataset)
        training, review, assigned = own.sample.training_set(policy.columns), None, None
        if policy.problem.has_numbers:
            from leastloss.evaluation.quantity.later_rows import has_selected_outcomes

            is_selected = has_selected_outcomes(policy, own)
        else:
            sample = evaluation_set(policy, own.sample, training, is_judged=False)[0]
            is_selected, prior = bool(selection_doubt(own, sample)), challenger.stated_prior
            prior = None if prior is None or is_selected else prior[places(policy.states, challenger.states)]
            prior = prior if prior is None or own.counts[prior > 0].all() else None
            if not sample.notes.rejected.all():
                held_out = as_one_batch(replace(sample, prior=prior), own, is_selected)
                review, assigned = held_out.losses.review, _acted(held_out) if policy.problem.totals else None
        doubts += (FLATTERS_CHAMPION,) * (training.digest() == policy.digest)
        notes, selection = unrecorded_notes(contender, champion), _SELECTED if is_selected else None
        return cls(
            policy.core, challenger.core, left_out, tuple(dict.fromkeys(doubts)), notes, selection, review, assigned
        )

    def paired(self, rows: LabelledRows, held_out: RowLosses, is_bounded: bool = False) -> PairedRows:
        """Return the rows on which both act, given what the challenger does on them.

        Their `bounds` are worked out only if the comparison `is_bounded` by them.
        """
        acted = self.assigned or self._decided(rows_as_read_by(self.policy, rows))
        ours, theirs, fractions = _joined(held_out.rows, held_out.sample.weights, acted.rows, acted.weights)
        origins, new = held_out.rows[ours], held_out.choices.actions[ours]
        sample = held_out.sample.take(ours, rows.weights[origins] * fractions)
        if isinstance(held_out, NumberRowLosses) and held_out.chosen:
            names: tuple[str, ...] = (LOWER, HIGHER)
            old, numbers = acted.actions[theirs], held_out.chosen.numbers[ours]
            old = np.where(np.isclose(old, numbers, 1e-9, 0), numbers, old)
            losses, actions = self._of_numbers(rows.take(origins), old), np.array([old > numbers, numbers > old]) * 1
        else:
            names = self.actions
            actions = np.array([places(self.policy.actions, names)[acted.actions[theirs].astype(int)], new])
            losses = self._of_named(held_out, ours, acted, theirs, actions[0])
        rival = held_out.by_policy.copy()
        rival[:, ours] = losses
        incurred = np.array(
            [each[sample.states, np.arange(len(ours))] for each in (losses, held_out.by_policy[:, ours])]
        )
        values = np.zeros(len(ours)) if rows.values is None else rows.values[origins]
        undecided = float(held_out.sample.weights[~np.isin(held_out.rows, acted.rows)].sum())
        bounds = bounds_in(held_out.bounds_of_saving(rival), ours) if is_bounded else (rival[:, :0], rival[:, :0])
        return PairedRows(sample, names, actions, incurred, bounds, values, undecided)

    @property
    def actions(self) -> tuple[str, ...]:
        """The challenger's actions, and then review if the champion alone has it."""
        has_own_review = bool(self.policy.problem.review and not self.challenger.problem.review)
        return self.challenger.actions + self.policy.actions[-1:] * has_own_review

    def _decided(self, rows: LabelledRows) -> _Acted:
        policy = self.policy
        if policy.problem.has_numbers:
            from leastloss.policy.quantity.decide import decide_numbers

            actions = decide_numbers(policy, rows.table)[0].actions
            kept = np.flatnonzero(~np.isnan(actions))
            return _Acted(kept, rows.weights[kept], actions[kept])
        block = evaluation_set(policy, rows, rows.training_set(policy.columns), is_judged=False)[0]
        alone = Clusters(np.zeros(len(rows.truth), np.intp), np.zeros(1, bool))
        return _acted(block.row_losses(alone, np.ones(len(policy.states))).on_terms(self.review))

    def _of_named(self, held_out: RowLosses, ours: Ints, acted: _Acted, theirs: Ints, actions: Ints) -> Floats:
        """Return what the champion's named actions would lose in each state: (n_states, n_pairs).

        Review and any test of the same name are on the challenger's terms, where it has them.
        """
        paid = np.broadcast_to(held_out.paid, (*held_out.paid.shape[:2], len(held_out.rows)))[:, :, ours]
        if acted.held_out is None:
            return np.asarray(np.take_along_axis(paid, actions[None, None], 0)[0])
        policy, challenger, own = self.policy, self.challenger, acted.held_out.take(theirs, acted.weights[theirs])
        states, order = places(challenger.states, policy.states), places(policy.losses.actions, challenger.actions)
        costs = {key(name): test.cost for name, test in challenger.problem.tests.items()}
        test_costs = np.array([costs.get(key(name), test.cost) for name, test in policy.problem.tests.items()])
        review = own.losses.review and (challenger.review or own.losses.review)
        realised = paid[order][:, np.argsort(states)]
        own = replace(own, losses=replace(own.losses, review=review), realised=realised, test_costs=test_costs)
        return np.asarray((own.by_actions(acted.actions[theirs].astype(int)) + own.spent_on_tests)[states])

    def _of_numbers(self, rows: LabelledRows, numbers: Floats) -> Floats:
        """Return what the champion's numbers, (n_rows,), would lose in each state: (n_states, n_rows)."""
        from leastloss.evaluation.quantity.incurred import incurred_losses

        states = rows.truth.astype(float) if rows.values is None else rows.values
        (paid,) = incurred_losses(self.challenger, rows.table, states)
        _check_valued(losses := paid(numbers), self.challenger, rows.table)
        if not self.challenger.states:
            return losses[None]
        with np.errstate(all="ignore"):
            stated = np.broadcast_to(paid.stated(states, numbers), (len(rows.states), len(losses)))
        return np.where(np.isfinite(stated) & (np.arange(len(stated))[:, None] != rows.truth), stated, losses)


def _acted(held_out: RowLosses) -> _Acted:
    return _Acted(held_out.rows, held_out.sample.weights, held_out.choices.actions.astype(float), held_out)


def _check_valued(losses: Floats, challenger: PolicyCore, table: Table) -> None:
    """Refuse losses, (n_rows,), of which any has no value, as leaving its row out could flatter."""
    if (lacks := ~np.isfinite(losses)).any():
        raise InputError(
            "bad_formula", "{place} has no value for the champion's number in {row}. Make it hold for that number too."
        ).format(place=challenger.losses.place, row=table.place(int(lacks.argmax())))


def _joined(rows: Ints, weights: Floats, other_rows: Ints, other_weights: Floats) -> tuple[Ints, Ints, Floats]:
    """Return the pairs of parts of the same row: their indices on each side, and the fraction of the row in each.

    Row r is the stretch from r to r + 1, along which each side lays its parts in turn. So two policies that part a
    row alike agree on all of it.
    """
    sides = []
    for origins, parts in ((rows, weights), (other_rows, other_weights)):
        order = np.argsort(origins, kind="stable")
        order = order[np.isin(origins[order], rows) & np.isin(origins[order], other_rows)]
        sums = np.append(0, np.cumsum(parts[order] / np.bincount(origins, parts)[origins[order]]))
        before = sums[:-1] - sums[np.searchsorted(origins[order], origins[order])]
        sides.append((order, origins[order] + before.round(8).clip(max=1 - 1e-8)))
    starts = np.union1d(sides[0][1], sides[1][1])
    ends = np.minimum(np.append(starts[1:], np.inf), np.floor(starts) + 1)
    ours, theirs = (order[np.searchsorted(begins, starts, "right") - 1] for order, begins in sides)
    return ours, theirs, ends - starts
