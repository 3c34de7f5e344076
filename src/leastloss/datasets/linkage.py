"""Record linkage: finding rows of one case that no id joins, from their agreeing in more than chance can explain.

A pair's surprise is Σ over columns of -log(the share of rows that lie between its two values, or have its category).
Among strangers the greatest surprises tail off smoothly, however the columns are related. So where a gap parts a row's
few nearest rows from all the others, those are its twins. If a sample of rows has enough twins, they teach
Fellegi–Sunter weights for each column's degrees of agreement, and all rows are linked by those.
"""

from typing import NamedTuple

import numpy as np

from leastloss.jit import threads
from leastloss.jit.threads import kernel
from leastloss.utils import Flags, Floats, Ints

_FEWEST_ROWS, _MOST_COLUMNS = 60, 64
_FEWEST_PROBES, _MOST_PROBES = 64, 256
_CELLS_TO_PROBE, _CELLS_TO_LINK = 100_000_000, 2_000_000_000
_CELLS_TO_LINK_ROUGHLY = 100_000_000
_MORE_PROBES = 4  # times as many
_MOST_TWINS = 64
_LEAST_GAP = 3.5  # in units of the usual spacing; strangers reach it in about one row of twenty
_LEVELS = 10  # of agreement: equal, and then by the power of 2 in the share of rows between


class _Ranks(NamedTuple):
    """Where each cell stands in its column. The first two arrays are (n_columns, n_rows)."""

    below: Ints
    """The number of rows with a lesser value."""
    up_to: Ints
    """The number of rows with a lesser or equal value."""
    is_ordered: Flags
    """Whether a column's values can be near without being equal: (n_columns,)."""

    def levels(self, rows: Ints, others: Ints) -> Ints:
        """Return the level of agreement of some pairs of rows, from 0 for equal values: (n_columns, n_pairs)."""
        lows, highs = self.below[:, [rows, others]], self.up_to[:, [rows, others]]
        nearness = _nearness(self.below.shape[1])[highs.max(axis=1) - lows.min(axis=1)]
        return np.where(lows[:, 0] == lows[:, 1], 0, np.where(self.is_ordered[:, None], nearness, 1))


class _Probe(NamedTuple):
    """One row with a twin, and the nearest row that is no twin."""

    row: int
    twin: int
    stranger: int
    twin_count: int


class Links(NamedTuple):
    """The rows that seem to be of one case."""

    codes: Ints
    """A code that the rows of each case share: (n_rows,)."""
    are_certain: bool
    """Whether twins have more equal cells than chance allows, and are not merely very near each other."""
    share_states: bool
    """Whether twins have the same state far more often than strangers do."""


def linked_rows(codes: Ints, is_ordered: Flags, states: Ints, is_thorough: bool = True) -> Links | None:
    """Return the links among some rows, or None if they seem to be strangers.

    `codes` are the value codes of distinct rows, (n_columns, n_rows), and `is_ordered` is (n_columns,). Twins with
    equal cells mostly sort together, so unless it `is_thorough` the search for those is short, and may miss a few.
    """
    if len(codes) < 2 or len(states) < _FEWEST_ROWS:
        return None
    ranks = _ranks(codes, is_ordered)
    count = int(np.clip(_CELLS_TO_PROBE // ranks.below.size, _FEWEST_PROBES, _MOST_PROBES))
    return _links(ranks, states, count, is_thorough, may_probe_more=count < len(states))


def _links(ranks: _Ranks, states: Ints, count: int, is_thorough: bool, may_probe_more: bool) -> Links | None:
    """Return `linked_rows` from so many probes; or from more, where these point to twins but are too few to be sure."""
    chosen, costs = _evenly_by_state(states, count), -np.log(np.arange(len(states) + 1).clip(1) / len(states))
    probes = list(filter(None, threads.run(lambda row: _probe(ranks, costs, row), chosen.tolist())))
    if len(probes) < len(chosen) / 10:
        return None
    rows, twins, strangers, twin_counts = np.array(probes).T
    twin_differs, stranger_differs = states[rows] != states[twins], states[rows] != states[strangers]
    information = costs[ranks.up_to[:, rows] - ranks.below[:, rows]]
    in_common = (information * (ranks.levels(rows, twins) == 0)).sum(axis=0)
    # Among n² pairs of strangers, chance gives equal cells with up to log n² of information.
    are_certain = bool(np.median(in_common) > 2 * np.log(len(states)))
    # Rows may share a postcode's statistics and nothing else. Unless they share their states too, they may be parted.
    share_states = bool(twin_differs.sum() <= 0.6 * stranger_differs.sum())
    if not (share_states or are_certain):
        return None
    if not are_certain and not _passes_sign_test(stranger_differs & ~twin_differs, twin_differs & ~stranger_differs):
        is_promising = may_probe_more and stranger_differs.any()
        return _links(ranks, states, _MORE_PROBES * count, is_thorough, may_probe_more=False) if is_promising else None
    largest = 2 * int(np.quantile(twin_counts, 0.95) + 1)
    cells = _CELLS_TO_LINK if share_states and (is_thorough or not are_certain) else _CELLS_TO_LINK_ROUGHLY
    return Links(_link(ranks, rows, twins, strangers, largest, cells), are_certain, share_states)


def _ranks(codes: Ints, is_ordered: Flags) -> _Ranks:
    """Return the ranks of the cells. Of too many columns, a choice is made that does not depend on their order."""
    sizes = [np.bincount(column) for column in codes]
    ordered = np.argsort([(each.astype(float) ** 2).sum() for each in sizes], kind="stable")
    kept = ordered[np.unique(np.linspace(0, len(codes) - 1, _MOST_COLUMNS).round().astype(int))]
    up_to = np.array([np.cumsum(sizes[j])[codes[j]] for j in kept], np.int32)
    return _Ranks(up_to - np.array([sizes[j][codes[j]] for j in kept], np.int32), up_to, is_ordered[kept])


def _nearness(rows: int) -> Ints:
    """Return the level of agreement of two unequal values, by the number of rows from one to the other."""
    return np.asarray((1 - np.log2(np.arange(rows + 1).clip(1) / rows)).clip(max=_LEVELS - 1), np.int8)


def _evenly_by_state(states: Ints, count: int) -> Ints:
    """Return the indices of at most `count` rows, drawn by a fixed seed so that a rare state has its part."""
    draws = np.random.default_rng(0).random(len(states)) * np.bincount(states)[states]
    return np.argsort(draws)[:count]


def _probe(ranks: _Ranks, costs: Floats, row: int) -> _Probe | None:
    """Return a row's twin and nearest stranger, or None if no gap parts its nearest rows from the rest.

    In an exponential tail, k × the gap after the k-th greatest value has the same mean for every k (Rényi).
    """
    surprises = row_surprises(*ranks, costs, row)
    surprises[row] = -np.inf
    most = min(_MOST_TWINS, len(surprises) // 20)
    count = min(4 * most + 33, len(surprises) // 2)
    nearest = np.argpartition(-surprises, count)[:count]
    nearest = nearest[np.argsort(-surprises[nearest], kind="stable")]
    spacings, k = -np.diff(surprises[nearest]) * np.arange(1, count), np.arange(1, most + 1)
    sums, ends = np.cumsum(spacings), np.minimum(4 * k + 32, count - 1)
    usual = (sums[ends - 1] - sums[k - 1]) / (ends - k)
    gaps = np.where(usual > 1e-9, spacings[:most] / np.maximum(usual, 1e-9), 0) - 2 * np.log(k)
    twins = int(gaps.argmax()) + 1
    return _Probe(row, nearest[twins // 2], nearest[twins], twins) if gaps.max() > _LEAST_GAP else None


def _passes_sign_test(wins: Flags, losses: Flags) -> bool:
    """Return whether there are more wins than losses, by three standard errors. Both are (n_probes,)."""
    return bool(wins.sum() - losses.sum() > 3 * np.sqrt(wins.sum() + losses.sum()))


def _link(ranks: _Ranks, rows: Ints, twins: Ints, strangers: Ints, largest: int, cells: int) -> Ints:
    """Return a code for each row's case, of at most `largest` rows, by comparing about so many pairs of `cells`."""
    (n_columns, n_rows), rng = ranks.below.shape, np.random.default_rng(0)

    def log_shares(levels: Ints) -> Floats:
        counts = np.array([np.bincount(each, minlength=_LEVELS) for each in levels]) + 0.1
        return np.asarray(np.log(counts / counts.sum(axis=1, keepdims=True)))

    of_twins = log_shares(twin_levels := ranks.levels(rows, twins))
    weights = of_twins - log_shares(ranks.levels(*rng.integers(0, n_rows, (2, 20_000))))
    twin_scores, stranger_scores = (
        np.take_along_axis(weights, each, axis=1).sum(axis=0) for each in (twin_levels, ranks.levels(rows, strangers))
    )
    least = (np.median(stranger_scores) + np.quantile(twin_scores, 0.25)) / 2
    # Only rows that sort near each other can be compared in a large table, so the surest columns sort first.
    order = np.lexsort(ranks.below[np.argsort((np.exp(of_twins) * weights).sum(axis=1), kind="stable")])
    lows, highs = (np.ascontiguousarray(each[:, order]) for each in ranks[:2])
    window, nearness = max(cells // (n_rows * n_columns), largest), _nearness(n_rows)
    parts = threads.run(
        lambda part: best_matches(lows, highs, ranks.is_ordered, nearness, weights, part.start, part.stop, window),
        threads.slices(n_rows, 1024),
    )
    matches, scores = map(np.concatenate, zip(*parts, strict=True))
    linked = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= least)]
    return _joined(order[linked], order[matches[linked]], n_rows, largest)


def _joined(rows: Ints, others: Ints, n_rows: int, largest: int) -> Ints:
    """Return the sets that these links join in turn. A link that would make a set too large is passed over."""
    from scipy.cluster.hierarchy import DisjointSet

    sets = DisjointSet(range(n_rows))
    for row, other in zip(rows.tolist(), others.tolist(), strict=True):
        if sets.subset_size(row) + sets.subset_size(other) <= largest:
            sets.merge(row, other)
    return np.array([sets[row] for row in range(n_rows)])


@kernel
def row_surprises(below: Ints, up_to: Ints, is_ordered: Flags, costs: Floats, row: int) -> Floats:
    """Return the surprise of one row with each row: (n_rows,). `costs[k]` is -log(k / n_rows)."""
    surprises = np.zeros(below.shape[1])
    for j in range(len(below)):
        low, high = below[j, row], up_to[j, row]
        if is_ordered[j]:
            for i in range(len(surprises)):
                surprises[i] += costs[np.uint32(max(high, up_to[j, i]) - min(low, below[j, i]))]
        else:
            for i in range(len(surprises)):
                surprises[i] += costs[high - low] * (below[j, i] == low)
    return surprises


@kernel
def best_matches(
    below: Ints, up_to: Ints, is_ordered: Flags, nearness: Ints, weights: Floats, start: int, stop: int, window: int
) -> tuple[Ints, Floats]:
    """Return the best match of each row from `start` to `stop` among the `window` rows after it, and its score.

    `weights` is (n_columns, n_levels). A link to one later row each is enough to join all the rows of a case.
    """
    matches, best = np.zeros(stop - start, np.int64), np.full(stop - start, -np.inf)
    for row in range(start, min(stop, below.shape[1] - 1)):
        scores = np.zeros(min(window, below.shape[1] - 1 - row))
        for j in range(len(below)):
            low, high, lows, highs = below[j, row], up_to[j, row], below[j, row + 1 :], up_to[j, row + 1 :]
            for i in range(len(scores)):
                level = nearness[np.uint32(max(high, highs[i]) - min(low, lows[i]))] if is_ordered[j] else 1
                scores[i] += weights[j, np.uint8(0 if lows[i] == low else level)]
        matches[row - start], best[row - start] = row + 1 + scores.argmax(), scores.max()
    return matches, best
