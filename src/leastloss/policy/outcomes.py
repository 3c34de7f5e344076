"""What a policy does on held-out rows, and what each of them then loses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np

from leastloss.arrays import Flags, Floats, Ints
from leastloss.errors import InputError, quoted
from leastloss.models.folds import Units, units
from leastloss.models.model import Model
from leastloss.models.training import Training
from leastloss.policy.interval import Sample
from leastloss.policy.labelled import Labelled
from leastloss.policy.notes import Notes
from leastloss.policy.pathway import Seen, play
from leastloss.theory.kernels import choose, of_rows
from leastloss.theory.review import Choices, Reviewer, act, price, with_review

if TYPE_CHECKING:
    from leastloss.policy.policy import Policy

Method = Literal["folds", "groups", "latest", "given"]
"""How rows came to be held out: dealt at random, dealt by group, by being the latest, or given later."""


class HeldOut(NamedTuple):
    """A weight for each row, and a model that never saw those with any."""

    weights: Floats
    model: Model
    log_prior: Floats


@dataclass(frozen=True)
class Saving:
    """How much less the policy loses than another rule does on the same rows."""

    mean: float
    interval: tuple[float, float]
    proven: bool
    """The whole interval is above 0."""
    same_actions: bool


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Of the held-out rows that have an action. A row that stands for many may appear again."""

    rows: Ints
    seen: Seen
    test_costs: Floats
    tables: Floats
    """Actions by states by rows, or by 1. With a reviewer, the last action is review, at its cost alone."""
    reviewer: Reviewer | None
    sample: Sample
    method: Method
    undecided: float
    """The weight of the other held-out rows."""

    @cached_property
    def choices(self) -> Choices:
        return act(self.seen.posterior, self.tables, self.reviewer)

    @cached_property
    def own(self) -> Floats:
        """States by rows: what each row would lose by the policy, tests included."""
        return self.by_state(self.choices.actions) + self.spent

    @cached_property
    def spent(self) -> Floats:
        return np.asarray(self.test_costs @ self.seen.ordered)

    def by_state(self, actions: Ints) -> Floats:
        """States by rows: what each row would lose by these actions, averaged over a reviewer's errors."""
        return np.asarray(np.take_along_axis(self._full_tables, actions[None, None], axis=0)[0])

    def mean_loss(self, losses: Floats | None = None) -> float:
        """Of the policy, or of a rule with these losses by state."""
        return self.sample.mean(self._incurred(self.own if losses is None else losses))

    def interval(self) -> tuple[float, float]:
        return self.sample.interval(self._incurred(self.own), *self._extremes)

    def promised(self) -> float:
        return self.sample.mean(self.choices.expected_loss + self.spent)

    def saving(self, theirs: Floats) -> Saving:
        (least, most), saved = self._extremes, self._incurred(theirs - self.own)
        interval = self.sample.interval(saved, theirs - most, theirs - least)
        return Saving(self.sample.mean(saved), interval, interval[0] > 0, np.array_equal(theirs, self.own))

    def constant(self) -> Ints:
        """For every row, the one action that turns out best for them all. Review is not among them."""
        each = (np.full(len(self.rows), action) for action in range(len(self._acting)))
        return min(each, key=lambda actions: self.mean_loss(self.by_state(actions)))

    def likeliest(self) -> Ints:
        """The action that would be best if each row's likeliest state were certain."""
        states = np.eye(len(self.seen.posterior))
        return choose(states[:, choose(self.seen.posterior, 1 - states[:, :, None])[0]].copy(), self._acting)[0]

    def ordering(self, everything: bool) -> Self:
        """The same policy, if it ordered every test or none."""
        seen = self.seen
        posterior = seen.fully_tested if everything else seen.untested
        return replace(self, seen=seen._replace(posterior=posterior, ordered=np.full_like(seen.ordered, everything)))

    def without_review(self) -> Self:
        return replace(self, tables=self._acting, reviewer=None)

    def within(self, capacity: float | None) -> Self:
        """With review priced so that no more than this share of cases gets it."""
        if self.reviewer is None:
            return self
        found = 0.0 if capacity is None else price(self.choices.gains, self.sample.shares, capacity)
        return replace(self, reviewer=self.reviewer._replace(price=found))

    def _incurred(self, by_state: Floats) -> Floats:
        return np.asarray(by_state[self.sample.states, np.arange(len(self.rows))])

    @property
    def _acting(self) -> Floats:
        return self.tables if self.reviewer is None else np.ascontiguousarray(self.tables[:-1])

    @cached_property
    def _full_tables(self) -> Floats:
        if self.reviewer is None:
            return self.tables
        return with_review(self.seen.posterior, self.tables, self.reviewer.accuracy)

    @cached_property
    def _extremes(self) -> tuple[Floats, Floats]:
        """The least and the most that a row of each state might lose.

        An action that the policy never took counts only as far as the range of those that it did take, so
        that one priced out of reach does not swamp the interval.
        """
        tables = self._full_tables
        taken, spent = tables[np.unique(self.choices.actions)], self.spent if len(self.test_costs) else 0
        return (
            np.maximum(tables.min(axis=0), taken.min(axis=(0, 1))) + spent,
            np.minimum(tables.max(axis=0), taken.max(axis=(0, 1))) + spent,
        )


def outcomes(
    policy: "Policy",
    data: Labelled,
    training: Training,
    folds: Sequence[HeldOut],
    losses: Floats,
    notes: Notes,
    method: Method,
) -> Outcomes:
    """`losses` and `notes` are of all the rows of `data`."""
    parts = [np.flatnonzero(fold.weights * ~notes.stopped) for fold in folds]
    if not len(rows := np.concatenate(parts)):
        row, reason = notes.first_stop
        raise InputError(f"No held-out row has an action. {data.table.place(row)}: {reason}. Fill such cells.")

    pairs = list(zip(folds, parts, strict=True))
    played = [
        play(policy, fold.model, fold.log_prior, training.rows.take(own), of_rows(losses, own))
        for fold, own in pairs
        if len(own)
    ]
    seen = Seen(*(np.ascontiguousarray(np.concatenate(each, axis=1)) for each in zip(*played, strict=True)))
    held, weights = (
        np.sum([fold.weights for fold in folds], axis=0),
        np.concatenate([f.weights[own] for f, own in pairs]),
    )
    shares, cases = _case_shares(policy, data, held, notes.stopped, method), units(training)
    return Outcomes(
        rows=rows,
        seen=seen,
        test_costs=np.array([test.cost for test in policy.problem.tests.values()][: len(seen.ordered)]),
        tables=of_rows(losses, rows),
        reviewer=policy.reviewer,
        sample=Sample(
            data.truth[rows], weights, Units(cases.codes[rows], cases.whole), shares, policy.problem.prior is not None
        ),
        method=method,
        undecided=float(held[notes.stopped].sum()),
    )


def _case_shares(policy: "Policy", data: Labelled, held: Floats, stopped: Flags, method: Method) -> Floats:
    """A row of state s stands for prior(s) / count(s) of all cases, and so for more of those decided."""
    shares = np.ones(len(policy.states))
    if policy.problem.prior is not None:
        counts = np.bincount(data.truth, held, len(shares))
        for state, count in zip(policy.states, counts, strict=True):
            if not count and policy.prior[state] > 0:
                raise InputError(
                    f"{data.table.source}: no {'latest ' * (method == 'latest')}row has the state "
                    f"{quoted(state)}, so the loss at the stated prior cannot be measured. Add such rows."
                )
        shares = policy.prior.probabilities / np.where(counts > 0, counts, 1)
    if not (total := shares[data.truth] @ (held * ~stopped)):
        raise InputError(f"{data.table.source}: every row with an action has a state whose prior is 0. Add others.")
    return np.asarray(shares / total)
