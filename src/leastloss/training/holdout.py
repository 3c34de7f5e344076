"""Measuring a policy on rows held out from all the work of fitting it: in folds, and forward in time."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leastloss.evaluation.forward import Measurement, has_drift, order_of_rows
from leastloss.evaluation.realised import realised_table
from leastloss.evaluation.requirements import RequiredRows
from leastloss.evaluation.row_losses import EvaluationSet, HeldOutFold, Method, RowLosses
from leastloss.evaluation.summary import Evaluation, summarise_losses
from leastloss.models.calibration import log_shares
from leastloss.models.cross_validation import make_folds
from leastloss.policy.core import PolicyCore
from leastloss.policy.losses import loss_table
from leastloss.tables import RowNotes
from leastloss.theory.bayes_rule import posteriors
from leastloss.theory.review import Review
from leastloss.training.fit_model import BaseTrainer
from leastloss.training.share_prices import carried_prices
from leastloss.utils import Floats, InputError, Message, listed, progress

# With this many rows held out, and this many of each state, a further fit narrows the interval too little.
_ENOUGH_ROWS, _ENOUGH_OF_EACH_STATE = 20_000, 1_000
_FEWEST_ROWS_FORWARD = 50
_CAPACITY_MISSED = 0.1  # as a share of the capacity
_GAINS_ALIKE = 0.25  # the mean difference between two models' gains, as a share of the mean gain


FoldFitter = Callable[[BaseTrainer, Floats | None], Any]
"""A function that gives a trainer's model as `fit_on` does for some weights, (n_rows,), or as `fit` does for None."""


class Folds(NamedTuple):
    """A way to hold rows out."""

    weights: Sequence[Floats]
    """For each fold, the held-out weight of the sample's rows: (n_rows,)."""
    times: Floats | None
    """The rows' times, if the one fold is the latest rows: (n_rows,)."""
    method: Method


def first_folds(trainer: BaseTrainer, roles: dict[str, str]) -> Folds:
    """Return the folds that a problem with these roles calls for, and refuse rows that cannot be parted."""
    sample = trainer.clustered.to_test
    if not (weights := make_folds(sample, _ENOUGH_ROWS, _ENOUGH_OF_EACH_STATE)):
        columns = listed(roles[role] for role in ("group", "time") if role in roles)
        raise InputError(
            "too_little_data",
            "{source}: no rows can be held out, because {columns} does not tell them apart. "
            "Add rows, or take group and time out of the problem.",
        ).format(source=trainer.dataset.sample.table.source, columns=columns or Message("their content"))
    is_grouped = "group" in roles or sample.cases.sum() < 0.9 * len(sample)
    return Folds(weights, sample.times, "latest" if "time" in roles else "groups" if is_grouped else "folds")


@dataclass(frozen=True, eq=False)
class Holdout:
    """A trainer with the policy that it is to measure. The policy's own model plays no part, but in pricing."""

    trainer: BaseTrainer
    policy: PolicyCore
    seconds: list[float] = field(default_factory=list)
    """The time that each fit has taken."""
    fitter: FoldFitter | None = None
    """What gives each fold's model in the trainer's place, so as to keep the models or to reuse them."""
    column_ranks: Callable[[RowLosses], Iterable[Floats] | None] = field(default=lambda _: None)
    """What gives the held-out rows' `centred_ranks`, where those are kept from one problem to the next."""

    def measure(self, folds: Folds) -> Measurement:
        """Return the losses in these folds, and forward in time too if the rows have a date or drift in their order."""
        held_out, times = self.losses(folds), self._times
        dated_by = self.trainer.clock.name if self.trainer.clock and self._dates is not None else None
        if folds.method == "latest":
            return Measurement(None, held_out, dated_by=dated_by)
        drifts = times is not None and self._has_drift(held_out, times)
        if (self._dates is not None or drifts) and (latest := self.latest()):
            with suppress(InputError):  # the latest rows alone may lack a state of the prior, or any action
                return Measurement(held_out, self.losses(latest), drifts, dated_by)
        return Measurement(held_out, None, drifts and times is not None and len(times) >= _FEWEST_ROWS_FORWARD)

    def losses(self, folds: Folds) -> RowLosses:
        """Return the losses of each fold's rows under a model fitted without them, with review priced on them."""
        sample, parts = replace(self.trainer.clustered.to_test, times=folds.times), []
        for fold in progress.steps(Message("Fitting"), folds.weights):
            rest = sample.weights_without(fold)
            log_prior = log_shares(
                np.bincount(sample.states, rest, sample.state_count) * self.trainer.dataset.expansion
            )
            is_stated = self.policy.problem.prior is not None
            start, model = time.perf_counter(), self._fit(self.trainer, rest)
            self.seconds.append(time.perf_counter() - start)
            log_prior = self.policy.prior.logs if is_stated else log_prior
            parts.append(HeldOutFold(fold, model, log_prior, None, rest, self._untested(rest, log_prior)))
        return self._priced(parts, folds.method)

    def _fit(self, trainer: BaseTrainer, weights: Floats) -> Any:
        return trainer.fit_on(weights) if self.fitter is None else self.fitter(trainer, weights)

    def _untested(self, weights: Floats, log_prior: Floats) -> Floats | None:
        """Return every row's posterior by a refit without the tests' columns, if there are both those and others."""
        if (trainer := self._without_tests) is None:
            return None
        model = self._fit(trainer, weights)
        return posteriors(model.evidence(trainer.sample.features), log_prior.copy(), model.least_log_odds)

    @cached_property
    def _without_tests(self) -> BaseTrainer | None:
        free = tuple(column for column in self.trainer.chosen.columns if not column.is_tested)
        is_needed = self.policy.problem.tests and free
        return replace(self.trainer, chosen=self.trainer.chosen._replace(columns=free)) if is_needed else None

    def review(self, held_out: RowLosses) -> Review | None:
        """Return the terms on which the policy's own model reviews as many cases as the held-out models did.

        Their price usually serves. But where gains are bunched, the least difference between two models puts a whole
        bunch on the other side of it. The price is then set on the model's own rows, unless it knows them by heart.
        """
        if (review := held_out.losses.review) is None or review.capacity is None or not review.price:
            return review
        own = self._priced(self._own_fold(held_out), held_out.method)
        gains = np.zeros(len(self.trainer.clustered.to_test))
        gains[own.rows] = own.choices.gains
        ours, theirs = gains[held_out.rows].clip(0), held_out.choices.gains.clip(0)
        are_alike = held_out.sample.mean(np.abs(ours - theirs)) <= _GAINS_ALIKE * held_out.sample.mean(theirs)
        misses = abs(own.on_terms(review).review_share - own.review_share) > _CAPACITY_MISSED * review.capacity
        return own.losses.review if are_alike and misses else review

    def shares(self, measured: Measurement) -> tuple[Floats, Measurement]:
        """Return the prices at which the policy's own model meets the required shares, with the losses at them."""
        leading = measured.leading
        if not self.policy.problem.has_prices:
            return leading.losses.prices, measured
        prices, again = carried_prices(leading, self._required(self._own_fold(leading), leading.method), self._beliefs)
        return prices, measured._replace(folds=again) if leading is measured.folds else measured._replace(forward=again)

    def summary(self, policy: PolicyCore, measured: Measurement) -> Evaluation:
        """Return the evaluation of the policy, now that it has its prices, from what was measured."""
        trainer = self.trainer
        return summarise_losses(policy, trainer.dataset, trainer.clustered.to_test, measured, self.method_notes)

    @property
    def method_notes(self) -> list[str | None]:
        """The sentences on which rows count as one case, and on what they are judged by."""
        rows = self.trainer.clustered
        near_rows = Message(
            "This figure is for new cases that have no near copy in the table. The model was tuned as if they might "
            "have one. If they will not, give each case's rows a group, or try interactions = false: it may lose less."
        )
        is_tuned_apart = rows.to_tune.clusters.codes.max() > 1.1 * rows.to_test.clusters.codes.max()
        return [rows.reason, near_rows if is_tuned_apart else None, *self._rows[1]]

    @cached_property
    def _rows(self) -> tuple[EvaluationSet, list[str]]:
        policy, rows = self.policy, self.trainer.dataset.sample
        losses = loss_table(policy, rows.table, notes := RowNotes(len(rows.truth)))
        realised, judged_by = realised_table(policy, rows, losses.acting)
        sample = self.trainer.clustered.to_test
        return EvaluationSet(
            policy, rows.table, sample, (), losses, notes, "folds", policy.stated_prior, realised
        ), judged_by

    @cached_property
    def _dates(self) -> Floats | None:
        """The rows' times by the clock, unless there is none or it stands still: (n_rows,)."""
        dates = self.trainer.clock(self.trainer.dataset.sample.table) if self.trainer.clock else np.zeros(1)
        return dates if dates.min() < dates.max() else None

    @cached_property
    def _times(self) -> Floats | None:
        return order_of_rows(self.trainer.clustered.to_test) if self._dates is None else self._dates

    def latest(self) -> Folds | None:
        """Return the fold of the latest rows, unless the earlier ones are too little to learn from."""
        sample = replace(self.trainer.clustered.to_test, times=(times := self._times))
        if times is None or len(sample) < _FEWEST_ROWS_FORWARD or not (weights := make_folds(sample, 0, 0)):
            return None
        return Folds(weights, times, "latest") if np.count_nonzero(sample.less(weights[0]).counts) > 1 else None

    def _has_drift(self, held_out: RowLosses, times: Floats) -> bool:
        training, is_dated = self.trainer.clustered.to_test, self._dates is not None
        return has_drift(held_out, training, times, is_dated, columns=self.column_ranks(held_out))

    def _beliefs(self, held_out: RowLosses) -> Floats:
        """Return the figures by which two models' beliefs about the same rows are compared: (n, n_rows)."""
        return held_out.simulated.fully_tested

    def _priced(self, parts: Sequence[HeldOutFold], method: Method) -> RowLosses:
        """Return the losses of these folds, at the prices that meet the requirements and review's capacity."""
        return self._required(parts, method).priced(Message("on the held-out rows"))

    def _required(self, parts: Sequence[HeldOutFold], method: Method) -> RequiredRows:
        rows, dataset = replace(self._rows[0], folds=parts, method=method), self.trainer.dataset
        return RequiredRows.of(self.policy, rows.held_out_losses(dataset.expansion), dataset)

    def _own_fold(self, held_out: RowLosses) -> list[HeldOutFold]:
        """Return the held-out rows as one fold, which the policy's own model decides."""
        weights = np.bincount(held_out.rows, held_out.sample.weights, len(self.trainer.clustered.to_test))
        return [HeldOutFold(weights.astype(float), self.policy.model, self._own_log_prior)]

    @property
    def _own_log_prior(self) -> Floats:
        return self.policy.prior.logs
