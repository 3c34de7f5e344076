"""A policy's loss, actions, calibration and errors in each segment of the held-out rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from leastloss.datasets.sampling import Dataset
from leastloss.evaluation.bootstrap import Bounds, PowerSums
from leastloss.evaluation.by_segment.figures import FEWEST_ROWS, PromisedRate, SegmentFigures, with_ratios
from leastloss.evaluation.coverage import LEVELS, coverage_of, within
from leastloss.evaluation.measures.measurer import Measurer, Measures, MeasureSums, RowValues, split
from leastloss.evaluation.measures.ranking import MOST_CHANCES
from leastloss.evaluation.measures.rates import CrossTable, Estimate, cell_sums
from leastloss.evaluation.quantity.row_losses import NumberRowLosses
from leastloss.evaluation.row_losses import RowLosses
from leastloss.evaluation.segments import Segment, Segmenter
from leastloss.evaluation.subsets import Keyed, bounds_in, members, subsample
from leastloss.policy.core import PolicyCore
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Clock, Column, Table
from leastloss.utils import Additive, Flags, Floats, InputError, key

MOST_CELLS = 1_000_000
"""The most segments × states × actions."""


class By(NamedTuple):
    """The column by which the user wants the rows parted, and the period if it holds dates."""

    column: str
    period: str | None

    @classmethod
    def of(cls, column: object, period: str | None) -> Self | None:
        """Return the request, or None if there is none. Refuse a period alone."""
        if column is None and period is not None:
            raise InputError("missing", "period needs a column of dates. Name one with by.")
        if not isinstance(column, str | None):
            raise InputError("bad_value", "by takes the name of one column. To cross two, join them in a new one.")
        return None if column is None else cls(column, period)

    def segmenter(self, dataset: Dataset, problem: ProblemSpec, known: Iterable[Column | Clock | None]) -> Segmenter:
        """Return the segmenter of a dataset. A column that the problem names, or that is `known`, keeps its kind."""
        kinds = [*problem.columns.items(), *((each.name, each.kind) for each in known if each)]
        kind, sample = {key(name): kind for name, kind in kinds}.get(key(self.column)), dataset.sample
        weights = sample.weights * dataset.expansion[sample.truth]
        return Segmenter.of(_apart(sample.table), self.column, self.period, kind, weights)


def _apart(table: Table) -> Table:
    """Return the table anew, so that a decimal comma in the segments' column leaves no mark on the policy."""
    return table.with_notations(table.notations)


@dataclass(frozen=True)
class SegmentSums(Additive):
    """The sums over one segment's rows from which its figures follow."""

    loss: PowerSums
    promised: PowerSums
    """The expected loss, by state and action."""
    posteriors: Floats
    """Σ weight × the posterior of each state, by true state: (n_states, n_states)."""
    chosen: Floats
    """Σ weight × the number chosen: (n_states,)."""
    coverage: tuple[PowerSums, ...]
    measures: tuple[MeasureSums, ...]
    """One, if there are two states."""


@dataclass(frozen=True, eq=False)
class SumsBySegment:
    """The sums of each segment. Adding those of two blocks refuses too many segments, so that memory stays bounded."""

    segmenter: Segmenter
    sums: Keyed[Segment, SegmentSums]

    def __add__(self, other: Self) -> Self:
        self.segmenter.check(total := self.sums + other.sums)
        return type(self)(self.segmenter, total)


@dataclass(frozen=True, eq=False)
class Segments:
    """How any block of held-out rows is summed by segment, and how the sums become figures."""

    segmenter: Segmenter
    states: tuple[str, ...]
    actions: tuple[str, ...]
    """None are named if the action is a number."""
    is_error: Flags
    """Whether each action suits another state, and not this one: (n_states, n_actions)."""
    measurer: Measurer | None
    most_chances: int

    @classmethod
    def of(
        cls, policy: PolicyCore, segmenter: Segmenter, held_out: RowLosses, table: Table, measurer: Measurer | None
    ) -> Self:
        """Return the way to sum a policy's rows, given those that were held out from the sample, which is `table`."""
        losses, (action_count, state_count) = held_out.mean_losses.T, held_out.losses.shape
        is_best, is_error = losses <= losses.min(axis=1, keepdims=True), np.zeros((state_count, action_count), bool)
        is_error[:, : losses.shape[1]] = is_best.any(axis=0) & ~is_best
        if measurer and measurer.action is not None:
            is_error = np.not_equal.outer(np.arange(2) == measurer.state, np.arange(2) == measurer.action)
        actions, count = () if policy.problem.choice else policy.actions, len(segmenter(_apart(table)).segments)
        if count * is_error.size > MOST_CELLS:
            raise InputError(
                "over_limit",
                "by: column {name!r} makes {count:,} segments, and with so many states and actions there may be "
                "{most:,}. Go by a column with fewer values.",
            ).format(name=segmenter.column, count=count, most=MOST_CELLS // is_error.size)
        return cls(segmenter, policy.states, actions, is_error, measurer, MOST_CHANCES // count)

    def sums(self, held_out: RowLosses, table: Table, values: RowValues | None, is_block: bool) -> SumsBySegment:
        """Return the sums of the rows that were held out from a table. `values` are the measurer's."""
        codes, segments = self.segmenter(_apart(table))
        found = SumsBySegment(self.segmenter, Keyed())
        losses, choices = held_out.incurred(held_out.by_policy), held_out.choices
        promised, numbers, inside = choices.expected_loss + held_out.spent_on_tests, np.zeros(len(losses)), []
        if isinstance(held_out, NumberRowLosses):
            numbers = held_out.chosen.numbers if held_out.chosen else numbers
            inside = [] if self.states else [within(held_out.ranks, level) for level in LEVELS]
        for code, rows in members(codes[held_out.rows]):
            sample = subsample(held_out.sample, rows, is_block)
            found.sums[segments[code]] = SegmentSums(
                sample.power_sums(losses[rows]),
                cell_sums(sample, choices.actions[rows], self.is_error.shape[1], promised[rows]),
                np.array([sample.by_state(each) for each in held_out.simulated.posterior[:, rows]]),
                sample.by_state(numbers[rows]),
                tuple(sample.power_sums(each[rows]) for each in inside),
                (self.measurer.sums(values.take(rows), sample, self.most_chances),) if self.measurer and values else (),
            )
        return found

    def figures(
        self, found: SumsBySegment, shares: Floats, held_out: RowLosses, table: Table, worth: float
    ) -> dict[str, SegmentFigures]:
        """Return each segment's figures by label, given the case shares, (n_states,), and a true positive's `worth`.

        The rows that were held out from the sample, which is `table`, supply the bounds on a row's loss.
        """
        codes, segments = self.segmenter(_apart(table))
        sampled = {segments[code]: rows for code, rows in members(codes[held_out.rows])}
        benefits = self.measurer and self.measurer.benefit_bounds(held_out)
        figures, action_shares = {}, {}
        for segment, sums in sorted(found.sums.items()):
            if not (share := float(sums.loss.weights @ shares)) > 0:
                continue  # its rows are all in states whose prior is 0
            cells, rows = CrossTable(sums.promised, shares / share, False), sampled.get(segment)
            measures: Measures = {}
            if self.measurer and benefits:
                bounds = bounds_in(benefits, rows)
                measures = self.measurer.measures(sums.measures[0], cells.case_shares, False, worth, bounds)
            action_shares[segment.label] = got = self._action_shares(cells)
            figures[segment.label] = self._one(sums, cells, share, bounds_in(held_out.extremes, rows), got, measures)
        return with_ratios(figures, action_shares)

    def _one(
        self,
        sums: SegmentSums,
        cells: CrossTable,
        share: float,
        bounds: Bounds,
        action_shares: dict[str, Estimate],
        measures: Measures,
    ) -> SegmentFigures:
        shares, rows = cells.case_shares, float(sums.loss.weights.sum())
        errors = {state: cells.rate(self.is_error, mask) for state, mask in self._state_masks() if self.actions}
        return SegmentFigures(
            rows,
            share,
            rows < FEWEST_ROWS,
            float(sums.loss.totals @ shares),
            sums.loss.interval(shares, False, *bounds),
            float(shares @ sums.promised.totals.reshape(self.is_error.shape).sum(axis=1)),
            {action: each.value for action, each in action_shares.items()},
            None if self.actions else float(sums.chosen @ shares),
            dict(self._calibration(sums, cells)),
            *split(errors),
            *split(measures),
        )

    def _action_shares(self, cells: CrossTable) -> dict[str, Estimate]:
        indices = np.arange(self.is_error.shape[1])
        return {name: rate for index, name in enumerate(self.actions) if (rate := cells.rate(indices == index))}

    def _calibration(self, sums: SegmentSums, cells: CrossTable) -> Iterator[tuple[str, PromisedRate]]:
        for (state, mask), promised in zip(self._state_masks(), sums.posteriors @ cells.case_shares, strict=False):
            if observed := cells.rate(mask):
                yield state, PromisedRate(min(float(promised), 1.0), *observed)
        for level, inside in zip(LEVELS, sums.coverage, strict=False):
            band = coverage_of(level, inside, cells.case_shares)
            yield f"{level:.0%}", PromisedRate(level, band.observed, band.interval)

    def _state_masks(self) -> Iterator[tuple[str, Flags]]:
        """Return each state with the mask of its cells."""
        return zip(self.states, np.eye(len(self.states), dtype=bool)[:, :, None], strict=True)
