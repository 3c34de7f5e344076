"""Fitting a policy's pathway to its training rows, and measuring it on rows that were held out from all that work."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastloss.evaluation.row_losses import EvaluationSet, HeldOutFold, RowLosses
from leastloss.evaluation.totals import mean_loss
from leastloss.policy.core import PolicyCore
from leastloss.policy.plans.pathway import PathwayRows, Step, fit_pathway, pathway_plan
from leastloss.policy.plans.simulation import RecordedRows
from leastloss.theory.loss_table import LossTable
from leastloss.theory.plans.tree import Plan
from leastloss.utils import Floats, Ints, Message, progress

_MOST_ROWS = 4000  # to fit a tree on


def measured_pathway(policy: PolicyCore, held_out: RowLosses, expansion: Floats) -> Plan | None:
    """Return the policy's pathway, with the loss of one that is fitted in each fold. There is none without tests.

    `held_out` has the policy's own losses in those folds, and `expansion`, (n_states,), is the dataset's.
    """
    if (source := held_out.source) is None:
        return None
    losses, training, total = source.losses.at_prices(held_out.losses.prices), source.training, 0.0
    for fold in progress.steps(Message("Fitting"), source.folds):
        if not len(rows := np.flatnonzero(fold.weights * ~source.notes.rejected)):
            continue
        assert fold.fitted_on is not None
        root = _fitted(source, fold, losses, fold.fitted_on, expansion)[0]
        ordered, cases, actions = _rows(source, fold, losses, rows).follow(root)
        followed = replace(
            held_out,
            rows=rows,
            simulated=held_out.simulated._replace(posterior=cases.posterior, ordered=ordered),
            losses=cases.losses,
            realised=None if source.realised is None else source.realised[:, :, rows],
        )
        paid = (followed.by_actions(actions) + followed.spent_on_tests)[training.states[rows], np.arange(len(rows))]
        total += float(paid @ (fold.weights[rows] * held_out.sample.case_shares[training.states[rows]]))
    prices = [policy.requirements[name].price or 0.0 for name in policy.problem.requirements]
    losses = losses.at_prices(np.array([*prices, policy.review_price]))
    own = HeldOutFold(training.weights, policy.model, policy.prior.logs)
    root, all_rows, weights = _fitted(source, own, losses, training.weights, expansion)
    return replace(pathway_plan(all_rows, root, weights), held_out_loss=total, policy_held_out_loss=mean_loss(held_out))


def _fitted(
    source: EvaluationSet, fold: HeldOutFold, losses: LossTable, weights: Floats, expansion: Floats
) -> tuple[Step, PathwayRows, Floats]:
    """Return a pathway for a fold's model, the rows that it is fitted to, and the cases that each of them stands for.

    `weights`, (n_rows,), are 0 for the rows that it must not see. Of too many, each state gives an equal sample.
    """
    states, count = source.training.states, source.training.state_count
    weights = weights * ~source.notes.rejected
    totals, rng = np.bincount(states, weights, count), np.random.default_rng(0)
    if not totals.any():  # only the held-out rows have an action
        return Step(0), _rows(source, fold, losses, np.zeros(0, int)), np.zeros(0)
    rows = np.flatnonzero(weights)
    if len(rows) > _MOST_ROWS:
        by_state = (rng.permutation(rows[states[rows] == state])[: _MOST_ROWS // count + 1] for state in range(count))
        rows = np.sort(np.concatenate([*by_state]))
    rates = totals * expansion if source.prior is None else source.prior + 1e-300
    weights = weights[rows] / np.bincount(states[rows], weights[rows])[states[rows]] * rates[states[rows]]
    some = _rows(source, fold, losses, rows)
    return fit_pathway(some, fold.model, weights), some, weights


def _rows(source: EvaluationSet, fold: HeldOutFold, losses: LossTable, rows: Ints) -> PathwayRows:
    """Return some rows without their texts, which a tree cannot ask about."""
    table, features, states = source.table.take(rows), source.training.features.take(rows), source.training.states[rows]
    if features.texts:
        features = features.only(np.arange(len(features.is_known)) < len(features.cells))
    recorded = RecordedRows(source.policy, fold.model, fold.log_prior, table, features, states)
    return PathwayRows(source.policy, partial(recorded.cases_after, losses.take(rows)), len(rows))
