"""Alarms: what has changed, and what to do about it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from leastloss.monitoring.bins import Share
from leastloss.monitoring.cases import ABOVE_MEDIAN, BAND
from leastloss.policy.core import PolicyBase
from leastloss.utils import Floats, Message, joined


@dataclass(frozen=True)
class Alarm:
    """One cause for concern in a period, with its remedy."""

    kind: Literal["feed", "rate", "meaning", "shift", "calibration"]
    """What is wrong: a column's source, the rates of the states, what a column says of the state, the distribution of
    some columns, or the beliefs as a whole."""
    remedy: Literal["mend", "revise", "refit"]
    columns: tuple[str, ...]
    finding: str
    advice: str
    seen_in: str
    """The period that shows it. Outcomes come late, so the latest period repeats those of the latest that is judged."""
    prior: dict[str, float] | None = None
    """The prior to revise to."""


class Moved(NamedTuple):
    """A share of one column that is unlike training's."""

    column: str
    share: Share
    now: float
    before: float

    @property
    def is_fault(self) -> bool:
        """Whether a source is the likely cause: it has more blanks, or values that training never had."""
        return self.share.kind != "values" and self.now > self.before

    @property
    def message(self) -> Message:
        return Message(
            "In column {name!r}, {now:.0%} of the cells are {what}, against {before:.0%} in training.",
            name=self.column,
            now=self.now,
            what=self.share.words,
            before=self.before,
        )


_MOST_FINDINGS = 3


def feed_alarm(period: str, moved: Sequence[Moved], gross: dict[str, Message]) -> Alarm:
    """Return the alarm for columns that have lost cells, or have a `gross` mismatch."""
    findings = {each.column: each.message for each in moved}
    findings |= {name: Message("Column {name!r} {how}.", name=name, how=how) for name, how in gross.items()}
    advice = Message("Mend the feed of {names:list}, and decide these cases again.", names=findings)
    parts = [advice, _IF_NEW] if any(each.share.kind == "unseen" for each in moved) else [advice]
    return Alarm("feed", "mend", tuple(findings), _first(findings), joined(parts), period)


def shift_alarm(period: str, moved: Sequence[Moved]) -> Alarm:
    """Return the alarm for columns whose distribution has changed."""
    findings = {each.column: each.message for each in moved}
    advice = Message(
        "If {names:list} came in another unit or code, mend the feed. If the cases have changed, refit once they have "
        "outcomes, or accept the change with --accept-shift.",
        names=findings,
    )
    return Alarm("shift", "refit", tuple(findings), _first(findings), advice, period)


def rate_alarm(period: str, policy: PolicyBase, finding: Message, rates: Floats, *more: Message) -> Alarm:
    """Return the alarm for a prior that should be these rates: (n_states,)."""
    rounded, most = [float(f"{rate:.3g}") for rate in rates], int(rates.argmax())
    rounded[most] = round(1 - sum(rounded) + rounded[most], 12)
    prior = dict(zip(policy.states, rounded, strict=True))
    entries = ", ".join(f"{json.dumps(state, ensure_ascii=False)} = {rate}" for state, rate in prior.items())
    line = f"prior = {{ {entries} }}"
    command = "leastloss revise POLICY PROBLEM" + " --on DATA" * policy.problem.has_prices + " -o POLICY"
    advice = Message(
        "Put {line} in the problem file. No refit is needed. Then run: {command}",
        line=line,
        command=command,
    )
    return Alarm("rate", "revise", (), joined([finding, *more]), advice, period, prior)


def rate_from_columns(state: str, now: float, before: float) -> Message:
    """Return the finding that the evidence shows another rate of a state."""
    return Message(
        "The columns have moved together, as they would if the rate of {state!r} were {now:.1%} and not {before:.1%}.",
        state=state,
        now=now,
        before=before,
    )


def rate_from_outcomes(state: str, now: float, before: float) -> Message:
    """Return the finding that the outcomes show another rate of a state."""
    return Message(
        "Of the cases judged, {now:.1%} were {state!r}, where the policy expected {before:.1%}.",
        state=state,
        now=now,
        before=before,
    )


def over_periods(finding: Message, periods: Sequence[str]) -> Message:
    """Return a finding on the outcomes with the periods that it pools, if those are several."""
    if len(periods) == 1:
        return finding
    return joined([finding, Message("That is for {first} to {last} together.", first=periods[0], last=periods[-1])])


MAY_BE_LATE = Message("If such outcomes are still to come, add --wait with the time that they take.")


def meaning_alarm(period: str, column: str, is_reversed: bool, more: Message | None) -> Alarm:
    """Return the alarm for a column that no longer says of the state what it did."""
    finding = (
        Message("The outcomes show that column {name!r} now points the other way than in training.", name=column)
        if is_reversed
        else Message("The outcomes show that column {name!r} no longer says what it did in training.", name=column)
    )
    advice = Message("Refit on recent cases; or, if {name!r} was recoded, mend its feed.", name=column)
    return Alarm("meaning", "refit", (column,), joined([finding, more]), advice, period)


def slope_alarm(period: str, slope: float, more: Message | None) -> Alarm:
    """Return the alarm for beliefs that differ between cases more than the outcomes do."""
    finding = Message(
        "The model tells the cases apart less well than it believes: the slope of its calibration is {slope:.2f}, "
        "where 1 is right.",
        slope=slope,
    )
    return Alarm("calibration", "refit", (), joined([finding, more]), _REFIT, period)


def share_of_numbers(event: int, share: float) -> Message:
    """Return the finding that this share of the numbers were above their medians, or outside their bands."""
    if event == ABOVE_MEDIAN:
        return Message("Of the cases judged, {share:.0%} were above their median, where half should be.", share=share)
    return Message("The {band:.0%} ranges held {share:.0%} of the cases judged.", band=BAND, share=1 - share)


def coverage_alarm(period: str, finding: Message) -> Alarm:
    """Return the alarm for beliefs about a number that are off centre, or too wide or narrow."""
    return Alarm("calibration", "refit", (), finding, _REFIT, period)


_REFIT = Message("Refit on recent cases.")
_IF_NEW = Message("If the new values are right, refit once they have outcomes.")


def _first(findings: dict[str, Message]) -> str:
    """Return the first few findings, and the names of the other columns."""
    others = list(findings)[_MOST_FINDINGS:]
    more = [Message("These have changed too: {names:list}.", names=others)] if others else []
    return joined([*list(findings.values())[:_MOST_FINDINGS], *more])
