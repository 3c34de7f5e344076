"""The comparison with a champion in words and tables, for the terminal and the report."""

from collections.abc import Callable, Iterator

from leastloss.evaluation.champion.swaps import HIGHER, MOST_SWAPS, ChampionFigures, Swap
from leastloss.evaluation.summary import Evaluation
from leastloss.report.formatting import loss_or_gain, number, paragraph, span, table
from leastloss.report.text.measures import rate
from leastloss.report.text.segments import Columns
from leastloss.utils import tr

_MOST_STATES = 4


def champion_lines(summary: Evaluation, shown: Callable[[float], str]) -> list[list[str]]:
    """Return the terminal's lines on the paired saving, and its table of swaps."""
    if (against := summary.against) is None:
        return []
    details = " ".join([verdict(against), *sentences(summary, against, shown)])
    doubts = (line for doubt in against.withheld if doubt not in summary.withheld for line in paragraph(doubt))
    columns = swap_columns(summary, against, shown)
    columns.insert(-1, ((tr("95% interval")), [(interval, "") for _, interval in columns[-2][1]]))
    heading = [tr("Swaps"), *(title for title, _ in columns)]
    rows = [[name, *(each[row][0] for _, each in columns)] for row, name in enumerate(swap_names(summary, against))]
    opening = paragraph(headline(summary, against, shown), "")
    return [[*opening, *paragraph(details), *doubts], table([heading, *rows]) if rows else []]


def headline(summary: Evaluation, against: ChampionFigures, shown: Callable[[float], str]) -> str:
    """Return the paired saving with its interval."""
    mean, interval = shown(against.saving.mean), span(against.saving.interval, shown)
    if against.saving.same_actions:
        return tr("Against the champion: the same actions")
    if summary.rule.gains:
        return tr(
            "Extra gain over the champion: {mean} per row (95% interval {interval})", mean=mean, interval=interval
        )
    return tr("Saving over the champion: {mean} per row (95% interval {interval})", mean=mean, interval=interval)


def verdict(against: ChampionFigures) -> str:
    """Return a sentence on what the rows prove."""
    low, high = against.saving.interval
    if against.saving.proven:
        return tr("The challenger is proven better.")
    if against.withheld and not low <= 0 <= high:
        return tr("Proof is withheld.")
    return tr("The champion is better.") if high < 0 else tr("Neither is proven better.")


def sentences(summary: Evaluation, against: ChampionFigures, shown: Callable[[float], str]) -> Iterator[str]:
    """Yield the sentences on how the two were compared, and on which rows."""
    sign = loss_or_gain(summary.rule.gains)[0]
    old, new, rows = shown(sign * against.loss), shown(sign * against.challenger_loss), against.rows
    yield (
        tr(
            "By the challenger's amounts, the champion gains {old} and the challenger {new}, on {rows:# row}.",
            old=old,
            new=new,
            rows=rows,
        )
        if summary.rule.gains
        else tr(
            "By the challenger's amounts, the champion loses {old} and the challenger {new}, on {rows:# row}.",
            old=old,
            new=new,
            rows=rows,
        )
    )
    if against.swaps:
        yield (tr("They act differently on {share} of cases.", share=rate(against.swapped)))
    if against.swapped > sum(each.share for each in against.swaps) + 1e-9:
        yield (tr("The {count} largest swaps are listed.", count=MOST_SWAPS))
    if against.trained_on:
        yield (tr("Left out of every figure: {rows:# row} that the champion was fitted on.", rows=against.trained_on))
    if against.undecided:
        yield (tr("Left out here: {rows:# row} for which the champion has no action.", rows=against.undecided))


def swap_names(summary: Evaluation, against: ChampionFigures) -> list[str]:
    """Return the words for each swap, from the champion's action to the challenger's."""

    def name(swap: Swap) -> str:
        if not summary.choice:
            return tr("{old} to {new}", old=swap.champion, new=swap.challenger)
        chosen = summary.choice.name
        return tr("{name} raised", name=chosen) if swap.challenger == HIGHER else tr("{name} lowered", name=chosen)

    return list(map(name, against.swaps))


def swap_columns(summary: Evaluation, against: ChampionFigures, shown: Callable[[float], str]) -> Columns:
    """Return each swap's size, its states, and what it saves on each of its cases and overall."""
    swaps, states = against.swaps, [summary.positive_state] if summary.positive_state else list(summary.data_rates)
    columns = [(tr("rows"), [(f"{each.rows:,.0f}", "") for each in swaps])]
    columns.append((tr("share"), [(rate(each.share), "") for each in swaps]))
    for state in states if len(states) <= _MOST_STATES else ():
        rates = [(rate(each.rates[state]), span(each.rate_intervals[state], rate)) for each in swaps]
        columns.append((state, rates))
    if not states:
        means = [(number(each.mean_state or 0.0, 4), "") for each in swaps]
        columns.append((tr("mean {name}", name=summary.charts.state), means))
    on_each = tr("extra gain on each") if summary.rule.gains else tr("saving on each")
    columns.append((on_each, [(shown(each.saving), span(each.interval, shown)) for each in swaps]))
    columns.append((tr("overall"), [(shown(each.contribution), "") for each in swaps]))
    return columns
