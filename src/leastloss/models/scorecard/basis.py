"""The basis curves that a scorecard's tables are sums of, while it is being fitted.

Each coefficient has a normal prior. The penalty is therefore stated as how large a line, a step or a pair's
effect is expected to be. A column's first knots and curves depend on its cells alone, never on the states.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from leastloss.jit.simd import Lanes, aligned_zeros, lanes_for, load, store, widened
from leastloss.jit.threads import kernel
from leastloss.models.scorecard.binning import Bins
from leastloss.models.scorecard.kernels import COARSE, PADDING
from leastloss.models.scorecard.layout import Axis, Curves, TableLayout
from leastloss.utils import Floats, Ints

_KNOTS, _BINS = 32, 512
# Prior standard deviations before tuning, in log odds over √2: of a line over one standard deviation of
# the column, of all its steps from end to end, and of one category.
_LINE_SD, _WALK_SD, _LEVEL_SD = 0.175, 0.37, 0.25
_RARE, _ENOUGH_RARE, _RARE_SD = (1.5, 5.5), 5, 0.5  # rows in a category; such categories; the effect that they share

Csr = tuple[Ints, Ints, Floats]
"""The `indptr`, `indices` and `data` of a matrix of compressed sparse rows."""


class CurveKind(IntEnum):
    """The kinds of basis curve. Those of one kind in one table share a prior."""

    LINE = 0
    STEP = 1
    LEVEL = 2
    CUT = 3
    PAIR = 4
    CROSS = 5
    INTERCEPT = 6


class Term(NamedTuple):
    """One table, as `basis @ coefficients`."""

    basis: Floats
    """The last k curves: (n_table_entries, k). Each before those is 1 at the entry of its own index, and else 0."""
    kinds: Ints
    """Each curve's `CurveKind`: (n_curves,)."""
    prior_sds: Floats
    """The prior standard deviation of each curve's coefficients: (n_curves,)."""
    coefficients: Floats
    """The coefficients: (n_curves, n_scores)."""
    signs: Ints
    """The sign that each curve's coefficient must keep for the table to be monotone, or 0: (n_curves,)."""

    @classmethod
    def unfitted(cls, basis: Floats, kinds: Ints, prior_sds: Floats, scores: int, signs: Ints | int = 0) -> Self:
        return cls(basis, kinds, prior_sds, np.zeros((len(kinds), scores)), signs + np.zeros(len(kinds), np.int64))


def cosine_basis(steps: int) -> Floats:
    """Return the rotation from steps to cosines: (steps, steps). It keeps the prior, and cosines hardly overlap."""
    cosines = np.cos(np.outer(np.arange(steps) + 0.5, np.arange(steps)) * np.pi / max(steps, 1))
    return np.asarray(cosines / np.linalg.norm(cosines, axis=0))


@dataclass(frozen=True, eq=False)
class Basis:
    """All basis curves: the intercept, which is 1 all along the first table, and then the curves of each table."""

    layout: TableLayout
    blocks: tuple[Floats, ...]
    """Each table's `Term.basis`."""
    kinds: Ints
    owners: Ints
    """Each curve's table: (n_curves,)."""
    matrix: Any
    """The curves as compressed sparse rows: (n_curves, n_entries + PADDING)."""
    signs: Ints

    @classmethod
    def of(cls, layout: TableLayout, terms: Sequence[Term]) -> Self:
        first = layout.starts[1]
        values, entries, lengths = [np.ones(first)], [np.arange(first)], [np.array([0, first])]
        for start, term in zip(layout.starts, terms, strict=False):
            if singles := len(term.kinds) - term.basis.shape[1]:
                values.append(np.ones(singles))
                entries.append(np.arange(start, start + singles))
                lengths.append(np.ones(singles, int))
            curve, entry = np.nonzero(term.basis.T)
            values.append(term.basis[entry, curve])
            entries.append(start + entry)
            lengths.append(np.bincount(curve, minlength=term.basis.shape[1]))
        kinds = np.concatenate([[CurveKind.INTERCEPT], *(term.kinds for term in terms)])
        owners = np.append(0, np.repeat(np.arange(len(terms)), [len(term.kinds) for term in terms]))
        signs = np.concatenate([[0], *(term.signs for term in terms)])
        parts = np.concatenate(values), np.concatenate(entries), np.concatenate(lengths).cumsum()
        matrix = sparse.csr_array(parts, (len(kinds), layout.starts[-1] + PADDING))
        return cls(layout, tuple(term.basis for term in terms), kinds, owners, matrix, signs)

    def entries(self, coefficients: Floats) -> Floats:
        """Return all tables under `coefficients`, (n_curves, n_scores), as the kernels take them.

        The result is (n_entries + PADDING, width), with at least one lane to spare.
        """
        return _product(self._transposed, widened(coefficients, min_width=coefficients.shape[1] + 1))

    def gather(self, by_entry: Floats) -> Floats:
        """Return the transpose of `entries` applied to `by_entry`, (n_entries + PADDING, width): (n_curves, width)."""
        return _product(self.matrix, by_entry)

    def moments(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return each curve's mean and variance, both (n_curves,), given the share of the rows at each entry."""
        means = self.matrix @ shares
        return means, np.maximum(self._squared @ shares - means**2, 0)

    def curves(self, chosen: Ints) -> Curves:
        """Return the curves with these indices."""
        firsts, lengths = self.matrix.indptr[chosen], np.diff(self.matrix.indptr)[chosen]
        starts = np.append(0, np.cumsum(lengths, dtype=np.int64))
        items = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
        return Curves(self.owners[chosen], starts, self.matrix.indices[items].astype(np.int64), self.matrix.data[items])

    def squared_deviations(self, means: Floats, variances: Floats) -> Floats:
        """Return Σ over a table's curves of variance × (curve - mean)², at each entry: (n_entries, k).

        `means` is (n_curves,), and `variances` is (n_curves, k).
        """
        constants = np.zeros((len(self.blocks), variances.shape[1]))
        np.add.at(constants, self.owners, variances * means[:, None] ** 2)
        varying = self._squared.T @ variances - 2 * (self._transposed @ (variances * means[:, None]))
        return np.asarray(varying[:-PADDING] + np.repeat(constants, np.diff(self.layout.starts), axis=0)).clip(0)

    @cached_property
    def heights(self) -> Floats:
        """Each curve's greatest absolute value: (n_curves,)."""
        return np.asarray(abs(self.matrix).max(axis=1).toarray().ravel())

    @cached_property
    def _transposed(self) -> Any:
        return self.matrix.T.tocsr()

    @cached_property
    def _squared(self) -> Any:
        return sparse.csr_array((self.matrix.data**2, self.matrix.indices, self.matrix.indptr), self.matrix.shape)


def _product(matrix: Any, dense: Floats) -> Floats:
    """Return `matrix @ dense`, for a sparse matrix and a dense one that is as wide as a vector."""
    lanes = lanes_for(dense.shape[1])
    product = aligned_zeros(matrix.shape[0], len(lanes))
    _multiply((matrix.indptr, matrix.indices, matrix.data), dense, product, lanes)
    return product


@kernel
def _multiply(matrix: Csr, dense: Floats, product: Floats, lanes: Lanes) -> None:
    starts, indices, values = matrix
    for i in range(len(product)):
        total = load(product, i, lanes)
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            total = total + values[k] * load(dense, indices[k], lanes)
        store(product, i, total)


class ColumnBasis(NamedTuple):
    """A column's first axis and curves, and its bins."""

    axis: Axis
    term: Term
    bins: Bins


def column_basis(
    cells: Floats, weights: Floats, categories: int, scores: int, sign: int = 0, codes: tuple[float, ...] = ()
) -> ColumnBasis:
    """Return the basis of a column from its cells and weights, both (n_rows,). `categories` is 0 for numbers.

    `sign` is 1 or -1 if the one score must rise or fall along the numbers.
    """
    present = ~np.isnan(cells) & ~np.isin(cells, codes)
    if categories:
        return _category_basis(np.bincount(cells[present].astype(int), weights[present], categories), scores)
    values, ranks = np.unique(cells[present], return_inverse=True)
    if not len(values):
        return _number_basis(np.zeros(1), np.ones(1), scores, sign, codes)
    return _number_basis(values, np.bincount(ranks, weights[present]), scores, sign, codes)


def _category_basis(counts: Floats | Ints, scores: int) -> ColumnBasis:
    """Return a basis with a curve for each category and for missing. Pair tables join all but the commonest.

    Rare categories share further curves, which are 1 at the neutral entry too: a category that was seen once is what a
    new one will be.
    """
    size = len(counts)
    bars = [bar for bar in _RARE if np.count_nonzero((counts > 0) & (counts < bar)) >= _ENOUGH_RARE]
    shared, repeats = np.append(counts, [np.inf, 0])[:, None] < np.array(bars), [size + 1, len(bars)]
    kinds, prior_sds = np.repeat([CurveKind.LEVEL, CurveKind.CUT], repeats), np.repeat([_LEVEL_SD, _RARE_SD], repeats)
    coarse, codes = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), COARSE - 1), np.arange(size, dtype=float)
    axis = Axis(None, np.append(coarse, [COARSE, COARSE + 1]).astype(float))
    return ColumnBasis(axis, Term.unfitted(shared.astype(float), kinds, prior_sds, scores), Bins(codes, codes, False))


def _number_basis(
    values: Floats, weights: Floats | Ints, scores: int, sign: int, codes: tuple[float, ...]
) -> ColumnBasis:
    """Return the basis of a column with these distinct values and their weights, both (n_values,).

    The curves are a line in the value, one in the normal score of its rank, steps, each code, and missing. A line
    moves many knots for the price of one coefficient, so the penalty is light on lines and heavier on steps. Each curve
    has mean 0 over the rows, so that missing and the codes are shrunk towards the column's mean.
    """
    chosen, share = _quantile_indices(weights, _KNOTS), weights / weights.sum()
    size, levels = len(chosen), len(codes) + 1
    span = (values - values[0]) / (np.ptp(values) or 1)
    rank = (np.cumsum(weights) - weights / 2) / weights.sum()
    basis = np.zeros((size + levels + 1, size + levels + 1))
    basis[:size, 0] = _standardised(span, share)[chosen]
    basis[:size, 1] = _standardised(ndtri(np.clip(rank, 1e-12, 1 - 1e-12)), share)[chosen]
    basis[:size, 2:-levels] = np.tri(size, size - 1, -1) - (1 - (rank[chosen][1:] + rank[chosen][:-1]) / 2)
    if not sign:  # a monotone column's steps are bounded one by one
        basis[:, 2:-levels] = basis[:, 2:-levels] @ cosine_basis(size - 1)
    basis[size:-1, -levels:] = np.eye(levels)
    repeats = [2, size - 1, levels]
    kinds = np.repeat([CurveKind.LINE, CurveKind.STEP, CurveKind.LEVEL], repeats)
    prior_sds = np.repeat([_LINE_SD, _WALK_SD / np.sqrt(max(size - 1, 1)), _LEVEL_SD], repeats)
    coarse = (rank[chosen] - rank[0]) / (np.ptp(rank) or 1) * (COARSE - 1)
    edges = _quantile_indices(weights, _BINS)
    axis = Axis(values[chosen], np.append(coarse, [COARSE] * levels + [COARSE + 1]), codes)
    bins = Bins(values[edges], values[np.append(edges[1:], len(values)) - 1], True, codes)
    return ColumnBasis(axis, Term.unfitted(basis, kinds, prior_sds, scores, np.repeat([sign, sign, 0], repeats)), bins)


def _quantile_indices(weights: Floats | Ints, most: int) -> Ints:
    """Return the indices of at most `most` distinct values, with both ends among them.

    Half lie at quantiles of the rows, and half at quantiles of the distinct values.
    """
    if len(weights) <= most:
        return np.arange(len(weights))
    # The two sorts take turns, as they would otherwise coincide wherever values do not repeat.
    levels, running = np.linspace(0, 1, most - 1), np.cumsum(weights)
    by_rows = np.searchsorted(running, levels[1::2] * running[-1])
    return np.union1d(by_rows, np.rint(levels[::2] * (len(weights) - 1)).astype(int))


def _standardised(values: Floats, shares: Floats) -> Floats:
    centred = values - shares @ values
    return np.asarray(centred / (np.sqrt(shares @ centred**2) or 1))
