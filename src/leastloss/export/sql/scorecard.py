"""A scorecard's evidence. As in its kernels, a cell becomes a position, at which each table is read."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from leastloss.export.sql.expressions import Sql, Value, case, chain, sql, times, total, tree
from leastloss.export.sql.query import Query
from leastloss.models.scorecard.crosses import CategoryPairs, Cross
from leastloss.models.scorecard.kernels import SIDE
from leastloss.models.scorecard.model import Scorecard
from leastloss.tables import UNSEEN, Column
from leastloss.utils import Floats


class _SqlPosition(NamedTuple):
    """A position in a table, at or between two entries."""

    entry: Sql
    """The index, from 1, of the entry at or below the position."""
    share: Value
    """The fraction of the way to the next entry."""


class TableReader:
    """A row's positions in a scorecard's tables, at which any curve over a table's entries can be read."""

    def __init__(self, query: Query, card: Scorecard, columns: Sequence[Column], cells: Sequence[Sql]) -> None:
        layout, names = card.layout, [column.name for column in columns]
        self._query, self._pairs = query, layout.pairs
        cells = [_or_stand_in(query, card, j, names[j], cell) for j, cell in enumerate(cells)]
        self._places = [
            _locate(query, name, x, axis.knots, axis.codes)
            for name, x, axis in zip(names, cells, layout.axes, strict=True)
        ]
        paired = sorted({j for pair in layout.pairs for j in pair})
        self._sides = {j: _side(query, names[j], layout.axes[j].coarse, self._places[j]) for j in paired}
        self.names = [" with ".join(names[j] for j in members) for members in layout.members]
        """The name of each table."""
        entries = (_cross_entry(query, cross, columns, cells) for cross in layout.crosses)
        self._crosses = [query.let("entries", f"cross {t}", entry) for t, entry in enumerate(entries, 1)]

    def read(self, table: int, curve: Floats) -> Value:
        """Return a curve over the entries of the table with this index, (n_table_entries,), at the row's position."""
        if table < len(self._places):
            return _read(self._query, curve, self._places[table])
        if (cross := table - len(self._places) - len(self._pairs)) >= 0:
            return _read(self._query, curve, _SqlPosition(self._crosses[cross], 0.0))
        down, across = self._pairs[table - len(self._places)]
        return _read_pair(self._query, curve, self._sides[down], self._sides[across])

    def terms(self, card: Scorecard) -> list[tuple[str, list[Value]]]:
        """Return the name of each table, with its log odds of each state against the first."""
        return [
            (name, [self.read(t, line) for line in (table - table[:, :1]).T])
            for t, (name, table) in enumerate(zip(self.names, card.tables, strict=True))
        ]


def interpolated(query: Query, name: str, x: Sql, knots: Floats, values: Floats) -> Value:
    """Return the curve through these knots and values, both `(n_knots,)`, at x. It is flat beyond the ends."""
    return _read(query, np.append(values, 0), _locate(query, name, x, knots))  # the last entry is that of NULL


def _or_stand_in(query: Query, card: Scorecard, j: int, name: str, cell: Sql) -> Sql:
    """Return the cell of the column with axis j, in which a blank gives way to any stand-in for it."""
    if not (j in card.stand_ins and card.blank_is_unknown[j]):
        return cell
    return query.let("gaps", f"{name} read as", sql("COALESCE(x, other)", x=cell, other=card.stand_ins[j]))


def _locate(query: Query, name: str, x: Sql, knots: Floats | None, codes: Sequence[float] = ()) -> _SqlPosition:
    """Return a cell's position in its column's table. `knots` is `(n_knots,)`, or None for a category.

    It is linear between knots, and flat beyond the ends. The entry is added before dividing, so nothing underflows.
    """
    if knots is None:
        return _SqlPosition(x, 0.0)
    branches: list[tuple[Sql, Value]] = [
        (x.is_(exp.Null()), len(knots) + len(codes) + 1.0),
        *((sql("x = code", x=x, code=code), float(entry)) for entry, code in enumerate(codes, len(knots) + 1)),
        (sql("x <= first", x=x, first=knots[0]), 1.0),
    ]
    for entry, (low, high) in enumerate(pairwise(knots), 1):
        within = sql("(x - low + entry * width) / width", x=x, low=low, entry=entry, width=high - low)
        branches.append((sql("x < high", x=x, high=high), within))
    position = query.let("positions", f"{name} position", case(branches, float(len(knots))))
    return _split(query, "entries", name, position)


def _side(query: Query, name: str, coarse: Floats, place: _SqlPosition) -> _SqlPosition:
    """Return a cell's position along the side of a pair table. `coarse` is that of each entry, `(n_entries,)`."""
    position = query.let("sides", f"{name} side", _read(query, coarse + 1, place))
    side = _split(query, "side entries", f"{name} side", position)
    is_whole = not isinstance(place.share, exp.Expr) and (coarse % 1 == 0).all()
    return side._replace(share=0.0) if is_whole else side


def _cross_entry(query: Query, cross: Cross, columns: Sequence[Column], cells: Sequence[Sql]) -> Sql:
    """Return the index, from 1, of a row's entry in a cross table. A category's cell is its code plus 1."""
    if isinstance(cross, CategoryPairs):
        down, across = (sql("CAST(x AS TEXT)", x=cells[j]) for j in cross.columns)
        both = sql("down || ' ' || across", down=down, across=across)
        entries = {f"{a + 1} {b + 1}": entry for entry, (a, b) in enumerate(cross.codes, 1)}
        entries[" ".join(str(len(columns[j].categories) + 2) for j in cross.columns)] = len(cross)  # both unseen
        return query.dialect.look_up(both, entries, len(cross) - 1)
    digits: list[Value] = [1]
    for place, (j, (low, high)) in enumerate(zip(cross.columns[::-1], cross.bounds[::-1].tolist(), strict=True)):
        offset = int(columns[j].kind == "category")
        holds = sql("x > low AND x <= high", x=cells[j], low=low + offset, high=high + offset)
        if offset and low < UNSEEN:
            holds = sql("x <> blank", x=cells[j], blank=len(columns[j].categories) + 1)
        at_codes = [(sql("x = code", x=cells[j], code=code), 0) for code in columns[j].codes]
        digits.append(case([*at_codes, (holds, 1 << place)], 0))
    return chain(exp.Add, list(map(tree, digits)))


def _split(query: Query, title: str, name: str, position: Sql) -> _SqlPosition:
    """Return a position as its whole entry and its fraction, both named in the step of this title."""
    entry = query.let(title, f"{name} entry", sql("CAST(FLOOR(x) AS INT)", x=position))
    return _SqlPosition(entry, query.let(title, f"{name} share", sql("x - FLOOR(x)", x=position)))


def _read(query: Query, table: Floats, place: _SqlPosition) -> Value:
    """Return the linear interpolation of a table, `(n_entries,)`, at a position."""
    entries = (query.dialect.entry(each.tolist(), place.entry) for each in (table, _differences(table, 1)))
    return total(map(times, (1.0, place.share), entries))


def _read_pair(query: Query, table: Floats, down: _SqlPosition, across: _SqlPosition) -> Value:
    """Return the bilinear interpolation of a pair table, `(SIDE * SIDE,)`, at a position along each side."""
    entry = sql("(down - 1) * side + across", down=down.entry, side=SIDE, across=across.entry)
    along = _SqlPosition(entry, across.share)
    return total([_read(query, table, along), times(down.share, _read(query, _differences(table, SIDE), along))])


def _differences(table: Floats, step: int) -> Floats:
    """Return the change from each entry to the one `step` later, or 0 if there is none, as `(n_entries,)`."""
    return np.append(table[step:] - table[:-step], np.zeros(step))
