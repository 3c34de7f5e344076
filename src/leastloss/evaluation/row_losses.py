"""What a policy does on held-out rows, and what each of them then loses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Literal, NamedTuple, Self

import numpy as np

from leastloss.evaluation.bootstrap import WeightedSample
from leastloss.models.base import Model
from leastloss.models.training_set import Clusters, TrainingSet
from leastloss.policy.constraints import priced
from leastloss.policy.core import PolicyCore
from leastloss.policy.plans.simulation import RecordedRows, SimulatedTests, permissions_after
from leastloss.problem.limits import check_losses
from leastloss.tables import CountAndFirst, RowNotes, Table
from leastloss.theory.bayes_rule import TIE, choose, posteriors
from leastloss.theory.loss_table import Choices, LossTable
from leastloss.theory.review import Review
from leastloss.utils import Flags, Floats, InputError, Ints, Message, find, signed_sum

Method = Literal["folds", "groups", "latest", "given"]
"""How rows came to be held out: dealt at random, dealt by group, by being the latest, or given later."""


class HeldOutFold(NamedTuple):
    """One fold's held-out rows, with a model that never saw them."""

    weights: Floats
    """Each row's held-out weight, which is 0 outside the fold: (n_rows,)."""
    model: Model
    log_prior: Floats
    """The log of the prior that goes with the model: (n_states,)."""
    posterior: Floats | None = None
    """The posterior of every row from all its cells, if that has been worked out: (n_states, n_rows)."""
    fitted_on: Floats | None = None
    """Each row's weight in fitting the model, if it was fitted on these rows: (n_rows,)."""
    untested: Floats | None = None
    """The posterior of every row under a refit on the columns that no test reveals, if there is one."""


@dataclass(frozen=True, eq=False)
class RowLosses:
    """What the policy does, and might lose, on each held-out row that has an action.

    A row that stands for many may be held out in several folds, and then appears once for each.
    """

    rows: Ints
    """Each row's index among the rows that it was held out from: (n_rows,)."""
    simulated: SimulatedTests
    """The tests that were ordered for each row, and its posteriors."""
    test_costs: Floats
    """The cost of each test: (n_tests,)."""
    losses: LossTable
    sample: WeightedSample
    method: Method
    undecided: Floats
    """The held-out weight that has no action, and so is not among these rows: (n_states,)."""
    rejected: CountAndFirst
    """The rows that can have no action, whether they are held out or not."""
    realised: Floats | None = None
    """What each action really cost, if that differs from what it was decided by: (n_actions, n_states, n_rows)."""
    is_turned_away: Flags | None = None
    """Which rows are the part of a tie that has no place in review: (n_rows,)."""
    assigned: Ints | None = None
    """The actions that batches gave the rows so as to meet the totals: (n_rows,)."""
    batch_prices: Floats | float = 0.0
    """The mean price that those batches put on each total, as `LossTable.prices` has them."""
    unmet_share: float = 0.0
    """The share of the rows whose batch could not meet the totals."""
    whole: "RowLosses | None" = None
    """The same losses before any row was parted, if one was."""
    source: "EvaluationSet | None" = None
    """The rows that these come from, if there are tests, so that other prices would call for other results."""

    @property
    def paid(self) -> Floats:
        """The losses of acting at once, by which every rule is judged: (n_actions, n_states, n_rows or 1)."""
        return self.losses.acting if self.realised is None else self.realised

    @property
    def mean_losses(self) -> Floats:
        """The mean over the cases of each action's stated loss in each state: (n_actions but review, n_states)."""
        acting = self.losses.acting
        return acting[:, :, 0] if acting.shape[2] == 1 else acting @ self.sample.shares

    @cached_property
    def choices(self) -> Choices:
        """The policy's action for each row, with its expected loss."""
        chosen = self.losses.choose(self.simulated.posterior)
        if self.assigned is not None:
            expected = self.losses.expected(self.simulated.posterior)[self.assigned, np.arange(len(self.rows))]
            return chosen._replace(actions=self.assigned, expected_loss=expected)
        if self.is_turned_away is None:
            return chosen
        at_once = self.losses.without_review().choose(self.simulated.posterior)._replace(gains=chosen.gains)
        return Choices._make(np.where(self.is_turned_away, *pair) for pair in zip(at_once, chosen, strict=True))

    def take(self, rows: Ints, weights: Floats) -> Self:
        """Return the losses of the rows with these indices, under new weights of the same shape."""
        return replace(
            self,
            rows=self.rows[rows],
            simulated=SimulatedTests._make(np.take(each, rows, axis=1) for each in self.simulated),
            losses=self.losses.take(rows),
            sample=self.sample.take(rows, weights),
            realised=None if self.realised is None else self.realised[:, :, rows],
            is_turned_away=None if self.is_turned_away is None else self.is_turned_away[rows],
        )

    def at_prices(self, prices: Floats) -> "RowLosses":
        """Return the losses at these prices, as `LossTable.at_prices` takes them, with any plan played anew."""
        if self.source is None or np.array_equal(prices, self.losses.prices):
            return replace(self, losses=self.losses.at_prices(prices))
        rows = replace(self.source, losses=self.source.losses.at_prices(prices))
        return rows.row_losses(rows.training.clusters, self.sample.case_shares)

    @property
    def at_batch_prices(self) -> LossTable:
        """The losses with the mean price of each total added."""
        return self.losses.at_prices(self.losses.prices + self.batch_prices)

    def given(self, parts: Floats, batch_prices: Floats) -> Self:
        """Return the losses when each row gets each action in these parts, (n_actions, n_rows), which sum to 1."""
        rows, actions = np.nonzero(parts.T > 1e-12)
        parted = self.take(rows, self.sample.weights[rows] * parts[actions, rows])
        return replace(parted, assigned=actions, batch_prices=batch_prices, whole=self)

    def obeying(self, actions: Ints, has_results: bool = False) -> Ints:
        """Return a simpler rule's actions, (n_rows,), with the policy's own wherever the rules do not allow them.

        Unless it `has_results` of the policy's tests, neither have the rules.
        """
        if self.losses.permissions is None:
            return actions
        rows = self.with_tests(order_all=False) if self.source and not has_results else self
        assert rows.losses.permissions is not None
        return np.where(
            rows.losses.permissions.actions[actions, np.arange(len(actions))], actions, rows.choices.actions
        )

    @cached_property
    def by_policy(self) -> Floats:
        """What each row would lose in each state by the policy, tests included: (n_states, n_rows)."""
        return self.by_actions(self.choices.actions) + self.spent_on_tests

    def by_policy_in_rows_of(self, other: Self) -> Floats:
        """Return `by_policy` for the rows of another model in the same folds, whose ties may be parted otherwise."""
        if self is other or (self.whole is None and other.whole is None):
            return self.by_policy
        totals = np.array([np.bincount(self.rows, self.sample.weights * each) for each in self.by_policy])
        return np.asarray(totals[:, other.rows] / np.bincount(self.rows, self.sample.weights)[other.rows])

    @cached_property
    def spent_on_tests(self) -> Floats:
        """The cost of the tests that were ordered for each row: (n_rows,)."""
        return np.asarray(self.test_costs @ self.simulated.ordered)

    def by_actions(self, actions: Ints) -> Floats:
        """Return what each row would lose in each state, given an action for each row: (n_states, n_rows).

        The loss of review is averaged over the reviewer's errors.
        """
        is_reviewed = actions == self.losses.review_action
        losses: Floats = np.take_along_axis(self.paid, np.where(is_reviewed, 0, actions)[None, None], 0)[0]
        return np.where(is_reviewed, self._by_review, losses) if self.losses.review else losses

    @cached_property
    def constant_totals(self) -> Floats:
        """Σ weight × the loss of always taking each action but review: (n_actions, n_states)."""
        acting, sample = self.paid, self.sample
        if self.losses.permissions is not None:
            by_action = (self.by_actions(self.obeying(np.full(len(self.rows), a))) for a in range(len(acting)))
            return np.array([sample.by_state(self.incurred(each)) for each in by_action])
        if acting.shape[2] == 1:
            return np.asarray(acting[:, :, 0] * sample.by_state(1.0))
        return np.array(list(map(sample.by_state, acting[:, sample.states, np.arange(len(self.rows))])))

    @property
    def constant_losses(self) -> Floats:
        """Each state's part in the mean loss of always taking each action but review: (n_actions, n_states)."""
        return self.constant_totals * self.sample.case_shares

    def best_constant(self) -> int:
        """Return the one action that turns out best for all rows alike."""
        return int((self.constant_totals @ self.sample.case_shares).argmin())

    def likeliest_actions(self) -> Ints:
        """Return the action that would be best if each row's likeliest state were certain: (n_rows,)."""
        posterior, certain = self.simulated.posterior, np.eye(len(self.simulated.posterior))
        states = (posterior >= posterior.max(axis=0) * (1 - 2 * TIE)).argmax(axis=0)
        if self.losses.acting.shape[2] == 1:
            return np.asarray(choose(certain, self.losses.acting)[0][states])
        return choose(certain.take(states, axis=1), self.losses.acting)[0]

    def with_tests(self, order_all: bool) -> Self:
        """Return the losses if the policy ordered every test that the rules allow, or else none at all."""
        posterior = self.simulated.fully_tested if order_all else self.simulated.untested
        ordered = np.full_like(self.simulated.ordered, order_all)
        losses = self.losses
        if self.source and losses.permissions:
            untested = self.source.after_tests(losses, self.rows, 0 * ordered).permissions or losses.permissions
            losses = self.source.after_tests(losses, self.rows, ordered := ordered * untested.tests)
        simulated = self.simulated._replace(posterior=posterior, ordered=ordered)
        return replace(self, simulated=simulated, losses=losses, source=None, assigned=None)

    @cached_property
    def baseline_fee(self) -> float:
        """What the user's own rule must pay for each case, to have the results that it reads."""
        if self.source is None:
            return 0.0
        problem = self.source.policy.problem
        formula, tests = problem.baseline_over(self.source.policy.actions), problem.tests.values()
        sources = (
            [test for test in tests if find(name, test.reveals)] for name in (formula.columns if formula else ())
        )
        return sum(test.cost for test in {min(each, key=lambda test: test.cost) for each in sources if each})

    def without_review(self) -> Self:
        """Return the losses if the policy could not choose review."""
        return replace(self, losses=self.losses.without_review(), assigned=None, source=None)

    def at_capacity(self) -> Self:
        """Return the losses with review priced so that it gets no more than its share of these cases."""
        review = self.losses.review
        return self.on_terms(review and priced(review, self.review_gains, self.sample.shares))

    @property
    def review_gains(self) -> Floats:
        """The gains by which rows queue for review, (n_rows,). One that a rule sends there has infinity."""
        allowed, gains = self.losses.permissions, self.choices.gains
        return gains if allowed is None else np.where(allowed.actions[:-1].any(axis=0), gains, np.inf)

    def on_terms(self, review: Review | None) -> Self:
        """Return the losses under these terms of review. A row that ties is parted, by the share that has a place."""
        whole = replace(self, losses=replace(self.losses, review=review), is_turned_away=None)
        if review is None or review.tie_share == 1:
            return whole
        is_tied, weights, count = review.is_tied(whole.choices.gains), self.sample.weights, len(self.rows)
        parts = np.append(np.where(is_tied, review.tie_share, 1) * weights, (1 - review.tie_share) * weights[is_tied])
        parted = whole.take(np.append(np.arange(count), np.flatnonzero(is_tied)), parts)
        return replace(parted, is_turned_away=np.arange(len(parts)) >= count, whole=whole)

    @property
    def review_share(self) -> float:
        """The share of cases that are reviewed."""
        return self.sample.mean((self.choices.actions == self.losses.review_action) * 1.0)

    def incurred(self, by_state: Floats) -> Floats:
        """Return each row's value in its true state, from values of shape (n_states, n_rows): (n_rows,)."""
        return np.asarray(by_state[self.sample.states, np.arange(len(self.rows))])

    @cached_property
    def _by_review(self) -> Floats:
        review = self.losses.review
        assert review is not None
        if self.realised is None and self.losses.risk_tolerance is None:
            return np.asarray(self.losses.review_line(self.simulated.posterior)[0])
        following = self.losses.actions_after_review(self.simulated.posterior)
        chances = review.verdicts(self.paid.shape[1])
        by_verdict = np.take_along_axis(self.paid, following[:, None], axis=0)
        return np.asarray(review.cost + (chances[:, :, None] * by_verdict).sum(axis=0))

    @cached_property
    def extremes(self) -> tuple[Floats, Floats]:
        """The least and the most that a row might lose in each state: each (n_states, n_rows or 1).

        An action counts only within the range of what it could lose where the policy took it. One that it never took
        counts within the range of those that it did. So a loss that is priced out of reach does not swamp the interval.
        """
        possible, actions = [*self.paid, *([self._by_review] if self.losses.review else [])], self.choices.actions
        taken = []
        for action in np.unique(actions):
            seen = losses[:, actions == action] if (losses := possible[action]).shape[1] > 1 else losses
            possible[action] = losses.clip(seen.min(axis=1, keepdims=True), seen.max(axis=1, keepdims=True))
            taken.append(possible[action])
        least = np.maximum(reduce(np.minimum, possible), reduce(np.minimum, (each.min(axis=0) for each in taken)))
        most = np.minimum(reduce(np.maximum, possible), reduce(np.maximum, (each.max(axis=0) for each in taken)))
        spent = self.spent_on_tests if len(self.test_costs) else 0
        return least + spent, most + spent

    def bounds_of_saving(self, rival: Floats) -> tuple[Floats, Floats]:
        """Return the least and the most that a row might save over a rule with these losses: (n_states, n_rows)."""
        least, most = self.extremes
        return rival - most, rival - least


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """Labelled rows on which a policy is to be measured, with the folds that hold them out.

    `table`, `training`, `losses` and `notes` are of all these rows, whether they are held out or not.
    """

    policy: PolicyCore
    table: Table
    training: TrainingSet
    folds: Sequence[HeldOutFold]
    losses: LossTable
    notes: RowNotes
    method: Method
    prior: Floats | None
    """The rates to which the rows are reweighted, or None to take them as they come: (n_states,)."""
    realised: Floats | None
    """The losses to judge by, if the problem has `[realised]`: (n_actions, n_states, n_rows)."""

    def held_out_losses(self, expansion: Floats) -> RowLosses:
        """Return the losses of the held-out rows, weighted to stand for all cases. `expansion` is the dataset's."""
        training, held_out = self.training, np.sum([fold.weights for fold in self.folds], axis=0)
        if not (held_out * ~self.notes.rejected).any():
            row, reason = self.notes.first_rejection
            raise InputError("bad_cell", "No held-out row has an action. {place}: {reason}. Fill such cells.").format(
                place=self.table.place(row), reason=reason
            )
        weights = np.bincount(training.states, held_out, training.state_count).astype(float)
        return self.row_losses(training.clusters, self.case_shares(weights, self._undecided(), expansion))

    def row_losses(self, clusters: Clusters, shares: Floats) -> RowLosses:
        """Return the losses of the held-out rows, given the clusters of all the rows and the case shares."""
        problem = self.policy.problem
        parts = [(fold, np.flatnonzero(fold.weights * ~self.notes.rejected)) for fold in self.folds]
        by_fold = [self._simulated(*part) for part in [part for part in parts if len(part[1])] or parts]
        simulated = SimulatedTests._make(np.ascontiguousarray(np.hstack(each)) for each in zip(*by_fold, strict=True))
        rows = np.concatenate([indices for _, indices in parts])
        weights = np.concatenate([fold.weights[indices] for fold, indices in parts])
        losses, realised = self.losses.take(rows), None if self.realised is None else self.realised[:, :, rows]
        check_losses(losses.acting, self.policy.losses.place)
        test_costs = np.array([test.cost for test in problem.tests.values()])
        sample = WeightedSample(
            self.training.states[rows], weights, clusters.take(rows), shares, self.prior is not None
        )
        rejected = CountAndFirst.of_rejected(self.table, self.notes)
        losses = self.after_tests(losses, rows, simulated.ordered)
        found = RowLosses(
            rows, simulated, test_costs, losses, sample, self.method, self._undecided(), rejected, realised
        )
        return replace(found, source=self) if problem.tests else found

    def after_tests(self, losses: LossTable, rows: Ints, ordered: Ints) -> LossTable:
        """Return some rows' losses under what the rules allow once the tests were `ordered`: (n_tests, n_rows)."""
        if not len(ordered) or losses.permissions is None:
            return losses
        return losses.under(permissions_after(self.policy, self.table.take(rows), ordered))

    def case_shares(self, weights: Floats, undecided: Floats, expansion: Floats) -> Floats:
        """Return the share of the decided cases that a row of weight 1 stands for: (n_states,).

        `weights` is each state's held-out weight, and `undecided` the part of it that has no action. Under a prior a
        row of state s stands for prior(s) / weights(s) of all cases, and so for more of those decided. Otherwise it
        stands for cases in proportion to the dataset's `expansion`.
        """
        shares, source = expansion, self.table.source
        if self.prior is not None:
            if len(absent := np.flatnonzero((weights == 0) & (self.prior > 0))):
                row = Message("latest row") if self.method == "latest" else Message("row")
                raise InputError(
                    "missing",
                    "{source}: no {row} has the state {state!r}, so the loss at the stated prior cannot be "
                    "measured. Add such rows.",
                ).format(source=source, row=row, state=self.policy.states[absent[0]])
            shares = self.prior / np.where(weights > 0, weights, 1)
        if not (total := shares @ signed_sum(weights, undecided, -1)):
            raise InputError(
                "too_little_data", "{source}: every row with an action has a state whose prior is 0. Add others."
            ).format(source=source)
        return np.asarray(shares / total)

    def _undecided(self) -> Floats:
        """Return the held-out weight that has no action: (n_states,)."""
        weights = np.sum([fold.weights for fold in self.folds], axis=0) * self.notes.rejected
        return np.bincount(self.training.states, weights, self.training.state_count).astype(float)

    def _simulated(self, fold: HeldOutFold, rows: Ints) -> SimulatedTests:
        """Return the tests that the fold's model orders for these rows, and its posteriors."""
        policy, features, states = self.policy, self.training.features, self.training.states[rows]
        if policy.problem.tests:
            recorded = RecordedRows(
                policy, fold.model, fold.log_prior, self.table.take(rows), features.take(rows), states
            )
            played = recorded.play(self.losses.take(rows))
            return played if fold.untested is None else played._replace(untested=fold.untested[:, rows])
        if fold.posterior is not None:
            return SimulatedTests.of_none(fold.posterior[:, rows])
        evidence = fold.model.evidence(features.take(rows))
        return SimulatedTests.of_none(posteriors(evidence, fold.log_prior.copy(), fold.model.least_log_odds))
