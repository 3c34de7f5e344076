"""A monitor's periods and alarms, as text."""

from collections.abc import Sequence
from typing import NamedTuple

from leastloss.monitoring.alarms import Alarm
from leastloss.monitoring.summary import Monitoring, PeriodFigures
from leastloss.report.formatting import amount_format, loss_or_gain, number, paragraph, percent, sections, table
from leastloss.utils import Message, as_text, joined, localised, tr

_MOST_ACTIONS, _MOST_EPISODES = 3, 5
KINDS = {
    "feed": Message("feed"),
    "rate": Message("rate"),
    "meaning": Message("meaning"),
    "shift": Message("shift"),
    "calibration": Message("calibration"),
}


class Episode(NamedTuple):
    """An alarm that the periods from one to another have in common, as the last of them has it."""

    first: str
    last: str
    alarm: Alarm

    @property
    def span(self) -> Message | str:
        return self.last if self.first == self.last else Message("{first} to {last}", first=self.first, last=self.last)


def episodes(monitoring: Monitoring) -> tuple[list[Episode], list[Episode]]:
    """Return the runs of periods with one alarm: those that the latest period has; and the others, latest first."""
    found: list[Episode] = []
    places = {each.period: place for place, each in enumerate(monitoring.periods)}
    for alarm in (alarm for each in monitoring.periods for alarm in each.alarms if alarm.seen_in == each.period):
        for index, (first, last, old) in enumerate(found):
            is_alike = old.kind == alarm.kind and (not old.columns or set(old.columns) & set(alarm.columns))
            if is_alike and places[last] == places[alarm.seen_in] - 1:
                found[index] = Episode(first, alarm.seen_in, alarm)
                break
        else:
            found.append(Episode(alarm.seen_in, alarm.seen_in, alarm))
    ended = [each for each in found if each.alarm not in monitoring.alarms]
    return [each for each in found if each not in ended], sorted(ended, key=lambda each: -places[each.last])


def shown_actions(monitoring: Monitoring, most: int) -> list[str]:
    """Return the actions that most cases got, in the policy's order. Of two, one says it all."""
    totals: dict[str, float] = {}
    for each in monitoring.periods:
        totals |= {name: totals.get(name, 0) + share for name, share in each.action_shares.items()}
    kept = sorted(totals, key=lambda name: -totals[name])[:most]
    return [name for name in totals if name in kept][: 1 if len(totals) == 2 else None]


def rows_of(monitoring: Monitoring) -> list[list[str]]:
    """Return the table of periods as texts: a heading, and a row for each."""
    sign, periods = loss_or_gain(monitoring.gains)[0], monitoring.periods
    actions = shown_actions(monitoring, _MOST_ACTIONS)
    judged, state = [each.judged for each in periods if each.judged], monitoring.rare_state
    shown = amount_format([*(each.expected_loss or 0 for each in periods), *(each.loss for each in judged)])
    heading: list[Message | str] = [monitoring.by, Message("rows"), *actions]
    heading += [Message("mean {name}", name=monitoring.choice)] if monitoring.choice else []
    heading += [Message("exp. gain") if monitoring.gains else Message("exp. loss"), Message("top PSI")]
    if judged:
        heading += [Message("judged"), Message("gain (exp.)") if monitoring.gains else Message("loss (exp.)")]
        heading.append(Message("{state} (exp.)", state=state) if state else Message("in 80% range"))

    def row(each: PeriodFigures) -> list[str]:
        cells = [each.period, f"{each.rows:,}", *(f"{each.action_shares.get(name, 0):.0%}" for name in actions)]
        cells += ["" if each.mean_action is None else number(each.mean_action, 3)] * bool(monitoring.choice)
        cells.append("" if each.expected_loss is None else shown(sign * each.expected_loss))
        cells.append(f"{max(column.psi for column in each.stability.values()):.2f}" if each.stability else "")
        if real := each.judged:
            cells += [f"{real.cases:,.0f}", f"{shown(sign * real.loss)} ({shown(sign * real.expected_loss)})"]
            rates = f"{percent(real.rates[state])} ({percent(real.expected_rates[state])})" if state else ""
            cells.append(rates or percent(real.coverage or 0))
        kinds = ", ".join(localised(KINDS[alarm.kind]) for alarm in each.alarms)
        return [*cells, *[""] * (len(heading) - len(cells)), kinds]

    return [[*heading, Message("alarm")], *map(row, periods)]


def verdict(monitoring: Monitoring) -> Message:
    """Return whether the latest period has any alarm."""
    period, count = monitoring.periods[-1].period, len(monitoring.alarms)
    if not count:
        return Message("No alarm in the latest period, {period}", period=period)
    return Message("{count:# alarm} in the latest period, {period}", count=count, period=period)


@as_text.register
def monitoring_text(monitoring: Monitoring) -> str:
    """Return the text of `monitor`: a line for each period, and then the alarms, with the current ones last."""
    rows, (current, ended) = rows_of(monitoring), episodes(monitoring)
    lines = table(rows, left=(0, len(rows[0]) - 1))
    earlier = [tr("Earlier alarms"), *_findings(ended[:_MOST_EPISODES], False)] if ended else []
    return sections(lines, earlier, [*paragraph(verdict(monitoring), ""), *_findings(current, True)])


def _findings(found: Sequence[Episode], with_advice: bool) -> list[str]:
    return [
        line
        for each in found
        for text in (joined([each.span, each.alarm.finding], ": "), *[joined(["→", each.alarm.advice])] * with_advice)
        for line in paragraph(text)
    ]
