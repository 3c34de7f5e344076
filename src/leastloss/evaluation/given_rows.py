"""Labelled rows that are given later, decided as `decide` would decide them."""

from dataclasses import replace

from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.sampling import Dataset
from leastloss.evaluation.realised import realised_table
from leastloss.evaluation.requirements import RequiredRows
from leastloss.evaluation.row_losses import EvaluationSet, HeldOutFold, RowLosses
from leastloss.models.training_set import TrainingSet
from leastloss.policy.constraints import ROUNDING, places, priced
from leastloss.policy.core import PolicyCore
from leastloss.policy.decide import decide_table
from leastloss.theory.review import Review


def evaluation_set(
    policy: PolicyCore, rows: LabelledRows, training: TrainingSet, is_judged: bool = True
) -> tuple[EvaluationSet, list[str]]:
    """Return the rows as one fold, which the policy's own model decides, and a sentence on any `[realised]`.

    That is not read unless the policy `is_judged` by its own amounts.
    """
    decided, losses, notes = decide_table(policy, rows.table)
    fold = HeldOutFold(rows.weights, policy.model, policy.prior.logs, decided.posterior)
    realised, judged_by = realised_table(policy, rows, losses.acting) if is_judged else (None, [])
    return EvaluationSet(
        policy, rows.table, training, [fold], losses, notes, "given", policy.stated_prior, realised
    ), judged_by


def as_one_batch(sample: EvaluationSet, dataset: Dataset, is_selected: bool) -> RowLosses:
    """Return the losses of a dataset's sample, held to the totals and to review's capacity.

    Those bound all the cases, so rows that are only the `is_selected` few are not trimmed to them.
    """
    policy, held_out = sample.policy, sample.held_out_losses(dataset.expansion)
    if policy.problem.totals and not is_selected:
        required = RequiredRows.of(policy, held_out, dataset)
        return required.in_batches(held_out, required.limits)
    return held_out.on_terms(policy.review if is_selected else _review_in_batch(held_out, dataset))


def _review_in_batch(held_out: RowLosses, dataset: Dataset) -> Review | None:
    """Return the terms of review as `decide` would apply them: all who ask get a place, unless they are too many."""
    if (review := held_out.losses.review) is None or review.capacity is None:
        return review
    room = places(review.capacity, dataset.row_count, dataset.cases) / dataset.cases
    if held_out.review_share <= room * ROUNDING:
        return replace(review, tie_share=1.0)
    trimmed = priced(replace(review, capacity=room), held_out.review_gains, held_out.sample.shares)
    return replace(trimmed, capacity=review.capacity)
