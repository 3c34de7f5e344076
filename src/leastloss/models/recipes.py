"""The models by name: which parts each has, and how far their evidence is trusted before calibration."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastloss.jit import threads
from leastloss.models import scores
from leastloss.models.boosting import learn_trees
from leastloss.models.calibration import CalibrationPrior, fit_calibration, log_shares
from leastloss.models.cross_validation import CrossValidation, FittedPart, fit_untuned
from leastloss.models.ensemble import CalibratedEnsemble, Need, Stage, stage_plans
from leastloss.models.external import adapter
from leastloss.models.mixture.gaussian import learn_gaussian
from leastloss.models.mixture.selection import learn_joint, learn_mixture
from leastloss.models.naive import from_statistics
from leastloss.models.naive.model import NaiveBayes
from leastloss.models.network.fit import learn_networks
from leastloss.models.scorecard.fit import learn_scorecard
from leastloss.models.scorecard.model import Scorecard
from leastloss.models.text.logistic import fit_token_weights, token_weights
from leastloss.models.text.multinomial import UNSEEN_LIMIT, TokenCounts
from leastloss.models.training_set import TrainingSet
from leastloss.models.verification import has_verification_bias, shift_to_rates
from leastloss.utils import Floats, InputError, LocalBlocks, log_softmax

MOST_STATES_IN_TABLES = 256
"""The most states in a scorecard. A kernel holds a row's scores in one vector; wider ones compile too slowly."""
_SLOPE_SD, _SHIFT_SD = 0.5, 0.5
_ROWS_TO_SHIFT = 10_000
_SHIFT_SD_OF_FITTED = 0.15  # tables and trees fit the states' shares themselves
_MOST_NUMBERS_IN_DENSITY, _MOST_NUMBERS_IN_NETWORKS = 100, 500  # in "best"; beyond these they cost much and add little


class EnsembleMember(NamedTuple):
    """A fitted part, with its entries in the `CalibrationPrior`. It keeps its slope until held-out rows move it."""

    fitted: FittedPart
    slope: float = 1.0
    is_nonlinear: bool = False
    may_subtract: bool = False


Members = Sequence[EnsembleMember]
StagePlan = tuple[tuple[Need, ...], Members]
"""A stage before it is calibrated: what it needs of a row, and the parts that it pools."""
Recipe = Callable[[CrossValidation, bool], CalibratedEnsemble]
"""A function from the rows with their folds, and whether to calibrate, to a model that `fit_model` then names."""


def fit_model(name: str, recipe: Recipe, cv: CrossValidation, calibrate: bool) -> CalibratedEnsemble:
    """Return the model that a recipe makes, with a joint distribution added if tests need one."""
    if not cv.training.columns:
        return CalibratedEnsemble(name, (), cv.training.state_count, (), ())
    with threads.serial_blas():
        ensemble = replace(recipe(cv, calibrate), name=name)
        if not any(column.is_tested for column in ensemble.columns):
            return ensemble
        # Only a model with tables reads a blank result in training. Densities and naive Bayes leave it out.
        is_biased = isinstance(ensemble.main_part, Scorecard) and has_verification_bias(cv.training)
        return replace(ensemble if ensemble.joint else _with_joint(ensemble, cv), corrects_verification=is_biased)


def _with_joint(ensemble: CalibratedEnsemble, cv: CrossValidation) -> CalibratedEnsemble:
    """Return the ensemble with a mixture added that gives no evidence, only the joint distribution that tests need."""
    places = np.append(np.arange(len(ensemble.parts)), -1)
    stages = tuple(Stage(stage.needs, stage.calibration.over(places)) for stage in ensemble.stages)
    return replace(ensemble, parts=(*ensemble.parts, learn_joint(cv)), stages=stages)


def scorecard(cv: CrossValidation, calibrate: bool) -> CalibratedEnsemble:
    """Return the model "scorecard": tables for the cells, pooled with models of any text."""
    tables, words = _table_members(cv, calibrate), _text_members(cv, calibrate)
    return _pooled(cv, calibrate, [*tables, *words], _scorecard_plans(tables, words), _shift_sd_of_words(cv))


def best(cv: CrossValidation, calibrate: bool) -> CalibratedEnsemble:
    """Return the model "best": the scorecard's parts, pooled with boosted trees, networks and a density.

    The other parts cannot do without a cell, so a row that lacks one, or has a code, is left to the scorecard.
    """
    if not len(cv.training.cells):
        return scorecard(cv, calibrate)
    tables, words = _table_members(cv, calibrate), _text_members(cv, True)
    plain = CrossValidation(cv.training.without_codes())
    others, numbers = [EnsembleMember(learn_trees(plain), 0.35, is_nonlinear=True)], cv.training.categories.count(0)
    if numbers <= _MOST_NUMBERS_IN_NETWORKS:
        others.append(EnsembleMember(learn_networks(plain), 0.2, is_nonlinear=True))
    if numbers <= _MOST_NUMBERS_IN_DENSITY:
        # A mixture pools no better than one normal per state, and is far slower. But tests are valued by it.
        density = learn_mixture if any(column.is_tested for column in cv.training.columns) else learn_gaussian
        others.append(EnsembleMember(density(cv), 0.02, is_nonlinear=True))
    everything = [tables[0]._replace(slope=0.55, is_nonlinear=True), *words, *others]
    needs: tuple[Need, ...] = ("every cell", "some text") if words else ("every cell",)
    plans = [(needs, everything), *_scorecard_plans(tables, words)]
    pooled = _pooled(cv, True, everything, plans, _shift_sd_of_words(cv) if words else _SHIFT_SD_OF_FITTED)
    has_hidden = any(column.unknown_if_blank and column.blank_share for column in cv.training.columns)
    return _blind_to_blanks(pooled, cv.training.sample(_ROWS_TO_SHIFT)) if has_hidden else pooled


def _blind_to_blanks(ensemble: CalibratedEnsemble, rows: TrainingSet) -> CalibratedEnsemble:
    """Return "best" with its first stage shifted until the rows that take it have the scorecard's mean posterior.

    Trees and networks learn that merely having a value is evidence, which `unknown_if_blank` forbids.
    """
    (first, *later), shares = ensemble.stages, log_shares(rows.counts)[:, None]
    stages = ensemble.stages_of(rows.features, ensemble.informative(rows.features))
    if not len(rows := rows.take(np.flatnonzero(stages == 0))):
        return ensemble
    by_tables = np.exp(log_softmax(replace(ensemble, stages=tuple(later)).evidence(rows.features) + shares))
    rates = np.average(by_tables, axis=1, weights=rows.weights)
    shift = first.calibration.shift + shift_to_rates(ensemble.evidence(rows.features) + shares, rates, rows.weights)
    return replace(ensemble, stages=(Stage(first.needs, replace(first.calibration, shift=shift)), *later))


def naive(cv: CrossValidation, calibrate: bool) -> CalibratedEnsemble:
    """Return the model "naive": naive Bayes for the cells, and token counts for each text."""
    whole = from_statistics.cells_part(cv.statistics, cv.training.columns) if cv.statistics else None
    learned = [fit_untuned(NaiveBayes.fit, cv, whole)] if len(cv.training.cells) else []
    cells = [EnsembleMember(each, is_nonlinear=True) for each in learned]
    texts = [
        EnsembleMember(each, is_nonlinear=True)
        for each in _token_counts(cv, damped=calibrate, unseen_limit=UNSEEN_LIMIT)
    ]
    return replace(_pooled(cv, calibrate, [*cells, *texts], stage_plans(cells, texts)), relaxes_damping=not texts)


def _density(fit: Callable[[CrossValidation], FittedPart], cv: CrossValidation, calibrate: bool) -> CalibratedEnsemble:
    """Return a model whose one part is a joint density of the cells, as "gaussian" and "mixture" are."""
    members = [EnsembleMember(fit(cv), is_nonlinear=True)]
    return replace(_pooled(cv, calibrate, members, stage_plans(members, [])), relaxes_damping=True)


gaussian, mixture = partial(_density, learn_gaussian), partial(_density, learn_mixture)


def given_scores(cv: CrossValidation, calibrate: bool) -> CalibratedEnsemble:
    """Return the model "scores": another system's scores, calibrated."""
    training = cv.training
    part, calibration = scores.fit(training, cv.counts, calibrate)
    stage = Stage(("every cell",), calibration)
    return CalibratedEnsemble("", training.columns, training.state_count, (part,), (stage,))


def external(classifier: Any, cv: CrossValidation, calibrate: bool) -> CalibratedEnsemble:
    """Return a model whose one part is the user's scikit-learn classifier."""
    members = [EnsembleMember(fit_untuned(partial(adapter.fit, classifier), cv), is_nonlinear=True)]
    # These are in no stage. They only tell which texts are unlike those of training.
    counts = [EnsembleMember(each) for each in _token_counts(cv, damped=False)]
    return _pooled(cv, calibrate, [*members, *counts], [(("some cell",), members), (("some text",), members)])


def _table_members(cv: CrossValidation, calibrate: bool) -> list[EnsembleMember]:
    """Return the scorecard as a list of one member, or of none if every column is text."""
    if len(cv.training.cells) and cv.training.state_count > MOST_STATES_IN_TABLES:
        raise InputError(
            "over_limit",
            "There are {count:,} states, and a scorecard's tables can be of at most {limit}. "
            'Join some, or use the model "naive".',
        ).format(count=cv.training.state_count, limit=MOST_STATES_IN_TABLES)
    return [EnsembleMember(learn_scorecard(cv, calibrate))] if len(cv.training.cells) else []


def _text_members(cv: CrossValidation, calibrate: bool) -> list[EnsembleMember]:
    """Return the members that read text: the tokens' weights, and each text's token counts.

    Counted tokens learn fast from few texts, and weights fitted together learn more from many.
    """
    if not cv.training.features.texts:
        return []
    counts, whole = _token_counts(cv, damped=True), None
    # A margin skews the intercept by the states' shares, which in a sample are not those of all the rows.
    has_margin = calibrate and cv.population is None
    if cv.statistics is not None:
        blocks = LocalBlocks.of(cv.training) if cv.population is None else cv.population.blocks
        counted = from_statistics.token_tables(cv.statistics, cv.training.columns)
        whole = token_weights(blocks, counted, cv.counts, has_margin)
    weights = EnsembleMember(fit_untuned(partial(fit_token_weights, has_margin=has_margin), cv, whole), 0.8)
    return [weights, *(EnsembleMember(each, 0.3 / len(counts), may_subtract=True) for each in counts)]


def _shift_sd_of_words(cv: CrossValidation) -> float:
    """Return the prior's width for a shift beside token weights, which lean to the common states as they overfit."""
    return float(np.hypot(_SHIFT_SD, 1.5 * log_shares(cv.counts).std()))


def _token_counts(cv: CrossValidation, damped: bool, unseen_limit: float | None = None) -> list[FittedPart]:
    """Return multinomial naive Bayes for each text column."""
    statistics, texts = cv.statistics, len(cv.training.features.texts)
    columns, fit = cv.training.columns, partial(TokenCounts.fit, damped=damped, unseen_limit=unseen_limit)
    wholes = from_statistics.text_parts(statistics, columns, damped, unseen_limit) if statistics else [None] * texts
    return [fit_untuned(partial(fit, text=j), cv, each) for j, each in enumerate(wholes)]


def _scorecard_plans(tables: Members, words: Members) -> list[StagePlan]:
    """Return a scorecard's stages. Tables alone need nothing of a row: they are calibrated, and give the prior."""
    if words and any(isinstance(part := each.fitted.part, Scorecard) and part.stand_ins for each in tables):
        return [(("some text",), [*tables, *words]), ((), tables)]  # withholding every cell must not escape the tables
    with_words: list[StagePlan] = [plan for plan in stage_plans(tables, words) if plan[0] != ("some cell",)]
    return [*with_words, ((), tables)] if tables else with_words


def _pooled(
    cv: CrossValidation, calibrate: bool, members: Members, plans: Sequence[StagePlan], shift_sd: float = _SHIFT_SD
) -> CalibratedEnsemble:
    """Return the members as an ensemble, with a stage for each plan that is calibrated on held-out evidence."""
    parts = [member.fitted.part for member in members]
    held_out: dict[int, Floats] = {}

    def stage(needs: tuple[Need, ...], used: Members) -> Stage:
        indices = [parts.index(member.fitted.part) for member in used]
        _, means, is_nonlinear, may_subtract = zip(*used, strict=True)
        prior = CalibrationPrior(means, _SLOPE_SD, shift_sd, is_nonlinear, may_subtract)
        calibration = prior.unchanged(cv.training.state_count)
        if calibrate and [parts[index].is_calibrated for index in indices] != [True]:
            held_out.update({p: members[p].fitted.held_out() for p in indices if p not in held_out})
            calibration = fit_calibration([held_out[index] for index in indices], cv.states, cv.weights, prior)
        places = np.full(len(parts), -1)
        places[indices] = range(len(indices))
        return Stage(needs, calibration.over(places))

    stages = tuple(stage(*plan) for plan in plans)
    return CalibratedEnsemble("", cv.training.columns, cv.training.state_count, tuple(parts), stages)
