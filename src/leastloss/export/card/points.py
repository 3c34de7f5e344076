"""The card's lines for the model: each table in points, and then what it takes to average over unknown columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np

from leastloss.explain.whole.tables import Averaging, ScoreTable, TableEntry
from leastloss.export.card.bands import BandFigures
from leastloss.export.card.lines import CardLine
from leastloss.tables import Column, Gap
from leastloss.utils import Message

_UNKNOWN = Message("The column is then unknown, and is averaged over.")
_STAND_IN = Message("Every table reads a blank in this column as this value.")
_NOTES = {
    "pair": Message("Points are bilinear between the corners, by the positions that the two columns' lines give."),
    "conjunction": Message("A row gets the points of the pattern that says which conditions hold, as y or n in order."),
    "category pair": Message("A row gets the points of its two categories, or else those of any other pair."),
}


@dataclass(frozen=True)
class PointsWriter:
    """The maker of the model's lines."""

    factor: float
    """The points for a unit of log odds of the second state against the first. It is below 0 if that is the rarer."""

    def column(self, table: ScoreTable, column: Column, gap: Gap | None, figures: BandFigures | None) -> list[CardLine]:
        """Return the lines of one column's table, under a heading. A band's line comes before those of its knots."""
        heading = CardLine("column", column.name, value="number" if column.kind == "count" else column.kind)
        if gap:
            heading = heading._replace(column=gap.start, column_2=gap.end)
        if figures:
            note = Message(
                "Chance alone would give an information value of about {value:.2g}.", value=figures.by_chance
            )
            heading = heading._replace(information_value=figures.information.sum(), note=note)
        lines, bands = [heading], _bands(table, figures) if figures else {}
        for index, entry in enumerate(table.entries):
            line = self._line(column.name, entry)._replace(value=next(iter(entry.at), None), position=entry.position)
            if entry.evidence is None and table.stand_in is not None:
                knots = [(each.value, each.points) for each in lines if each.kind == "knot"]
                points = float(np.interp(table.stand_in, *np.array(knots, float).T))
                line = line._replace(value=table.stand_in, points=points, note=_STAND_IN)
            if entry.kind == "knot":
                lines += [bands[index], line] if index in bands else [line]
            else:
                lines.append(figures.fill(line, index) if figures else line)
        return lines

    def interaction(self, table: ScoreTable, name: str) -> Iterator[CardLine]:
        """Yield the lines of a table of several columns, under a heading."""
        heading = CardLine(table.kind, name, note=_NOTES[table.kind])
        yield heading if table.conditions else heading._replace(column=table.columns[0], column_2=table.columns[1])
        for each in table.conditions:
            yield CardLine("condition", name, value=each.category, low=each.low, high=each.high, column=each.column)
        for entry in table.entries:
            line = self._line(name, entry)
            if entry.kind == "corner":
                line = line._replace(position=float(entry.at[0]), position_2=float(entry.at[1]))
            elif entry.kind == "pattern":
                line = line._replace(value="".join("y" if holds else "n" for holds in entry.at))
            elif entry.kind == "listed":
                line = line._replace(value=entry.at[0], value_2=str(entry.at[1]))
            yield line

    def averaging(self, moments: Averaging, tables: Sequence[ScoreTable], names: Sequence[str]) -> Iterator[CardLine]:
        """Yield the lines that serve only rows with an unknown column."""
        covariance, factor = moments.covariance, self.factor
        for name, value, note in (
            ("mean", factor * moments.means[1], Message("The mean of the tables' sum in training.")),
            ("variance", factor**2 * covariance[-1][-1], Message("Its variance.")),
            ("training odds", factor * np.diff(moments.log_shares)[0], Message("The training rows' odds, in points.")),
            ("correction", factor * moments.corrections[1], Message("The average's error when nothing is known.")),
        ):
            yield CardLine("average", name, value=value, note=note)
        curves = [
            (name, k, table.sign)
            for name, table in zip(names, tables, strict=True)
            for k in range(max(len(entry.curves) for entry in table.entries))
        ]
        for index, (name, k, sign) in enumerate(curves):
            low, high = (0.0 if sign * factor > 0 else None), (0.0 if sign * factor < 0 else None)
            value = factor * covariance[index][-1]
            yield CardLine("curve", name, f"curve_{k + 1}", value, low=low, high=high, position=index + 1)
        for a, b in combinations_with_replacement(range(len(curves)), 2):
            yield CardLine("covariance", value=covariance[a][b], position=a + 1, position_2=b + 1)
        for node, weight in zip(moments.nodes, moments.weights, strict=True):
            yield CardLine("node", value=node, share=weight)

    def _line(self, name: str, entry: TableEntry) -> CardLine:
        line = CardLine(entry.kind, name, " & ".join(entry.labels), curves=entry.curves)
        if entry.evidence is None:
            return line._replace(note=_UNKNOWN)
        return line._replace(points=self.factor * entry.evidence[1])


def table_names(tables: Sequence[ScoreTable]) -> list[str]:
    """Return a distinct name for each table. That of a single column is the column's, as those come first."""
    names, taken = [], Counter[str]()
    for table in tables:
        name = wanted = " × ".join(dict.fromkeys(table.columns))
        while taken[name]:
            taken[wanted] += 1
            name = f"{wanted} ({taken[wanted]})"
        taken[name] += 1
        names.append(name)
    return names


def _bands(table: ScoreTable, figures: BandFigures) -> dict[int, CardLine]:
    """Return the line of each band of a column of numbers, by the index of its first knot."""
    knots = [entry for entry in table.entries if entry.kind == "knot"]
    firsts = [index for index in range(len(knots)) if not index or figures.rows[index]]
    edges = [(None, "-∞"), *((float(knots[i].at[0]), knots[i].labels[0]) for i in firsts[1:]), (None, "∞")]
    lines = (
        CardLine("band", table.columns[0], f"{'(' if low is None else '['}{start}, {end})", low=low, high=high)
        for (low, start), (high, end) in pairwise(edges)
    )
    return {first: figures.fill(line, first) for first, line in zip(firsts, lines, strict=False)}
