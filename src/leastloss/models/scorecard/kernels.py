"""The scorecard's loops over rows.

A *position* places a cell on its table: 2.25 is a quarter of the way from entry 2 to entry 3. After a
column's knots or categories come two more entries, missing and then neutral. All tables lie end to
end in `entries`, one line of it per score, and `layout` has a line per table: where it starts, and
which one or two lines of positions index it. Indices are unsigned, which spares Numba's test for
negative ones.
"""

from typing import NamedTuple

import numpy as np

from leastloss.arrays import Flags, Floats, Ints
from leastloss.threads import kernel

COARSE = 6
"""Knots or categories along each side of a pair table."""
SIDE = COARSE + 2
PADDING = SIDE + 1
"""Spare entries after the last table: interpolation reads that far past it, at a share of 0."""

_NEXT, _BELOW, _DIAGONAL = np.uint64(1), np.uint64(SIDE), np.uint64(SIDE + 1)
_TILE = 512  # rows whose positions fit in the nearest cache


class Axes(NamedTuple):
    """How cells become positions. Column j owns `starts[j]` to `starts[j + 1]` of the flat arrays."""

    starts: Ints
    is_number: Flags
    knots: Floats
    coarse: Floats
    """Each entry's position along the side of a pair table."""
    paired: Ints
    """The columns whose coarse positions are wanted; their lines follow those of all columns."""


@kernel
def locate(axes: Axes, cells: Floats, start: int, positions: Floats) -> None:
    """The positions of as many rows as `positions` has room for, from `start` on."""
    columns, stop = len(cells), start + positions.shape[1]
    for j in range(columns):
        knots = axes.knots[axes.starts[j] : axes.starts[j + 1] - 2]
        if axes.is_number[j]:
            _locate_numbers(cells[j, start:stop], knots, positions[j])
        else:
            _locate_categories(cells[j, start:stop], len(knots), positions[j])
    for line, j in enumerate(axes.paired):
        positions[columns + line, :] = 0.0
        _add_column(axes.coarse[axes.starts[j] :], positions[j], positions[columns + line])


@kernel
def _locate_numbers(cells: Floats, knots: Floats, positions: Floats) -> None:
    """Linear between knots, flat beyond the ends.

    The binary search takes each step for all rows before the next, so no load waits for the one before.
    It steps by the sign bit of a difference: a comparison compiles to a branch, which is five times slower.
    """
    size = len(knots)
    below, left = np.zeros(len(cells), np.uint64), size - 1
    while left > 1:
        ahead, step = knots[left // 2 :], np.uint64(left // 2)
        for i in range(len(cells)):
            below[i] += step & np.uint64(np.float64(ahead[below[i]] - cells[i]).view(np.int64) >> 63)
        left -= left // 2
    for i in range(len(cells)):
        low, high = knots[below[i]], knots[below[i] + np.uint64(size > 1)]
        share = min(max((cells[i] - low) / (high - low), 0.0), 1.0) if size > 1 else 0.0
        positions[i] = size if np.isnan(cells[i]) else np.int64(below[i]) + share


@kernel
def _locate_categories(cells: Floats, size: int, positions: Floats) -> None:
    """A code is its own position; a negative one is an unseen category."""
    for i in range(len(cells)):
        positions[i] = size if np.isnan(cells[i]) else size + 1 if cells[i] < 0 else cells[i]


@kernel
def _split(position: float) -> tuple[np.uint64, float]:
    whole = np.int64(position)
    return np.uint64(whole), position - whole


@kernel
def _add_column(table: Floats, positions: Floats, sums: Floats) -> None:
    for i in range(len(positions)):
        at, share = _split(positions[i])
        sums[i] += table[at] + share * (table[at + _NEXT] - table[at])


@kernel
def _add_pair(table: Floats, down: Floats, across: Floats, sums: Floats) -> None:
    for i in range(len(down)):
        (line, s), (place, t) = _split(down[i]), _split(across[i])
        at = line * _BELOW + place
        upper = table[at] + t * (table[at + _NEXT] - table[at])
        lower = table[at + _BELOW] + t * (table[at + _DIAGONAL] - table[at + _BELOW])
        sums[i] += upper + s * (lower - upper)


@kernel
def _tally_column(table: Floats, positions: Floats, amounts: Floats) -> None:
    for i in range(len(positions)):
        at, share = _split(positions[i])
        part = share * amounts[i]
        table[at] += amounts[i] - part
        table[at + _NEXT] += part


@kernel
def _tally_pair(table: Floats, down: Floats, across: Floats, amounts: Floats) -> None:
    for i in range(len(down)):
        (line, s), (place, t) = _split(down[i]), _split(across[i])
        at = line * _BELOW + place
        lower = s * amounts[i]
        upper = amounts[i] - lower
        table[at] += upper - t * upper
        table[at + _NEXT] += t * upper
        table[at + _BELOW] += lower - t * lower
        table[at + _DIAGONAL] += t * lower


@kernel
def add_tables(entries: Floats, layout: Ints, positions: Floats, start: int, scores: Floats) -> None:
    """Add every table to `scores`, whose columns are the rows from `start` on."""
    stop = start + scores.shape[1]
    for t in range(len(layout)):
        offset, first, second = layout[t, 0], layout[t, 1], layout[t, 2]
        for k in range(len(scores)):
            if second < 0:
                _add_column(entries[k, offset:], positions[first, start:stop], scores[k])
            else:
                down, across = positions[first, start:stop], positions[second, start:stop]
                _add_pair(entries[k, offset:], down, across, scores[k])


@kernel
def tally_tables(entries: Floats, layout: Ints, positions: Floats, start: int, amounts: Floats) -> None:
    """The transpose of `add_tables`: share each row's amount among the entries that it reads."""
    stop = start + amounts.shape[1]
    for t in range(len(layout)):
        offset, first, second = layout[t, 0], layout[t, 1], layout[t, 2]
        for k in range(len(amounts)):
            if second < 0:
                _tally_column(entries[k, offset:], positions[first, start:stop], amounts[k])
            else:
                down, across = positions[first, start:stop], positions[second, start:stop]
                _tally_pair(entries[k, offset:], down, across, amounts[k])


@kernel
def evidence(axes: Axes, entries: Floats, layout: Ints, cells: Floats) -> Floats:
    """States by rows. `entries` holds log odds against the first state, whose own evidence is then 0."""
    rows = cells.shape[1]
    result = np.zeros((len(entries) + 1, rows))
    for start in range(0, rows, _TILE):
        size = min(_TILE, rows - start)
        positions, scores = np.empty((len(cells) + len(axes.paired), size)), np.zeros((len(entries), size))
        locate(axes, cells, start, positions)
        add_tables(entries, layout, positions, 0, scores)
        for k in range(len(scores)):
            for i in range(size):
                result[k + 1, start + i] = scores[k, i]
    return result


@kernel
def score_residuals(scores: Floats, contrasts: Floats, states: Ints, weights: Floats) -> float:
    """The weighted log loss. Each row's scores are replaced by its gradient, w (p - y) Q."""
    count, rank = contrasts.shape
    odds = np.empty(count)
    loss = 0.0
    for i in range(len(states)):
        top = -np.inf
        for s in range(count):
            logit = 0.0
            for k in range(rank):
                logit += contrasts[s, k] * scores[k, i]
            odds[s] = logit
            top = max(top, logit)
        behind, total = top - odds[states[i]], 0.0
        for s in range(count):
            odds[s] = np.exp(odds[s] - top)
            total += odds[s]
        loss += weights[i] * (behind + np.log(total))
        for k in range(rank):
            mean = 0.0
            for s in range(count):
                mean += odds[s] * contrasts[s, k]
            scores[k, i] = weights[i] * (mean / total - contrasts[states[i], k])
    return loss


@kernel
def log_loss(
    entries: Floats,
    intercept: Floats,
    layout: Ints,
    positions: Floats,
    start: int,
    contrasts: Floats,
    states: Ints,
    weights: Floats,
) -> tuple[float, Floats, Floats]:
    """For the rows from `start` on: the log loss, and its gradient in the entries and in the intercept."""
    loss, by_entry, by_intercept = 0.0, np.zeros(entries.shape), np.zeros(len(intercept))
    for first in range(0, len(states), _TILE):
        last = min(first + _TILE, len(states))
        scores = np.empty((len(intercept), last - first))
        for k in range(len(scores)):
            scores[k, :] = intercept[k]
        add_tables(entries, layout, positions, start + first, scores)
        loss += score_residuals(scores, contrasts, states[first:last], weights[first:last])
        tally_tables(by_entry, layout, positions, start + first, scores)
        for k in range(len(scores)):
            by_intercept[k] += scores[k].sum()
    return loss, by_entry, by_intercept


@kernel
def pair_gains(bins: Ints, residuals: Floats, curvature: Floats, ridge: float, first: int) -> Floats:
    """For each later column, the log marginal likelihood that a table with `first` would add.

    A cell with summed residual g and curvature h adds (g² / (h + ridge) - log(1 + h / ridge)) / 2.
    """
    gains = np.zeros(len(bins))
    for second in range(first + 1, len(bins)):
        sums = np.zeros((len(residuals) + 1, SIDE * SIDE))
        down, across = bins[first], bins[second]
        for k in range(len(sums)):
            amounts, table = residuals[k] if k < len(residuals) else curvature, sums[k]
            for i in range(len(amounts)):
                table[np.uint64(down[i] * SIDE + across[i])] += amounts[i]
        for cell in range(SIDE * SIDE):
            h = sums[-1, cell]
            for k in range(len(residuals)):
                gains[second] += (sums[k, cell] ** 2 / (h + ridge) - np.log1p(h / ridge)) / 2
    return gains


@kernel
def best_cuts(residuals: Floats, curvature: Floats, ridge: float, price: float) -> Ints:
    """The bins that start a new run, in the partition of bins into runs with most gain less `price` a cut.

    The arguments are running sums over the bins, from 0. A run gains g² / (2 (h + ridge)), and dynamic
    programming finds the best partition exactly.
    """
    size = len(curvature)
    best, start, gains = np.zeros(size), np.zeros(size, np.int64), np.empty(size)
    for stop in range(1, size):
        gains[:stop] = 0.0
        for k in range(len(residuals)):
            for i in range(stop):
                gains[i] += (residuals[k, stop] - residuals[k, i]) ** 2
        best[stop] = -np.inf
        for i in range(stop):
            total = best[i] + gains[i] / (2 * (curvature[stop] - curvature[i] + ridge)) - price
            if total > best[stop]:
                best[stop], start[stop] = total, i
    cuts, count, at = np.empty(size, np.int64), 0, start[size - 1]
    while at > 0:
        cuts[count], count, at = at, count + 1, start[at]
    return cuts[:count]
