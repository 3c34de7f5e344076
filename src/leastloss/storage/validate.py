"""Checks that the contents of a policy file are consistent. Checksums show only that it is as someone wrote it."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from leastloss.evaluation.curves import Charts, LossCurve
from leastloss.evaluation.summary import Evaluation
from leastloss.models.ensemble import CalibratedEnsemble
from leastloss.models.quantity.model import QuantityModel
from leastloss.models.statistics.exact import Exact
from leastloss.models.statistics.sufficient import ColumnStatistics
from leastloss.policy.core import RequirementFigures
from leastloss.policy.plans.pathway import MOST_LEAVES
from leastloss.problem.limits import MOST_STATES
from leastloss.tables import LARGEST_NUMBER, Column
from leastloss.theory.plans.tree import PlanNode
from leastloss.training.fit_quantity import gives_quantities
from leastloss.training.fitted import FittedPolicy
from leastloss.training.memory import Memory
from leastloss.utils import key

_ONE = 1 + 1e-6  # a sum of shares, with its rounding
_MOST_ROWS = 1e30
_FARTHEST_DAY = 1e12
_BASELINES = {"constant", "likeliest", "mean", "baseline", "no_review", "order_nothing", "order_everything"}


def is_sound(policy: FittedPolicy) -> bool:
    """Return whether a loaded policy's parts agree with each other, and hold only values that fitting could give."""
    model: object = policy.model
    return (
        (not isinstance(model, CalibratedEnsemble) or _is_sound_model(policy, model))
        and (not isinstance(model, QuantityModel) or _is_sound_number_model(policy, model))
        and (policy.review_price >= 0 if policy.problem.review else policy.review_price == 0)
        and 0 < policy.tie_share <= 1
        and (policy.problem.is_stated or not policy.lacks_prices)
        and _are_sound_requirements(policy.requirements, policy)
        and len(policy.counts) == (1 if policy.problem.number else len(policy.states))
        and (not policy.problem.is_minimax or bool(((policy.counts > 0) & (policy.counts <= 1)).all()))
        and (policy.seen_rows is None or all((k.hashes[1:] >= k.hashes[:-1]).all() for k in policy.seen_rows.keys))
        and (policy.memory is None or _is_sound_memory(policy.memory, policy))
        and (policy.evaluation is None or _is_sound_evaluation(policy.evaluation, policy))
        and (policy.pathway is None or _is_sound_pathway(policy.pathway.tree, policy, MOST_LEAVES))
        and (policy.dependence is None or policy.dependence.is_valid())
        and (policy.bands is None or policy.bands.suit(policy))
    )


def _is_sound_model(policy: FittedPolicy, model: CalibratedEnsemble) -> bool:
    return (
        not policy.problem.number
        and 2 <= len(policy.states) == len(policy.counts) <= MOST_STATES
        and _are_distinct(policy.states)
        and _has_sound_inputs(policy)
        and bool(model.parts) == bool(model.stages) == bool(policy.columns)
        and (model.joint is not None if policy.problem.tests else not model.corrects_verification)
        and model.is_valid()
    )


def _is_sound_number_model(policy: FittedPolicy, model: QuantityModel) -> bool:
    return (
        policy.problem.number is not None
        and gives_quantities(policy.problem.model_spec)
        and (policy.states, policy.memory) == ((), None)
        and _has_sound_inputs(policy)
        and model.is_valid(policy.columns)
    )


def _has_sound_inputs(policy: FittedPolicy) -> bool:
    """Return whether the counts and the columns of a learned policy are such as fitting gives."""
    is_text = [column.kind == "text" for column in policy.columns]
    return (
        not policy.problem.is_stated
        and bool(((policy.counts > 0) & (policy.counts <= _MOST_ROWS)).all())
        and _are_distinct([column.name for column in policy.columns])
        and is_text == sorted(is_text)
        and all(
            column.kind == "number" for column in policy.columns if column.name in {gap.name for gap in policy.gaps}
        )
        and all(map(_is_sound_column, (*policy.columns, *policy.formula_columns)))
        and all(each.kind == "number" and key(each.name) in policy.formula_kinds for each in policy.formula_columns)
        and all(notation.percent_factor in (0, 1, 100) for notation in policy.notations.values())
        and {key(column.name) for column in policy.columns if column.is_tested} == set(map(key, policy.problem.tested))
        and {key(name) for each in policy.formulas for name in each.columns} <= policy.formula_kinds.keys()
    )


def _is_sound_pathway(node: PlanNode, policy: FittedPolicy, depth: int) -> bool:
    """Return whether a tree is at most so deep, and has the policy's own tests above its own actions."""
    if not (policy.problem.tests and depth and 0 <= node.share <= 1):
        return False
    if not node.branches:
        return node.test is None and node.action in policy.actions
    is_step = node.action is None and node.test in (None, *policy.problem.tests)
    return is_step and all(_is_sound_pathway(branch, policy, depth - 1) for branch in node.branches)


def _is_sound_column(column: Column) -> bool:
    is_category = column.kind == "category"
    return (
        not column.is_stated
        and bool(column.categories) == is_category == (sum(column.shares) > 0)
        and len(column.shares) == len(column.categories)
        and len(column.code_shares) == len(column.codes)
        and not (column.codes and column.kind not in ("number", "count"))
        and _are_within((*column.shares, *column.code_shares, column.blank_share), 0, _ONE)
        and not (column.quantiles and column.kind in ("category", "text"))
        and _has_sound_quantiles(column)
    )


def _has_sound_quantiles(column: Column | ColumnStatistics) -> bool:
    """Return whether a column's quantiles are in order, and are values that a cell may hold."""
    farthest = _FARTHEST_DAY if column.kind == "date" else LARGEST_NUMBER
    return all(low <= high for low, high in pairwise((-farthest, *column.quantiles, farthest)))


def _is_sound_memory(memory: Memory, policy: FittedPolicy) -> bool:
    statistics, names = memory.statistics, [each.name for each in memory.statistics.by_column]
    return (
        policy.problem.model_spec.incremental
        and statistics.is_valid()
        and statistics.states == policy.states
        and np.array_equal(statistics.counts, policy.counts)
        and (statistics.digests is None) == (policy.problem.id is None)
        and _are_distinct(names)
        and {key(column.name) for column in policy.columns} <= set(map(key, names))
        and all(map(_are_sound_statistics, statistics.by_column))
        and memory.scale > 0
        and _are_within((memory.fitted_weight, memory.changed_weight), 0, _MOST_ROWS)
    )


def _are_sound_statistics(column: ColumnStatistics) -> bool:
    weights = (column.blanks, column.frequencies, column.code_weights, column.tokens.values if column.tokens else None)
    return (
        all(each is None or _are_within(each, 0, _MOST_ROWS) for each in weights)
        and (column.sums is None or _are_moments(column.sums))
        and (column.sums is not None or not (column.extremes or column.histogram))
        and (column.extremes is None or _are_within(column.extremes.values, -LARGEST_NUMBER, LARGEST_NUMBER))
        and (column.extremes is None or _are_moments(column.extremes.sums))
        and (column.histogram is None or _are_within(column.histogram.values, -2 * LARGEST_NUMBER, 2 * LARGEST_NUMBER))
        and (column.histogram is None or _are_within(column.histogram.weights, 0, _MOST_ROWS))
        and (column.kind == "category" or not column.categories)
        and (column.sums is not None or not column.quantiles)
        and _are_distinct(column.categories)
        and _has_sound_quantiles(column)
    )


def _are_moments(sums: Exact) -> bool:
    """Return whether Σ w, Σ w x and Σ w x² could be of a count of rows, and of values that a cell may hold."""
    most, unit = 2 * int(LARGEST_NUMBER), Fraction(2) ** sums.power
    return all(
        0 <= weight * unit <= _MOST_ROWS and abs(first) <= most * weight and abs(second) <= most**2 * weight
        for weight, first, second in sums.digits.T
    )


def _is_sound_evaluation(evaluation: Evaluation, policy: FittedPolicy) -> bool:
    states, rule = set(policy.states), evaluation.rule
    by_state = [evaluation.data_rates, *evaluation.counts.values(), *filter(None, [evaluation.stated_rates])]
    shares = [evaluation.data_rates, evaluation.stated_rates or {}, evaluation.action_shares, evaluation.test_shares]
    return (
        {"constant"} <= evaluation.baselines.keys() == evaluation.savings.keys() <= _BASELINES
        and evaluation.counts.keys() == (evaluation.action_shares.keys() if states else set())
        and (evaluation.choice is None)
        == (policy.problem.choice is None)
        == isinstance(evaluation.constant_action, str)
        and bool(evaluation.coverage) != bool(states)
        and _are_within((x for band in evaluation.coverage for x in (band.level, band.observed, *band.interval)), 0, 1)
        and all(each.keys() == states for each in by_state)
        and all(_are_within(each.values(), 0, _ONE) for each in shares)
        and _are_sound_requirements(evaluation.requirements, policy)
        and _are_within([*evaluation.rule_shares.values(), *(evaluation.constant_shares or {}).values()], 0, _ONE)
        and rule.rules == {name: each.written for name, each in policy.problem.rules.items()}
        and (rule.review is None or 0 < rule.review.tie_share <= 1)
        and rule.state in (None, *states)
        and _are_within((end for span in rule.spans for end in (span.low, span.high)), 0, _ONE)
        and _are_sound_charts(evaluation.charts)
        and evaluation.positive_state in (None, *states)
        and len(evaluation.measures) == (9 if evaluation.positive_action else 4) * bool(evaluation.positive_state)
        and (not evaluation.measures or {"auc", "gini", "ks", "brier"} <= evaluation.measures.keys())
    )


def _are_sound_requirements(figures: dict[str, RequirementFigures], policy: FittedPolicy) -> bool:
    required = policy.problem.requirements
    return all(
        name in required
        and each.requirement == required[name].written
        and each.price is not None
        and each.price >= 0
        and (required[name].is_total or _are_within((each.achieved or 0, *(each.interval or ())), 0, _ONE))
        for name, each in figures.items()
    )


def _are_sound_charts(charts: Charts) -> bool:
    chances = [x for b in charts.reliability for x in (b.promised, b.observed, b.share, *b.interval)]
    rates = [each for each in charts.overturning.inputs if each.kind in ("prior", "review_accuracy")]
    return (
        _are_within(chances, 0, _ONE)
        and all(rate.stated is not None and _are_within((rate.stated, rate.limit or 0), 0, _ONE) for rate in rates)
        and _is_sound_curve(charts.cost_ratio, 1e-3, 1e3)
        and _is_sound_curve(charts.prior, 0, _ONE)
        and _is_sound_curve(charts.review, 0, _ONE)
    )


def _is_sound_curve(curve: LossCurve | None, low: float, high: float) -> bool:
    """Return whether a curve is absent, or has values from `low` to `high` and a loss at each on every line."""
    return curve is None or (
        bool(curve.values)
        and _are_within((*curve.values, curve.stated), low, high)
        and all(len(line) == len(curve.values) for line in (curve.loss, *curve.constants.values()))
    )


def _are_distinct(names: Sequence[str]) -> bool:
    return len(set(map(key, names))) == len(names)


def _are_within(values: Iterable[float], low: float, high: float) -> bool:
    array = values if isinstance(values, np.ndarray) else np.fromiter(values, float)
    return bool(((array >= low) & (array <= high)).all())
