"""Evaluating a saved policy on labelled rows that are given later."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastloss.datasets.clusters import clustered
from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.outline import ColumnOptions, audited, outlined
from leastloss.datasets.quantities import draw_quantities
from leastloss.datasets.sampling import Dataset, draw_dataset, sample_size
from leastloss.datasets.seen_rows import SAME_ROWS, SeenRows, without_seen_rows
from leastloss.evaluation.forward import Measurement
from leastloss.evaluation.realised import realised_table
from leastloss.evaluation.requirements import RequiredRows
from leastloss.evaluation.row_losses import EvaluationSet, HeldOutFold, RowLosses
from leastloss.evaluation.selection import selection_doubt
from leastloss.evaluation.summary import Evaluation, summarise_losses
from leastloss.evaluation.totals import Totals, baseline_actions, baseline_losses
from leastloss.io.stream import Stream
from leastloss.models.training_set import Clusters, TrainingSet
from leastloss.policy.constraints import ROUNDING, places, priced
from leastloss.policy.core import PolicyCore
from leastloss.policy.decide import decide_table
from leastloss.policy.losses import check_priced
from leastloss.tables import Clock
from leastloss.theory.review import Review
from leastloss.utils import key

_BUCKETS = 2**16


def evaluate(policy: PolicyCore, stream: Stream, seen: SeenRows | None = None) -> Evaluation:
    """Return the policy's evaluation on labelled rows given later, less those it has `seen`, however many they are."""
    check_priced(policy)
    problem, kinds = policy.problem, {column.name: column.kind for column in policy.columns}
    limit = sample_size(stream.head, kinds, None, stream.is_whole)
    if problem.number:
        given = draw_quantities(problem, stream, limit, policy.notations.get(key(problem.number)))
    else:
        given = draw_dataset(problem, stream, limit, policy.states)
    dataset = without_seen_rows(given, seen) if seen else given
    trained_on, dataset = given.row_count - dataset.row_count, _audited(policy, dataset)
    _, training, _, reason = clustered(dataset, dataset.sample.training_set(policy.columns), problem.group is not None)
    if training.digest() == policy.digest and SAME_ROWS not in dataset.doubts:
        dataset = dataset.doubting(SAME_ROWS)
    if problem.has_numbers:
        from leastloss.evaluation.quantity.later_rows import evaluate_numbers

        return replace(evaluate_numbers(policy, dataset, training, reason), trained_on=trained_on)
    sample, judged_by = _evaluation_set(policy, dataset.sample, training)
    if doubt := selection_doubt(dataset, sample):
        # A queue is a share of all the cases, so these few cannot be trimmed to it.
        dataset, sample = dataset.doubting(doubt), replace(sample, prior=None)
    held_out, whole = sample.held_out_losses(dataset.expansion), None
    if problem.totals and not doubt:
        required = RequiredRows.of(policy, held_out, dataset)
        held_out = required.in_batches(held_out, required.limits)
    else:
        held_out = held_out.on_terms(policy.review if doubt else _review_in_batch(held_out, dataset))
    if dataset.is_sampled and not problem.requirements:
        constant, review, no_expansion = held_out.best_constant(), held_out.losses.review, np.ones(len(policy.states))
        for _ in range(2):  # again if all the rows have another best constant action than the sample has
            work = partial(_block_totals, policy.core, review, constant, dataset.weights_are_counts)
            totals = dataset.blocks.map_reduce(work)
            whole = totals, sample.case_shares(dataset.counts, totals.undecided, no_expansion)
            if constant == (constant := int((totals.constants @ whole[1]).argmin())):
                break
    evaluation = summarise_losses(policy, dataset, training, Measurement(held_out), [reason, *judged_by], whole)
    sampling = f"The charts and the check for giveaways rest on a sample of {len(training):,} of them."
    sampling = sampling if whole else f"They are a sample of the {dataset.row_count:,} rows."
    if doubt:  # the rows are not the cases that the requirements are of
        evaluation = replace(evaluation, requirements={})
    return replace(
        evaluation, folds_loss=None, trained_on=trained_on, sampling=sampling if dataset.is_sampled else None
    )


def _audited(policy: PolicyCore, dataset: Dataset) -> Dataset:
    """Return later rows after the same look at their ids, weights and dates that training rows get."""
    table, problem = dataset.sample.table, policy.problem
    stated = {**problem.columns, **{column.name: column.kind for column in policy.columns}}
    kinds = {table.find(name) or name: kind for name, kind in stated.items()}
    names = [table.find(column.name) or column.name for column in policy.columns]
    weight = table.find(problem.weight or "")
    taken = {*names, weight, table.find(problem.state or problem.number or "")}
    others = [name for name in table.names if name not in taken]
    dataset, outline = outlined(dataset, ColumnOptions(names, kinds, {}, others, set(names), problem.id, weight))
    if policy.clock and (name := table.find(policy.clock.name)):
        outline = outline._replace(dates=outline.dates._replace(clock=Clock(name, policy.clock.kind)))
    return audited(dataset, outline)


def _review_in_batch(held_out: RowLosses, dataset: Dataset) -> Review | None:
    """Return the terms of review as `decide` would apply them: all who ask get a place, unless they are too many."""
    if (review := held_out.losses.review) is None or review.capacity is None:
        return review
    room = places(review.capacity, dataset.row_count, dataset.cases) / dataset.cases
    if held_out.review_share <= room * ROUNDING:
        return replace(review, tie_share=1.0)
    trimmed = priced(replace(review, capacity=room), held_out.review_gains, held_out.sample.shares)
    return replace(trimmed, capacity=review.capacity)


def _evaluation_set(policy: PolicyCore, rows: LabelledRows, training: TrainingSet) -> tuple[EvaluationSet, list[str]]:
    """Return the rows as one fold, which the policy's own model decides, and a sentence on any `[realised]`."""
    decided, losses, notes = decide_table(policy, rows.table)
    fold = HeldOutFold(rows.weights, policy.model, policy.prior.logs, decided.posterior)
    realised, judged_by = realised_table(policy, rows, losses.acting)
    return EvaluationSet(
        policy, rows.table, training, [fold], losses, notes, "given", policy.stated_prior, realised
    ), judged_by


def _block_totals(
    policy: PolicyCore, review: Review | None, constant: int, are_counts: bool, rows: LabelledRows
) -> Totals:
    """Return the totals of one block of rows under these terms of review, with `constant` as the action to take always.

    Clusters span blocks, so each group, or text with its copies, is hashed to a bucket, and the buckets stand in for
    them. Buckets are as independent as clusters are. Unless the weights `are_counts`, every row goes in one.
    """
    block = _evaluation_set(policy, rows, rows.training_set(policy.columns))[0]
    hashes = rows.cluster_hashes(policy.columns)
    alone = _BUCKETS if are_counts else np.arange(len(hashes)) % _BUCKETS
    buckets = Clusters(np.where(hashes == 0, alone, hashes % _BUCKETS), np.arange(_BUCKETS + 1) < _BUCKETS)
    held_out = block.row_losses(buckets, np.ones(len(policy.states))).on_terms(review)
    return Totals.of(held_out, baseline_losses(held_out, constant, baseline_actions(policy, rows.table, held_out.rows)))
