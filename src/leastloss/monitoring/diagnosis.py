"""From the tests of each period, in turn, to its alarms. One cause gives one alarm.

A broken feed moves the beliefs, a changed rate moves every column, and a flipped column spoils the rates. So each
finding is put down to the simplest cause that explains it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar, cast

import numpy as np

from leastloss.batch.mismatch import mismatches
from leastloss.batch.sample import BatchSample
from leastloss.models.base import Model
from leastloss.monitoring import alarms
from leastloss.monitoring.alarms import Alarm, Moved
from leastloss.monitoring.calibration import JudgedRows, OutcomeWindow
from leastloss.monitoring.sample import SampledRows
from leastloss.monitoring.signals import COLUMN_SLOPES, MIX, MIX_ALONE, RATES, WHOLE_SLOPE, WINDOWS, Signal, critical
from leastloss.monitoring.stability import ColumnWindow, TrainingShares
from leastloss.monitoring.totals import PeriodTotals
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.theory.belief import log
from leastloss.theory.prior_shift import estimate_prior
from leastloss.utils import Flags, Floats, InputError, Message

_LEAST_LOG_ODDS, _LEAST_FOR_A_NUMBER = math.log(1.4), math.log(1.8)
_LEAST_MOVE = 0.25  # the standard deviation of what a changed slope does to the beliefs
_LOST, _FLIPPED, _FADED, _COLLAPSED = -0.7, -1.4, -0.3, -0.6  # changes of a slope, which should be 1
_CLEARLY = 3.5  # standard deviations
_RIVAL_LEVEL = 0.01  # at which a column's slope is taken to be the cause of a changed rate
_MOST_OF_IT = 0.9
_LONGEST = max(WINDOWS)
Window = TypeVar("Window", ColumnWindow, OutcomeWindow)


class Finding(NamedTuple):
    """The window in which a test is furthest beyond chance."""

    size: int
    """The number of periods in the window."""
    test: int
    z: float
    change: float
    error: float


class Checked(NamedTuple):
    """What the tests say of one period."""

    alarms: list[Alarm]
    indices: Floats
    """The population stability index of each watched column: (n_watched,), as is `beyond_chance`."""
    beyond_chance: Flags


@dataclass
class Diagnosis:
    """The state of a monitor that is shown one period after another."""

    policy: PolicyBase
    training: TrainingShares
    level: float
    """The chance that is allowed of a false alarm in one period."""
    accepted: Sequence[str]
    may_be_late: bool
    """Whether the user has not said how long outcomes take."""
    has_outcomes: bool
    """Whether any period is judged."""
    of_outcomes: list[Alarm] = field(default_factory=list)
    """The alarms that the outcomes of the latest judged period raised."""
    _columns: list[ColumnWindow] = field(default_factory=list)
    _outcomes: list[OutcomeWindow] = field(default_factory=list)
    _totals: list[Floats] = field(default_factory=list)
    """For each judged period, the cases with an outcome, and what happened and was promised: (3, n_events)."""
    _judged: list[str] = field(default_factory=list)
    """The names of those periods."""
    _is_refuted: bool = False
    """Whether the outcomes have shown that a lasting move of the columns is no change in the rates."""

    def check(self, period: str, totals: PeriodTotals, judged: Flags) -> Checked:
        """Return what is found in the next period, of which the cases of some actions are `judged`: (n_groups,)."""
        rows, training = totals.sample.finished(), self.training
        if not len(rows):
            return Checked([], np.zeros(len(training.bins)), np.zeros(len(training.bins), bool))
        bins = np.array([each(cells) for each, cells in zip(training.bins, rows.cells, strict=True)], np.intp)
        latest = ColumnWindow(training, rows, bins.reshape(-1, len(rows)))
        self._columns = [*self._columns, latest][-_LONGEST:]
        windows = _windows(self._columns, self._joined_columns)
        gross, moved = self._mismatches(totals, rows), self._moved(windows)
        mix, rates = (None, None) if gross else self._mix(windows)
        faults = [each for each in moved if each.is_fault and rates is None]
        found: list[Alarm] = []
        if judged.any() and not gross:
            self.of_outcomes = found = self._judge(period, totals, judged, self._sound(latest, faults), mix)
        self._is_refuted &= mix is not None
        if rates is not None and mix is not None and not self._is_refuted and not _has(found, "meaning"):
            moved = []
            if not _has(found, "rate"):
                prior, state = cast(Floats, training.prior), mix.test
                finding = alarms.rate_from_columns(self.policy.states[state], rates[state], prior[state])
                found = [*found, alarms.rate_alarm(period, self.policy, finding, rates)]
        named = {*self.accepted, *gross, *(name for alarm in found for name in alarm.columns)}
        faults = [each for each in moved if each.is_fault and each.column not in named]
        shifts = [each for each in moved if not each.is_fault and each.column not in named]
        feed = [alarms.feed_alarm(period, faults, gross)] if faults or gross else []
        for revised in (alarm.prior for alarm in found if alarm.prior):
            left = self._moved_at(latest, np.array([*revised.values()]))
            shifts = [each for each in shifts if each.column in left]
        shift = [alarms.shift_alarm(period, shifts)] if shifts else []
        beyond = np.abs(latest.signal.z) > critical(training.levels(self.level * WINDOWS[1]))
        return Checked([*feed, *found, *shift], latest.indices(), np.asarray(beyond.any(axis=1)))

    def _joined_columns(self, parts: Sequence[ColumnWindow]) -> ColumnWindow:
        rows = SampledRows.joined([each.rows for each in parts])
        return ColumnWindow(self.training, rows, np.hstack([each.bins for each in parts]))

    def _joined_outcomes(self, parts: Sequence[OutcomeWindow]) -> OutcomeWindow:
        trained = np.mean([each.trained for each in parts], axis=0)
        return OutcomeWindow(JudgedRows.joined([each.rows for each in parts]), trained, self.training.are_counts)

    def _mismatches(self, totals: PeriodTotals, rows: SampledRows) -> dict[str, Message]:
        """Return what `decide` would refuse the period's rows for, by column."""
        even = rows.take(rows.lots <= rows.lots[rows.expansions == rows.expansions.max()].max())
        sample = BatchSample(even.cells, even.weights, totals.rows, 2 * totals.respelled > totals.rows)
        return {name: how for name, how in mismatches(self.policy, sample) if name not in self.accepted}

    def _moved(self, windows: dict[int, ColumnWindow]) -> list[Moved]:
        """Return the share that has moved furthest in each column that has any, with the furthest first."""
        training, found = self.training, dict[int, tuple[tuple[bool, float], Moved]]()
        for size, window in windows.items():
            levels, signal = training.levels(self.level * WINDOWS[size]), window.signal
            passing = signal.passes(levels, training.least, [each.signal for each in self._columns[-size:]])
            for j, test in np.argwhere(passing).tolist():
                bins, now = training.bins[j], window.plain.by_test[j, test]
                moved = Moved(bins.column.name, bins.tested[test], float(now), float(training.before[0][j, test]))
                ranked = (moved.is_fault, float(abs(signal.z[j, test]))), moved
                found[j] = max(found.get(j, ranked), ranked, key=lambda each: each[0])
        return [moved for _, moved in sorted(found.values(), key=lambda each: each[0], reverse=True)]

    def _moved_at(self, window: ColumnWindow, rates: Floats) -> list[str]:
        """Return the columns that would have moved, and by most of the greatest change, even at these rates."""
        training, signal = self.training, window.signal_at(rates)
        least = np.maximum(training.least, _MOST_OF_IT * np.abs(window.signal.changes).max(initial=0))
        is_left = signal.passes(training.levels(self.level * WINDOWS[1]), least, [signal])
        return [bins.column.name for bins, each in zip(training.bins, is_left, strict=True) if each.any()]

    def _mix(self, windows: dict[int, ColumnWindow]) -> tuple[Finding | None, Floats | None]:
        """Return any change in the rates that the evidence shows; and those rates, if they explain the columns."""
        problem, prior = self.policy.problem, self.training.prior
        if prior is None or problem.is_minimax:
            return None, None
        if not (problem.is_stated or problem.calibrate or cast(PolicyCore, self.policy).model.main_part.is_calibrated):
            return None, None
        share, tested = self._rate_tests(MIX if self.has_outcomes else MIX_ALONE)
        found = self._strongest(self._columns, windows, lambda each: each.mix, share, lambda _: tested)
        if found is None:
            return None, None
        window = windows[found.size]
        evidence = log(window.rows.beliefs) - log(np.maximum(prior, 1e-300))[:, None]
        try:
            rates = estimate_prior(evidence, window.rows.cases, np.inf).rates
        except InputError:  # some states cannot be told apart
            return None, None
        return found, rates if window.is_explained_by(rates, self.level) else None

    def _rate_tests(self, share: float) -> tuple[float, Floats]:
        """Return each event's part of a share of the level, and the least change in its log odds that matters."""
        if not (states := len(self.policy.states)):
            return share / 2, np.full(2, _LEAST_FOR_A_NUMBER)
        if states > 2:
            return share / states, np.full(states, _LEAST_LOG_ODDS)
        return share, np.where(np.arange(2) == cast(PolicyCore, self.policy).rare_state, _LEAST_LOG_ODDS, np.inf)

    def _strongest(
        self,
        periods: list[Window],
        windows: dict[int, Window],
        signal_of: Callable[[Window], Signal],
        share: Floats | float,
        least_of: Callable[[Window], Floats],
    ) -> Finding | None:
        """Return the test that passes by most in any window, or None. Each has this `share` of the level."""

        def findings() -> Iterator[Finding]:
            for size, window in windows.items():
                signal, by_period = signal_of(window), [signal_of(each) for each in periods[-size:]]
                for test in np.flatnonzero(
                    signal.passes(self.level * WINDOWS[size] * share, least_of(window), by_period)
                ):
                    yield Finding(size, int(test), *(float(each[test]) for each in signal))

        return max(findings(), key=lambda each: abs(each.z), default=None)

    def _sound(self, window: ColumnWindow, faults: Sequence[Moved]) -> Flags:
        """Return which of a period's rows have no cell that a broken feed may have spoiled: (n_rows,)."""
        is_sound = np.ones(len(window.rows), bool)
        for bins, line in zip(self.training.bins, window.bins, strict=True):
            for fault in faults:
                is_sound &= (fault.column != bins.column.name) | ~np.isin(line, fault.share.bins)
        return is_sound

    def _judge(
        self, period: str, totals: PeriodTotals, judged: Flags, is_sound: Flags, mix: Finding | None
    ) -> list[Alarm]:
        """Return the alarm, if any, that the outcomes raise with those of the next period among them."""
        rows, outcomes, has_states = self._columns[-1].rows, totals.outcomes, bool(self.policy.states)
        if not len(rows := rows.take((rows.strata > 0) & judged[rows.groups] & is_sound)):
            return []
        reach = outcomes.mass @ judged / np.maximum(outcomes.mass.sum(axis=1), 1e-300)
        trained = self.training.counts * np.maximum(reach if has_states else reach[:1], 1e-9)
        new = JudgedRows.of(rows, totals.sample.expansions[1:] if has_states else None)
        self._outcomes = [*self._outcomes, OutcomeWindow(new, trained, self.training.are_counts)][-_LONGEST:]
        sums = np.broadcast_arrays(outcomes.known @ judged, outcomes.happened @ judged, outcomes.promised @ judged)
        self._totals.append(np.array(sums))
        self._judged.append(period)
        windows = _windows(self._outcomes, self._joined_outcomes)
        if mix is not None:
            seen = windows[max(size for size in windows if size <= mix.size)].rates
            along, wanted = seen.changes[mix.test] * np.sign(mix.change), abs(mix.change)
            self._is_refuted = bool(along < min(wanted / 2, wanted - 2 * math.hypot(seen.errors[mix.test], mix.error)))
        share, least = self._rate_tests(RATES)
        rate = self._strongest(self._outcomes, windows, lambda each: each.rates, share, lambda _: least)
        rate = self._since_its_start(rate) if rate and not self.policy.problem.is_minimax else None
        finding = self._rate_in_words(rate) if rate else None  # a refit mends the rate too, but it must be told
        if column := self._changed_column(windows, rate):
            name = self.policy.columns[column.test].name
            return [alarms.meaning_alarm(period, name, column.change < _FLIPPED, finding)]
        whole = self._strongest(self._outcomes, windows, lambda each: each.slopes, 2 * WHOLE_SLOPE, _least_of_whole)
        if whole and (rate is None or whole.change < _COLLAPSED):
            return [alarms.slope_alarm(period, 1 + whole.change, finding)]
        return [] if rate is None else [self._rate_alarm(period, rate)]

    def _changed_column(self, windows: dict[int, OutcomeWindow], rate: Finding | None) -> Finding | None:
        """Return the column whose slope has fallen to nothing or below, if any has. A changed `rate` lowers the bar.

        Every column has a part of the level, and a weak one has little. It has little to lose, and much of what the
        model learned of it is noise, so that its slope was below 1 from the start.
        """
        parts = np.append(np.clip(windows[max(windows)].spreads[:-1] / _LEAST_MOVE, 0.01, 1) ** 2, 1e-4)
        share = 2 * COLUMN_SLOPES if rate is None else _RIVAL_LEVEL / self.level
        is_naive = isinstance(model := self.policy.model, Model) and model.main_part.is_naive
        least = partial(_least_of_columns, is_naive, min(each.slopes.z[-1] for each in windows.values()))
        return self._strongest(self._outcomes, windows, lambda each: each.slopes, share * parts / parts.sum(), least)

    def _since_its_start(self, rate: Finding) -> Finding:
        """Return a finding with its window cut to the likeliest start, as earlier periods would dilute the new rate."""
        z = [self._joined_outcomes(self._outcomes[-size:]).rates.z[rate.test] for size in range(1, rate.size + 1)]
        return rate._replace(size=1 + int(np.argmax(np.sign(rate.z) * np.array(z))))

    def _rate_in_words(self, rate: Finding) -> Message:
        known, happened, promised = np.sum(self._totals[-rate.size :], axis=0)[:, rate.test]
        if self.policy.states:
            finding = alarms.rate_from_outcomes(self.policy.states[rate.test], happened / known, promised / known)
        else:
            finding = alarms.share_of_numbers(rate.test, happened / known)
        return alarms.over_periods(finding, self._judged[-rate.size :])

    def _rate_alarm(self, period: str, rate: Finding) -> Alarm:
        finding = self._rate_in_words(rate)
        if (prior := self.training.prior) is None:
            return alarms.coverage_alarm(period, finding)
        rates = prior * self._joined_outcomes(self._outcomes[-rate.size :]).factors()
        late = [alarms.MAY_BE_LATE] * (self.may_be_late and rate.change < 0)
        return alarms.rate_alarm(period, self.policy, finding, rates / rates.sum(), *late)


def _windows(periods: list[Window], join: Callable[[Sequence[Window]], Window]) -> dict[int, Window]:
    """Return the windows that end with the latest period, by their size. The first that would be too long is cut."""
    sizes = [size for size, shorter in zip(WINDOWS, (0, *WINDOWS), strict=False) if len(periods) > shorter]
    return {size: periods[-1] if size == 1 else join(periods[-size:]) for size in sizes}


def _least_of_columns(is_naive: bool, whole_z: float, window: OutcomeWindow) -> Floats:
    """Return the least fall that matters in each column's slope, or infinity where it is not the cause of one.

    A column is no cause if the model as a whole has faded more surely in any window, which `whole_z` tells. A naive
    model counts overlapping columns many times over, so that their slopes were never right. There the column must
    point the wrong way on its own, too.
    """
    z, changes, _ = window.slopes
    is_cause = (changes < 0) & (z <= whole_z + 1e-6)
    if is_naive and is_cause.any():
        is_cause &= window.alone < -_CLEARLY
    is_cause[-1] = False
    return np.where(is_cause, np.maximum(-_LOST, _LEAST_MOVE / np.maximum(window.spreads, 1e-9)), np.inf)


def _least_of_whole(window: OutcomeWindow) -> Floats:
    """Return the least fall that matters in the slope of the whole belief, after infinity for each column."""
    least = np.full(len(window.spreads), np.inf)
    if window.slopes.changes[-1] < 0:
        least[-1] = max(-_FADED, _LEAST_MOVE / max(window.spreads[-1], 1e-9))
    return least


def _has(found: Sequence[Alarm], kind: str) -> bool:
    return any(each.kind == kind for each in found)
