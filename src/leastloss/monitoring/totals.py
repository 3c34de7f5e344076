"""The one pass over the rows: each period's totals and sample, which add over blocks."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from leastloss.batch.sample import cells_of, watched
from leastloss.datasets.seen_rows import RowKey
from leastloss.evaluation.segments import BLANK, Segment, Segmenter
from leastloss.io.stream import Block
from leastloss.monitoring.cases import (
    POLICY_VERSION,
    DecidedCases,
    decided_cases,
    happened_by_class,
    happened_by_rank,
    overridden,
)
from leastloss.monitoring.outcomes import LateOutcomes, states_in
from leastloss.monitoring.sample import PeriodSample, SampledRows, column_terms, least_lots, posterior_of
from leastloss.policy.core import PolicyBase, PolicyCore, batch_weights
from leastloss.tables import Column, Features, Table, row_hashes
from leastloss.utils import Additive, Flags, Floats, Ints

MOST_SAMPLED, _FEWEST_SAMPLED = 5000, 500
"""The rows of a period that are kept with no outcome, and with each of two states. More states share as many."""
_MOST_CELLS, _FEWEST_OF_A_STATE = 20_000_000, 20
_SELDOM = 1e-8  # two rows agree in every cell by chance less often than this, if copies are to count as one case


@dataclass(frozen=True)
class OutcomeTotals(Additive):
    """Totals by action, over the rows that have a loss under the policy and that it was not fitted on.

    Each is (n_groups,), or (n_events, n_groups). If the action is a number, the groups are 0 and any other.
    """

    cases: Floats
    rows: Floats
    mass: Floats
    """The sum of each event's chance."""
    known: Floats
    """The cases that have an outcome. The totals below are of those."""
    happened: Floats
    promised: Floats
    """The sum of each event's chance."""
    real: Floats
    expected: Floats
    variances: Floats
    """The variance of the total real loss: as the beliefs have it, and as the outcomes show it: (2, n_groups)."""


@dataclass(frozen=True)
class PeriodTotals(Additive):
    """The totals of one period, over all its rows."""

    rows: int
    cases: float
    undecided: int
    overridden: int
    actions: Counter[str]
    """The weight that got each action; nothing if the action is a number."""
    amounts: Floats
    """The weight with an action, the sum of the numbers chosen, the weight with an expected loss, and its sum."""
    versions: Counter[str]
    respelled: Floats
    """The rows in which each watched column is scaled as training's was not, or the reverse: (n_watched,)."""
    outcomes: OutcomeTotals
    sample: PeriodSample


@dataclass(frozen=True)
class Gathered:
    """What the pass finds in one or more blocks; combine with `+`."""

    segmenter: Segmenter
    periods: dict[Segment, PeriodTotals]
    latest: dict[Segment, float]
    """The day of each period's latest row, if they go by dates."""
    counts: Counter[str]
    """The rows that are "undated", that were "trained on", and that were "joined" to an outcome."""
    notes: tuple[str, ...]

    def __add__(self, other: Self) -> Self:
        periods = self.periods | other.periods
        self.segmenter.check(periods)
        periods |= {each: self.periods[each] + other.periods[each] for each in self.periods if each in other.periods}
        latest = {each: max(one.latest.get(each, -np.inf) for one in (self, other)) for each in periods}
        notes = tuple(dict.fromkeys(self.notes + other.notes))
        return type(self)(self.segmenter, _bounded(periods), latest, self.counts + other.counts, notes)


@dataclass(frozen=True)
class Gatherer:
    """A function from a block of rows to what is `Gathered` of it."""

    policy: PolicyBase
    version: str
    segmenter: Segmenter
    ids: tuple[str, ...]
    """The columns that may tell one customer's rows."""
    late: LateOutcomes | None
    trained: RowKey | None
    """The hashes of the training rows, whose outcomes would flatter the policy."""

    def __call__(self, block: Block) -> Gathered:
        policy, table = self.policy, block.table
        if not len(table):
            return Gathered(self.segmenter, {}, {}, Counter(), table.notes)
        (codes, segments), weights = self.segmenter(table), batch_weights(policy, table)
        states, counts = states_in(policy, table), Counter[str]()
        if self.late:
            counts["joined"] = int(np.isfinite(joined := self.late(table)).sum())
            states = np.where(np.isnan(joined), states, joined)
        cases = decided_cases(policy, table, states)
        is_old = np.zeros(len(table), bool)
        if self.trained and np.isfinite(states).any():
            is_old = row_hashes.is_in(self.trained.of_table(table), self.trained.hashes)
            counts["trained on"] = int((is_old & np.isfinite(states)).sum())
        is_open = ~is_old & np.isfinite(cases.expected)
        is_known = is_open & np.isfinite(cases.real) & (cases.ranks is None or np.isfinite(cases.ranks[1]))
        is_overridden = overridden(policy, self.version, table, cases)
        rows = _KnownRows(policy, table, cases, np.where(is_known, states, np.nan), weights, is_open, is_overridden)
        samples, respelled = rows.samples(block.first, codes, len(segments), self.ids)
        periods, latest = {}, {}
        times = table.dates(self.segmenter.column).values if self.segmenter.period else np.zeros(len(table))
        for code, segment in enumerate(segments):
            some = np.flatnonzero(codes == code)
            if segment == BLANK:
                counts["undated"] = len(some)
            else:
                periods[segment], latest[segment] = rows.totals(some, samples[code], respelled), times[some].max()
        return Gathered(self.segmenter, _bounded(periods), latest, counts, table.notes)


@dataclass(frozen=True, eq=False)
class _KnownRows:
    """The rows of a block with all that is known of them."""

    policy: PolicyBase
    table: Table
    cases: DecidedCases
    states: Floats
    """The true states, with NaN in a row that cannot be judged: (n_rows,), as are the rest."""
    weights: Floats
    is_open: Flags
    """Whether a row could be judged, were its outcome known."""
    is_overridden: Flags

    def groups(self, rows: Ints) -> Ints:
        """Return the group of each of some rows' actions, or 0 for a row that cannot be judged."""
        actions = np.where(self.is_open[rows], self.cases.actions[rows], 0)
        return np.asarray((actions != 0 if self.policy.problem.choice else actions).astype(np.intp))

    def totals(self, rows: Ints, sample: PeriodSample, respelled: Flags) -> PeriodTotals:
        """Return the totals of the rows with these indices."""
        weights, actions, expected = self.weights[rows], self.cases.actions[rows], self.cases.expected[rows]
        has_action, has_loss, names = np.isfinite(actions), np.isfinite(expected), self.cases.names
        codes = np.where(has_action & (not self.policy.problem.choice), actions, -1).astype(np.intp)
        by_action = np.bincount(codes + 1, weights, len(names) + 1)[1:].tolist()
        amounts = [weights @ np.nan_to_num(each) for each in (has_action, actions, has_loss, expected)]
        versions = self.table.texts(POLICY_VERSION).gather(rows) if self.table.find(POLICY_VERSION) else None
        return PeriodTotals(
            len(rows),
            float(weights.sum()),
            int((~has_action).sum()),
            int(self.is_overridden[rows].sum()),
            Counter(dict(zip(names, by_action, strict=True))),
            np.array(amounts),
            Counter() if versions is None else Counter(dict(versions.alias("version").value_counts().iter_rows())),
            np.where(respelled, float(len(rows)), 0.0),
            self._outcomes(rows[self.is_open[rows]]),
            sample,
        )

    def _outcomes(self, rows: Ints) -> OutcomeTotals:
        cases, groups, weights, states = self.cases, self.groups(rows), self.weights[rows], self.states[rows]
        size, known = 2 if self.policy.problem.choice else len(self.policy.actions), weights * np.isfinite(states)

        def total(values: Floats, each: Floats) -> Floats:
            return np.bincount(groups, each * np.nan_to_num(values), size).astype(float)

        squares = known if self.policy.weights_are_counts else known * weights
        ones, chances = np.ones(len(rows)), cases.chances[:, rows]
        ranks = cases.ranks
        happened = happened_by_class(states, len(chances)) if ranks is None else happened_by_rank(ranks[:, rows])
        return OutcomeTotals(
            total(ones, weights),
            total(ones, ones),
            np.array([total(line, weights) for line in chances]),
            total(ones, known),
            np.array([total(line, known) for line in happened]),
            np.array([total(line, known) for line in chances]),
            total(cases.real[rows], known),
            total(cases.expected[rows], known),
            np.array([total(each[rows], squares) for each in (cases.variances, (cases.real - cases.expected) ** 2)]),
        )

    def samples(self, first: int, codes: Ints, count: int, ids: tuple[str, ...]) -> tuple[list[PeriodSample], Flags]:
        """Return the sample of each of `count` periods, and which columns are respelled. `codes` are the rows'."""
        policy, table, kinds = self.policy, self.table, max(len(self.policy.states), 1)
        strata = np.where(np.isnan(self.states), 0, 1 + self.states * bool(policy.states)).astype(np.intp)
        lots = row_hashes.scrambled(np.arange(first + 1, first + len(table) + 1))
        counted, most = np.flatnonzero(self.weights > 0), _most_sampled(count, len(watched(policy)), kinds + 1)
        both = (codes * (kinds + 1) + strata)[counted]
        rows = counted[least_lots(lots[counted], both, np.tile(most, count))]
        some, has_text = table.take(rows), any(column.kind == "text" for column in policy.columns)
        features, judged = Features.read(some, policy.columns), np.flatnonzero(strata[rows])
        ranks, terms = self.cases.ranks, np.zeros((len(policy.columns), len(rows)))
        beliefs = posterior_of(cast(PolicyCore, policy), features) if ranks is None else ranks[:, rows]
        terms[:, judged] = column_terms(policy, features.take(judged), beliefs[:, judged])
        cells, respelled = cells_of(policy, table, rows, self.cases.notes.series() if has_text else None)
        shared = lots[rows], self.weights[rows], _copies(policy, some), terms
        hashes = np.array([row_hashes.of_categories(some, name) for name in ids], np.int64).reshape(len(ids), len(rows))
        surprises = (self.cases.real - self.cases.expected)[rows]
        sampled = SampledRows(
            *shared, strata[rows], self.groups(rows), hashes, cells, beliefs, surprises, np.ones(len(rows))
        )
        sizes = np.bincount(both, minlength=count * (kinds + 1)).reshape(count, -1)
        return [PeriodSample(sampled.take(codes[rows] == code), sizes[code], most) for code in range(count)], respelled


def _most_sampled(periods: int, columns: int, strata: int) -> Ints:
    """Return the most rows to keep of each stratum. They are fewer where the samples would fill the memory."""
    room = _MOST_CELLS // (periods * 3 * (2 * columns + strata + 6))
    most = min(max(room, _FEWEST_SAMPLED), MOST_SAMPLED)
    return np.array([most, *[max(most * 2 // max(strata - 1, 2), _FEWEST_OF_A_STATE)] * (strata - 1)])


def _bounded(periods: dict[Segment, PeriodTotals]) -> dict[Segment, PeriodTotals]:
    """Return the periods with their samples cut down to what so many periods may keep."""
    bounded = {}
    for segment, totals in periods.items():
        most = _most_sampled(len(periods), len(totals.respelled), len(totals.sample.sizes))
        is_within = (totals.sample.most <= most).all()
        bounded[segment] = totals if is_within else replace(totals, sample=totals.sample.within(most))
    return bounded


def _copies(policy: PolicyBase, table: Table) -> Ints:
    """Return the first `SampledRows.clusters`: a hash of the cells, if chance would not repeat them."""
    if np.prod([_chance_of_a_tie(column) for column in policy.columns]) < _SELDOM:
        return row_hashes.of_cells(table, policy.columns)
    return np.zeros(len(table), np.int64)


def _chance_of_a_tie(column: Column) -> float:
    """Return about how often two rows have the same cell in a column."""
    if column.is_stated:
        return 1.0
    ties = (np.unique(column.quantiles, return_counts=True)[1] - 1) / max(len(column.quantiles), 1)
    shares = np.append(column.shares, [*(ties * (1 - column.blank_share)), column.blank_share])
    least = 1 / len(set(column.quantiles)) if column.quantiles else 0.0
    return 0.0 if column.kind == "text" else max(float(shares @ shares), least)
