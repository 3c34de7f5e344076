"""How much less some rows tell than their number suggests, as they have weights or repeat a customer.

That factor is a design effect: the variance of a share, over what it would be in as many independent cases.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leastloss.batch.sample import cells_of, watched
from leastloss.datasets.ids import group_codes
from leastloss.datasets.sampling import Dataset
from leastloss.datasets.value_codes import dense, pattern_codes
from leastloss.models.training_set import Clusters
from leastloss.monitoring.bins import MOST_BINS, ColumnBins
from leastloss.policy.core import PolicyBase
from leastloss.utils import Floats, Ints

_COMMON = 0.03  # of the weight
_FEW_REPEATS = 0.05  # of the rows


@dataclass(frozen=True)
class Dependence:
    """The design effects of a policy's training rows."""

    group: str | None
    """The column that tied rows together, whether the problem names it or fitting found it."""
    of_state: float
    of_columns: dict[str, float]

    @classmethod
    def of(cls, policy: PolicyBase, dataset: Dataset, alike: Clusters | None) -> Self | None:
        """Return how dependent a policy's training rows are, or None if each unit of weight is a case of its own.

        `alike` are the clusters of the dataset's sample, if they have been looked for.
        """
        sample, columns = dataset.sample, watched(policy)
        weights, rows = sample.weights * dataset.expansion[sample.truth], np.arange(len(sample.truth))
        clusters = alike.codes if alike else rows if sample.group is None else group_codes(sample.table, sample.group)
        is_joined = sample.group is not None or clusters.max() + 1 < (1 - _FEW_REPEATS) * len(rows)
        if not is_joined and dataset.weights_are_counts:
            return None
        cells, total = cells_of(policy, sample.table, rows)[0], dataset.counts.sum()
        bins = [ColumnBins.of(column, total)(each) for column, each in zip(columns, cells, strict=True)]
        states = np.argsort(np.argsort(-dataset.counts, kind="stable")).clip(0, MOST_BINS - 1)[sample.truth]
        is_one_case = alike.is_one_case[clusters] if alike else True
        squares = weights * np.where(is_one_case, weights, dataset.expansion[sample.truth])
        cases = effective_cases(np.array([states, *bins]), weights, squares, clusters)
        cases[1:] /= [_heaviest(each, weights) for each in bins]
        # A sample has fewer rows of each group than all the rows have. So this errs on the side of fewer alarms.
        cases *= 1 if is_joined else dataset.row_count / len(rows)
        of_state, *others = (float(f"{each:.4g}") for each in np.maximum(total / cases, 1))
        ids = (c.name for c, each in zip(columns, cells, strict=True) if is_joined and _tells_apart(each, clusters))
        group = sample.group or next(ids, None)
        return cls(group, of_state, {column.name: each for column, each in zip(columns, others, strict=True)})

    def is_valid(self) -> bool:
        """Return whether values read from a file could be design effects."""
        return all(1 <= each < np.inf for each in (self.of_state, *self.of_columns.values()))


def _tells_apart(cells: Floats, clusters: Ints) -> bool:
    """Return whether a column's cells part the rows much as the clusters do. Both arrays are (n_rows,)."""
    codes = dense(cells)
    pairs = pattern_codes(np.array([codes, clusters])).max()
    return bool(min(codes.max(), clusters.max()) >= (1 - _FEW_REPEATS) * pairs)


def _heaviest(bins: Ints, weights: Floats) -> float:
    """Return the typical weight in a column's heaviest bin, over that in all rows. Both arrays are (n_rows,)."""
    totals, squares = (np.bincount(bins, each) for each in (weights, weights**2))
    is_common = totals >= _COMMON * totals.sum()
    return float(max((squares[is_common] / totals[is_common]).max() * totals.sum() / squares.sum(), 1))


def effective_cases(bins: Ints, weights: Floats, squares: Floats, clusters: Ints) -> Floats:
    """Return how many independent cases would give each column's shares as precisely: (n_columns,).

    `bins` is (n_columns, n_rows), and the others are (n_rows,). `squares` is what each row adds to the variance of a
    total, and `clusters` are codes from 0. It is Kish's number, less what rows of one cluster agree beyond chance.
    """
    total, by_cluster = weights.sum(), np.bincount(clusters, weights)
    variances = np.full(len(bins), squares.sum())
    for j, line in enumerate(bins if len(by_cluster) < len(clusters) else ()):
        shares = np.bincount(line, weights) / total
        alike = shares @ shares
        by_both = np.bincount(np.unique(clusters * MOST_BINS + line, return_inverse=True)[1], weights)
        # Σ over clusters and bins of (weight in both - the cluster's weight × the bin's share)², and the same of rows.
        joined = (
            by_both @ by_both - 2 * (weights * by_cluster[clusters]) @ shares[line] + by_cluster @ by_cluster * alike
        )
        apart = weights**2 @ (1 - 2 * shares[line] + alike)
        variances[j] += max(joined - apart, 0) / max(1 - alike, 1e-9)
    return np.asarray(total**2 / variances)


def cluster_effect(terms: Floats, weights: Floats, squares: Floats, clusters: Ints) -> Floats:
    """Return the factor by which clusters raise the variance of the weighted sum of each line of terms: (n_lines,).

    `terms` is (n_lines, n_rows), and the rest are as for `effective_cases`.
    """
    if clusters.max(initial=-1) + 1 == len(clusters):
        return np.ones(len(terms))
    centred = terms - (terms @ weights / weights.sum())[:, None]
    joined = np.array([np.square(np.bincount(clusters, weights * line)).sum() for line in centred])
    return np.asarray(1 + np.maximum(joined - centred**2 @ weights**2, 0) / (centred**2 @ squares + 1e-300))
