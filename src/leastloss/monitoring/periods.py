"""The periods that a monitor goes by: which column gives them, their order, and their age."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np

from leastloss.evaluation.segments import MOST_SEGMENTS, Segment, Segmenter
from leastloss.monitoring.cases import DECIDED_AT
from leastloss.monitoring.signals import FEWEST_LOOKS
from leastloss.monitoring.totals import Gathered
from leastloss.policy.core import PolicyBase
from leastloss.tables import Table
from leastloss.utils import Flags, InputError, Message, find

_LOOKS_IN_TWO_YEARS = {"day": 730, "week": 104}
_MOST_DAYS = {"week": 7, "month": 31, "quarter": 92, "year": 366}  # a day with no rows may be a holiday
_FEW_ROWS, _THIN = 30, 0.2  # rows that can show nothing; and their most as a share of a usual period's
_STRAY_DAYS = 200  # beyond any pause for holidays, and short of a year
_YEAR_FIRST = re.compile(r"\D*(\d+\D*|\d{4}\D.*)")


def period_segmenter(policy: PolicyBase, head: Table, by: str | None, period: str | None) -> Segmenter:
    """Return what parts rows like these into periods. By default that is the problem's `time`, or else a log's."""
    names = (policy.problem.time, DECIDED_AT, policy.clock and policy.clock.name)
    if (by := by or next((name for name in names if name and head.find(name)), None)) is None:
        raise InputError("missing", "{source} has no known column of dates. Name one with --by COLUMN.").format(
            source=head.source
        )
    is_date = period is not None or find(by, [DECIDED_AT]) is not None
    is_date = is_date and bool(head.find(by)) and head.kind(by) != "number"
    return Segmenter.of(head, by, period, "date" if is_date else None, few_values=len(head) + MOST_SEGMENTS)


def in_order(segments: Collection[Segment], segmenter: Segmenter) -> list[Segment]:
    """Return the periods in order of time. Names go by the numbers in them, and are refused if those show no order."""
    if segmenter.kind != "category":
        return sorted(segments)
    by_numbers = {tuple(map(int, re.findall(r"\d{1,18}", each.key))): each for each in segments}
    is_ordered = len(by_numbers) == len(segments) and all(_YEAR_FIRST.fullmatch(each.key) for each in segments)
    if len(segments) > 1 and not is_ordered:
        raise InputError(
            "ambiguous",
            "by: column {name!r} does not show which period is the latest: {labels:list}. Go by dates, numbers, or "
            "names such as 2024-Q1.",
        ).format(name=segmenter.column, labels=[each.label for each in sorted(segments)])
    return [by_numbers[numbers] for numbers in sorted(by_numbers)]


def looks(segmenter: Segmenter) -> int:
    """Return the number of periods among which the chance of a false alarm is shared."""
    return _LOOKS_IN_TWO_YEARS.get(segmenter.period or "", FEWEST_LOOKS)


def last_telling(segments: Sequence[Segment], found: Gathered) -> int:
    """Return the place of the latest period, but for any at the end whose rows are too few to show a change."""
    rows = np.array([found.periods[each].rows for each in segments])
    return len(rows) - 1 - int(np.searchsorted(rows[::-1].cumsum(), min(_FEW_ROWS, _THIN * np.median(rows))))


def present(segments: Sequence[Segment], found: Gathered) -> int:
    """Return the place of the latest period, but for a few rows long after the rest, as a mistyped year gives."""
    steps, last = np.diff([found.latest[each] for each in segments]), last_telling(segments, found)
    strays = np.flatnonzero(steps[last:] > _STRAY_DAYS + (np.median(steps[:last]) if last else 0))
    return last + int(strays[0]) if len(strays) else len(segments) - 1


def period_notes(segments: Sequence[Segment], found: Gathered) -> Iterator[Message]:
    """Yield the notes on any periods that have no rows, and on any rows that are after the `present`."""
    now, longest = present(segments, found), _MOST_DAYS.get(found.segmenter.period or "", np.inf)
    if before_gaps := [
        each for each, later in pairwise(segments[: now + 1]) if later.position - each.position > longest
    ]:
        yield Message(
            "At least one period has no rows after {periods:list}. Check that no cases are missing.",
            periods=[each.label for each in before_gaps],
        )
    if strays := segments[now + 1 :]:
        yield Message(
            "Check the dates in {periods:list}: they are few, and long after the rest. Outcomes are aged up to {now}.",
            periods=[each.label for each in strays],
            now=segments[now].label,
        )


def old_enough(segments: Sequence[Segment], found: Gathered, wait: float | None) -> Flags | None:
    """Return which periods ended at least `wait` before the `present`'s latest row: in days, or else in periods."""
    if wait is None:
        return None
    ends = np.array([found.latest[each] for each in segments]) if found.segmenter.period else np.arange(len(segments))
    return np.asarray(ends[present(segments, found)] - ends >= wait)
