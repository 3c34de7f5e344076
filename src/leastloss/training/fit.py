"""From a problem and labelled rows to a policy, and to its loss on rows held out from all of that work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from leastloss.datasets.amounts import described_numbers
from leastloss.datasets.columns import ChosenColumns, choose_columns, reading_notes
from leastloss.datasets.outline import LOOKS_LIKE_AN_ID, OWN_DATE, Outline, audited, outlined
from leastloss.datasets.problem_columns import checked_formula_kinds, column_options, with_options
from leastloss.datasets.quantities import read_quantities
from leastloss.datasets.sampling import Dataset, read_dataset
from leastloss.datasets.seen_rows import SeenRows
from leastloss.evaluation.breakdown import with_breakdown
from leastloss.evaluation.by_segment.sums import By
from leastloss.evaluation.forward import Measurement
from leastloss.evaluation.later_rows import evaluate
from leastloss.evaluation.summary import Evaluation
from leastloss.explain.thresholds import decision_rule
from leastloss.models.cross_validation import FOLDS
from leastloss.models.quantity.model import QuantityModel
from leastloss.models.registry import ModelSpec
from leastloss.models.statistics.sufficient import Statistics
from leastloss.monitoring.dependence import Dependence
from leastloss.policy.reading import read_rows, stream_rows
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Kind, Notation, Reading
from leastloss.theory.loss_table import LossTable
from leastloss.training.bands import band_totals
from leastloss.training.fit_model import BaseTrainer, Trainer
from leastloss.training.fit_quantity import QuantityTrainer, check_gives_quantities
from leastloss.training.fitted import FittedNumberPolicy, FittedPolicy
from leastloss.training.holdout import FoldFitter, Folds, Holdout, first_folds
from leastloss.training.memory import Memory
from leastloss.training.pathway import measured_pathway
from leastloss.training.pricing import priced_on_table
from leastloss.training.stated import stated_policy
from leastloss.utils import InputError, Message, joined, key, progress

_REMEDIES: dict[str, Message] = {
    LOOKS_LIKE_AN_ID: Message(
        "To use it, make sure that it holds plain numbers or categories, and name it under [columns]."
    ),
    OWN_DATE: Message("To use it all the same, name it under [columns]."),
}


def fit(
    problem: ProblemSpec,
    data: object,
    reading: Reading,
    evaluates: bool,
    by: By | None = None,
    fitter: FoldFitter | None = None,
) -> FittedPolicy:
    """Return the policy that is learned from the data, or that the problem states, with its evaluation if asked."""
    if by and (data is None or not evaluates):
        raise InputError("conflict", "by parts the rows of an evaluation. Give data, and leave evaluate on.")
    if problem.is_stated or data is None:
        policy = stated_policy(problem)
        if data is not None and policy.lacks_prices:
            policy = priced_on_table(policy, read_rows(policy, data, reading))
        if not evaluates or data is None:
            return policy
        return replace(policy, evaluation=evaluate(policy, stream_rows(policy, data, reading), by=by))
    (spec := problem.model_spec).check_installed()
    trainer, given = trainer_of(problem, data, reading, spec)
    segmenter = by.segmenter(trainer.dataset, problem, [*trainer.chosen.columns, trainer.clock]) if by else None
    # Held-out rows also set the prices.
    folds = first_folds(trainer, problem.roles) if evaluates or problem.has_prices else None
    (model,) = (
        each.fit() if fitter is None else fitter(each, None) for each in progress.steps(Message("Fitting"), [trainer])
    )
    policy = trainer.policy(model)
    bands, dependence = band_totals(policy, trainer.dataset), Dependence.of(policy, trainer.dataset, trainer.alike)
    policy = replace(policy, seen_rows=trainer.seen_rows(given), bands=bands, dependence=dependence)
    if folds is None:
        return policy
    holdout = holdout_of(trainer, policy, fitter)

    def summary(priced: FittedPolicy, measured: Measurement) -> Evaluation:
        return with_breakdown(holdout.summary(priced, measured), priced, trainer.dataset.sample, measured, segmenter)

    policy, evaluation, measured = measured_policy(policy, holdout, folds, summary)
    pathway = measured_pathway(policy, measured.leading, trainer.dataset.expansion)
    return replace(policy, evaluation=replace(evaluation, sampling=trainer.sampling_note), pathway=pathway)


def measured_policy(
    policy: FittedPolicy, holdout: Holdout, folds: Folds, summary: Callable[[FittedPolicy, Measurement], Evaluation]
) -> tuple[FittedPolicy, Evaluation, Measurement]:
    """Return the policy at the prices that its held-out rows set, with the `summary` of those rows and their losses."""
    measured = holdout.measure(folds)
    if is_priced := bool(policy.problem.requirements and not policy.problem.choice):
        prices, measured = holdout.shares(measured)
        policy = policy.priced_as(measured.leading.losses.at_prices(prices).review, {})
    else:
        policy = policy.priced_as(holdout.review(measured.leading), {})
    evaluation = summary(policy, measured)
    if is_priced:
        policy, evaluation = _with_prices(
            policy, evaluation, measured.leading.losses.at_prices(prices + measured.leading.batch_prices)
        )
    return policy, evaluation, measured


def holdout_of(trainer: BaseTrainer, policy: FittedPolicy, fitter: FoldFitter | None = None) -> Holdout:
    """Return the holdout that suits the policy's kind of state and of action."""
    if not policy.problem.has_numbers:
        return Holdout(trainer, policy, fitter=fitter)
    from leastloss.training.holdout_numbers import NumberHoldout

    return NumberHoldout(trainer, policy, fitter=fitter)


def trainer_of(
    problem: ProblemSpec, data: object, reading: Reading, spec: ModelSpec
) -> tuple["ProblemTrainer", Dataset]:
    """Return the trainer of this model on the data, and the rows as they were given."""
    if problem.number:
        trainer = NumberPolicyTrainer.for_problem(problem, read_quantities(problem, data, reading, spec), spec)
        return trainer, trainer.dataset
    dataset = read_dataset(problem, data, reading, spec)
    options = column_options(problem, dataset.sample, [spec])
    given, outline = outlined(dataset, options._replace(kinds={**spec.required_kinds(options.names), **options.kinds}))
    return PolicyTrainer.of(problem, audited(given, outline), outline, spec), given


def _with_prices(policy: FittedPolicy, evaluation: Evaluation, losses: LossTable) -> tuple[FittedPolicy, Evaluation]:
    """Return the policy and its evaluation with the prices of these losses for the required shares."""
    figures = {
        name: each if name in policy.problem.totals else replace(each, price=constraint.price)
        for (name, each), constraint in zip(evaluation.requirements.items(), losses.constraints, strict=True)
    }
    policy = policy.priced_as(policy.review, figures)
    return policy, replace(
        evaluation, requirements=figures, rule=decision_rule(policy, losses if policy.states else None)
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class ProblemTrainer(BaseTrainer):
    """A trainer for a problem that has been checked against its rows. It also makes the policy."""

    problem: ProblemSpec
    formula_kinds: dict[str, Kind]

    def policy(self, model: Any) -> FittedPolicy:
        """Return the problem's policy with this model. It has no evaluation yet."""
        statistics, digest = self.chosen.statistics, self.dataset.sample.training_set(self.chosen.columns).digest()
        can_learn, weight = self.spec.incremental and not self.problem.tests, float(statistics.counts.sum())
        mark = " ".join([digest, *(f"{count:.9g}" for count in statistics.counts)])  # weights may differ alone
        policy = FittedPolicy(
            problem=self.problem,
            states=statistics.states,
            counts=statistics.counts,
            columns=self.chosen.columns,
            model=model,
            formula_kinds=self.formula_kinds,
            digest=digest,
            notes=(*self.dataset.notes, *filter(None, [self.sampling_note])),
            left_out=tuple(self.chosen.left_out),
            decimal_comma=self.dataset.sample.table.has_decimal_comma,
            clock=self.clock,
            gaps=self.chosen.gaps,
            notations=dict(self.dataset.sample.table.notations),
            weights_are_counts=self.dataset.weights_are_counts,
            memory=Memory(statistics, self.dataset.scale, weight, 0.0, (mark,)) if can_learn else None,
        )
        return replace(
            policy, formula_columns=described_numbers(self.dataset.sample.table, policy.formula_only_numbers)
        )

    def seen_rows(self, given: Dataset) -> SeenRows | None:
        """Return the hashes of the rows that were given, even those that were left out as made up or too recent.

        A table of counts has none, as a later one has the same rows for new cases.
        """
        if self.problem.weight and self.dataset.weights_are_counts and given.sample.weights.max() > 1:
            return None
        ids = (name for name, reason in self.chosen.left_out.items() if reason == LOOKS_LIKE_AN_ID)
        id_column = self.problem.id or given.sample.table.id or next(ids, None)
        return SeenRows.of(given, self.chosen.columns, id_column, self.clock)


@dataclass(frozen=True, eq=False, kw_only=True)
class PolicyTrainer(ProblemTrainer, Trainer):
    """The trainer for a problem whose states are classes."""

    @classmethod
    def of(cls, problem: ProblemSpec, dataset: Dataset, outline: Outline, spec: ModelSpec) -> Self:
        """Return the trainer of this model, with all that there is to say of the columns in its dataset's notes."""
        sample, (kinds, formula_notes) = dataset.sample, checked_formula_kinds(problem, dataset)
        spec, chosen = spec.for_rows(sample.states, outline.options.names), choose_columns(dataset, spec, outline)
        if not spec.reads_scores:
            problem.check_observations([column.name for column in chosen.columns])
            chosen = chosen._replace(columns=tuple(with_options(problem, c, sample.states) for c in chosen.columns))
        notes = (*dataset.notes, *_column_notes(chosen, spec, problem.calibrate), *formula_notes)
        notes += tuple(reading_notes(sample.table, outline, chosen.columns))
        dataset = replace(dataset, notes=(*notes, *_scarcity_notes(chosen.statistics)))
        has_group = problem.group is not None
        return cls(
            spec, problem.calibrate, dataset, chosen, outline.clock, has_group, problem=problem, formula_kinds=kinds
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class NumberPolicyTrainer(ProblemTrainer, QuantityTrainer):
    """The trainer for a problem whose state is a number."""

    @classmethod
    def for_problem(cls, problem: ProblemSpec, dataset: Dataset, spec: ModelSpec) -> Self:
        """Return the trainer of this model, with all that there is to say of the columns in its dataset's notes."""
        check_gives_quantities(spec, problem.place("model"))
        base = QuantityTrainer.of(spec, dataset, column_options(problem, dataset.sample, [spec]), bool(problem.group))
        dataset, chosen, (kinds, formula_notes) = (
            base.dataset,
            base.chosen,
            checked_formula_kinds(problem, base.dataset),
        )
        notes = (*dataset.notes, *_column_notes(chosen, None, True), *formula_notes)
        dataset = replace(dataset, notes=(*notes, *reading_notes(dataset.sample.table, base.outline, chosen.columns)))
        shared = {each.name: getattr(base, each.name) for each in fields(base) if each.name != "dataset"}
        return cls(**shared, dataset=dataset, problem=problem, formula_kinds=kinds)

    def policy(self, model: Any) -> FittedPolicy:
        policy, notation = super().policy(model), self.dataset.notation or Notation()
        unused = self.left_out(model) if isinstance(model, QuantityModel) else ()
        notes = [
            Message("Column {name!r} says when each row arose, and did not help on the latest rows.", name=name)
            for name in unused
            if name not in self.chosen.left_out
        ]
        return FittedNumberPolicy._of(
            policy,
            states=(),
            counts=self.dataset.counts.sum(keepdims=True),
            notes=(*policy.notes, *notes),
            notations=policy.notations | {key(self.problem.number): notation},
        )


def _column_notes(chosen: ChosenColumns, spec: ModelSpec | None, calibrate: bool) -> Iterator[str]:
    """Yield a note for each column that is left out, and on raw scores or a lack of any evidence.

    There is no `spec` if the state is a number, as a forecast of that is no score of a class.
    """
    for name in sorted(chosen.left_out, key=key):
        reason = chosen.left_out[name]
        yield joined(
            [Message("Column {name!r} {reason}, so it is left out.", name=name, reason=reason), _REMEDIES.get(reason)]
        )
    for gap in chosen.gaps:
        yield Message("Column {start!r} counts by its gap from {end!r}, in days.", start=gap.start, end=gap.end)
    if spec and spec.reads_scores and chosen.columns[0].limits is None:
        taken = Message("raw scores") if calibrate else Message("log odds")
        yield Message(
            "The scores do not all lie from 0 to 1, so they are read as {taken} and not as probabilities.", taken=taken
        )
    if not chosen.columns:
        yield Message("No column gives evidence, so every row gets the prior.")


def _scarcity_notes(statistics: Statistics) -> Iterator[str]:
    """Yield a note for each state that has fewer rows than there are folds."""
    for state, count in zip(statistics.states, statistics.counts.tolist(), strict=True):
        if count < FOLDS:
            yield Message(
                "The state {state!r} has only {count:# row}, so little is known of it.", state=state, count=count
            )
