"""The latest rows of a table, whose outcomes may not have come yet: a loan of last month has had no time to go bad.

If such rows are marked with the usual state, the rate of the rarer one is level, and then falls to nothing at the
table's end. If they are blank, those that have a state are the few that ended early, and its rate rises.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from leastloss.datasets.sampling import Dataset
from leastloss.tables import Clock, Column
from leastloss.utils import Floats, Message, joined, quoted

_BINS, _FEWEST_BINS, _FEWEST_ROWS = 40, 6, 200
_LAGS = (0, 0.3, 0.6, 0.9)  # the share of a ramp's length before any outcome can come
_FLOORS = (0.02, 0.25, 0.5)  # the odds at the end, as a share of those before; only the first means immature rows
_LEAST_EVIDENCE = 10  # in nats, over a level rate
_MOST_LEFT_OUT = 0.5


class _Periods(NamedTuple):
    """The labelled rows in periods of about equal size. Each array is (n_periods,)."""

    starts: Floats
    ages: Floats
    """The mean time from a row to the latest one."""
    totals: Floats
    rare: Floats
    """The weight of the rarer state."""

    def is_higher(self, some: slice, others: slice, factor: float) -> bool:
        """Return whether the rare state's odds in some periods are surely this many times those in others."""
        cells = np.array(
            [[each[part].sum() + 0.5 for each in (self.rare, self.totals - self.rare)] for part in (some, others)]
        )
        log_ratio = np.log(cells[0, 0] * cells[1, 1] / (cells[0, 1] * cells[1, 0]))
        return bool(log_ratio > max(np.log(factor), 3 * np.sqrt((1 / cells).sum())))


def without_immature(dataset: Dataset, clock: Clock) -> Dataset:
    """Return the dataset without the rows that are too recent for the rarer of two states to show at its true rate."""
    sample, rare = dataset.sample, int(dataset.counts.argmin())
    times = clock(sample.table)
    known = np.flatnonzero(np.isfinite(times))
    if len(sample.states) != 2 or len(known) < _FEWEST_ROWS or not np.ptp(sample.truth[known]):
        return dataset
    times, weights, state = times[known], sample.weights[known], quoted(sample.states[rare])
    starts = np.unique(np.quantile(times, np.arange(_BINS) / _BINS, method="inverted_cdf"))
    if len(starts) < _FEWEST_BINS:
        return dataset
    bins = np.searchsorted(starts, times, side="right") - 1
    totals, ages, rare_weights = (
        np.bincount(bins, weights * each).astype(float)
        for each in (1, times.max() - times, sample.truth[known] == rare)
    )
    periods = _Periods(starts, ages / totals, totals, rare_weights)
    why = Message(
        "Ever more of that time's states are blank, and {state} is far commoner among the rest, "
        "as where outcomes have not had time to come.",
        state=state,
    )
    if (first := _start_of_blanks(dataset, clock, periods, rare)) is None:
        why = Message(
            "The rate of {state} falls to nothing among the latest rows, as where outcomes have not had time to come.",
            state=state,
        )
        if (first := _start_of_ramp(periods, times.max())) is None:
            return dataset
    override = Message("If that is not the cause, name {name!r} under [columns].", name=clock.name)
    # A season, or a date that the outcome itself decides, can also end so. But then the rate is not level before.
    ends = filter(None, (1, first // 4, first // 2))
    is_level = not any(periods.is_higher(slice(end), slice(end, first), 1.7) for end in ends)
    kept = np.bincount(sample.truth[known], weights * (bins < first)) * dataset.expansion
    if not is_level or totals[first:].sum() > _MOST_LEFT_OUT * totals.sum() or not 0 < kept[rare] < kept[1 - rare]:
        remedy = Message("Leave out the rows that are too recent by {name!r}.", name=clock.name)
        return dataset.doubting(joined([why, remedy, override]))
    cut = float(starts[first])
    mature = dataset.where(lambda rows: clock(rows.table) < cut)
    count, start = dataset.row_count - mature.row_count, Column(clock.name, clock.kind).format_value(cut)
    done = Message(
        "Left out the latest {count:# row}, with {name!r} from {start}.", count=count, name=clock.name, start=start
    )
    return mature.noting(joined([done, why, override]))


def _start_of_blanks(dataset: Dataset, clock: Clock, periods: _Periods, rare: int) -> int | None:
    """Return the period from which ever more states are blank, if the others then favour the rare state; else None."""
    if dataset.unlabelled is None:
        return None
    times, weights = clock._replace(is_stated=False)(dataset.unlabelled.table), dataset.unlabelled.weights
    bins = (np.searchsorted(periods.starts, times, side="right") - 1).clip(0)
    blanks = np.bincount(bins, weights * np.isfinite(times), len(periods.starts))
    labelled = periods.rare * dataset.expansion[rare] + (periods.totals - periods.rare) * dataset.expansion[1 - rare]
    shares = blanks / (blanks + labelled)
    usual = np.median(shares[: len(shares) // 2])
    first = int(np.flatnonzero(shares <= usual + 0.05)[-1]) + 1
    return first if shares[-1] > usual + 0.3 and periods.is_higher(slice(first, None), slice(first), 1.2) else None


def _start_of_ramp(periods: _Periods, end: float) -> int | None:
    """Return the period from which the rare state's odds fall to nothing by the time `end`, or None."""
    starts, ages, totals, rare = periods

    def rates(shape: Floats) -> Floats:
        odds = shape * rare.sum() / (shape @ (totals - rare))
        return np.asarray(odds / (1 + odds))

    def log_likelihood(shape: Floats) -> float:
        return float(rare @ np.log(rates(shape)) + (totals - rare) @ np.log1p(-rates(shape)))

    def ramp(first: int, lag: float, floor: float) -> Floats:
        risen = (ages / max(end - starts[first], 1e-300) - lag) / (1 - lag)
        return np.asarray(floor + (1 - floor) * risen.clip(0, 1))

    first, lag, floor = max(product(range(len(starts)), _LAGS, _FLOORS), key=lambda each: log_likelihood(ramp(*each)))
    fitted = rates(best := ramp(first, lag, floor))
    # Rows that are not independent, and rates that wander, scatter the periods more than a binomial would.
    dispersion = max(((rare - totals * fitted) ** 2 / (totals * fitted * (1 - fitted))).sum() / (len(starts) - 3), 1)
    evidence = (log_likelihood(best) - log_likelihood(np.ones(len(starts)))) / dispersion
    return first if floor == _FLOORS[0] and evidence > _LEAST_EVIDENCE else None
