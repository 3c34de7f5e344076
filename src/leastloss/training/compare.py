"""Each model's held-out loss on the same rows, under the user's own costs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from leastloss.datasets.outline import audited, outlined
from leastloss.datasets.problem_columns import column_options
from leastloss.datasets.quantities import read_quantities
from leastloss.datasets.sampling import read_dataset
from leastloss.evaluation.totals import figures
from leastloss.models.ensemble import CalibratedEnsemble
from leastloss.models.registry import DEFAULT, MODELS, ModelSpec
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Reading
from leastloss.training.fit import NumberPolicyTrainer, PolicyTrainer, ProblemTrainer, holdout_of
from leastloss.training.fit_quantity import check_gives_quantities, gives_quantities
from leastloss.training.holdout import Holdout, first_folds
from leastloss.utils import InputError, Message, Summary, progress


@dataclass(frozen=True)
class ModelResult:
    """One model's held-out mean loss, and how far it is behind the best. Intervals are of 95%."""

    loss: float
    interval: tuple[float, float]
    promised: float
    """The mean loss that the model expected."""
    excess: float
    """The mean loss beyond that of the best model, on the same rows."""
    excess_interval: tuple[float, float]
    seconds: float
    """The time of one fit, tuning and calibration included."""


@dataclass(frozen=True)
class Comparison(Summary):
    """The results of all the models that could be tried, on the same folds. It prints as a report.

    Attributes
    ----------
    models : dict[str, ModelResult]
        Each model's `loss`, `interval`, `promised`, `excess` over the best, `excess_interval` and `seconds`, best
        first.
    rows : float
        The weight of the held-out rows.
    constant_loss : float
        The mean loss of always taking the one best action.
    gains : bool
        Whether the problem states gains, so that losses are shown negated.
    notes : tuple[str, ...]
        What else there is to say, in sentences.
    """

    models: dict[str, ModelResult]
    rows: float
    constant_loss: float
    gains: bool
    notes: tuple[str, ...]


def compare(problem: ProblemSpec, data: object, reading: Reading) -> Comparison:
    """Return each model's held-out loss on one sample of the data. A model that cannot be tried gets a note."""
    if problem.is_stated:
        raise InputError(
            "unsupported", "{source} states its likelihoods, so there are no models to compare. Use evaluate."
        ).format(source=problem.source)
    dataset = (read_quantities if problem.number else read_dataset)(problem, data, reading, DEFAULT)
    specs = [spec for spec in MODELS.values() if problem.scores or not spec.reads_scores]
    specs += [problem.model_spec] * problem.model_spec.is_external
    trainer_of: Callable[[ModelSpec], ProblemTrainer]
    if problem.number:
        check_gives_quantities(problem.model_spec, problem.place("model"))
        specs = [spec for spec in specs if gives_quantities(spec)]
        trainer_of = partial(NumberPolicyTrainer.for_problem, problem, replace(dataset, all_rows=dataset.sample))
    else:
        dataset, outline = outlined(dataset, column_options(problem, dataset.sample, specs))
        dataset = audited(dataset, outline)
        trainer_of = partial(PolicyTrainer.of, problem, replace(dataset, all_rows=dataset.sample), outline)
    default = trainer_of(DEFAULT)
    # The default model shows whether the rows call for a test forward in time, and all then take the same test.
    folds, holdout = first_folds(default, problem.roles), _holdout(default)
    measured = holdout.measure(folds)
    folds = (measured.leading is measured.forward and measured.folds and holdout.latest()) or folds
    notes = [*dataset.reading_notes, *default.dataset.notes, *filter(None, holdout.method_notes)]
    notes += [Message("The models are compared on the latest fifth of the rows.")] * (folds.method == "latest")
    if dataset.is_sampled:
        notes.append(Message("The models are compared on a sample of {rows:,} rows.", rows=len(default.sample)))
    notes += [Message("Only scorecard keeps to [monotone]; the others are free of it here.")] * bool(problem.monotone)
    held_out, seconds = {}, {}
    for spec in progress.steps(Message("Comparing"), specs):
        try:
            spec.check_installed()
            trainer = default if spec is DEFAULT else trainer_of(spec)
            if default.chosen.columns and not trainer.chosen.columns:
                raise InputError("unsupported", "It reads no text.")
        except InputError as error:
            notes.append(Message("The model {name} was not tried. {reason}", name=spec.name, reason=error.message))
            continue
        tried = holdout if spec is DEFAULT else _holdout(trainer)
        try:
            held_out[spec.name] = measured.leading if spec is DEFAULT else tried.losses(folds)
        except InputError as error:
            if error.code != "impossible":
                raise
            notes.append(Message("The model {name} is left out. {reason}", name=spec.name, reason=error.message))
            continue
        seconds[spec.name] = min(tried.seconds)  # the quickest, as the first also loads the kernels
    ranked = sorted(((name, figures(each, {})) for name, each in held_out.items()), key=lambda item: item[1].loss)
    leader = held_out[ranked[0][0]]
    excess = figures(leader, {name: each.by_policy_in_rows_of(leader) for name, each in held_out.items()}).savings
    return Comparison(
        models={
            name: ModelResult(m.loss, m.interval, m.promised, excess[name].mean, excess[name].interval, seconds[name])
            for name, m in ranked
        },
        rows=float(leader.sample.weights.sum()),
        constant_loss=float(leader.constant_totals[leader.best_constant()] @ leader.sample.case_shares),
        gains=problem.losses is not None and problem.losses.sign < 0,
        notes=tuple(notes),
    )


def _holdout(trainer: ProblemTrainer) -> Holdout:
    """Return the holdout of a trainer. No model is fitted on all the rows, so its policy has an empty one."""
    return holdout_of(trainer, trainer.policy(CalibratedEnsemble(trainer.spec.name, (), 0, (), ())))
