"""Which of the monitored rows are of one customer, within a period or across periods.

A stated group settles the matter. Otherwise each column that may be an id offers one way to join the rows, and their
cells offer another, as in fitting. The way that leaves the fewest effective cases is taken. A wrong one joins
strangers, who agree only by chance, and so it hardly lessens their number.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from leastloss.batch.sample import watched
from leastloss.datasets.clusters import joined_by_content
from leastloss.datasets.ids import FEWEST_IDS, MOST_ROWS_PER_ID, is_named_like_an_id
from leastloss.datasets.value_codes import dense, pattern_codes, value_codes
from leastloss.models.training_set import TrainingSet
from leastloss.monitoring.bins import MOST_BINS, ColumnBins
from leastloss.monitoring.dependence import Dependence, effective_cases
from leastloss.monitoring.sample import SampledRows
from leastloss.monitoring.totals import PeriodTotals
from leastloss.policy.core import PolicyBase
from leastloss.tables import Features, Table
from leastloss.utils import Flags, Ints, find

_MOST_IDS = 8
_CROWD = 5  # times the rows of a typical customer


class CustomerIds(NamedTuple):
    """The columns of the monitored rows that may name a customer."""

    names: tuple[str, ...]
    known: int
    """How many of the first are known to be ids. The others are guesses."""
    is_stated: bool
    """Whether the only one is the problem's group."""

    @classmethod
    def of(cls, policy: PolicyBase, dependence: Dependence | None, head: Table) -> Self:
        """Return a table's id columns: the problem's, the one that tied training's rows, and any named like an id."""
        if (group := policy.problem.group) and head.find(group):
            return cls((group,), 1, True)
        evidence = [column.name for column in watched(policy)]
        given = [name for name in (dependence and dependence.group, policy.problem.id) if name and head.find(name)]
        known = dict.fromkeys(name for name in given if not find(name, evidence))
        names = dict.fromkeys([*known, *given, *filter(is_named_like_an_id, head.names)])
        return cls(tuple(names)[:_MOST_IDS], len(known), False)


def with_customers(policy: PolicyBase, ids: CustomerIds, totals: Sequence[PeriodTotals]) -> list[PeriodTotals]:
    """Return the periods with the `clusters` of their sampled rows set."""
    samples = [each.sample for each in totals]
    if not len(rows := SampledRows.joined([each.rows for each in samples])):
        return list(totals)
    sizes, order = [len(each.rows) for each in samples], np.argsort(rows.lots)  # however the blocks were combined
    codes = np.empty(len(rows), np.int64)
    codes[order] = 1 + _customers(policy, ids, rows.take(order), np.repeat(np.arange(len(sizes)), sizes)[order])
    return [
        replace(each, sample=replace(each.sample, rows=replace(each.sample.rows, clusters=part)))
        for each, part in zip(totals, np.split(codes, np.cumsum(sizes)[:-1]), strict=True)
    ]


def _customers(policy: PolicyBase, ids: CustomerIds, rows: SampledRows, periods: Ints) -> Ints:
    """Return a code from 0 for each row's customer. It is (n_rows,), as are the codes of the `periods`."""
    hashes = [*rows.ids[: ids.known], *(_guessed(each, periods) for each in rows.ids[ids.known :])]
    ways = [replace(rows, clusters=each).cluster_codes for each in hashes]
    if ids.is_stated:
        return ways[0]
    states = rows.strata if policy.states else rows.strata + (rows.beliefs[0] > 0.5)
    ways = [_by_content(policy, rows, dense(states), periods), *(each for each in ways if each.max() + 1 < len(rows))]
    if len(ways) == 1:
        return ways[0]
    bins = [ColumnBins.of(column, np.inf)(cells) for column, cells in zip(watched(policy), rows.cells, strict=True)]
    lines, ones = np.array([np.minimum(states, MOST_BINS - 1), *bins]), np.ones(len(rows))
    return max(ways, key=lambda codes: (1 / effective_cases(lines, ones, ones, codes)).sum())


def _crowds(codes: Ints, periods: Ints, most: float) -> Flags:
    """Return whether each code has more than `most` rows in some period: (n_codes,). The arguments are (n_rows,)."""
    both = pattern_codes(np.array([codes, periods]))
    return np.asarray(np.bincount(codes, np.bincount(both)[both] > most) > 0)


def _guessed(hashes: Ints, periods: Ints) -> Ints:
    """Return the hashes of what may be an id, with 0 where a value is more like a branch's or a batch's."""
    is_crowd = _crowds(codes := dense(hashes), periods, MOST_ROWS_PER_ID)
    return np.where(is_crowd[codes] | (np.count_nonzero(~is_crowd) < FEWEST_IDS), 0, hashes)


def _by_content(policy: PolicyBase, rows: SampledRows, states: Ints, periods: Ints) -> Ints:
    """Return a code that rows share if they agree beyond chance. It is (n_rows,), as are the other codes."""
    kept = {j: column for j, column in enumerate(watched(policy)) if column.kind != "text"}
    # A table of counts has the same rows in every period, for new cases. And a text's cell does not hold its words.
    if len(kept) < 2 or (policy.weights_are_counts and rows.weights.max() > 1):
        return rows.cluster_codes
    features = Features(rows.cells[list(kept)])
    found = TrainingSet(tuple(kept.values()), features, states, int(states.max()) + 1, np.ones(len(rows)))
    values = value_codes(features)
    patterns = pattern_codes(values if len(kept) == len(rows.cells) else np.vstack([values, rows.cluster_codes]))
    codes = joined_by_content(found, rows.cluster_codes, values, patterns, is_thorough=False).alike
    # A broken feed may give many strangers one value. As one case, they would hide the fault.
    is_crowd = _crowds(codes, periods, max(MOST_ROWS_PER_ID, _CROWD * float(np.median(np.bincount(codes)))))
    return dense(np.where(is_crowd[codes], len(codes) + rows.cluster_codes, codes))
