"""A bounded sample of a period's rows, on which its alarms are tested. Every state that is known has a fair part.

Each row draws a lot, and those with the least are kept. So the samples of blocks add up to the sample of them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from leastloss.jit import threads
from leastloss.policy.core import NumberCore, PolicyBase, PolicyCore
from leastloss.tables import Features
from leastloss.theory.bayes_rule import posteriors
from leastloss.theory.uncertainty import mean_of_others
from leastloss.utils import Flags, Floats, Ints

_TERM_CELLS = 2_000_000
_DECILES_APART = 2.563  # standard deviations from the first decile of a normal to the ninth


@dataclass(frozen=True, eq=False)
class RowArrays:
    """Rows as the tests read them. Each array is (n_rows,), unless its shape is given."""

    lots: Ints
    weights: Floats
    clusters: Ints
    """A number that rows of one customer share, and 0 for a row that is on its own."""
    terms: Floats
    """See `column_terms`. They are 0 in a row with no outcome: (n_columns, n_rows)."""

    def __len__(self) -> int:
        return len(self.lots)

    def take(self, rows: Ints | Flags) -> Self:
        """Return some of the rows."""
        return type(self)(*(getattr(self, each.name)[..., rows] for each in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return several sets of rows as one."""
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts], -1) for each in fields(cls)))

    @cached_property
    def cluster_codes(self) -> Ints:
        """The clusters, numbered from 0."""
        if not self.clusters.any():
            return np.arange(len(self))
        return np.unique(np.where(self.clusters == 0, self.lots, self.clusters), return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class SampledRows(RowArrays):
    """Rows of a period, whether or not they have an outcome."""

    strata: Ints
    """0 for a row with no outcome; else 1 for a number, or 1 more than the index of its class."""
    groups: Ints
    """The row's action, as `OutcomeTotals` counts them."""
    ids: Ints
    """The hash of the row's cell in each column that may name its customer, or 0: (n_ids, n_rows)."""
    cells: Floats
    """As in a `BatchSample`: (n_watched, n_rows)."""
    beliefs: Floats
    """The posterior, (n_states, n_rows); or for a number `DecidedCases.ranks`."""
    surprises: Floats
    """The real loss less the expected one, or NaN."""
    expansions: Floats
    """How many of the period's rows each stands for. `PeriodSample.finished` sets them."""

    @property
    def cases(self) -> Floats:
        """The weight of the period's rows that each stands for."""
        return self.weights * self.expansions

    def squares(self, are_counts: bool) -> Floats:
        """Return what each row adds to the variance of a total over `cases`: as a case, and by being sampled."""
        return self.cases * ((1 if are_counts else self.weights) + self.weights * (self.expansions - 1))


@dataclass(frozen=True, eq=False)
class PeriodSample:
    """The sampled rows of one period in one or more blocks; combine with `+`."""

    rows: SampledRows
    sizes: Ints
    """The number of all rows in each stratum: (n_strata,)."""
    most: Ints
    """The most rows to keep of each: (n_strata,)."""

    def __add__(self, other: Self) -> Self:
        both = type(self)(SampledRows.joined([self.rows, other.rows]), self.sizes + other.sizes, self.most)
        return both.within(np.minimum(self.most, other.most))

    def within(self, most: Ints) -> Self:
        """Return the sample with at most so many rows in each stratum."""
        if (self.sizes <= most).all():
            return replace(self, most=most)
        return type(self)(self.rows.take(least_lots(self.rows.lots, self.rows.strata, most)), self.sizes, most)

    @property
    def expansions(self) -> Floats:
        """How many rows a sampled one of each stratum stands for: (n_strata,)."""
        return np.maximum(self.sizes / self.most, 1)

    def finished(self) -> SampledRows:
        """Return the rows with their `expansions`."""
        return replace(self.rows, expansions=self.expansions[self.rows.strata])


def least_lots(lots: Ints, strata: Ints, most: Ints) -> Ints:
    """Return the indices, in order, of the rows that have one of the `most` least lots of their stratum."""
    if (np.bincount(strata, minlength=len(most)) <= most).all():
        return np.arange(len(lots))
    order = np.lexsort((lots, strata))
    return np.sort(order[np.arange(len(order)) - np.searchsorted(strata[order], strata[order]) < most[strata[order]]])


def posterior_of(policy: PolicyCore, features: Features) -> Floats:
    """Return the posterior of rows, whether or not they got an action, or the prior where there is none."""
    posterior = posteriors(policy.model.evidence(features), policy.log_prior, policy.model.least_log_odds)
    return np.where(np.isnan(posterior), policy.prior.probabilities[:, None], posterior)


def focus_of(posterior: Floats) -> Ints:
    """Return the class by which each row's belief is tested: the likeliest, or of two always the first: (n_rows,)."""
    return np.asarray(posterior.argmax(axis=0) * (len(posterior) > 2))


def column_terms(policy: PolicyBase, features: Features, posterior: Floats) -> Floats:
    """Return how far each column, with its interactions, moves each row's belief: (n_columns, n_rows).

    That is in log odds of the class that `focus_of` gives, or in standard deviations of a number.
    """
    terms = np.zeros((len(policy.columns), len(features)))
    size = _TERM_CELLS // (len(posterior) * len(terms) + 1) + 1
    if not policy.states:
        from leastloss.policy.quantity.decide import block_rows

        size = block_rows(policy)
    for block in threads.slices(len(features), size):
        rows = np.arange(block.start, block.stop)
        for columns, term in _terms(policy, features.take(rows), posterior[:, block]).items():
            terms[list(columns), block] += np.nan_to_num(term, posinf=0, neginf=0)
    return terms


def _terms(policy: PolicyBase, features: Features, posterior: Floats) -> dict[tuple[int, ...], Floats]:
    with np.errstate(all="ignore"):  # a stated likelihood may be 0, and a belief may be sure
        if isinstance(policy, NumberCore):
            low, high = policy.model.belief(features).quantiles([0.1, 0.9])
            spread = np.maximum(high - low, 0.2 * np.median(high - low)) / _DECILES_APART
            return {columns: term / spread for columns, term in policy.model.terms(features).items()}
        at = focus_of(posterior), np.arange(len(features))
        terms = cast(PolicyCore, policy).model.attributions(features).terms
        return {columns: (term - mean_of_others(term, posterior))[at] for columns, term in terms.items()}
