"""The whole model as small tables of text, for the end of the report."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec
import numpy as np

from leastloss.explain.whole.densities import Density
from leastloss.explain.whole.model import GivenScores, ModelPart, WholeModel, whole_model
from leastloss.explain.whole.tables import ScoreTable, TableEntry
from leastloss.policy.core import PolicyBase
from leastloss.report.formatting import as_plain, number, percent
from leastloss.report.text.model import compared_states, model_sentences
from leastloss.utils import Message, joined, localised

MOST_CELLS, MOST_JSON = 20_000, 2_000_000
"""The most cells in the tables of one page, and the most bytes of JSON in it."""
_MOST_ACROSS = 8

_LEADS = {
    "column": (
        Message("Single columns"),
        Message(
            "Each table gives the log odds that a value adds, of the first state in its heading against the second. "
            "Between two values they are linear, and beyond the ends they are flat."
        ),
    ),
    "pair": (
        Message("Pairs"),
        Message(
            "A row reads each table at its two columns' positions, which the tables of single columns give. Between "
            "whole positions, the log odds are bilinear."
        ),
    ),
    "conjunction": (
        Message("Conjunctions"),
        Message(
            "A row takes the cell that says which conditions hold (✓) and which fail (✗). A blank or a code meets none."
        ),
    ),
    "category pair": (Message("Pairs of categories"), Message("A row takes the line of its two categories.")),
}
_CALIBRATING = Message("Each part's evidence e counts as slope × e + asinh slope × 2 asinh(e / 2).")
_AVERAGING = Message(
    "A row with an unknown column gets the average over that column, from a regression on the known ones. Its "
    "coefficients are in the JSON alone."
)
_NAMES = {"rate": Message("rate parameter"), "scale": Message("scale parameter")} | {
    str(name): name
    for name in (
        *(Message("tables"), Message("densities"), Message("given scores"), Message("trees"), Message("networks")),
        *(Message("text"), Message("classifier"), Message("some cell"), Message("some text"), Message("every cell")),
        *(Message("centre"), Message("dof"), Message("shape")),
        *(Message("mean"), Message("sd")),
    )
}
"""The JSON's names for the kinds of part, for what a calibration needs, and for parameters, as messages."""


class Sheet(NamedTuple):
    """One small table. Its first row is its heading."""

    title: str
    rows: Sequence[Sequence[object]]
    remarks: Sequence[str] = ()

    def pieces(self) -> Iterator["Sheet"]:
        """Yield the table in pieces that are narrow enough for a page. Each starts with the first column."""
        for start in range(1, len(self.rows[0]), _MOST_ACROSS):
            yield self._replace(rows=[[row[0], *row[start : start + _MOST_ACROSS]] for row in self.rows])


class Chapter(NamedTuple):
    """Some tables of one sort, under a heading and a sentence."""

    title: Message
    lead: Message
    sheets: list[Sheet]
    is_wide: bool = False


class Appendix(NamedTuple):
    """The whole model, ready to be laid out."""

    sentences: list[Message | str]
    chapters: list[Chapter]
    omitted: int
    """The number of tables for which there is no room."""
    json: str | None


class _Compared(NamedTuple):
    """The indices of the states whose log odds are shown, and of the one that they are against."""

    states: Sequence[str]
    shown: list[int]
    base: int

    def heading(self, state: int) -> str:
        return f"{self.states[state]} : {self.states[self.base]}"

    def odds(self, logs: Sequence[float] | None, state: int) -> Message | str:
        return Message("unknown") if logs is None else f"{round(logs[state] - logs[self.base], 3) + 0.0:+.3f}"


def appendix(policy: PolicyBase, sought: str | None) -> Appendix | None:
    """Return the appendix of a learned model of classes. With two states, its log odds are of the one `sought`."""
    if (whole := whole_model(policy)) is None:
        return None
    shown, base = compared_states(whole.states, sought)
    compared = _Compared(whole.states, list(map(whole.states.index, shown)), whole.states.index(base))
    chapters, room, omitted = [], MOST_CELLS, 0
    for chapter in (_constants(whole, compared), *(c for part in whole.parts for c in _chapters(part, compared))):
        fitting, sheets = [], [piece for sheet in chapter.sheets for piece in sheet.pieces()]
        for sheet in sheets:
            if (size := sum(map(len, sheet.rows))) <= room:
                room -= size
                fitting.append(sheet)
        omitted += len(sheets) - len(fitting)
        chapters += [chapter._replace(sheets=fitting)] * bool(fitting)
    sentences: list[Message | str] = [*model_sentences(whole), *whole.not_listed]
    sentences += [_AVERAGING] * any(part.averaging for part in whole.parts)
    json = msgspec.json.encode(whole, enc_hook=as_plain)
    return Appendix(sentences, chapters, omitted, json.decode() if len(json) <= MOST_JSON else None)


def _constants(whole: WholeModel, compared: _Compared) -> Chapter:
    """Return the prior, and each calibration that changes anything."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(whole.prior) - np.log(whole.prior[compared.base])
    rows = [
        [state, percent(p), f"{x:+.3f}" if np.isfinite(x) else ""]
        for state, p, x in zip(whole.states, whole.prior, logs, strict=True)
    ]
    sheets = [Sheet(Message("Prior"), [[Message("state"), Message("chance"), Message("log odds")], *rows])]
    for index, stage in enumerate(whole.stages, 1):
        if not stage.changes_nothing:
            slopes = zip(whole.parts, stage.slopes, stage.asinh_slopes, strict=True)
            lines: list[Sequence[object]] = [[Message("part"), Message("slope"), Message("asinh slope")]]
            lines += [[_NAMES[part.kind], number(slope, 4), number(bend, 4)] for part, slope, bend in slopes if slope]
            shifts = ", ".join(f"{state} {x:+.3f}" for state, x in zip(whole.states, stage.shifts, strict=True))
            remarks = [_CALIBRATING, Message("Shifts: {shifts}.", shifts=shifts)]
            remarks += [
                Message("For rows that have: {needs}.", needs=joined(map(_NAMES.get, stage.needs), ", "))
            ] * bool(stage.needs)
            sheets.append(Sheet(Message("Calibration {index}", index=index), lines, remarks))
    return Chapter(Message("Prior and calibration"), Message("Every row starts from the prior's log odds."), sheets)


def _chapters(part: ModelPart, compared: _Compared) -> Iterator[Chapter]:
    for kind, (title, lead) in _LEADS.items():
        lay_out = {"pair": _pair, "conjunction": _conjunction}.get(kind, _listed)
        sheets = [sheet for table in part.tables if table.kind == kind for sheet in lay_out(table, compared)]
        yield Chapter(title, lead, sheets, is_wide=kind == "pair" or len(compared.shown) > 2)
    if part.densities:
        lead = Message("Each state's distribution of the columns, or the components of that with their shares.")
        yield Chapter(Message("Distributions"), lead, list(_distributions(part)), len(part.densities) > 2)
    if part.given_scores:
        lead = Message("Each curve is linear between its knots, and flat beyond its ends.")
        yield Chapter(Message("Given scores"), lead, list(_curves(part.given_scores, compared.states)))


def _listed(table: ScoreTable, compared: _Compared) -> Iterator[Sheet]:
    """Yield a table with a line for each entry."""
    is_paired = any(entry.position is not None for entry in table.entries)
    rows: list[Sequence[object]] = [["", *map(compared.heading, compared.shown), *[Message("position")] * is_paired]]
    for entry in table.entries:
        position = "" if entry.position is None else f"{entry.position:.2f}"
        odds = (compared.odds(entry.evidence, s) for s in compared.shown)
        rows.append([joined(entry.labels, " & "), *odds, *[position] * is_paired])
    remarks = (
        []
        if table.stand_in is None
        else [Message("If unknown, it counts as {value}.", value=number(table.stand_in, 9))]
    )
    yield Sheet(" × ".join(table.columns), rows, remarks)


def _pair(table: ScoreTable, compared: _Compared) -> Iterator[Sheet]:
    down, across = (
        "; ".join(dict.fromkeys(f"{entry.at[side]}\xa0=\xa0{localised(entry.labels[side])}" for entry in table.entries))
        for side in (0, 1)
    )
    remarks = (
        Message("Down, {column}: {positions}", column=table.columns[0], positions=down),
        Message("Across, {column}: {positions}", column=table.columns[1], positions=across),
    )
    return _grids(table, compared, lambda entry: list(map(str, entry.at)), remarks)


def _conjunction(table: ScoreTable, compared: _Compared) -> Iterator[Sheet]:
    def sides(entry: TableEntry) -> list[str]:
        marks = [f"{letter}{'✓' if holds else '✗'}" for letter, holds in zip("ABCD", entry.at, strict=False)]
        return [" ".join(marks[:-1]), marks[-1]] if len(marks) < 4 else [" ".join(marks[:2]), " ".join(marks[2:])]

    conditions = [
        f"{letter}: {localised(words)}" for letter, words in zip("ABCD", table.entries[-1].labels, strict=False)
    ]
    return _grids(table, compared, sides, conditions)


def _grids(
    table: ScoreTable, compared: _Compared, sides: Callable[[TableEntry], list[str]], remarks: Sequence[str]
) -> Iterator[Sheet]:
    """Yield a grid for each state that is shown. `sides` names an entry's line and its column."""
    lines = [(name, list(entries)) for name, entries in groupby(table.entries, lambda entry: sides(entry)[0])]
    for s in compared.shown:
        heading = [compared.heading(s), *(sides(entry)[1] for entry in lines[0][1])]
        rows = [[name, *(compared.odds(entry.evidence, s) for entry in entries)] for name, entries in lines]
        yield Sheet(" × ".join(dict.fromkeys(table.columns)), [heading, *rows], remarks)


def _distributions(part: ModelPart) -> Iterator[Sheet]:
    names = [each.state if each.share == 1 else f"{each.state}, {percent(each.share)}" for each in part.densities]
    parameters = list(map(_parameters, part.densities))
    for column, (family, first) in parameters[0].items():
        rows = [[_NAMES[name], *(number(each[column][1][name]) for each in parameters)] for name in first]
        yield Sheet(column, [[family, *names], *rows])
    for levels in part.levels:
        pairs = [
            *zip(levels.labels, levels.log_chances, strict=True),
            *((f"({number(code)})", logs) for code, logs in levels.codes),
            (Message("(blank)"), levels.blank),
            (Message("(unseen)"), levels.unseen),
        ]
        rows = [[label, *(number(np.exp(x), 4) for x in logs)] for label, logs in pairs if logs and any(logs)]
        yield Sheet(levels.column, [[Message("chance"), *names], *rows])
    for name, each in zip(names, part.densities, strict=True):
        columns, (down, across) = list(each.means), np.nonzero(np.triu(each.correlations or [[0]], 1))
        rows = [
            [f"{columns[a]}, {columns[b]}", f"{each.correlations[a][b]:+.3f}"]
            for a, b in zip(down, across, strict=True)
        ]
        if rows:
            yield Sheet(name, [["", Message("correlation")], *rows])


def _parameters(density: Density) -> dict[str, tuple[Message, dict[str, float]]]:
    """Return the family and the parameters of each number."""
    return (
        {name: (Message("Student's t"), each) for name, each in density.student_t.items()}
        | {name: (Message("negative binomial"), each) for name, each in density.negative_binomial.items()}
        | {name: (Message("normal"), {"mean": mean, "sd": density.sds[name]}) for name, mean in density.means.items()}
    )


def _curves(scores: GivenScores, states: Iterable[str]) -> Iterator[Sheet]:
    for state, knots, values in zip(states, scores.knots or (), scores.values or (), strict=False):
        rows = [[number(np.exp(knot), 4), f"{value:+.3f}"] for knot, value in zip(knots, values, strict=True)]
        yield Sheet(state, [[Message("given chance"), Message("log odds")], *rows])
