"""A scorecard's tables, entry by entry. docs/whole-model.md says how they are read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from leastloss.models.scorecard.crosses import UNBOUNDED, CategoryPairs, Conjunctions
from leastloss.models.scorecard.kernels import SIDE
from leastloss.models.scorecard.marginalise import NODES, WEIGHTS, Marginaliser
from leastloss.models.scorecard.model import Scorecard
from leastloss.tables import UNSEEN, Column
from leastloss.utils import Floats, Message, joined

EntryKind = Literal["knot", "code", "category", "blank", "unseen", "corner", "pattern", "listed", "unlisted"]
TableKind = Literal["column", "pair", "conjunction", "category pair"]


@dataclass(frozen=True)
class TableEntry:
    """One entry of a table."""

    kind: EntryKind
    at: tuple[float | str, ...]
    """Where it is: a column's value, a pair's two positions, whether each condition holds, or two categories."""
    labels: tuple[str, ...]
    """The place of the entry, in words."""
    evidence: list[float] | None
    """Each state's log odds against the first. None if a row with this entry counts the column as unknown."""
    position: float | None
    """The entry's position along the side of a pair table, if its column is in any."""
    curves: list[float]
    """The table's curves for `Averaging`, each with a mean of 0 in training."""


@dataclass(frozen=True)
class TableCondition:
    """A condition: that a column is some `category`; or else is above `low` and at most `high`, and so is not blank.

    A code meets no condition.
    """

    column: str
    category: str | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class ScoreTable:
    """One table of a scorecard, whose evidence is the sum of them all."""

    kind: TableKind
    columns: tuple[str, ...]
    conditions: tuple[TableCondition, ...]
    entries: tuple[TableEntry, ...]
    sign: int
    """The sign that its curves' slopes must have in the regression of the second state's log odds, or 0 for any."""
    stand_in: float | None
    """For a monotone column, the value that every table reads in its place where it is unknown."""


@dataclass(frozen=True)
class Averaging:
    """What a scorecard needs to average over unknown columns. It regresses its evidence on the known ones' curves."""

    covariance: list[list[float]]
    """The covariance in training of all tables' curves in order, and then of each state's log odds."""
    means: list[float]
    """The mean of each state's log odds."""
    log_shares: list[float]
    """The log of each state's share of the training rows."""
    corrections: list[float]
    """What the average would give each state's log odds with nothing known, where it should give 0."""
    nodes: list[float]
    weights: list[float]
    """The quadrature over a standard normal."""


class _Place(NamedTuple):
    """An entry's index in its table, and what is said of it besides its numbers."""

    entry: int
    kind: EntryKind
    at: tuple[float | str, ...]
    labels: tuple[str, ...]
    position: float | None = None
    is_unknown: bool = False


def score_tables(card: Scorecard, columns: Sequence[Column]) -> tuple[ScoreTable, ...]:
    """Return all of a scorecard's tables in its own order. A column that was screened out has none."""
    layout, own, marginaliser = card.layout, [columns[j] for j in card.columns], card.marginaliser
    singles = [_column_places(card, j, column) for j, column in enumerate(own)]
    laid_out: list[tuple[TableKind, tuple[TableCondition, ...], Sequence[_Place]]]
    laid_out = [("column", (), places) for places in singles]
    laid_out += [("pair", (), list(_corners(pair, own, singles))) for pair in layout.pairs]
    for cross in layout.crosses:
        members = [own[j] for j in cross.columns]
        if isinstance(cross, Conjunctions):
            laid_out.append(("conjunction", tuple(map(_condition, members, cross.bounds)), _patterns(cross, members)))
        else:
            laid_out.append(("category pair", (), _category_pairs(cross, members)))
    means = np.split(marginaliser.means, np.cumsum([each.shape[1] for each in marginaliser.regressors]))
    return tuple(
        ScoreTable(
            kind,
            tuple(own[j].name for j in layout.members[t]),
            conditions,
            _entries(places, card.tables[t], marginaliser.regressors[t] - means[t]),
            -int(np.sign(marginaliser.rises[t])),
            card.stand_ins.get(t),
        )
        for t, (kind, conditions, places) in enumerate(laid_out)
    )


def empty_gives_prior(card: Scorecard) -> bool:
    """Return whether a row of nothing but blanks gives no evidence, though stand-ins would otherwise fill some."""
    return bool(card.stand_ins and card.nothing_gives_prior and card.blank_is_unknown.all())


def averaging(marginaliser: Marginaliser) -> Averaging:
    """Return the marginaliser's moments, with the evidence as log odds against the first state."""
    states, covariance = len(marginaliser.log_shares), marginaliser.covariance.copy()
    for lines in (covariance, covariance.T):
        lines[-states:] -= lines[-states].copy()
    means, corrections = (
        (each - each[0]).tolist() for each in (marginaliser.means[-states:], marginaliser.average_of_all)
    )
    return Averaging(
        covariance.tolist(), means, marginaliser.log_shares.tolist(), corrections, NODES.tolist(), WEIGHTS.tolist()
    )


def _entries(places: Sequence[_Place], table: Floats, curves: Floats) -> tuple[TableEntry, ...]:
    """Return a table's entries at these places. `table` is (n_table_entries, n_states), and `curves` has k for each."""
    evidence, values = (table - table[:, :1]).tolist(), curves.tolist()
    return tuple(
        TableEntry(kind, at, labels, None, None, [])
        if is_unknown
        else TableEntry(kind, at, labels, evidence[entry], position, values[entry])
        for entry, kind, at, labels, position, is_unknown in places
    )


def _column_places(card: Scorecard, j: int, column: Column) -> list[_Place]:
    """Return the places of the table of the scorecard's column `j`."""
    axis, is_paired = card.layout.axes[j], any(j in pair for pair in card.layout.pairs)
    positions = axis.coarse.tolist() if is_paired else [None] * len(axis.coarse)
    if axis.knots is None:
        places = [_Place(e, "category", (name,), (name,)) for e, name in enumerate(column.categories)]
    else:
        places = [_Place(e, "knot", (x,), (column.format_value(x),)) for e, x in enumerate(axis.knots.tolist())]
        places += [
            _Place(e, "code", (x,), (f"({column.format_value(x)})",)) for e, x in enumerate(axis.codes, len(places))
        ]
    places.append(_Place(axis.missing, "blank", (), (Message("(blank)"),), None, bool(card.blank_is_unknown[j])))
    if axis.knots is None:
        places.append(
            _Place(axis.missing + 1, "unseen", (), (Message("(unseen)"),), None, bool(card.unseen_is_unknown[j]))
        )
    return [place._replace(position=positions[place.entry]) for place in places]


def _corners(pair: tuple[int, int], columns: Sequence[Column], singles: Sequence[Sequence[_Place]]) -> Iterator[_Place]:
    """Yield the places of a pair table that some row can reach."""
    down, across = (_side(columns[j], singles[j]).items() for j in pair)
    for (a, first), (b, second) in product(down, across):
        yield _Place(a * SIDE + b, "corner", (a, b), (first, second))


def _side(column: Column, places: Sequence[_Place]) -> dict[int, str]:
    """Return what lies at each whole position along a column's side of a pair table."""
    named: dict[int, list[str]] = {}
    if knots := [(place.position, place.at[0]) for place in places if place.kind == "knot"]:
        positions, values = np.array(knots, float).T
        for whole in range(int(positions.min()), int(np.ceil(positions.max())) + 1):
            named[whole] = [column.format_value(float(f"{np.interp(whole, positions, values):.6g}"))]
    for place in places:
        if place.kind != "knot" and not place.is_unknown and place.position is not None:
            named.setdefault(int(place.position), []).append(place.labels[0])
    return {whole: _joined(named[whole]) for whole in sorted(named)}


def _joined(names: list[str]) -> str:
    return joined(names, ", ") if len(names) <= 3 else Message("({count:,} others)", count=len(names))


def _condition(column: Column, bounds: Floats) -> TableCondition:
    low, high = bounds.tolist()
    if column.categories:
        return TableCondition(column.name, None if low < UNSEEN else column.categories[int(high)])
    return TableCondition(column.name, None, *(None if abs(end) == UNBOUNDED else end for end in (low, high)))


def _patterns(cross: Conjunctions, columns: Sequence[Column]) -> list[_Place]:
    ways = zip(product((False, True), repeat=len(columns)), cross.in_words(columns), strict=True)
    return [_Place(entry, "pattern", holds, words) for entry, (holds, words) in enumerate(ways)]


def _category_pairs(cross: CategoryPairs, columns: Sequence[Column]) -> list[_Place]:
    down, across = columns
    pairs = [(down.categories[a], across.categories[b]) for a, b in cross.codes]
    return [
        *(_Place(entry, "listed", names, names) for entry, names in enumerate(pairs)),
        _Place(len(pairs), "unlisted", (), (Message("(any other pair)"),)),
        _Place(len(pairs) + 1, "unseen", (), (Message("(both unseen)"),)),
    ]
