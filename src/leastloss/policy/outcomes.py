"""What a policy does on held-out rows, and what each of them then loses."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from leastloss.arrays import Flags, Floats, Ints
from leastloss.errors import InputError, quoted
from leastloss.models.folds import Units
from leastloss.policy.interval import Sample
from leastloss.policy.labelled import Labelled
from leastloss.policy.notes import Notes
from leastloss.theory.kernels import choose

if TYPE_CHECKING:
    from leastloss.policy.policy import Policy

Method = Literal["folds", "groups", "latest", "given"]
"""How rows came to be held out: dealt at random, dealt by group, by being the latest, or given later."""


class HeldOut(NamedTuple):
    """Posteriors from models that never saw the rows. A row that stands for many may appear again."""

    rows: Ints
    weights: Floats
    posterior: Floats
    method: Method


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
    """Of the held-out rows that have an action."""

    rows: Ints
    posterior: Floats
    tables: Floats
    """Actions by states by rows, or by 1."""
    sample: Sample
    method: Method
    undecided: float
    """The weight of the other held-out rows."""

    @cached_property
    def chosen(self) -> Ints:
        return choose(self.posterior, self.tables)[0]

    def losses(self, actions: Ints) -> Floats:
        """What each row loses by these actions, in its true state."""
        return np.asarray(self._by_state(actions)[self.sample.states, np.arange(len(self.rows))])

    def mean_loss(self, actions: Ints | None = None) -> float:
        return self.sample.mean(self.losses(self.chosen if actions is None else actions))

    def interval(self) -> tuple[float, float]:
        return self.sample.interval(self.losses(self.chosen), *self._extremes)

    def promised(self) -> float:
        return self.sample.mean((self._by_state(self.chosen) * self.posterior).sum(axis=0))

    def saving(self, rival: Ints) -> Saving:
        theirs, (least, most) = self._by_state(rival), self._extremes
        saved = self.losses(rival) - self.losses(self.chosen)
        interval = self.sample.interval(saved, theirs - most, theirs - least)
        return Saving(self.sample.mean(saved), interval, interval[0] > 0, bool((rival == self.chosen).all()))

    def constant(self) -> Ints:
        """For every row, the one action that turns out best for them all."""
        return min((np.full(len(self.rows), action) for action in range(len(self.tables))), key=self.mean_loss)

    def likeliest(self) -> Ints:
        """The action that would be best if each row's likeliest state were certain."""
        states = np.eye(len(self.posterior))
        return choose(states[:, choose(self.posterior, 1 - states[:, :, None])[0]].copy(), self.tables)[0]

    def _by_state(self, actions: Ints) -> Floats:
        return np.asarray(np.take_along_axis(self.tables, actions[None, None], axis=0)[0])

    @cached_property
    def _extremes(self) -> tuple[Floats, Floats]:
        """The least and the most that a row of each state might lose.

        An action that the policy never took counts only as far as the range of those that it did take, so
        that one priced out of reach does not swamp the interval.
        """
        taken = self.tables[np.unique(self.chosen)]
        return (
            np.maximum(self.tables.min(axis=0), taken.min(axis=(0, 1))),
            np.minimum(self.tables.max(axis=0), taken.max(axis=(0, 1))),
        )


def outcomes(policy: "Policy", data: Labelled, cases: Units, held: HeldOut, losses: Floats, notes: Notes) -> Outcomes:
    """`cases`, `losses` and `notes` are of all the rows of `data`."""
    decided = ~notes.stopped[held.rows]
    if not decided.any():
        row, reason = notes.first_stop
        raise InputError(f"No held-out row has an action. {data.table.place(row)}: {reason}. Fill such cells.")
    rows = held.rows[decided]
    return Outcomes(
        rows=rows,
        posterior=np.ascontiguousarray(held.posterior[:, decided]),
        tables=losses if losses.shape[2] == 1 else losses.take(rows, axis=2),
        sample=_sample(policy, data, held, decided, cases),
        method=held.method,
        undecided=float(held.weights[~decided].sum()),
    )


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
