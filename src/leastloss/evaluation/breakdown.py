"""What an evaluation shows after the loss: the measures, the grades, the segments and the swaps with a champion."""

from dataclasses import dataclass, replace
from typing import Self

from leastloss.datasets.labelled import LabelledRows
from leastloss.evaluation.bootstrap import PowerSums
from leastloss.evaluation.by_segment.sums import Segments, SumsBySegment
from leastloss.evaluation.champion.pairing import Champion
from leastloss.evaluation.champion.swaps import PairedSums, champion_figures
from leastloss.evaluation.forward import Measurement
from leastloss.evaluation.measures.grades import grade_sums, grades
from leastloss.evaluation.measures.measurer import Measurer, MeasureSums, split
from leastloss.evaluation.measures.rates import CrossTable
from leastloss.evaluation.row_losses import RowLosses
from leastloss.evaluation.segments import Segmenter
from leastloss.evaluation.summary import Evaluation
from leastloss.policy.core import PolicyCore
from leastloss.utils import Additive, Floats


@dataclass(frozen=True)
class BreakdownSums(Additive):
    """The sums of a block of rows. Each field holds one item, or none where it does not apply."""

    measures: tuple[MeasureSums, ...]
    grades: tuple[PowerSums, ...]
    segments: tuple[SumsBySegment, ...]
    paired: tuple[PairedSums, ...]


@dataclass(frozen=True, eq=False)
class Breakdown:
    """How any block of held-out rows is summed, and how the sums become an evaluation's fields."""

    states: tuple[str, ...]
    actions: tuple[str, ...]
    measurer: Measurer | None
    segments: Segments | None
    champion: Champion | None

    @classmethod
    def of(
        cls,
        policy: PolicyCore,
        sample: LabelledRows,
        held_out: RowLosses,
        segmenter: Segmenter | None,
        champion: Champion | None,
    ) -> Self:
        """Return the breakdown of a policy, given the rows that were held out from the sample."""
        measurer = Measurer.of(policy, held_out)
        segments = Segments.of(policy, segmenter, held_out, sample.table, measurer) if segmenter else None
        return cls(policy.states, policy.actions, measurer, segments, champion)

    def sums(self, rows: LabelledRows, held_out: RowLosses, is_block: bool) -> BreakdownSums:
        """Return the sums of what was held out from some rows, which are the sample unless they are a block."""
        values, sample = self.measurer.values(held_out) if self.measurer else None, held_out.sample
        return BreakdownSums(
            (self.measurer.sums(values, sample),) if self.measurer and values else (),
            (grade_sums(values.chances, sample),) if values else (),
            (self.segments.sums(held_out, rows.table, values, is_block),) if self.segments else (),
            (PairedSums.of(self.champion.paired(rows, held_out), is_block),) if self.champion else (),
        )

    def added_to(
        self,
        evaluation: Evaluation,
        sample: LabelledRows,
        held_out: RowLosses,
        sums: BreakdownSums | None = None,
        shares: Floats | None = None,
    ) -> Evaluation:
        """Return the evaluation with the sample's figures; or with all the rows', given their sums and shares."""
        sums, worth = sums or self.sums(sample, held_out, False), 0.0
        shares, stratified = held_out.sample.case_shares if shares is None else shares, held_out.sample.stratified
        if measurer := self.measurer:
            worth, bounds = measurer.true_positive_worth(sums.measures[0]), measurer.benefit_bounds(held_out)
            values, intervals = split(measurer.measures(sums.measures[0], shares, stratified, worth, bounds))
            evaluation = replace(
                evaluation,
                positive_state=self.states[measurer.state],
                positive_action=None if measurer.action is None else self.actions[measurer.action],
                measures=values,
                measure_intervals=intervals,
                grades=grades(CrossTable(sums.grades[0], shares, stratified), measurer.state),
            )
        if self.segments:
            found = self.segments.figures(sums.segments[0], shares, held_out, sample.table, worth)
            evaluation = replace(evaluation, by=self.segments.segmenter.column, segments=found)
        if champion := self.champion:
            sampled, doubts = champion.paired(sample, held_out, True), (*champion.doubts, *evaluation.withheld)
            against = champion_figures(sums.paired[0], shares, sampled, self.states, champion.left_out, doubts)
            evaluation = replace(evaluation, against=against, notes=(*evaluation.notes, *champion.notes))
        return evaluation


def with_breakdown(
    evaluation: Evaluation,
    policy: PolicyCore,
    sample: LabelledRows,
    measured: Measurement,
    segmenter: Segmenter | None,
    champion: Champion | None = None,
) -> Evaluation:
    """Return the evaluation with the breakdown of the rows that were held out from a sample.

    If the rows drift and the folds lead, each measure's interval takes in the forward test's, as the loss's does.
    """
    leading, forward = measured.leading, measured.forward
    found = Breakdown.of(policy, sample, leading, segmenter, champion).added_to(evaluation, sample, leading)
    if not (measured.drifts and forward and forward is not leading):
        return found
    later = Breakdown.of(policy, sample, forward, None, None).added_to(evaluation, sample, forward).measure_intervals
    both = {name: (*ends, *later.get(name, ())) for name, ends in found.measure_intervals.items()}
    return replace(found, measure_intervals={name: (min(ends), max(ends)) for name, ends in both.items()})
