"""Deciding held-out rows, each by a model that never saw it, where the state or the action is a number."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.sampling import Dataset
from leastloss.evaluation.quantity.batches import MOST_BATCHES, Batched, batch_size, in_batches
from leastloss.evaluation.quantity.incurred import Incurred, incurred_losses
from leastloss.evaluation.quantity.rivals import baseline_numbers, best_constant, best_if_certain, excess_of
from leastloss.evaluation.quantity.row_losses import CERTAIN, POLICY, ChosenNumbers, NumberRowLosses
from leastloss.evaluation.realised import judged_by
from leastloss.evaluation.row_losses import EvaluationSet, HeldOutFold, Method, RowLosses
from leastloss.jit.threads import slices
from leastloss.models.training_set import TrainingSet
from leastloss.policy.core import PolicyBase, PolicyCore, RequirementFigures
from leastloss.policy.quantity.decide import beliefs_of, block_rows, decide_numbers, named_losses
from leastloss.policy.quantity.losses import NumberLosses
from leastloss.policy.quantity.options import NumberRows
from leastloss.problem.limits import LARGEST_AMOUNT, check_losses
from leastloss.tables import Features, RowNotes, Table
from leastloss.theory.loss_table import LossTable, Permissions
from leastloss.utils import Flags, Floats, InputError, Ints, Message

_FAR_CASES = 0.1
"""How many of all the held-out cases are expected beyond each far state. A worse one would seldom go unseen."""

NumberFold = tuple[PolicyBase, Floats]
"""A policy, and the held-out weight of each row that it is to decide, which is 0 for the others: (n_rows,)."""


class _Decided(NamedTuple):
    """What the folds' policies make of their rows. Rows run along the last axis, and are NaN if they have no action."""

    beliefs: Floats
    """As `NumberDecisions` has them."""
    options: Floats
    """The expected loss of each named action; or else the chosen number and its expected loss."""
    ranks: Floats
    """As `NumberRowLosses` has them."""
    far_states: Floats
    """A state far out in each tail: (2, n_rows); or (0, n_rows) for classes."""


@dataclass(frozen=True, eq=False)
class NumberSet:
    """Labelled rows on which a policy with numbers is to be measured. `training` is the same rows, with clusters."""

    policy: PolicyCore
    rows: LabelledRows
    training: TrainingSet
    expansion: Floats
    """The dataset's expansion factors. Bands of a number are sampled alike, and so need none."""
    cases: float
    """The number of cases in the whole table."""
    row_weight: float
    """The number of cases that a row of that table stands for, on average."""
    prior: Floats | None

    @classmethod
    def of(cls, policy: PolicyCore, dataset: Dataset, training: TrainingSet, prior: Floats | None) -> Self:
        """Return the set of a dataset's sample, which is `training`."""
        cases = dataset.cases
        return cls(policy, dataset.sample, training, dataset.expansion, cases, cases / dataset.row_count, prior)

    @cached_property
    def method_notes(self) -> list[str]:
        """The sentences on what the rules are judged by, and on how many batches were decided."""
        notes, size = [], batch_size(self.policy)
        if self.policy.problem.realised:
            lacking = [each.lacks_realised() for each in incurred_losses(self.policy, self.rows.table, self._states)]
            notes.append(judged_by(float(np.average(np.max(lacking, axis=0), weights=self.rows.weights))))
        if self.policy.problem.number and self.policy.problem.risk_tolerance:
            notes.append(Message("The promise is a certain equivalent, and every other figure is a plain mean."))
        if size and len(self.training) > size * MOST_BATCHES:
            notes.append(
                Message("The totals are met in about {most} batches at most, drawn at random.", most=MOST_BATCHES)
            )
        return notes

    def held_out_losses(self, folds: Sequence[NumberFold], method: Method) -> NumberRowLosses:
        """Return the losses of the folds' rows. Totals on a chosen number are met, and other requirements are not."""
        policy, folds = self.policy, self._thinned(folds)
        origins = np.concatenate(by_fold := [np.flatnonzero(weights) for _, weights in folds])
        weights = np.concatenate([each[rows] for (_, each), rows in zip(folds, by_fold, strict=True)])
        owners = np.repeat(np.arange(len(folds)), list(map(len, by_fold)))
        table, training = self.rows.table.take(origins), replace(self.training.take(origins), weights=weights)
        notes, far = RowNotes(len(origins)), min(_FAR_CASES / weights.sum(), 0.01)
        with np.errstate(all="ignore"):
            parts = [self._decided(each, origins, owners == k, far, notes) for k, (each, _) in enumerate(folds)]
            decided = _Decided._make(map(np.hstack, zip(*parts, strict=True)))
            if notes.rejected.all():
                row, reason = notes.first_rejection
                raise InputError("bad_cell", "No row has an action. {place}: {reason}. Correct that.").format(
                    place=table.place(row), reason=reason
                )
            frame = self._frame(table, training, decided.beliefs, notes, method)
            decided = _Decided._make(each[:, frame.rows] for each in decided)
            kept = _Kept(policy, table.take(frame.rows), self._states[origins[frame.rows]], decided, frame)
            if policy.problem.choice is None:
                found = kept.named()
            else:
                cases = size * self.row_weight if (size := batch_size(policy)) else self.cases
                found = kept.chosen([each for each, _ in folds], owners[frame.rows], cases)
        return replace(found, rows=origins[frame.rows])

    @cached_property
    def _states(self) -> Floats:
        """Each row's true value, or the index of its class: (n_rows,)."""
        return self.rows.truth.astype(float) if self.rows.values is None else self.rows.values

    def _thinned(self, folds: Sequence[NumberFold]) -> Sequence[NumberFold]:
        """Return the folds with only as many rows, drawn at random, as fill `MOST_BATCHES`."""
        size, rows = batch_size(self.policy), sum(np.count_nonzero(weights) for _, weights in folds)
        if size is None or rows <= size * MOST_BATCHES:
            return folds
        is_kept = np.random.default_rng(0).random(len(self.training)) < size * MOST_BATCHES / rows
        return [(policy, weights * is_kept) for policy, weights in folds]

    def _decided(self, policy: PolicyBase, origins: Ints, is_own: Flags, far: float, notes: RowNotes) -> _Decided:
        """Return what a policy makes of its own among the rows with these `origins`, and reject some in `notes`."""
        places = np.flatnonzero(is_own)
        decided, losses, own_notes = decide_numbers(policy, self.rows.table.take(rows := origins[places]))
        if own_notes.rejected.any():
            notes.reject(places[own_notes.rejected], own_notes.first_rejection[1])
        ranks, far_states = np.zeros((2, len(rows))), np.zeros((0 if policy.states else 2, len(rows)))
        accepted = np.flatnonzero(~own_notes.rejected)
        for block in () if policy.states else slices(len(accepted), block_rows(policy)):
            at = accepted[block]
            beliefs, truth = beliefs_of(policy, self.training.features.take(rows[at])), self._states[rows[at]][None]
            ranks[:, at] = np.vstack([beliefs.cdf(truth, inclusive=False), beliefs.cdf(truth)])
            far_states[:, at] = beliefs.quantiles([far, 1 - far])
        options = losses.acting[:, 0] if isinstance(losses, LossTable) else [decided.actions, decided.expected_loss]
        return _Decided(decided.beliefs, np.asarray(options), ranks, far_states)

    def _frame(
        self, table: Table, training: TrainingSet, beliefs: Floats, notes: RowNotes, method: Method
    ) -> RowLosses:
        """Return which rows have an action, with their weights and posteriors, and as yet no losses."""
        policy, expansion = self.policy, self.expansion
        if not policy.states:
            training = replace(training, states=np.zeros(len(training), np.intp), state_count=1)
            beliefs, expansion = np.ones((1, len(training))), np.ones(1)
        fold = HeldOutFold(training.weights, policy.model, np.zeros(len(beliefs)), beliefs)
        none = LossTable(np.zeros((1, len(beliefs), 1)))
        rows = EvaluationSet(policy, table, training, [fold], none, notes, method, self.prior, None)
        return rows.held_out_losses(expansion)


@dataclass(frozen=True, eq=False)
class _Kept:
    """The held-out rows that have an action, with their true states: (n_rows,)."""

    policy: PolicyCore
    table: Table
    states: Floats
    decided: _Decided
    frame: RowLosses

    def named(self) -> NumberRowLosses:
        """Return the losses of named actions under a state that is a number."""
        unread, actions = np.zeros(len(self.states)), incurred_losses(self.policy, self.table, self.states)
        paid = np.array(
            [self._checked(each(unread), name) for each, name in zip(actions, self.policy.actions, strict=True)]
        )
        losses = named_losses(self.policy, self.decided.options, self.table, RowNotes(len(unread)))
        probes = np.vstack([self.decided.beliefs[:1], self.decided.far_states])
        stated = np.array([np.broadcast_to(each.stated(probes, unread), probes.shape) for each in actions])
        is_open = np.isfinite(stated[:, 0]) & (losses.permissions.actions if losses.permissions else True)
        on_mean = np.where(is_open, stated[:, 0], np.inf).argmin(axis=0)
        return self._with(losses=losses, realised=paid[:, None], if_certain=on_mean, far=stated[:, 1:])

    def chosen(self, policies: Sequence[PolicyBase], owners: Ints, cases: float) -> NumberRowLosses:
        """Return the losses of a chosen number. A usual batch has so many `cases`.

        `owners` has the index of the policy that decides each row: (n_rows,).
        """
        policy, sample, count = self.policy, self.frame.sample, len(self.states)
        losses = NumberLosses.of(policy, self.table, RowNotes(count))
        (paid,), (numbers, expected) = incurred_losses(policy, self.table, self.states), self.decided.options
        requirements, limits, unmet_share = dict[str, RequirementFigures](), np.empty(0), 0.0
        if policy.problem.totals:
            batched, requirements, limits = self._meeting_totals(policies, owners, cases, losses, paid)
            (numbers, expected), unmet_share = batched.options[:2], batched.unmet_share
        constant, meets_totals = best_constant(paid, losses, sample.shares, limits, numbers)
        sure = self.decided.beliefs.argmax(axis=0) * 1.0 if policy.states else self.decided.beliefs[0]
        if_certain = numbers if limits.size else best_if_certain(losses, sure, len(policy.states))
        # Where that rule has no answer, or differs only by rounding, it gets the policy's, and so nothing is saved.
        differs = np.isfinite(if_certain + paid(if_certain)) & ~np.isclose(if_certain, numbers, 1e-9, 0)
        by_rule = {
            Message("the policy's number"): numbers,
            Message("the best constant"): losses.feasible.below(np.full(count, constant)),
            Message("a sure state's number"): np.where(differs, if_certain, numbers),
        }
        if (own := baseline_numbers(policy, self.table)) is not None:
            by_rule[Message("the baseline")] = own
        baseline_meets = own is None or not excess_of(own, losses, sample.shares, limits)
        incurred = np.array([self._checked(paid(each), name) for name, each in by_rule.items()])
        states, actions = self.decided.far_states, np.array(list(by_rule.values()))
        if policy.states:
            far = np.empty((len(actions), 0, count))
            realised = (acting := np.array([paid.stated(self.states, each) for each in actions])).copy()
            realised[:, sample.states, np.arange(count)] = incurred
            acting, realised = (np.where(np.isfinite(each), each, incurred[:, None]) for each in (acting, realised))
        else:
            far = np.array([np.broadcast_to(paid.stated(states, each), states.shape) for each in actions])
            acting = (realised := incurred[:, None]).copy()
            acting[POLICY, 0] = expected
        allowed = np.ones((len(actions), count), bool)
        permissions = Permissions(allowed, np.empty((0, count), bool), losses.rules, ~allowed)
        return self._with(
            losses=LossTable(acting, None, permissions),
            realised=realised,
            assigned=np.full(count, POLICY),
            if_certain=np.full(count, CERTAIN),
            far=far,
            chosen=ChosenNumbers(numbers, constant, meets_totals, baseline_meets, requirements),
            unmet_share=unmet_share,
        )

    def _meeting_totals(
        self, policies: Sequence[PolicyBase], owners: Ints, cases: float, losses: NumberLosses, paid: Incurred
    ) -> tuple[Batched, dict[str, RequirementFigures], Floats]:
        """Return the numbers in their batches, each total's figures, and its limit per case."""
        policy, shares = self.policy, self.frame.sample.shares
        rows = NumberRows(np.arange(len(shares)), shares, Features.read(self.table, policy.columns), losses)
        folds = [(each, rows.take(np.flatnonzero(owners == k))) for k, each in enumerate(policies)]
        # Totals that the training rows never meet are a mistake in the problem. Later rows may just be unusual.
        batched = in_batches(folds, cases, self.table.source, self.frame.method not in ("given", "latest"))
        options, prices, _ = batched
        totals = policy.problem.requirements
        cost = float(shares @ (paid(options[0]) - paid(self.decided.options[0]))) if len(totals) == 1 else None
        signs = np.array([-1.0 if each.is_floor else 1.0 for each in totals.values()])
        achieved = (signs * (options[2:] @ shares) * cases).tolist()
        figures = {
            name: RequirementFigures(each.written, price, reached, None, cost)
            for (name, each), price, reached in zip(totals.items(), prices.tolist(), achieved, strict=True)
        }
        return batched, figures, signs * [each.bound for each in totals.values()] / cases

    def _checked(self, incurred: Floats, what: Message | str) -> Floats:
        """Return the losses of one rule, (n_rows,). Refuse any with no value, as leaving its row out could flatter."""
        if (lacks := ~np.isfinite(incurred)).any():
            raise InputError(
                "bad_formula",
                "{place} has no value for {what} in the true state of {row}. Make it hold for every state.",
            ).format(place=self.policy.losses.place, what=what, row=self.table.place(int(lacks.argmax())))
        check_losses(incurred, self.policy.losses.place)
        return incurred

    def _with(self, far: Floats, **others: Any) -> NumberRowLosses:
        """Return the frame with these losses. One in a far state that is beyond any amount counts as having none."""
        shared = {each.name: getattr(self.frame, each.name) for each in fields(self.frame)}
        far = np.where(np.abs(far) <= LARGEST_AMOUNT, far, np.nan)
        return NumberRowLosses(**shared | others, ranks=self.decided.ranks, far=far)
