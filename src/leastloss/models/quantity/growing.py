"""Boosting oblivious trees on what the curves leave, for as long as held-out rows gain by it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from leastloss.jit import threads
from leastloss.jit.simd import load, store
from leastloss.jit.threads import kernel
from leastloss.models.quantity.curves import FittedCurves
from leastloss.models.quantity.families import HUBER, LOG_SCALE, LOGISTIC, derivatives, row_losses
from leastloss.models.quantity.folds import FoldWeights
from leastloss.models.quantity.trees import MOST_BINS, Binner, Bytes, ObliviousTrees, set_digit
from leastloss.utils import Floats, Ints

_MOST_TREES = {HUBER: 300, LOG_SCALE: 60, LOGISTIC: 100}
_RATE = {HUBER: 0.15, LOG_SCALE: 0.15, LOGISTIC: 0.3}
_PENALTY = {HUBER: 8.0, LOG_SCALE: 30.0, LOGISTIC: 1.0}  # on a leaf's square, over the noise's variance
_DEPTH = 5
_TREES_AT_ONCE, _PATIENCE = 10, 2
_LEAST_GAIN, _LEAST_GAIN_PER_ROW = 2.0, 0.0003  # in nats: of all the trees, and of each batch
_SEARCHED_SHARE, _MOST_SEARCHED = 0.5, 30_000  # of the rows, to choose a tree's conditions on
_FEWEST_ROWS = 40
_CATEGORY_PRIOR = 5.0  # rows
_PAIR = (0, 0)


@dataclass(frozen=True, eq=False)
class BinnedFolds:
    """Some rows in the bins of each fit, and the conditions that a tree may ask."""

    binner: Binner
    """The bins of the first fit."""
    bins: tuple[Bytes, ...]
    """For each fit, the bin of each cell: (n_columns, n_rows)."""
    starts: Ints
    """The bounds of each column's bins, with all columns' end to end: (n_columns + 1,)."""
    candidates: Ints
    """The conditions, as in `ObliviousTrees`: (n_candidates, 3)."""

    @classmethod
    def of(cls, cells: Floats, categories: Sequence[int], targets: Floats, folds: FoldWeights) -> Self:
        """Return the bins of `cells`, (n_columns, n_rows). Each fit orders categories by its mean of `targets`."""
        most = int(np.clip(2 * np.sqrt(cells.shape[1]), 16, MOST_BINS - 1))
        columns = list(zip(cells, categories, strict=True))
        edges = tuple(np.empty(0) if count else _edges(x, most) for x, count in columns)
        codes = [np.where(x >= 0, x, count).astype(np.intp) if count else None for x, count in columns]
        binners = [
            Binner(edges, tuple(_category_bins(x, n, targets, weights) for x, n in zip(codes, categories, strict=True)))
            for weights in folds.fitted.T[: folds.count].copy()
        ]
        sizes = [min(count, MOST_BINS - 1) or len(each) + 1 for count, each in zip(categories, edges, strict=True)]
        candidates = [_conditions(j, sizes[j], count > 0, np.isnan(x).any()) for j, (x, count) in enumerate(columns)]
        bins = tuple(each.bins(cells) for each in binners)
        return cls(binners[0], bins, np.cumsum([0, *np.add(sizes, 1)]), np.vstack(candidates))

    def take(self, rows: Ints) -> Self:
        """Return only these rows."""
        return type(self)(self.binner, tuple(b.take(rows, axis=1) for b in self.bins), self.starts, self.candidates)


def _edges(cells: Floats, most: int) -> Floats:
    """Return the edges between at most so many bins of a column of numbers, (n_rows,), which hold like shares."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    before = np.arange(len(values) - 1)
    if len(values) > most:
        before = np.intersect1d(before, np.searchsorted(np.cumsum(counts) * most, np.arange(1, most) * counts.sum()))
    # Just off the middle of each gap, where a new value might fall exactly.
    return np.asarray(values[before] + 0.499 * (values[before + 1] - values[before]))


def _category_bins(codes: Ints | None, count: int, targets: Floats, weights: Floats) -> Ints:
    """Return each category's bin, by mean target; 0 if it has no rows. A blank's code is `count`."""
    if codes is None:
        return np.empty(0, np.int64)
    totals, sums = (np.bincount(codes, each, count + 1)[:count] for each in (weights, weights * targets))
    ranks = np.argsort(np.argsort((sums / (totals + _CATEGORY_PRIOR)).round(9), kind="stable"))
    return np.where(totals > 0, 1 + ranks * min(count, MOST_BINS - 1) // count, 0)


def _conditions(column: int, size: int, is_category: bool, has_blanks: bool) -> Ints:
    """Return the conditions on a column with bins from 1 to `size`: (n_conditions, 3).

    They are the bins up to each one, with a blank on either side; and each category alone.
    """
    highs = np.arange(1, size + 1)
    bounds = [(np.ones(size, int), highs), *[(np.zeros(size - 1, int), highs[:-1])] * bool(has_blanks)]
    lows, highs = np.hstack([*bounds, *[(highs[1:-1], highs[1:-1])] * is_category])
    return np.column_stack([np.full(len(lows), column), lows, highs])


class Boosted(NamedTuple):
    """Trees, and the scores of curves and trees together."""

    trees: ObliviousTrees
    """The trees of the first fit."""
    scores: Floats
    """The scores of each fit: (n_rows, WIDTH)."""


def boost(binned: BinnedFolds, folds: FoldWeights, family: int, targets: Floats, curves: FittedCurves) -> Boosted:
    """Return the trees that improve on these curves, which may be none. `targets` is (n_rows,).

    The folds grow in step and stop together, as a number of trees for each would flatter its held-out rows.
    """
    (rows, fits), noise, most = folds.held_out, curves.noise, _MOST_TREES[family]
    if len(rows) < _FEWEST_ROWS:
        return Boosted(ObliviousTrees.none(), curves.scores)
    scores, weights = curves.scores.T.copy(), folds.fitted.T.copy()
    held_targets, held_weights = targets[rows], folds.held[rows, fits]
    shape = folds.count, most
    conditions, values = np.zeros((*shape, _DEPTH, 3), np.int64), np.zeros((*shape, 1 << _DEPTH))
    shares, by_row = np.zeros(values.shape), [np.ascontiguousarray(each.T) for each in binned.bins[: folds.count]]
    settings = family, noise, _RATE[family], _PENALTY[family] / noise**2
    searched = min(_SEARCHED_SHARE, _MOST_SEARCHED / len(targets))

    def grow(fit: int, trees: slice) -> None:
        own = binned.bins[fit], by_row[fit], targets, weights[fit], scores[fit]
        grown = conditions[fit], values[fit], shares[fit]
        _grow(own, binned.starts, binned.candidates, settings, searched, trees.start, trees.stop, grown)

    def held_out_loss() -> float:
        return float(row_losses(family, noise, held_targets, scores[fits, rows]) @ held_weights)

    least, best, best_scores = held_out_loss() - _LEAST_GAIN, 0, scores.copy()
    for trees in threads.slices(most, _TREES_AT_ONCE):
        threads.run(lambda fit, trees=trees: grow(fit, trees), range(1, folds.count))  # type: ignore[misc]
        if (loss := held_out_loss()) < least - _LEAST_GAIN_PER_ROW * held_weights.sum():
            least, best, best_scores = loss, trees.stop, scores.copy()
        elif trees.stop - best >= _PATIENCE * _TREES_AT_ONCE:
            break
    grow(0, slice(0, best))
    best_scores[0] = scores[0]
    kept = ObliviousTrees(conditions[0, :best].copy(), values[0, :best].copy(), shares[0, :best].copy())
    return Boosted(kept, best_scores.T)


@kernel
def _grow(
    rows: tuple[Bytes, Bytes, Floats, Floats, Floats],
    starts: Ints,
    candidates: Ints,
    settings: tuple[int, float, float, float],
    searched: float,
    first: int,
    stop: int,
    trees: tuple[Ints, Floats, Floats],
) -> None:
    """Grow the trees from `first` to `stop` into the arrays of `trees`, and add them to the rows' scores.

    `rows` has the bins by column and by row, and then the targets, weights and scores, each (n_rows,). `settings` are
    the family, the noise, the learning rate and the penalty. A tree's conditions are chosen on the `searched` share of
    the rows, drawn by a hash, and its leaves are fitted on all.
    """
    (by_column, by_row, targets, weights, scores), (family, noise, rate, penalty) = rows, settings
    conditions, values, shares = trees
    count, depth = len(scores), conditions.shape[1]
    slopes, leaves = np.zeros((count, 2)), np.empty(count, np.uint8)
    drawn, fewer = np.empty(count, np.int64), np.empty(count, np.int64)
    nodes = 1 << (depth - 1)
    histogram, sums = np.empty((max(nodes // 2, 1), starts[-1] + 1, 2)), np.empty((nodes, 2, len(candidates) + 1))
    gains, totals = np.empty(len(candidates)), np.empty((2 * nodes, 3))
    for tree in range(first, stop):
        size = 0
        for i in range(count):
            gradient, curvature = derivatives(family, noise, targets[i], scores[i])
            slopes[i, 0], slopes[i, 1] = weights[i] * gradient, weights[i] * curvature
            mixed = ((i + 1) * 0x9E3779B1 + (tree + 1) * 0x85EBCA6B) & 0x7FFFFFFF
            drawn[size] = i
            size += (((mixed ^ (mixed >> 15)) * 0x2C1B3C6D & 0x7FFFFFFF) < searched * 2**31) & (weights[i] > 0)
        leaves[:] = 0
        _sum_candidates(by_row, slopes, leaves, drawn[:size], starts, candidates, histogram, sums[:1])
        for level in range(depth):
            best = _best_candidate(sums[: 1 << level], penalty, gains)
            for k in range(3):
                conditions[tree, level, k] = candidates[best, k]
            set_digit(by_column[candidates[best, 0]], candidates[best, 1], candidates[best, 2], level, leaves)
            if level + 1 < depth:
                half, side, chosen = 1 << level, 0, 0
                for i in drawn[:size]:
                    side += int(leaves[i]) >> level
                # Only the rows on the smaller side are summed, and the other side's sums follow by subtraction.
                side = int(2 * side < size)
                for i in drawn[:size]:
                    fewer[chosen] = i
                    chosen += leaves[i] >> level == side
                _sum_candidates(
                    by_row, slopes, leaves, fewer[:chosen], starts, candidates, histogram, sums[half:][:half]
                )
                _subtract(sums[:half].reshape(-1), sums[half : 2 * half].reshape(-1), side == 0)
        totals[:] = 0.0
        for i in range(count):
            totals[leaves[i], 0] += slopes[i, 0]
            totals[leaves[i], 1] += slopes[i, 1]
            totals[leaves[i], 2] += weights[i]
        weight = 1e-300
        for leaf in range(len(totals)):
            weight += totals[leaf, 2]
        for leaf in range(len(totals)):
            values[tree, leaf] = rate * totals[leaf, 0] / (totals[leaf, 1] + penalty)
            shares[tree, leaf] = totals[leaf, 2] / weight
        for i in range(count):
            scores[i] += values[tree, leaves[i]]


@kernel
def _sum_candidates(
    by_row: Bytes,
    slopes: Floats,
    leaves: Bytes,
    rows: Ints,
    starts: Ints,
    candidates: Ints,
    histogram: Floats,
    sums: Floats,
) -> None:
    """Fill `sums`, (n_nodes, 2, n_candidates + 1), with the gradients and curvatures of some `rows`.

    The sums are of those that meet each condition, and then of all. A row's node is the lowest digits of its leaf.
    """
    nodes, width = len(sums), histogram.shape[1]
    histogram.reshape(-1)[: 2 * nodes * width] = 0.0
    for i in rows:
        pair, first, bins = load(slopes, i, _PAIR), (np.int64(leaves[i]) & (nodes - 1)) * width + 1, by_row[i]
        for j in range(len(bins)):
            line = first + starts[j] + bins[j]
            store(histogram, line, load(histogram, line, _PAIR) + pair)
    for node in range(nodes):
        running = load(histogram, node * width, _PAIR)
        for line in range(node * width + 1, (node + 1) * width):
            running = running + load(histogram, line, _PAIR)
            store(histogram, line, running)
        own = histogram[node]
        for c in range(len(candidates)):
            start = starts[np.uint64(candidates[c, 0])]
            low, high = np.uint64(start + candidates[c, 1]), np.uint64(start + candidates[c, 2] + 1)
            sums[node, 0, c], sums[node, 1, c] = own[high, 0] - own[low, 0], own[high, 1] - own[low, 1]
        sums[node, 0, -1], sums[node, 1, -1] = own[starts[1], 0], own[starts[1], 1]


@kernel
def _subtract(parents: Floats, children: Floats, swaps: bool) -> None:
    """Turn the parents' sums into those of the siblings of these children. If it `swaps`, the two change places."""
    for k in range(len(parents)):
        child, sibling = children[k], parents[k] - children[k]
        parents[k], children[k] = (child, sibling) if swaps else (sibling, child)


@kernel
def _best_candidate(sums: Floats, penalty: float, gains: Floats) -> int:
    """Return the condition with the greatest Σ G² / (H + penalty) over both sides of all nodes.

    Of those that tie up to rounding, it is the first.
    """
    gains[:] = 0.0
    for node in range(len(sums)):
        gradients, curvatures = sums[node, 0], sums[node, 1]
        gradient, curvature = gradients[-1], curvatures[-1]
        for c in range(len(gains)):
            inside, outside = curvatures[c] + penalty, curvature - curvatures[c] + penalty
            gains[c] += (gradients[c] ** 2 * outside + (gradient - gradients[c]) ** 2 * inside) / (inside * outside)
    best, bar = 0, -1.0
    for c in range(len(gains)):
        if gains[c] > bar:
            best, bar = c, gains[c] * (1 + 1e-7)
    return best
