"""The table of decisions for a batch: as a frame in memory, written to a file, or only summarised."""

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

import numpy as np
import polars as pl

from leastloss.batch.columns import EXPLAINING, enum_column, float_column, reason_columns, rule_column
from leastloss.batch.mismatch import check_sample, check_stream
from leastloss.batch.summary import BatchSummary, BatchTotals, BlockFacts, uses_of
from leastloss.explain.reasons import DecidedRows, check_count, reason_texts
from leastloss.io.stream import Block, Stream
from leastloss.io.write import AnyPath, is_atomic, write_tables
from leastloss.jit import threads
from leastloss.policy.constraints import BatchLimits, row_options
from leastloss.policy.core import PolicyBase, PolicyCore, batch_weights
from leastloss.policy.decide import Decisions, decide_table
from leastloss.policy.intervals import intervals_by_row
from leastloss.policy.losses import check_priced
from leastloss.policy.plans.cases import Cases, failed_tests, panels
from leastloss.policy.plans.next_test import next_tests
from leastloss.policy.score import ScoreScale, scores
from leastloss.problem.limits import FLOATS_AT_ONCE
from leastloss.problem.sections import STOP
from leastloss.tables import CountAndFirst, Features, RowNotes, Table
from leastloss.theory.constraints.options import RowOptions
from leastloss.theory.loss_table import LossTable
from leastloss.utils import InputError, LocalBlocks, Message, add, find, progress

if TYPE_CHECKING:
    from leastloss.policy.quantity.totals import NumberLimits

Limits: TypeAlias = "BatchLimits | NumberLimits | None"
"""How a batch is held to its totals and to review's capacity."""
_BLOCK_ROWS = 2048


class Extras(NamedTuple):
    """The columns that the user asks for, beyond those that every table of decisions has."""

    keep: Sequence[str] = ()
    reasons: int = 0
    intervals: bool = False
    score: ScoreScale | None = None


def decide_block(policy: PolicyBase, block: Block, extras: Extras, limits: Limits) -> tuple[pl.DataFrame, BlockFacts]:
    """Return a frame with the decision for each row of one block, after its id and the columns to keep.

    Without `limits`, the block is a batch of its own.
    """
    check_priced(policy)
    keep, reasons, intervals, _ = extras
    check_count(reasons)
    table, copied = block.table, _copied_columns(policy, block, keep)
    if policy.problem.has_numbers:
        from leastloss.batch.quantities import number_columns

        if intervals:
            policy.problem.check_has_no_numbers("--intervals")
        added, facts = number_columns(policy, block, limits, reasons)
    else:
        added, facts = _class_columns(cast(PolicyCore, policy), block, extras, cast(BatchLimits | None, limits))
    for series in copied:
        if find(series.name, (each.name for each in added)):
            raise InputError("duplicate", "{source}: the decisions have a column {name!r} too. Rename yours.").format(
                source=table.source, name=series.name
            )
    return pl.DataFrame([*copied, *added]), facts


def _class_columns(
    policy: PolicyCore, block: Block, extras: Extras, limits: BatchLimits | None
) -> tuple[list[pl.Series], BlockFacts]:
    """Return a block's columns from the action on, and its facts, for classes and named actions."""
    (_, reasons, intervals, score), table, sign = extras, block.table, policy.losses.sign
    decided, losses, notes = decide_table(policy, table)
    if policy.problem.capacity is not None or policy.problem.totals:
        options = _options(policy, block, decided, losses)
        limits = limits or BatchLimits.of(policy, LocalBlocks.of(options), table.source)
        losses = limits.apply(policy, decided, losses, options, notes)
    advice = _advice(policy, table, decided, losses, notes, reasons) if reasons or policy.problem.tests else ()
    expected = decided.expected_loss if sign > 0 else 0.0 - decided.expected_loss
    added = [
        enum_column("action", policy.actions, decided.actions),
        float_column("expected_loss" if sign > 0 else "expected_gain", expected),
        float_column("margin", decided.margins),
        *(float_column(f"p_{state}", p) for state, p in zip(policy.states, decided.posterior, strict=True)),
        *(_interval_columns(policy, table, decided) if intervals else ()),
        *([float_column("score", scores(policy, decided.posterior, score))] if score else ()),
        *([rule_column(policy, losses.permissions.rules & ~notes.rejected)] if losses.permissions else ()),
        notes.series(),
        *advice,
    ]
    undecided = CountAndFirst.of_rejected(table, notes)
    if not losses.constraints:
        return added, BlockFacts(np.zeros((0, 3)), undecided)
    weights = batch_weights(policy, table)
    uses = uses_of(losses, decided.actions, np.nan_to_num(decided.posterior) * weights, weights)
    return added, BlockFacts(uses, undecided)


def frame(policy: PolicyBase, whole: Stream, extras: Extras) -> pl.DataFrame:
    """Return the decisions for rows in memory. Where each has a large table of losses, take some at a time."""
    stream = whole.split(policy.rows_at_once) if policy.formulas else whole
    decide = partial(decide_block, policy, extras=extras, limits=batch_limits(policy, stream))
    first, *others = stream.blocks.map_reduce(lambda block: [decide(block)[0]])
    return pl.concat([first, *others]) if others else first


def write(
    policy: PolicyBase, stream: Stream, extras: Extras, output: AnyPath | None, accepted: Sequence[str]
) -> BatchSummary:
    """Write the decisions a block at a time, and return their summary.

    A mismatch in any column but the `accepted` ones is refused before a file is put in place. What is printed cannot
    be taken back, so then it takes one more pass. So does a total or a limit on review, to find which rows get a place.
    """
    blocks = stream.in_order(Message("Call decide, and write the frame that it gives."))
    if not is_atomic(output):
        check_stream(policy, stream, accepted)
    limits, totals = batch_limits(policy, stream), list[BatchTotals]()

    def frames() -> Iterator[pl.DataFrame]:
        """Yield each block's decisions, and add them to the running total, which is the only item of `totals`."""
        for block in blocks.each():
            decided, facts = decide_block(policy, block, extras, limits)
            totals[:] = [reduce(add, [*totals, BatchTotals.of(policy, block.table, decided, facts)])]
            yield decided
        check_sample(policy, totals[0].sample, stream.head.source, accepted)

    write_tables(frames(), output)
    return totals[0].summary(policy)


def summarise(policy: PolicyBase, stream: Stream) -> BatchSummary:
    """Return the summary of the decisions for these rows, and keep none of them."""
    return stream.blocks.map_reduce(partial(_block_totals, policy.core, batch_limits(policy, stream))).summary(policy)


def _block_totals(policy: PolicyBase, limits: Limits, block: Block) -> BatchTotals:
    return BatchTotals.of(policy, block.table, *decide_block(policy, block, Extras(), limits))


def batch_limits(policy: PolicyBase, stream: Stream) -> Limits:
    """Return how the batch is held to its limits, or None if it has none, or only one block, which finds its own.

    On a cluster that takes many passes, so there review alone keeps to its price.
    """
    if stream.is_whole or (policy.problem.capacity is None and not policy.problem.totals):
        return None
    if not policy.problem.totals and not isinstance(stream.blocks, LocalBlocks):
        return BatchLimits()
    if policy.problem.has_numbers:
        from leastloss.batch.quantities import number_limits

        return number_limits(policy, stream)
    core = cast(PolicyCore, policy.core)
    options = stream.blocks.map(lambda block: _options(core, block, *decide_table(core, block.table)[:2]))
    return BatchLimits.of(policy, options, stream.head.source)


def _options(policy: PolicyCore, block: Block, decided: Decisions, losses: LossTable) -> RowOptions:
    weights = batch_weights(policy, block.table)
    return row_options(policy, block.first, decided.posterior, decided.actions, losses, weights)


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
    test_codes, texts = np.full(len(table), -1), list[list[str]]()
    failed = failed_tests(policy, table)
    cases = Cases.of(policy, table, Features.read(table, policy.columns), decided.posterior, losses, failed)
    size = min(max(FLOATS_AT_ONCE // math.prod(losses.shape), 1), _BLOCK_ROWS)
    for block in progress.steps(EXPLAINING, threads.slices(len(accepted), size)):
        rows = accepted[block]
        some = cases.take(rows)
        best = next_tests(policy, policy.model, some)
        test_codes[rows] = np.where(best < 0, len(tests), best)
        if reasons:
            explained = DecidedRows(some.table, some.features, some.posterior, some.losses, decided.actions[rows])
            texts += reason_texts(policy, explained, reasons)
    for index, (name, panel) in enumerate(zip(tests, panels(policy), strict=True)):
        is_repeat = (test_codes == index) & ~np.isnan(cases.features.cells[panel]).all(axis=0) & (not tests[name].once)
        notes.add(np.flatnonzero(is_repeat), f"the next test, {name}, is a repeat")
    columns = reason_columns(texts, ~notes.rejected, reasons)
    return [enum_column("next_test", [*tests, STOP], test_codes), *columns] if tests else columns


def _copied_columns(policy: PolicyBase, block: Block, keep: Sequence[str]) -> list[pl.Series]:
    """Return the id column, or else the rows' numbers, and then the columns to keep."""
    table, name = block.table, policy.problem.id or block.table.id
    first = table.series(name) if name else pl.Series("row", np.arange(block.first + 1, block.first + len(table) + 1))
    return list({series.name: series for series in (first, *map(table.series, keep))}.values())
