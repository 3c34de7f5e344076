"""Rows that were made to balance the states: copies of a rare state's rows, or points between two of them (SMOTE).

They hold nothing new, put each held-out row's likeness among the training rows, and hide the real rates.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastloss.datasets.sampling import Dataset
from leastloss.datasets.value_codes import log_chances, pattern_codes, value_codes
from leastloss.jit import threads
from leastloss.tables import Column, Features, Table, row_hashes
from leastloss.utils import Floats, Ints, Message

_FEWEST_ROWS, _MOST_STATES = 30, 30
_PROBES, _NEIGHBOURS, _MOST_ROUNDS = 40, 32, 8
_FEWEST_REAL_ROWS = 10
_WITHIN_CHANCE = 100  # segments by chance for one row; a fit so loose tells only if another state lacks it
_CELLS_AT_ONCE = 4_000_000
_LEAST_INTERPOLATED, _LEAST_COPIED = 0.15, 1 / 3  # as shares of a state's rows


class _MadeRows(NamedTuple):
    """The rows of one state that oversampling made."""

    state: int
    rows: Ints
    """Those that are known. There may be none, where they only show in the mass."""
    are_all: bool
    """Whether it is unlikely that any were missed."""


class _Segments(NamedTuple):
    """For each of some points, the segment between two of its neighbours on which it lies."""

    chances: Floats
    """How many such segments chance would give it, or infinity if there is none: (n_points,)."""
    directions: Floats
    """The segment's unit vector: (n_points, n_columns)."""


def without_oversampled(dataset: Dataset, columns: Sequence[Column]) -> Dataset:
    """Return the dataset without the rows that oversampling made. If any may remain, it proves nothing."""
    sample = dataset.sample
    sizes = np.bincount(sample.truth)
    if np.ptp(sample.weights) > 0 or not 2 <= np.count_nonzero(sizes >= _FEWEST_ROWS) <= _MOST_STATES:
        return dataset
    by_state = {int(each): np.flatnonzero(sample.truth == each) for each in np.flatnonzero(sizes >= _FEWEST_ROWS)}
    numbers = [column.read(sample.table).values for column in columns if column.kind in ("number", "count")]
    made = [*_copies(dataset, columns, by_state)] or [*_interpolated(numbers, by_state, not dataset.is_sampled)]
    if not made:
        return dataset
    rows = np.concatenate([each.rows for each in made])
    states = [sample.states[each.state] for each in made]
    if dataset.is_sampled or not len(rows):
        return dataset.doubting(
            Message(
                "Many rows of {states:list} are copies or blends of others, as oversampling makes. "
                "Give the rows as they were before that.",
                states=states,
            )
        )
    real = sample.take(np.delete(np.arange(len(sample.truth)), rows))
    dataset = replace(dataset, sample=real, all_rows=real, row_count=len(real.truth), counts=real.counts)
    if not all(each.are_all for each in made):
        return dataset.doubting(
            Message(
                "At least {count:# row} of {states:list} are copies or blends of others, as oversampling makes. "
                "Those are left out, but rounding hides others, which distort the rates and flatter the figures. "
                "Give the rows as they were before that.",
                count=len(rows),
                states=states,
            )
        )
    return dataset.noting(
        Message(
            "{count:# row} of {states:list} are copies or blends of others, as oversampling makes, so they are left "
            "out. The rates are those of the remaining rows; state any others under [prior].",
            count=len(rows),
            states=states,
        )
    )


def _standing_out(shares: Sequence[float], by_state: Mapping[int, Ints], least: float) -> list[int]:
    """Return the states with a share of at least `least`, where one about as common has next to none.

    What comes of the columns themselves, such as few possible values, is seen in that other state too.
    """
    pairs = list(zip(shares, map(len, by_state.values()), strict=True))
    return [
        state
        for state, (share, size) in zip(by_state, pairs, strict=True)
        if share >= least and any(10 * other <= share and 2 * other_size >= size for other, other_size in pairs)
    ]


def _copies(dataset: Dataset, columns: Sequence[Column], by_state: Mapping[int, Ints]) -> Iterator[_MadeRows]:
    """Yield, for each state whose rows were drawn again at random, the rows that repeat an earlier one."""
    table = dataset.sample.table
    hashes = row_hashes.of_cells(table, columns)
    shares = [1 - len(np.unique(hashes[rows])) / len(rows) for rows in by_state.values()]
    for state in _standing_out(shares, by_state, _LEAST_COPIED):
        rows = by_state[state]
        codes = value_codes(Features.read(part := table.take(rows), [_with_categories(part, c) for c in columns]))
        _, firsts, sizes = np.unique(pattern_codes(codes), return_index=True, return_counts=True)
        has_text = any(column.kind == "text" for column in columns)
        log_chance = np.median(log_chances(codes[:, firsts], np.ones(len(firsts))))
        is_unlikely = has_text or log_chance + np.log(2 * len(firsts)) < 0
        # Random draws give Poisson counts. Rows that recur of themselves, as spam does, have a far longer tail.
        if is_unlikely and len(firsts) >= 10 and sizes.var() <= 2 * (sizes.mean() - 1):
            yield _MadeRows(state, np.delete(rows, firsts), True)


def _with_categories(table: Table, column: Column) -> Column:
    return replace(column, categories=table.categories(column.name).labels) if column.kind == "category" else column


def _interpolated(numbers: Sequence[Floats], by_state: Mapping[int, Ints], finds_all: bool) -> Iterator[_MadeRows]:
    """Yield, for each state of which many rows lie between two others, those rows if it `finds_all`."""
    numbers = [each for each in numbers if (np.abs(each) < 1e100).all()]
    if len(numbers) < 2:
        return

    def points(rows: Ints) -> Floats:
        return np.column_stack([each[rows] for each in numbers])

    def probed(rows: Ints) -> tuple[float, float]:
        """Return the share of some rows that lie on a segment beyond chance, and the share that do so loosely."""
        chances, directions = _segments(points(rows), np.random.default_rng(0).permutation(len(rows))[:_PROBES])
        fitting, directions = chances[chances < _WITHIN_CHANCE], directions[chances < _WITHIN_CHANCE]
        # Blends lie on segments that point every way. Real rows may lie on a line, as where two amounts are equal.
        is_blend = (np.abs(directions @ directions.T) > 0.9999).sum(axis=1) <= max(len(fitting) / 4, 2)
        return (is_blend & (fitting < 1)).sum() / len(chances), is_blend.sum() / len(chances)

    strictly, loosely = zip(*threads.run(probed, list(by_state.values())), strict=True)
    known = _standing_out(strictly, by_state, _LEAST_INTERPOLATED) if finds_all else []
    if not known:
        suspected = {*_standing_out(strictly, by_state, _LEAST_INTERPOLATED), *_standing_out(loosely, by_state, 0.4)}
        yield from (_MadeRows(state, np.empty(0, int), False) for state in sorted(suspected))
    for state in known:
        left, tolerances, narrowly = by_state[state], _tolerances(points(by_state[state])), 0
        # Once the nearest made rows are gone, the real ends of the other rows' segments come into view.
        for _ in range(_MOST_ROUNDS):
            chances = _segments(points(left), np.arange(len(left)), tolerances).chances
            left, narrowly = left[chances >= 1], narrowly + int(((chances < 1) & (chances > 0.01)).sum())
            if len(left) < _FEWEST_REAL_ROWS or not (chances < 1).any():
                break
        if len(left) >= _FEWEST_REAL_ROWS:
            # Where many are only just beyond chance, more fall just short of it.
            yield _MadeRows(state, np.setdiff1d(by_state[state], left), narrowly < len(left) / 10)


def _tolerances(points: Floats) -> Floats:
    """Return how far rounding may have moved each column's values, (n_columns,), in points of (n_rows, n_columns)."""
    some = points[:: -(-len(points) // 500)]
    tolerances = 2e-7 * np.abs(some).max(axis=0) + 1e-300  # single precision
    for unit in 10.0 ** np.arange(-6, 1):
        is_rounded = (np.abs(some / unit - np.round(some / unit)) < 1e-3).mean(axis=0) > 0.98
        tolerances = np.where(is_rounded & (np.ptp(some, axis=0) >= unit), np.maximum(tolerances, unit), tolerances)
    return np.asarray(tolerances)


def _segments(points: Floats, tried: Ints, tolerances: Floats | None = None) -> _Segments:
    """Return the segment on which each of the `tried` points lies, among `points` of (n_rows, n_columns).

    Neighbours are sought in raw and in standard units, as either may have been used.
    """
    from scipy.spatial import KDTree

    tolerances = _tolerances(points) if tolerances is None else tolerances
    units, count = np.maximum(points.std(axis=0), 10 * tolerances), min(_NEIGHBOURS, len(points) - 1)
    best = _Segments(np.full(len(tried), np.inf), np.zeros((len(tried), points.shape[1])))
    leaf_size = 64 if len(tried) > _PROBES else len(points)  # for a few probes, one pass costs less than a tree
    for scaled in (points, points / units):
        tree = KDTree(scaled, leaf_size, compact_nodes=False, balanced_tree=False)

        def test(part: slice, tree: KDTree = tree) -> _Segments:
            neighbours = np.asarray(tree.query(tree.data[tried[part]], count + 1, eps=0.5)[1])[:, 1:]
            return _on_a_segment((points[neighbours] - points[tried[part], None]) / units, tolerances / units)

        parts = threads.slices(len(tried), max(_CELLS_AT_ONCE // (count * (count + points.shape[1])), 1))
        chances, directions = map(np.concatenate, zip(*threads.run(test, parts), strict=True))
        is_better = chances < best.chances
        best.chances[is_better], best.directions[is_better] = chances[is_better], directions[is_better]
    return best


def _on_a_segment(offsets: Floats, tolerances: Floats) -> _Segments:
    """Return, for each point, the segment between its two most opposite neighbours.

    `offsets` lead from the points to their neighbours: (n_points, n_neighbours, n_columns).
    """
    points, count = np.arange(len(offsets)), offsets.shape[1]
    directions = offsets / np.maximum(np.linalg.norm(offsets, axis=2, keepdims=True), 1e-150)
    cosines = np.einsum("pic,pjc->pij", directions, directions).reshape(len(offsets), -1)
    best = cosines.argmin(axis=1)
    start, end = (offsets[points, each] for each in (best // count, best % count))
    # Each column allows a range of the share λ of the way from start to end. One λ must suit them all.
    span = np.where(np.abs(end - start) < 1e-150, 1e-150, end - start)
    centres, slack = -start / span, tolerances / np.abs(span)
    fits = (centres - slack).max(axis=1).clip(0) <= (centres + slack).min(axis=1).clip(max=1)
    # The narrowest range sets λ, and each other column agrees by chance as often as its range is wide.
    chance = np.sort(np.minimum(2 * slack, 1), axis=1)[:, 1:].prod(axis=1)
    chances = np.where(fits & (cosines.min(axis=1) < -0.5), chance * count**2 / 2, np.inf)
    return _Segments(chances, span / np.linalg.norm(span, axis=1, keepdims=True))
