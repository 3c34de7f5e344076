"""What a fit would have measured under other costs or another prior, with no model fitted again.

A fold's model rests on its rows alone. So with those models kept, the held-out rows are priced and measured by the very
code that `fit` runs, and the figures are those that `fit` would print for the changed problem.
"""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from leastloss.datasets.problem_columns import checked_formula_kinds, column_options
from leastloss.evaluation.action_changes import ActionChanges, TakenActions
from leastloss.evaluation.curves import Charts
from leastloss.evaluation.forward import Measurement, centred_ranks
from leastloss.evaluation.leakage import giveaways
from leastloss.evaluation.row_losses import HeldOutFold, Method, RowLosses
from leastloss.evaluation.sensitivity import Sensitivity
from leastloss.evaluation.summary import Evaluation, named_rules, summarise
from leastloss.explain.thresholds import decision_rule
from leastloss.formulas.formula import measured_columns
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Reading
from leastloss.theory.bayes_rule import posteriors
from leastloss.training.fit import ProblemTrainer, fit, holdout_of, measured_policy, trainer_of
from leastloss.training.fit_model import BaseTrainer
from leastloss.training.fitted import FittedPolicy
from leastloss.training.holdout import Folds, Holdout, first_folds
from leastloss.training.revise import check_no_refit
from leastloss.utils import Floats, InputError, key

Kept = TypeVar("Kept")
_NO_CHARTS = Charts("", [], None, None, None, None, Sensitivity([], 0, 0))


class FoldModels(dict[str, Any]):
    """The folds' models, each by a hash of the rows that it was fitted on. As `fit`'s `fitter`, it keeps them."""

    def __call__(self, trainer: BaseTrainer, weights: Floats | None) -> Any:
        if weights is None:
            return trainer.fit()
        name = f"{len(trainer.chosen.columns)}-{hashlib.sha256(weights.tobytes()).hexdigest()[:24]}"
        if name not in self:
            self[name] = trainer.fit_on(weights)
        return self[name]

    def reading(self, columns: int) -> dict[str, Any]:
        """Return the models that read so many columns. Where there are tests, others do without some."""
        return {name: model for name, model in self.items() if name.startswith(f"{columns}-")}


class WhatIfResult(NamedTuple):
    """What comes of a changed problem."""

    policy: FittedPolicy
    """The policy that a fit would give, with no evaluation."""
    evaluation: Evaluation
    """The held-out loss, and the saving over the best simple rule. It has no charts and no measures."""
    changes: ActionChanges
    """The held-out rows whose action differs from that under the fitted problem."""


class WhatIf:
    """A fitted policy with its training data and its folds' models. One thread may use it at a time."""

    def __init__(self, fitted: FittedPolicy, data: object, reading: Reading, models: FoldModels) -> None:
        self.fitted, self._data, self._reading, self._models = fitted, data, reading, models
        self._rows = self._read(fitted.problem)
        _, evaluation, measured = self._measure(fitted.problem)
        self.loss = evaluation.loss
        """The held-out loss of the fitted problem, as these models give it."""
        self._before = {
            each.method: TakenActions.of(fitted, each) for each in (measured.folds, measured.forward) if each
        }

    def under(self, problem: ProblemSpec) -> WhatIfResult:
        """Return what comes of other losses, prior, review, rules or requirements. Refuse what needs a new model."""
        check_no_refit(self.fitted, problem)
        policy, evaluation, measured = self._measure(problem)
        table = self._rows.trainer.dataset.sample.table
        # The latest rows have a model of their own. Only under one model is a change of action due to the problem.
        held_out = next(each for each in (measured.leading, measured.folds) if each and each.method in self._before)
        changes = TakenActions.of(policy, held_out).since(self._before[held_out.method], table, problem.id)
        return WhatIfResult(policy, evaluation, changes)

    def in_full(self, problem: ProblemSpec) -> FittedPolicy:
        """Return all that `fit` would for such a problem, with the charts and measures of its report."""
        self.under(problem)  # refuses it unless the models suit it

        def fitter(trainer: BaseTrainer, weights: Floats | None) -> Any:
            return self.fitted.model if weights is None else self._models(trainer, weights)

        return fit(problem, self._data, self._reading, True, None, fitter)

    def _measure(self, problem: ProblemSpec) -> tuple[FittedPolicy, Evaluation, Measurement]:
        if _bearing_on_reading(problem, self.fitted.states) != self._rows.bearing or self._moves_stakes(problem):
            self._rows = self._read(problem)
        rows = self._rows
        policy = replace(
            rows.policy, problem=problem, formula_kinds=checked_formula_kinds(problem, rows.trainer.dataset)[0]
        )
        if problem.has_numbers:
            holdout = replace(holdout_of(rows.trainer, policy, self._models), column_ranks=rows.column_ranks)
        else:
            holdout = _Replay(rows.trainer, policy, fitter=self._models, column_ranks=rows.column_ranks, rows=rows)
        return measured_policy(policy, holdout, rows.folds, partial(rows.summary, holdout))

    def _moves_stakes(self, problem: ProblemSpec) -> bool:
        """Return whether errors are now costliest in other states. Under `[monotone]`, that bears on the model."""
        if not problem.monotone:
            return False
        sample, both = self._rows.trainer.dataset.sample, (self._rows.policy.problem, problem)
        before, after = (column_options(each, sample, [each.model_spec]).costliest_states for each in both)
        return before != after

    def _read(self, problem: ProblemSpec) -> "_TrainingRows":
        """Return the rows as a fit of this problem reads them, and refuse them unless they give the fitted model."""
        fitted, trainer = self.fitted, trainer_of(problem, self._data, self._reading, problem.model_spec)[0]
        policy = trainer.policy(fitted.model)
        is_same = policy.digest == fitted.digest and np.array_equal(policy.counts, fitted.counts)
        is_same &= [each.adverse_state for each in policy.columns] == [each.adverse_state for each in fitted.columns]
        if not (is_same and [*map(key, policy.states)] == [*map(key, fitted.states)]):
            raise InputError(
                "needs_refit",
                "The rows or the columns are no longer those that the policy was fitted on. Fit it again.",
            )
        kept = {name: getattr(fitted, name) for name in ("seen_rows", "bands", "dependence")}
        return _TrainingRows(trainer, replace(policy, **kept), _bearing_on_reading(problem, fitted.states))


def _bearing_on_reading(problem: ProblemSpec, states: Sequence[str]) -> tuple[object, ...]:
    """Return all that may change with no refit, and yet bears on how the rows are read or sampled."""
    formulas = [*problem.formulas_over(states), *(problem.realised.formulas if problem.realised else ())]
    losses = problem.losses_over(states)
    return (
        frozenset(state for _, state in problem.named_states()),
        (losses.actions, problem.id, bool(formulas), frozenset(measured_columns(formulas))),
        *(
            frozenset(name for formula in each for name in formula.columns)
            for each in (formulas, losses.formulas, problem.conditions)
        ),
    )


@dataclass(frozen=True, eq=False)
class _TrainingRows:
    """The rows as they were read for one problem, with all that is worked out from them which no amount changes."""

    trainer: ProblemTrainer
    policy: FittedPolicy
    bearing: tuple[object, ...]
    _kept: dict[str, tuple[Hashable, Any]] = field(default_factory=dict)

    @cached_property
    def folds(self) -> Folds:
        return first_folds(self.trainer, self.policy.problem.roles)

    def kept(self, name: str, given: Hashable, work: Callable[[], Kept]) -> Kept:
        """Return the result of some work, which is done again only if it is `given` something else than last time."""
        if name not in self._kept or self._kept[name][0] != given:
            self._kept[name] = given, work()
        result: Kept = self._kept[name][1]
        return result

    def column_ranks(self, held_out: RowLosses) -> list[Floats]:
        """Return the `centred_ranks` of some held-out rows."""
        training, rows = self.trainer.clustered.to_test, held_out.rows
        return self.kept("ranks", rows.tobytes(), lambda: [*centred_ranks(training, rows)])

    def summary(self, holdout: Holdout, policy: FittedPolicy, measured: Measurement) -> Evaluation:
        """Return the evaluation without its charts, and without the rules that cannot be the best simple one."""
        dataset, training, notes = self.trainer.dataset, self.trainer.clustered.to_test, holdout.method_notes
        # A formula of several columns may give the state away though none of them does.
        joint = tuple(each.text for each in policy.losses.formulas if len(each.columns) > 1 and not each.variables)
        leaks = self.kept("leaks", joint, lambda: giveaways(policy, dataset.sample.table, training, dataset.expansion))
        if policy.problem.has_numbers:
            from leastloss.evaluation.quantity.summary import summarise_numbers

            return summarise_numbers(policy, dataset, training, measured, notes, leaks, is_brief=True)
        rules = named_rules(policy, dataset, measured.leading)

        def simple(rows: RowLosses) -> dict[str, Floats]:
            return {name: each for name, each in rules.losses_on(rows).items() if name in ("constant", "baseline")}

        rule, fewer = decision_rule(policy, None), rules._replace(losses_on=simple)
        return summarise(policy, dataset, training, measured, notes, fewer, rule, _NO_CHARTS, leaks=leaks)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Replay(Holdout):
    """A holdout of classes that works out each fold's evidence only once for all problems."""

    rows: _TrainingRows

    def _priced(self, parts: Sequence[HeldOutFold], method: Method) -> RowLosses:
        is_fixed = not self.policy.problem.tests and parts[0].model is not self.policy.model
        return super()._priced([*map(self._with_posterior, parts)] if is_fixed else parts, method)

    def _with_posterior(self, fold: HeldOutFold) -> HeldOutFold:
        features = self.trainer.clustered.to_test.features

        def work() -> tuple[Any, Floats]:
            return (own := np.flatnonzero(fold.weights)), fold.model.evidence(features.take(own))

        own, evidence = self.rows.kept(f"evidence {id(fold.model)}", None, work)
        posterior = np.empty((len(evidence), len(fold.weights)))
        posterior[:, own] = posteriors(evidence.copy(), fold.log_prior.copy(), fold.model.least_log_odds)
        return fold._replace(posterior=posterior)

    def _untested(self, weights: Floats, log_prior: Floats) -> Floats | None:
        # Of the simple rules, only one that must obey the problem's rules needs the beliefs before any test.
        return super()._untested(weights, log_prior) if self.policy.problem.rules else None
