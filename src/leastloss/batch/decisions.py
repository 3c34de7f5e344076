"""The table of decisions for a batch: as a frame in memory, written to a file, or only summarised."""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from leastloss.batch.columns import enum_column, float_column, rule_column
from leastloss.batch.mismatch import check_sample, check_stream
from leastloss.batch.summary import BatchSummary, BatchTotals
from leastloss.explain.reasons import find_reasons
from leastloss.io.stream import Block, Stream
from leastloss.io.write import AnyPath, is_atomic, write_tables
from leastloss.jit import threads
from leastloss.policy.constraints import ReviewQueue, ReviewRequests
from leastloss.policy.core import PolicyCore, batch_weights
from leastloss.policy.decide import Decisions, decide_table
from leastloss.policy.intervals import intervals_by_row
from leastloss.policy.plans.cases import Cases, failed_tests, panels
from leastloss.policy.plans.next_test import next_tests
from leastloss.problem.limits import FLOATS_AT_ONCE
from leastloss.problem.sections import STOP
from leastloss.tables import Features, RowNotes, Table
from leastloss.theory.loss_table import LossTable
from leastloss.utils import InputError, LocalBlocks, Message, add, find, progress

_MOST_REASONS = 100
_BLOCK_ROWS = 2048


class Extras(NamedTuple):
    """The columns that the user asks for, beyond those that every table of decisions has."""

    keep: Sequence[str] = ()
    reasons: int = 0
    intervals: bool = False


def decide_block(policy: PolicyCore, block: Block, extras: Extras, queue: ReviewQueue | None) -> pl.DataFrame:
    """Return a frame with the decision for each row of one block, after its id and the columns to keep.

    Without a queue, the block is a batch of its own.
    """
    keep, reasons, intervals = extras
    if not isinstance(reasons, int) or not 0 <= reasons <= _MOST_REASONS:
        raise InputError("bad_value", "reasons is {reasons!r}. Give a whole number from 0 to {limit}.").format(
            reasons=reasons, limit=_MOST_REASONS
        )
    table, copied, sign = block.table, _copied_columns(policy, block, keep), policy.losses.sign
    decided, losses, notes = decide_table(policy, table)
    if (capacity := policy.problem.capacity) is not None:
        weights = batch_weights(policy, table)
        queue = queue or ReviewQueue.of(LocalBlocks.of(ReviewRequests.of(decided, losses, weights)), capacity)
        queue.fill(decided, losses, weights, notes)
    advice = _advice(policy, table, decided, losses, notes, reasons) if reasons or policy.problem.tests else ()
    expected = decided.expected_loss if sign > 0 else 0.0 - decided.expected_loss
    added = [
        enum_column("action", policy.actions, decided.actions),
        float_column("expected_loss" if sign > 0 else "expected_gain", expected),
        float_column("margin", decided.margins),
        *(float_column(f"p_{state}", p) for state, p in zip(policy.states, decided.posterior, strict=True)),
        *(_interval_columns(policy, table, decided) if intervals else ()),
        *([rule_column(policy, losses.permissions.rules & ~notes.rejected)] if losses.permissions else ()),
        notes.series(),
        *advice,
    ]
    for series in copied:
        if find(series.name, (each.name for each in added)):
            raise InputError("duplicate", "{source}: the decisions have a column {name!r} too. Rename yours.").format(
                source=table.source, name=series.name
            )
    return pl.DataFrame([*copied, *added])


def frame(policy: PolicyCore, whole: Stream, extras: Extras) -> pl.DataFrame:
    """Return the decisions for rows in memory. Where each has a large table of losses, take some at a time."""
    stream = whole.split(policy.rows_at_once) if policy.formulas else whole
    decide = partial(decide_block, policy, extras=extras, queue=_queue(policy, stream))
    first, *others = stream.blocks.map_reduce(lambda block: [decide(block)])
    return pl.concat([first, *others]) if others else first


def write(
    policy: PolicyCore, stream: Stream, extras: Extras, output: AnyPath | None, accepted: Sequence[str]
) -> BatchSummary:
    """Write the decisions a block at a time, and return their summary.

    A mismatch in any column but the `accepted` ones is refused before a file is put in place. What is printed cannot
    be taken back, so then it takes one more pass. So does a limit on review, to find which rows get its places.
    """
    blocks = stream.in_order(Message("Call decide, and write the frame that it gives."))
    if not is_atomic(output):
        check_stream(policy, stream, accepted)
    queue, totals = _queue(policy, stream), list[BatchTotals]()

    def frames() -> Iterator[pl.DataFrame]:
        """Yield each block's decisions, and add them to the running total, which is the only item of `totals`."""
        for block in blocks.each():
            decided = decide_block(policy, block, extras, queue)
            totals[:] = [reduce(add, [*totals, BatchTotals.of(policy, block.table, decided)])]
            yield decided
        check_sample(policy, totals[0].sample, stream.head.source, accepted)

    write_tables(frames(), output)
    return totals[0].summary(policy)


def summarise(policy: PolicyCore, stream: Stream) -> BatchSummary:
    """Return the summary of the decisions for these rows, and keep none of them."""
    return stream.blocks.map_reduce(partial(_block_totals, policy.core, _queue(policy, stream))).summary(policy)


def _block_totals(policy: PolicyCore, queue: ReviewQueue | None, block: Block) -> BatchTotals:
    return BatchTotals.of(policy, block.table, decide_block(policy, block, Extras(), queue))


def _queue(policy: PolicyCore, stream: Stream) -> ReviewQueue | None:
    """Return the batch's review queue, or None if there is no limit or only one block, which makes its own."""
    if policy.problem.capacity is None or stream.is_whole:
        return None
    if not isinstance(stream.blocks, LocalBlocks):
        return ReviewQueue(is_unordered=True)

    def requests(block: Block) -> ReviewRequests:
        return ReviewRequests.of(*decide_table(policy, block.table)[:2], batch_weights(policy, block.table))

    return ReviewQueue.of(stream.blocks.map(requests), policy.problem.capacity)


def _interval_columns(policy: PolicyCore, table: Table, decided: Decisions) -> list[pl.Series]:
    """Return the columns of the low and the high end of each state's interval."""
    names = [f"p_{state}_{end}" for state in policy.states for end in ("low", "high")]
    if taken := [name for name in names if name.removeprefix("p_") in policy.states]:
        raise InputError(
            "duplicate", "The column {name!r} would hold both a chance and an end of an interval. Rename that state."
        ).format(name=taken[0])
    ends = intervals_by_row(policy, Features.read(table, policy.columns), decided.posterior)
    return list(map(float_column, names, ends.reshape(len(names), -1)))


def _advice(
    policy: PolicyCore, table: Table, decided: Decisions, losses: LossTable, notes: RowNotes, reasons: int
) -> list[pl.Series]:
    """Return the columns of each row's next test and strongest reasons. They are null where it has no action."""
    accepted, tests = np.flatnonzero(~notes.rejected), policy.problem.tests
    test_codes, texts = np.full(len(table), -1), np.full((reasons, len(table)), None, object)
    failed = failed_tests(policy, table)
    cases = Cases.of(policy, table, Features.read(table, policy.columns), decided.posterior, losses, failed)
    size = min(max(FLOATS_AT_ONCE // math.prod(losses.shape), 1), _BLOCK_ROWS)
    for block in progress.steps("Explaining", threads.slices(len(accepted), size)):
        rows = accepted[block]
        _, features, posterior, part, *_ = some = cases.take(rows)
        best = next_tests(policy, policy.model, some)
        test_codes[rows] = np.where(best < 0, len(tests), best)
        if reasons:
            by_row = find_reasons(
                policy, partial(_texts, table.take(rows)), features, posterior, part, decided.actions[rows], reasons
            )
            for row, explanation in zip(rows, by_row, strict=True):
                for rank, reason in enumerate(explanation.reasons if explanation else ()):
                    texts[rank, row] = f"{reason.text} ({reason.log_odds:+.2f})"
    for index, (name, panel) in enumerate(zip(tests, panels(policy), strict=True)):
        is_repeat = (test_codes == index) & ~np.isnan(cases.features.cells[panel]).all(axis=0) & (not tests[name].once)
        notes.add(np.flatnonzero(is_repeat), f"the next test, {name}, is a repeat")
    columns = [pl.Series(f"reason_{rank}", each.tolist(), pl.String) for rank, each in enumerate(texts, 1)]
    return [enum_column("next_test", [*tests, STOP], test_codes), *columns] if tests else columns


def _texts(table: Table, name: str) -> list[str]:
    return table.texts(name).to_list()


def _copied_columns(policy: PolicyCore, block: Block, keep: Sequence[str]) -> list[pl.Series]:
    """Return the id column, or else the rows' numbers, and then the columns to keep."""
    table, name = block.table, policy.problem.id or block.table.id
    first = table.series(name) if name else pl.Series("row", np.arange(block.first + 1, block.first + len(table) + 1))
    return list({series.name: series for series in (first, *map(table.series, keep))}.values())
