"""The evaluation of held-out rows, where the state or the action is a number."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastloss.datasets.sampling import Dataset
from leastloss.datasets.value_codes import dense
from leastloss.evaluation.coverage import coverage
from leastloss.evaluation.curves import Charts, reliability
from leastloss.evaluation.forward import Measurement
from leastloss.evaluation.leakage import Giveaway
from leastloss.evaluation.quantity.row_losses import BASELINE, CERTAIN, CONSTANT, NumberRowLosses
from leastloss.evaluation.row_losses import RowLosses
from leastloss.evaluation.sensitivity import Sensitivity
from leastloss.evaluation.summary import ChoiceFigures, Evaluation, SimplerRules, named_rules, summarise
from leastloss.evaluation.totals import figures
from leastloss.explain.thresholds import decision_rule
from leastloss.models.quantity.transform import weighted_quantiles
from leastloss.models.training_set import Clusters, TrainingSet
from leastloss.policy.core import PolicyCore
from leastloss.utils import Floats

_FEWEST_PERIODS = 10


def summarise_numbers(
    policy: PolicyCore,
    dataset: Dataset,
    training: TrainingSet,
    measured: Measurement,
    method_notes: Sequence[str | None],
    leaks: Sequence[Giveaway] | None = None,
    is_brief: bool = False,
) -> Evaluation:
    """Return the evaluation of these held-out rows, which come from `training`, the dataset's sample.

    If it `is_brief`, it has no coverage, and only the rules that can be the best simple one.
    """
    held_out, problem = measured.leading, policy.problem
    assert isinstance(held_out, NumberRowLosses)
    rules = _chosen_rules(policy, held_out) if held_out.chosen else named_rules(policy, dataset, held_out)

    def baselines_on(rows: RowLosses) -> dict[str, Floats]:
        found = [each for each in rules.losses_on(rows).items() if not is_brief or each[0] in ("constant", "baseline")]
        return {"mean" if problem.number and name == "likeliest" else name: losses for name, losses in found}

    bins = reliability(held_out, policy.rare_state) if policy.states else []
    state = problem.number or policy.states[policy.rare_state]
    charts = Charts(state, bins, None, None, None, None, Sensitivity([], 0, 0))
    rule, rules_named = decision_rule(policy, None), rules._replace(losses_on=baselines_on)
    found = summarise(policy, dataset, training, measured, method_notes, rules_named, rule, charts, leaks=leaks)
    if problem.number:
        found = replace(found, coverage=() if is_brief else coverage(held_out.ranks, held_out.sample))
        if policy.clock and dataset.sample.table.find(policy.clock.name):
            times = policy.clock(dataset.sample.table)
            for rows in [held_out, *filter(None, [measured.forward] * (measured.drifts and found.method != "latest"))]:
                if periods := _by_period(rows, times):
                    found = found.widened(figures(periods, baselines_on(rows)))
    if problem.choice and held_out.chosen:
        numbers, shares = held_out.chosen.numbers, held_out.sample.shares
        deciles = weighted_quantiles(numbers, shares, np.array([0.1, 0.5, 0.9])).tolist()
        written = problem.choice.written[problem.choice.name]
        choice = ChoiceFigures(problem.choice.name, written, float(numbers @ shares), *deciles)
        found = replace(found, choice=choice, counts={}, action_shares={})
    return found


def _by_period(held_out: RowLosses, times: Floats) -> RowLosses | None:
    """Return the losses with each period as one case, or None if the dates are too few. `times` is of all the rows.

    A busy day is busy in every shop, and a busy week on every day. So n dates make √n periods, as in batch means.
    """
    moments = dense(times[held_out.rows])
    if (count := moments.max() + 1) < _FEWEST_PERIODS:
        return None
    periods = max(math.isqrt(count), _FEWEST_PERIODS)
    clusters = Clusters(moments * periods // count, np.ones(periods, bool))
    return replace(held_out, sample=replace(held_out.sample, clusters=clusters))


def _chosen_rules(policy: PolicyCore, held_out: NumberRowLosses) -> SimplerRules:
    """Return the simpler rules that choose a number. That for a sure state knows no prices, and so meets no totals."""
    actions = {"constant": CONSTANT} | ({} if policy.problem.totals else {"likeliest": CERTAIN})
    actions |= {"baseline": BASELINE} if policy.problem.baseline else {}
    chosen = held_out.chosen
    assert chosen is not None
    return SimplerRules(
        lambda rows: {name: rows.paid[action] for name, action in actions.items()},
        chosen.constant,
        {} if chosen.constant_meets_totals else None,
        chosen.requirements,
        chosen.baseline_meets_totals,
    )
