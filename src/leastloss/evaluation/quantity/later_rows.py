"""Evaluating a policy whose state or action is a number on labelled rows that are given later."""

from dataclasses import replace

import numpy as np

from leastloss.datasets.sampling import Dataset
from leastloss.evaluation.forward import Measurement
from leastloss.evaluation.quantity.held_out import NumberSet
from leastloss.evaluation.quantity.summary import summarise_numbers
from leastloss.evaluation.requirements import RequiredRows
from leastloss.evaluation.row_losses import RowLosses
from leastloss.evaluation.selection import unlabelled_actions
from leastloss.evaluation.summary import Evaluation
from leastloss.models.training_set import TrainingSet
from leastloss.policy.core import PolicyCore
from leastloss.policy.quantity.decide import decide_numbers
from leastloss.utils import Message

_SELECTED = Message(
    "Whether a case has an outcome here depends on its action, so the figures are of the cases that the policy let "
    "through. They show whether those did as promised, but no saving over another rule."
)


def evaluate_numbers(
    policy: PolicyCore, dataset: Dataset, training: TrainingSet, reason: str | None, selection: str | None
) -> tuple[Evaluation, RowLosses]:
    """Return the evaluation of the dataset's sample, which is `training`, and its rows' losses.

    `reason` says which rows are one case, and `selection` why they are no fair sample, if that is known already.
    """
    doubt = _SELECTED if has_selected_outcomes(policy, dataset) else selection
    dataset, prior = (dataset.doubting(doubt), None) if doubt else (dataset, policy.stated_prior)
    rows = NumberSet.of(policy, dataset, training, prior)
    held_out: RowLosses = rows.held_out_losses([(policy.core, training.weights)], "given")
    if policy.problem.totals and not policy.problem.choice:
        required = RequiredRows.of(policy, held_out, dataset)
        held_out = required.in_batches(held_out, required.limits)
    evaluation = summarise_numbers(policy, dataset, training, Measurement(held_out), [reason, *rows.method_notes])
    sampling = (
        Message("They are a sample of the {rows:,} rows.", rows=dataset.row_count) if dataset.is_sampled else None
    )
    return replace(evaluation, sampling=sampling), held_out


def has_selected_outcomes(policy: PolicyCore, dataset: Dataset) -> bool:
    """Return whether the rows of some action mostly lack their outcomes. A chosen number goes by its quintiles."""
    if (blanks := dataset.unlabelled) is None:
        return False
    weights = dataset.sample.weights * dataset.expansion[dataset.sample.truth]
    actions = np.concatenate([decide_numbers(policy, each)[0].actions for each in (dataset.sample.table, blanks.table)])
    if not (is_decided := ~np.isnan(actions)).any():
        return False
    if policy.problem.choice:
        actions = np.searchsorted(np.quantile(actions[is_decided], [0.2, 0.4, 0.6, 0.8]), actions) * 1.0
    has_state, codes = np.arange(len(actions)) < len(weights), np.where(is_decided, actions, -1).astype(int)
    return bool(unlabelled_actions(codes, has_state, np.append(weights, blanks.weights)))
