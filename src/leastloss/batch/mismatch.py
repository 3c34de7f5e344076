"""Refusing a batch in which a column is on another scale, or has vanished.

A batch may be filtered in any way, so neither is told from its distribution alone. It takes values that training
never had, or the loss of nearly all of those that it had.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from leastloss.batch.sample import BatchSample, watched
from leastloss.io.stream import Block, Stream
from leastloss.policy.core import PolicyBase
from leastloss.problem import entries
from leastloss.tables import UNSEEN, Column, Scale, as_written, training_range
from leastloss.tables.cells import MISSING_WORDS
from leastloss.utils import Floats, InputError, Message, key

_FALSE_ALARMS = 1e-4
"""The chance that is allowed of refusing an honest batch, which is shared among its columns."""
_FEWEST_FAR, _MANY = 3, 10  # rows; a lone far value is an outlier, and gets a note
_NEARLY_ALL, _OUTSIDE_SHARE, _FAR_SHARE = 0.8, 0.2, 0.1
_FURTHER = 3.0  # times the bounds of the scale, for a mismatch in only some of the rows
_MOST_ZEROS = 1  # of the quantiles of a column in which 0 is rare
_MORE_ZEROS = 3.0  # of surprise
_LEFT_SHARE = 0.03
_FEWEST_FOR_A_SHAPE, _FEWEST_FOR_A_TAIL = 20, 100
_TAIL_OF_A_FILTER = math.log(1.4)  # a flat density puts the 99th percentile 1.32 times above the 75th


def check_stream(policy: PolicyBase, stream: Stream, accepted: Sequence[str]) -> None:
    """Refuse rows that have a mismatch in any column but the `accepted` ones. It takes one pass."""
    if watched(policy) or accepted:
        check_sample(policy, stream.blocks.map_reduce(partial(_sample, policy.core)), stream.head.source, accepted)


def check_sample(policy: PolicyBase, sample: BatchSample, source: str, accepted: Sequence[str]) -> None:
    """Refuse a batch that has a mismatch in any column but the `accepted` ones."""
    names = [column.name for column in (*policy.columns, *policy.formula_columns)]
    allowed = {entries.choice(name, names, "--accept-shift", Message("a column of the policy")) for name in accepted}
    if found := {name: how for name, how in mismatches(policy, sample) if name not in allowed}:
        (name, how), *others = found.items()
        more = Message(" The same goes for {names:list}.", names=[other for other, _ in others]) if others else ""
        raise InputError(
            "shifted",
            "{source}: column {name!r} {how}.{more} Correct it; or, if these rows are right, "
            "add --accept-shift {name!r}.",
        ).format(source=source, name=name, how=how, more=more)


def mismatches(policy: PolicyBase, sample: BatchSample) -> Iterator[tuple[str, Message]]:
    """Yield the name of each column that is on another scale or has vanished, and a phrase that says how."""
    columns = watched(policy)
    is_counted = sample.weights > 0
    needed = math.log(max(len(columns), 1) / _FALSE_ALARMS)
    for column, cells, is_respelled in zip(columns, sample.cells, sample.is_respelled, strict=True):
        cells = cells if is_counted.all() else cells[is_counted]
        if not is_respelled and _is_plainly_alike(column, cells):
            continue
        how = _vanished(column, cells, needed)
        if not how and (scale := Scale.of(column)):
            values = cells[np.isfinite(cells) & ~column.is_code(cells)]
            trained = policy.counts.sum() * (1 - column.blank_share - sum(column.code_shares))
            values = values[np.abs(values) != scale.code] if scale.code else values
            if _is_rescaled(scale, values, trained, 0 if is_respelled else needed, policy.problem.weight is not None):
                how = _other_scale(policy, column, values)
        if how:
            yield column.name, how


def _sample(policy: PolicyBase, block: Block) -> BatchSample:
    return BatchSample.of(policy, block.table)


def _is_plainly_alike(column: Column, cells: Floats) -> bool:
    """Return whether cells, (n_rows,), have no blank and lie much as training's numbers did. That spares the tests."""
    if len(quantiles := column.quantiles) < _FEWEST_FOR_A_SHAPE or not len(cells) or np.isnan(cells).any():
        return False
    last = len(quantiles) - 1
    gaps = (
        np.count_nonzero(cells < quantiles[at]) / len(cells) - at / last
        for at in (0, last // 4, last - last // 4, last)
    )
    return all(abs(gap) < _FAR_SHARE / 3 for gap in gaps)


def _surprise(count: int, rows: int, chance: float) -> float:
    """Return Chernoff's bound on -log P(at least `count` of the rows), where each has this chance."""
    if count <= rows * chance:
        return 0.0
    chance, others = max(chance, 1e-12), rows - count
    return count * math.log(count / rows / chance) + (others and others * math.log(others / rows / (1 - chance)))


def _is_rescaled(scale: Scale, values: Floats, trained: float, needed: float, is_weighted: bool) -> bool:
    """Return whether values, (n_rows,), are on another scale than so many `trained` values had.

    `needed` is the surprise that it takes. It is 0 if they are written in another way, and then one row may do.
    """
    sizes, trained = np.abs(values[values != 0]), trained * scale.share
    # A filter for the least values gathers zeros and small numbers. A new unit leaves the zeros as they were.
    has_more_zeros = _surprise(len(values) - len(sizes), len(values), 1.01 - scale.share) > _MORE_ZEROS
    if (has_more_zeros or is_weighted) and not scale.least and not (sizes > scale.high).any():
        return False
    # A new value lies beyond all of n others with a chance of 1 / (n + 1), whatever their distribution.
    chances = 1 / (trained + 1) if scale.least else 0.2 / len(scale.sizes), 1 / (trained + 1)
    for out, far_out, chance in zip(scale.implausible(sizes), scale.implausible(sizes, _FURTHER), chances, strict=True):
        count, far = int(out.sum()), int(far_out.sum())
        is_most = count >= (_FEWEST_FAR if needed else 1) and (
            count >= _NEARLY_ALL * len(sizes) or 2 * far >= len(values)
        )
        if (is_most or far >= max(_MANY, _FAR_SHARE * len(values))) and _surprise(count, len(sizes), chance) >= needed:
            return True
    return min(len(sizes), len(scale.sizes), trained) >= _FEWEST_FOR_A_SHAPE and _is_moved_whole(
        scale, sizes, is_weighted
    )


def _is_moved_whole(scale: Scale, sizes: Floats, is_weighted: bool) -> bool:
    """Return whether magnitudes, (n_rows,), spread as training's did, but about a far other median.

    That finds a new unit in a column of so wide a range that the two overlap. A filter would change the spread, and
    one for small values would cut off the upper tail. If training `is_weighted`, its rows may spread otherwise.
    """
    is_outside = np.mean((sizes < scale.least) | (sizes > scale.sizes[-1])) >= _OUTSIDE_SHARE
    below, above = (np.mean(sizes < scale.sizes[3]), np.mean(sizes > scale.sizes[-2])) if not is_weighted else (0, 0)
    if not is_outside and max(below, above) < 0.5:
        return False
    now, before = (np.log(np.quantile(each, (0.25, 0.5, 0.75, 0.99))) for each in (sizes, scale.sizes))
    (spread, tail), (old_spread, old_tail) = ((each[2] - each[0], each[3] - each[2]) for each in (now, before))
    has_its_tail = below >= 0.5 and len(sizes) >= _FEWEST_FOR_A_TAIL and tail > max(0.7 * old_tail, _TAIL_OF_A_FILTER)
    least = 7 if is_outside or has_its_tail else 50
    return bool(
        0.6 * old_spread < spread < old_spread / 0.6 and math.log(least) < abs(now[1] - before[1]) < math.log(1e10)
    )


def _other_scale(policy: PolicyBase, column: Column, values: Floats) -> Message:
    notation = policy.notation(column.name)
    return Message(
        "is on another scale: it is read as {least} to {most}, but {expected}",
        least=as_written(values.min(), column, notation),
        most=as_written(values.max(), column, notation),
        expected=training_range(column, notation),
    )


def _vanished(column: Column, cells: Floats, needed: float) -> Message | None:
    """Return a phrase for cells, (n_rows,), in which blanks have taken the place of values or the reverse, or None."""
    rows, blanks, before = len(cells), int(np.isnan(cells).sum()), column.blank_share
    if rows < _MANY or column.is_tested:
        return None
    shares = Message("{now:.0%} of it is blank, against {before:.0%} in training", now=blanks / rows, before=before)

    quantiles, zeros = column.quantiles, int((cells == 0).sum())
    if (
        column.kind == "number"
        and quantiles.count(0) <= _MOST_ZEROS
        and 0 not in column.codes
        and len(set(quantiles)) > 2 * _MANY
        # A 0 between the quartiles stands for a typical case, as a blank would, so it is only drift.
        and not 0.25 < np.mean(np.less(quantiles, 0)) < 0.75
        and zeros >= max(_MANY, (1 - _LEFT_SHARE) * (rows - blanks))
    ):
        return Message("has vanished: {share:.0%} of it is 0, which it seldom was in training", share=zeros / rows)

    def is_gone(count: int, share: float) -> bool:
        return not count and _surprise(rows, rows, 1 - share) >= needed

    if _surprise(blanks, rows, before) < needed:
        if (
            column.blank_is_evidence
            and column.categories
            and is_gone(blanks, before)
            and np.mean(cells == UNSEEN) > before / 2
        ):
            return Message("has a new category in place of its blanks, as None or NA would be: {shares}", shares=shares)
        return None
    if column.blank_is_evidence and rows - blanks <= _LEFT_SHARE * (1 - before) * rows:
        return Message("has vanished: {shares}, where a blank is evidence", shares=shares)
    for code, (label, share) in enumerate(zip(column.categories, column.shares, strict=True)):
        if (
            key(label) in MISSING_WORDS
            and blanks / rows - before > share / 2
            and is_gone(int((cells == code).sum()), share)
        ):
            return Message(
                "has lost its category {label!r} to blanks, as in pandas without keep_default_na=False: {shares}",
                label=label,
                shares=shares,
            )
    return None
