"""Whether a window's columns are distributed as training's were, and whether a change in the rates explains it.

Training may have had other rates of the states than the cases have, as when bad loans were oversampled. The cases are
then weighted to training's rates: by Σ posterior × training's rate / the cases' rate. That rests on the model, so a
share has shifted only if it differs from training's in the same way both with those weights and without.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from leastloss.batch.drift import LEAST_CHANGE, LEAST_CHANGE_OF_BLANKS, cohens
from leastloss.batch.sample import watched
from leastloss.monitoring.bins import BLANK_BIN, MOST_BINS, ColumnBins
from leastloss.monitoring.dependence import Dependence, cluster_effect, effective_cases
from leastloss.monitoring.sample import SampledRows
from leastloss.monitoring.signals import BLANKS, VALUES, Signal, critical
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.utils import Flags, Floats, Ints, find

_WEIGHTS_ERROR = 0.3  # of what the weights change in a share
_CLEAR = 4.0  # a difference of chi-squared
_LOG_ODDS = np.geomspace(0.05, 4, 28)[:, None] * [-1, 1]


@dataclass(frozen=True, eq=False)
class TrainingShares:
    """The watched columns in training. A test is one of a column's `ColumnBins.tested`, and the first is of blanks."""

    bins: tuple[ColumnBins, ...]
    members: Floats
    """1 where a test counts a bin: (n_columns, n_tests, MOST_BINS)."""
    slack: Floats
    """(n_columns, n_tests), as is `is_tested`."""
    is_tested: Flags
    """Whether each test may raise an alarm."""
    moves_on: Flags
    """Whether each column is a date or tells the time, so that later rows must differ: (n_columns,)."""
    cases: Floats
    """The effective number of training cases: (n_columns,), as is `effects`."""
    effects: Floats
    """The design effects that give them."""
    counts: Floats
    """The effective number in each state, which is infinite for a stated problem: (n_states or 1,)."""
    rates: Floats | None
    """The rates of the classes in training, if it had any."""
    prior: Floats | None
    are_counts: bool

    @classmethod
    def of(cls, policy: PolicyBase, dependence: Dependence | None, dating: list[str]) -> Self:
        """Return a policy's training shares. Of dates, and of the `dating` columns, only the blanks are tested.

        A test's result is not tested at all, as the plan decides who has one.
        """
        total, dependence = float(policy.counts.sum()), dependence or Dependence(None, 1.0, {})
        cases = np.array([total / dependence.of_columns.get(c.name, dependence.of_state) for c in watched(policy)])
        bins = tuple(map(ColumnBins.of, watched(policy), cases))
        shape = len(bins), max((len(each.tested) for each in bins), default=1)
        members, slack, is_tested = np.zeros((*shape, MOST_BINS)), np.zeros(shape), np.zeros(shape, bool)
        moves_on = np.array([b.column.kind == "date" or bool(find(b.column.name, dating)) for b in bins], bool)
        for j, each in enumerate(bins):
            column = each.column
            for test, share in enumerate(each.tested):
                members[j, test, list(share.bins)], slack[j, test] = 1, share.slack
                is_tested[j, test] = not test or not moves_on[j]
            is_tested[j] &= not column.is_tested
        is_stated = policy.problem.is_stated
        counts = policy.counts * np.inf if is_stated else policy.counts / dependence.of_state
        prior = policy.prior.probabilities if isinstance(policy, PolicyCore) and policy.states else None
        rates = None if is_stated or prior is None else policy.counts / total
        return cls(
            bins,
            members,
            slack,
            is_tested,
            moves_on,
            cases,
            total / cases,
            counts,
            rates,
            prior,
            policy.weights_are_counts,
        )

    @cached_property
    def shares(self) -> Floats:
        """Each bin's share: (n_columns, MOST_BINS)."""
        return np.array([each.shares for each in self.bins]).reshape(-1, MOST_BINS)

    @cached_property
    def least(self) -> Floats:
        """The least change in each test's share that matters, on Cohen's scale: (n_tests,)."""
        return np.where(np.arange(self.slack.shape[1]) == 0, LEAST_CHANGE_OF_BLANKS, LEAST_CHANGE)

    def levels(self, level: float) -> Floats:
        """Return each test's part of a look's level: (n_tests,)."""
        blanks, values = max(self.is_tested[:, 0].sum(), 1), max(self.is_tested[:, 1:].sum(), 1)
        return level * np.where(np.arange(self.slack.shape[1]) == 0, BLANKS / blanks, VALUES / values)

    def of_tests(self, totals: Floats) -> tuple[Floats, Floats]:
        """Return what each test counts of totals by bin, and what it counts that among: (n_columns, n_tests) each."""
        among = np.repeat(totals[:, :BLANK_BIN].sum(axis=1, keepdims=True), self.slack.shape[1], axis=1)
        among[:, 0] += totals[:, BLANK_BIN]
        return np.einsum("ctb,cb->ct", self.members, totals), among

    @cached_property
    def before(self) -> tuple[Floats, Floats]:
        """Each test's share, and the effective number of cases that it is of: (n_columns, n_tests) each."""
        counted, among = self.of_tests(self.shares)
        return counted / np.maximum(among, 1e-300), np.maximum(among * self.cases[:, None], 1e-9)


class WindowShares(NamedTuple):
    """The shares of a window's cases, under one weighting."""

    by_bin: Floats
    """(n_columns, MOST_BINS)."""
    by_test: Floats
    """(n_columns, n_tests), as is `cases`."""
    cases: Floats
    """The effective number of cases that each test's share is of."""
    column_cases: Floats
    """The effective number of all cases: (n_columns,)."""


@dataclass(frozen=True, eq=False)
class ColumnWindow:
    """The rows of a window, to be compared with training's."""

    training: TrainingShares
    rows: SampledRows
    bins: Ints
    """Each cell's bin: (n_columns, n_rows)."""

    @cached_property
    def _squares(self) -> Floats:
        return self.rows.squares(self.training.are_counts)

    @cached_property
    def _cases(self) -> Floats:
        """The effective number of cases in each column: (n_columns,)."""
        cases = effective_cases(self.bins, self.rows.cases, self._squares, self.rows.cluster_codes)
        # A few rows may lack the heavy ones altogether, so their weights are taken to be as uneven as training's.
        return cases if self.training.are_counts else np.minimum(cases, len(self.rows) / self.training.effects)

    @cached_property
    def plain(self) -> WindowShares:
        """The shares as they stand."""
        return self._shares(np.ones(len(self.rows)))

    @cached_property
    def signal(self) -> Signal:
        """The tests of the shares, if the cases have the policy's prior: (n_columns, n_tests)."""
        return self.signal_at(self.training.prior)

    def weighted(self, rates: Floats | None) -> WindowShares:
        """Return the shares at training's rates of the states, if the cases have these `rates`: (n_states,)."""
        trained, prior = self.training.rates, self.training.prior
        if rates is None or trained is None or prior is None or np.allclose(rates, trained, 1e-3, 0):
            return self.plain
        likelihoods = self.rows.beliefs / np.maximum(prior, 1e-300)[:, None]
        return self._shares((trained @ likelihoods) / (rates @ likelihoods))

    def signal_at(self, rates: Floats | None) -> Signal:
        """Return `signal` if the cases have these rates."""
        plain, weighted = self._tested(self.plain, 0.0), self.weighted(rates)
        if weighted is self.plain:
            return plain
        other = self._tested(weighted, _WEIGHTS_ERROR * np.abs(weighted.by_test - self.plain.by_test))
        is_less, agree = np.abs(other.z) < np.abs(plain.z), other.z * plain.z > 0
        z, changes, errors = (np.where(is_less, *pair) for pair in zip(other, plain, strict=True))
        return Signal(z * agree, changes * agree, errors)

    def indices(self) -> Floats:
        """Return each column's population stability index, Σ (p - q) log(p / q) over its bins: (n_columns,).

        Half a case is added to every bin, as an empty one would make it infinite.
        """
        half, before = 0.5 / np.minimum(self._cases, self.training.cases)[:, None], self.training.shares
        both = (each.by_bin for each in (self.plain, self.weighted(self.training.prior)))
        indices = [((now - before) * np.log((now + half) / (before + half))).sum(axis=1) for now in both]
        return np.asarray(np.minimum(*indices))

    def is_explained_by(self, rates: Floats, level: float) -> bool:
        """Return whether the columns are as training's would be if only the states' rates had changed to these.

        That must leave no share with half of the greatest change. And a column that moves by itself moves the mean
        posterior too. So the columns must fit those rates better than the old ones, and not thanks to one alone.
        """
        training, left = self.training, self.signal_at(rates)
        if not training.is_tested.any():
            return True
        is_left = np.abs(left.changes) > np.abs(self.signal.changes).max() / 2
        if (is_left & (np.abs(left.z) > critical(training.levels(level)))).any():
            return False
        old = min((self._misfit(each) for each in (self.plain, self.weighted(training.prior))), key=np.sum)
        gains = old - self._misfit(self.weighted(rates))
        has_more_blanks = (np.abs(self.signal.z[:, 0]) > critical(training.levels(level)[0]))[gains.argmax()]
        has_text = any(each.column.kind == "text" for each in training.bins)  # whose evidence no bin shows
        return bool(
            (has_text or gains.sum() > 0) and gains.sum() - gains.max() > (_CLEAR if has_more_blanks else -_CLEAR)
        )

    @cached_property
    def mix(self) -> Signal:
        """The test, for each state, of whether the evidence shows another rate of it; the change is in log odds.

        Cases that are like training's show none, whatever the prior: it may have been revised for their outcomes.
        """
        prior, trained = self.training.prior, self.training.rates
        assert prior is not None
        signal = self._mix(self.rows.beliefs, prior)
        if trained is None or np.allclose(prior, trained, 1e-3, 0):
            return signal
        joint = self.rows.beliefs * (trained / np.maximum(prior, 1e-300))[:, None]
        other = self._mix(joint / joint.sum(axis=0), trained)
        z, changes = (np.sign(a) * np.minimum(np.abs(a), np.abs(b)) for a, b in zip(signal[:2], other[:2], strict=True))
        return Signal(z, changes, signal.errors)

    def _mix(self, posterior: Floats, prior: Floats) -> Signal:
        """Return the signed root of the likelihood ratio for each state's rate, against the rest in their old mix."""
        rows, counts, factors = self.rows, self.training.counts, np.expm1(_LOG_ODDS.ravel())
        shares = rows.cases / rows.cases.sum()
        gains = np.array([np.log1p(np.outer(factors, line)) @ shares for line in posterior])
        gains -= np.log1p(np.outer(prior, factors))
        live = self._squares.sum() / rows.cases.sum() ** 2
        live *= cluster_effect(posterior, rows.cases, self._squares, rows.cluster_codes)
        variances = live + (prior / counts if len(prior) > 2 else (prior / counts).max())
        changes = _LOG_ODDS.ravel()[gains.argmax(axis=1)]
        spreads = (posterior - (posterior @ shares)[:, None]) ** 2 @ shares
        z = np.sign(changes) * np.sqrt(2 * gains.max(axis=1).clip(0) / variances)
        return Signal(z, changes, np.sqrt(variances / np.maximum(spreads, 1e-12)))

    def _shares(self, factors: Floats) -> WindowShares:
        weights, squares, columns = self.rows.cases * factors, self._squares * factors**2, len(self.bins)
        places = (self.bins + MOST_BINS * np.arange(columns)[:, None]).ravel()
        totals, of_squares = (
            np.bincount(places, np.tile(each, columns), columns * MOST_BINS).reshape(-1, MOST_BINS).astype(float)
            for each in (weights, squares)
        )
        (counted, among), (inner, whole) = self.training.of_tests(totals), self.training.of_tests(of_squares)
        shares = counted / np.maximum(among, 1e-300)
        # Kish's number is too great for a share whose own rows are the heavy ones.
        own = (inner * (1 - shares) ** 2 + (whole - inner) * shares**2) / np.maximum(shares * (1 - shares), 1e-12)
        unclustered = self._cases[:, None] * self._squares.sum() / self.rows.cases.sum() ** 2
        cases = among**2 / np.maximum(np.maximum(own, whole), 1e-300) * unclustered
        of_all = unclustered[:, 0] * weights.sum() ** 2 / squares.sum()
        return WindowShares(totals / weights.sum(), shares, np.maximum(cases, 1e-9), of_all)

    def _tested(self, shares: WindowShares, slack: Floats | float) -> Signal:
        """Return the signed root of each share's two-sample likelihood ratio, and its change on Cohen's scale."""
        (before, trained), (_, now, cases, _), slack = self.training.before, shares, slack + self.training.slack
        before = np.clip(now, before - slack, before + slack)
        pooled = (now * cases + before * trained) / (cases + trained)
        ratio = 2 * (cases * _divergence(now, pooled) + trained * _divergence(before, pooled))
        changes = (cohens(now) - cohens(before)) * self.training.is_tested
        return Signal(np.sign(changes) * np.sqrt(ratio.clip(0)), changes, np.sqrt(1 / cases + 1 / trained))

    def _misfit(self, shares: WindowShares) -> Floats:
        """Return Freeman and Tukey's chi-squared for each column that is tested, and else 0: (n_columns,)."""
        gaps = np.sqrt(shares.by_bin) - np.sqrt(self.training.shares)
        cases = 1 / (1 / shares.column_cases + 1 / self.training.cases)
        return np.asarray(4 * cases * (gaps**2).sum(axis=1) * self.training.is_tested[:, 1:].any(axis=1))


def _divergence(first: Floats, second: Floats) -> Floats:
    """Return the Kullback-Leibler divergence of one share from another."""
    first, second = (each.clip(1e-15, 1 - 1e-15) for each in (first, second))
    return np.asarray(first * np.log(first / second) + (1 - first) * np.log((1 - first) / (1 - second)))
