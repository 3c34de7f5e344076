"""Evaluating a saved policy on labelled rows that are given later."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastloss.batch.mismatch import check_stream
from leastloss.datasets.clusters import clustered
from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.outline import ColumnOptions, audited, outlined
from leastloss.datasets.quantities import draw_quantities
from leastloss.datasets.sampling import Dataset, draw_dataset, sample_size
from leastloss.datasets.seen_rows import SAME_ROWS, SeenRows, without_seen_rows
from leastloss.evaluation.breakdown import Breakdown, BreakdownSums, with_breakdown
from leastloss.evaluation.by_segment.sums import By
from leastloss.evaluation.champion.comparable import Contender, check_columns, check_comparable, new_to_champion
from leastloss.evaluation.champion.pairing import Champion
from leastloss.evaluation.forward import Measurement
from leastloss.evaluation.given_rows import as_one_batch, evaluation_set
from leastloss.evaluation.segments import Segmenter
from leastloss.evaluation.selection import default_doubts, selection_doubt
from leastloss.evaluation.summary import Evaluation, summarise_losses
from leastloss.evaluation.totals import Totals, baseline_actions, baseline_losses
from leastloss.io.stream import Stream
from leastloss.models.training_set import Clusters, TrainingSet
from leastloss.policy.core import PolicyCore
from leastloss.policy.losses import check_priced
from leastloss.policy.reading import stream_rows
from leastloss.tables import Clock, Reading
from leastloss.theory.review import Review
from leastloss.utils import Message, find, key

_BUCKETS = 2**16


def evaluate_data(
    challenger: Contender,
    data: object,
    reading: Reading,
    accepted: Sequence[str],
    by: By | None = None,
    champion: Contender | None = None,
) -> Evaluation:
    """Return a policy's evaluation on the user's data, once each policy has found the columns fit for it.

    `accepted` names the columns, of either policy, to take as they stand though they seem rescaled or gone.
    """
    policy, of_champion = challenger.policy, list[str]()
    if champion:
        check_comparable(policy, champion.policy)
        data = Stream.of(data, [*policy.input_names, *champion.policy.input_names], reading, policy.problem.state)
        of_champion = [name for name in accepted if find(name, _checked_columns(champion.policy))]
        check_columns(champion.policy, data.head)
        check_stream(champion.policy, stream_rows(champion.policy, data, reading), of_champion)
        data = data.split(champion.policy.rows_at_once)
    stream = stream_rows(policy, data, reading)
    check_stream(
        policy, stream, [name for name in accepted if name not in of_champion or find(name, _checked_columns(policy))]
    )
    return evaluate(policy, stream, challenger.seen, by, champion)


def evaluate(
    policy: PolicyCore,
    stream: Stream,
    seen: SeenRows | None = None,
    by: By | None = None,
    against: Contender | None = None,
) -> Evaluation:
    """Return the policy's evaluation on labelled rows given later, however many they are.

    Those that it has `seen` are left out, and so are those that the policy it is set `against` has.
    """
    check_priced(policy)
    problem, columns = policy.problem, [*policy.columns, *(against.policy.columns if against else ())]
    kinds = {column.name: column.kind for column in columns if stream.head.find(column.name)}
    limit = sample_size(stream.head, kinds, None, stream.is_whole)
    if problem.number:
        given = draw_quantities(problem, stream, limit, policy.notations.get(key(problem.number)))
    else:
        given = draw_dataset(problem, stream, limit, policy.states)
    unseen = without_seen_rows(given, seen) if seen else given
    dataset, doubts = new_to_champion(unseen, policy, against) if against else (unseen, ())
    left_out, dataset = unseen.row_count - dataset.row_count, _audited(policy, dataset)
    segmenter = by.segmenter(dataset, problem, [*policy.columns, policy.clock]) if by else None
    _, training, _, reason, _ = clustered(
        dataset, dataset.sample.training_set(policy.columns), problem.group is not None
    )
    if training.digest() == policy.digest and SAME_ROWS not in dataset.doubts:
        dataset = dataset.doubting(SAME_ROWS)
    champion = Champion.of(against, Contender(policy, seen), dataset, left_out, doubts) if against else None
    if problem.has_numbers:
        from leastloss.evaluation.quantity.later_rows import evaluate_numbers

        selection = champion.selection if champion else None
        evaluation, held_out = evaluate_numbers(policy, dataset, training, reason, selection)
        evaluation = with_breakdown(evaluation, policy, dataset.sample, Measurement(held_out), segmenter, champion)
    else:
        evaluation = _evaluate_classes(policy, dataset, training, reason, segmenter, champion)
    return replace(evaluation, folds_loss=None, trained_on=given.row_count - unseen.row_count)


def _evaluate_classes(
    policy: PolicyCore,
    dataset: Dataset,
    training: TrainingSet,
    reason: str | None,
    segmenter: Segmenter | None,
    champion: Champion | None,
) -> Evaluation:
    """Return the evaluation of the dataset, whose sample is `training`. `reason` says which rows are one case."""
    sample, judged_by = evaluation_set(policy, dataset.sample, training)
    if doubt := selection_doubt(dataset, sample) or (champion and champion.selection):
        dataset, sample = dataset.doubting(doubt), replace(sample, prior=None)
    for default in default_doubts(sample):
        dataset = dataset.doubting(default)
    held_out = as_one_batch(sample, dataset, bool(doubt))
    breakdown, whole, sums = Breakdown.of(policy, dataset.sample, held_out, segmenter, champion), None, None
    if dataset.is_sampled and not policy.problem.requirements and not (champion and champion.policy.problem.totals):
        constant, review, no_expansion = held_out.best_constant(), held_out.losses.review, np.ones(len(policy.states))
        for _ in range(2):  # again if all the rows have another best constant action than the sample has
            work = partial(_block_totals, policy.core, review, constant, dataset.weights_are_counts, breakdown)
            totals, sums = dataset.blocks.map_reduce(work)
            whole = totals, sample.case_shares(dataset.counts, totals.undecided, no_expansion)
            if constant == (constant := int((totals.constants @ whole[1]).argmin())):
                break
    evaluation = summarise_losses(policy, dataset, training, Measurement(held_out), [reason, *judged_by], whole)
    evaluation = breakdown.added_to(evaluation, dataset.sample, held_out, sums, whole and whole[1])
    sampling = Message(
        "The charts and the check for giveaways rest on a sample of {rows:,} of them.", rows=len(training)
    )
    sampling = sampling if whole else Message("They are a sample of the {rows:,} rows.", rows=dataset.row_count)
    if doubt:  # the rows are not the cases that the requirements are of
        evaluation = _without_ratios(replace(evaluation, requirements={}))
    return replace(evaluation, sampling=sampling if dataset.is_sampled else None)


def _without_ratios(evaluation: Evaluation) -> Evaluation:
    """Return the evaluation of cases that were let through, whose segments would all seem to be treated alike."""
    if not evaluation.segments:
        return evaluation
    segments = {label: replace(each, action_ratios={}) for label, each in evaluation.segments.items()}
    note = Message(
        "The segments hold only the cases that were let through, so they cannot show whether groups are treated alike."
    )
    return replace(evaluation, segments=segments, withheld=(*evaluation.withheld, note))


def _checked_columns(policy: PolicyCore) -> list[str]:
    """Return the names of the columns whose shift the user may accept."""
    return [column.name for column in (*policy.columns, *policy.formula_columns)]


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


def _block_totals(
    policy: PolicyCore, review: Review | None, constant: int, are_counts: bool, breakdown: Breakdown, rows: LabelledRows
) -> tuple[Totals, BreakdownSums]:
    """Return the totals of one block of rows under these terms of review, with `constant` as the action to take always.

    Clusters span blocks, so each group, or text with its copies, is hashed to a bucket, and the buckets stand in for
    them. Buckets are as independent as clusters are. Unless the weights `are_counts`, every row goes in one.
    """
    block = evaluation_set(policy, rows, rows.training_set(policy.columns))[0]
    hashes = rows.cluster_hashes(policy.columns)
    alone = _BUCKETS if are_counts else np.arange(len(hashes)) % _BUCKETS
    buckets = Clusters(np.where(hashes == 0, alone, hashes % _BUCKETS), np.arange(_BUCKETS + 1) < _BUCKETS)
    held_out = block.row_losses(buckets, np.ones(len(policy.states))).on_terms(review)
    baselines = baseline_losses(held_out, constant, baseline_actions(policy, rows.table, held_out.rows))
    return Totals.of(held_out, baselines), breakdown.sums(rows, held_out, is_block=True)
