"""Parting held-out rows into subsets, such as segments, each with sums of its own that add across blocks."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Self, TypeVar

import numpy as np

from leastloss.evaluation.bootstrap import Bounds, WeightedSample
from leastloss.models.training_set import Clusters
from leastloss.utils import Ints
from leastloss.utils.blocks import add

Key = TypeVar("Key", bound=Hashable)
Sums = TypeVar("Sums")
_BUCKETS = 1024


class Keyed(dict[Key, Sums]):
    """Sums by a key, which add key by key."""

    def __add__(self, other: Self) -> Self:
        return type(self)(self | {key: add(self[key], sums) if key in self else sums for key, sums in other.items()})


def members(codes: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each code that occurs among the rows' codes, (n_rows,), with the indices of its rows."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)


def subsample(sample: WeightedSample, rows: Ints, is_block: bool) -> WeightedSample:
    """Return the sample of some rows, with few enough clusters that hundreds of subsets can each have their own.

    The clusters of a block are buckets that it shares with the other blocks, so they are only made coarser.
    """
    part = sample.take(rows, sample.weights[rows])
    codes, is_one_case = part.clusters
    if is_block:
        buckets = np.where(is_one_case[codes], codes % _BUCKETS, _BUCKETS)
        return replace(part, clusters=Clusters(buckets, np.arange(_BUCKETS + 1) < _BUCKETS))
    distinct, codes = np.unique(codes, return_inverse=True)
    return replace(part, clusters=Clusters(codes, is_one_case[distinct]))


def bounds_in(bounds: Bounds, rows: Ints | None) -> Bounds:
    """Return the bounds of some of the sample's rows; or of them all, for a subset that the sample missed."""
    least, most = (each if rows is None or each.shape[1] == 1 else each[:, rows] for each in bounds)
    return least, most
