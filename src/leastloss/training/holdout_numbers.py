"""Measuring a policy on held-out rows, where its state or its action is a number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastloss.evaluation.forward import Measurement, has_drift
from leastloss.evaluation.quantity.held_out import NumberSet
from leastloss.evaluation.quantity.row_losses import NumberRowLosses
from leastloss.evaluation.quantity.summary import summarise_numbers
from leastloss.evaluation.requirements import RequiredRows
from leastloss.evaluation.row_losses import HeldOutFold, Method, RowLosses
from leastloss.evaluation.summary import Evaluation
from leastloss.models.quantity.model import QuantityModel
from leastloss.models.quantity.predictors import LEVEL
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.training.holdout import Holdout
from leastloss.utils import Floats


@dataclass(frozen=True, eq=False)
class NumberHoldout(Holdout):
    """A holdout with the same folds, forward test and prices, whose rows are decided as numbers are."""

    def summary(self, policy: PolicyCore, measured: Measurement) -> Evaluation:
        trainer = self.trainer
        evaluation = summarise_numbers(policy, trainer.dataset, trainer.clustered.to_test, measured, self.method_notes)
        of_model = (note for note in policy.notes if note not in (*evaluation.notes, trainer.sampling_note))
        return replace(evaluation, notes=(*evaluation.notes, *of_model))

    @property
    def method_notes(self) -> list[str | None]:
        return [self.trainer.clustered.reason, *self._set.method_notes]

    @cached_property
    def _set(self) -> NumberSet:
        policy, dataset, training = self.policy, self.trainer.dataset, self.trainer.clustered.to_test
        return NumberSet.of(policy, dataset, training, policy.stated_prior)

    def _has_drift(self, held_out: RowLosses, times: Floats) -> bool:
        """Return whether the rows drift. They do if the model follows a level, which folds show it from both sides."""
        model: object = self.policy.model
        if self.policy.states or not isinstance(held_out, NumberRowLosses):
            return super()._has_drift(held_out, times)
        follows_level = isinstance(model, QuantityModel) and LEVEL in model.predictors.parts
        training, ranks = self.trainer.clustered.to_test, held_out.ranks.mean(axis=0)
        is_dated = self._dates is not None
        return follows_level or has_drift(held_out, training, times, is_dated, ranks, self.column_ranks(held_out))

    def _beliefs(self, held_out: RowLosses) -> Floats:
        """Return each action's expected loss beyond the mean of them all, which is all that a share depends on."""
        expected = held_out.losses.acting[:, 0]
        return np.asarray(expected - expected.mean(axis=0))

    def _priced(self, parts: Sequence[HeldOutFold], method: Method) -> RowLosses:
        return self._required(parts, method).held_out if self.policy.problem.choice else super()._priced(parts, method)

    def _required(self, parts: Sequence[HeldOutFold], method: Method) -> RequiredRows:
        folds = [(self._policy_of(fold), fold.weights) for fold in parts]
        return RequiredRows.of(self.policy, self._set.held_out_losses(folds, method), self.trainer.dataset)

    def _policy_of(self, fold: HeldOutFold) -> PolicyBase:
        """Return the policy with a fold's model and, if the states are classes, its prior."""
        counts = np.exp(fold.log_prior) if self.policy.states else self.policy.counts
        return replace(self.policy.core, model=fold.model, counts=counts)

    @property
    def _own_log_prior(self) -> Floats:
        return self.policy.prior.logs if self.policy.states else np.zeros(1)
