"""A scorecard's evidence for rows with blanks that training never saw, which are averaged over.

Each set of unknown columns has a regression of its own, and no engine can solve one for a row. So the query holds
them ready: for every set if there is room, and otherwise for all sets of up to as many columns as there is room for.
"""

from collections.abc import Sequence
from itertools import chain as flatten
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from leastloss.export.sql.expressions import Sql, Value, case, chain, minus, sql, times, total
from leastloss.export.sql.query import Query
from leastloss.export.sql.scorecard import TableReader
from leastloss.models.scorecard.marginalise import NODES, WEIGHTS, Regression
from leastloss.models.scorecard.model import Scorecard
from leastloss.tables import Column
from leastloss.utils import Floats

MOST_SLOPES = 20_000
"""The most coefficients that a query holds for sets of more than one unknown column."""
MOST_STATES = 5
"""The most states for which a query averages at all, as the work grows with their square."""
_DECIMALS = 10
_LEAST_WEIGHT, _LEAST_CHANCE, _FARTHEST = 1e-11, 1e-15, 150.0


class UnknownSets(NamedTuple):
    """The sets of unknown columns that a query holds, and which of them a row has."""

    regressions: list[Regression]
    at: Sql
    """The index, from 1, of the row's regression."""
    is_complete: Sql
    is_held: Sql
    """Whether the row is complete, or its set is among those held."""


def averaged(
    query: Query,
    card: Scorecard,
    tables: TableReader,
    columns: Sequence[Column],
    cells: Sequence[Sql],
    complete: Sequence[Value],
) -> tuple[list[Value], Sql]:
    """Return the evidence for each state, and whether the query could work it out for the row.

    `complete` is the evidence of a row that has no unknown column.
    """
    regressions, at, is_complete, is_held = unknown_sets(query, card, columns, cells)
    if not regressions:
        return list(complete), is_held
    logs = _evidence(query, card, tables, regressions, at, is_complete)
    return [case([(is_complete, x)], y) for x, y in zip(complete, logs, strict=True)], is_held


def unknown_sets(query: Query, card: Scorecard, columns: Sequence[Column], cells: Sequence[Sql]) -> UnknownSets:
    """Return the sets of unknown columns that there is room for. `columns` are those that have tables."""
    may_be_unknown, states = card.blank_is_unknown | card.unseen_is_unknown, card.tables[0].shape[1]
    candidates = [j for j in np.flatnonzero(may_be_unknown).tolist() if j not in card.stand_ins]
    if not candidates:
        return UnknownSets([], exp.Null(), exp.true(), exp.true())
    slopes_each = (len(card.marginaliser.means) - states) * (states - 1)
    # Blanks are to be expected in the columns of unknown_if_blank, so their sets have room of their own.
    groups = filter(None, (candidates, [j for j in candidates if columns[j].unknown_if_blank]))
    sets = list(dict.fromkeys(each for group in groups for each in _sets(group, slopes_each) if states <= MOST_STATES))
    marks = (
        case([(_is_unknown(card, j, columns[j], cells[j]), exp.Literal.string(f"{j} "))], exp.Literal.string(""))
        for j in candidates
    )
    listed = query.let("entries", "unknown columns", chain(exp.DPipe, list(marks)))
    codes = {"".join(f"{j} " for j in each): code for code, each in enumerate(sets, 1)}
    is_complete = sql("listed = ''", listed=listed)
    if not sets:
        return UnknownSets([], exp.Null(), is_complete, is_complete)
    index = case([(is_complete, 1)], query.dialect.look_up(listed, codes, len(sets) + 1))
    found = query.let("sides", "unknown set", index)
    is_held = sql("found <= last", found=found, last=len(sets))
    every = np.arange(len(columns))
    regressions = [card.marginaliser.regression(card.layout, ~np.isin(every, each)) for each in sets]
    at = query.let("side entries", "unknown entry", sql("LEAST(found, last)", found=found, last=len(sets)))
    return UnknownSets(regressions, at, is_complete, is_held)


def _sets(candidates: list[int], slopes_each: int) -> list[tuple[int, ...]]:
    """Return the sets of columns to hold, given how many slopes each takes. They include each single one, and all."""
    sizes = range(1, len(candidates))
    counts = np.cumsum([float(min(comb(len(candidates), size), MOST_SLOPES + 1)) for size in sizes])
    held = [
        size
        for size, count in zip(sizes, counts, strict=True)
        if size == 1 or count * max(slopes_each, 1) <= MOST_SLOPES
    ]
    return [*flatten.from_iterable(combinations(candidates, size) for size in held), tuple(candidates)]


def is_nothing_known(card: Scorecard, columns: Sequence[Column], cells: Sequence[Sql]) -> Sql:
    """Return whether every cell is a blank of which nothing was learned."""
    return (
        chain(
            exp.And,
            [
                sql("x = blank", x=cell, blank=len(column.categories) + 1)
                if column.categories
                else cell.is_(exp.Null())
                for column, cell in zip(columns, cells, strict=True)
            ],
        )
        if card.blank_is_unknown.all()
        else exp.false()
    )


def _is_unknown(card: Scorecard, j: int, column: Column, cell: Sql) -> Sql:
    """Return whether a cell is averaged over. After a column's categories comes its blank, and then the unseen."""
    if not (count := len(column.categories)):
        return cell.is_(exp.Null())
    first, last = count + 2 - int(card.blank_is_unknown[j]), count + 1 + int(card.unseen_is_unknown[j])
    return sql("x BETWEEN low AND high", x=cell, low=first, high=last)


def _evidence(
    query: Query, card: Scorecard, tables: TableReader, regressions: list[Regression], at: Sql, is_complete: Sql
) -> list[Value]:
    """Return `Marginaliser.evidence` under the regression with the index `at`. Complete rows are spared the work."""
    slopes, intercepts, noises, corrections = (np.array(each) for each in zip(*regressions, strict=True))
    log_shares, states = card.marginaliser.log_shares, range(len(card.marginaliser.log_shares))

    def entry(by_set: Floats) -> Value:
        return query.dialect.entry(np.round(by_set, _DECIMALS).tolist(), at)

    def let(title: str, name: str, value: Value) -> Sql:
        return query.let(title, name, case([(is_complete, 0.0)], value))

    curves = [(t, curve) for t, each in enumerate(card.marginaliser.regressors) for curve in each.T]
    values = [tables.read(t, np.round(curve, _DECIMALS)) for t, curve in curves]
    log_odds: list[Value] = [0.0]
    for s in states[1:]:
        terms = (times(entry(slopes[:, r, s] - slopes[:, r, 0]), value) for r, value in enumerate(values))
        constant = entry(intercepts[:, s] - intercepts[:, 0] + log_shares[s] - log_shares[0])
        log_odds.append(let("regressed", f"regressed odds {s}", total([constant, *terms])))
    against: list[list[Value]] = [[1.0] for _ in states]
    for a, b in combinations(states, 2):
        gap, noise = (
            let("noise", f"gap {a} {b}", minus(log_odds[b], log_odds[a])),
            let("noise", f"noise {a} {b}", entry(noises[:, a, b])),
        )
        pattern = "weight / (1.0 + EXP(LEAST(GREATEST(gap + node * noise, -far), far)))"
        nodes = (
            sql(pattern, weight=weight, gap=gap, node=node, noise=noise, far=_FARTHEST)
            for node, weight in zip(NODES, WEIGHTS, strict=True)
            if weight > _LEAST_WEIGHT
        )
        kept = sql("LEAST(GREATEST(p, least), 1.0 - least)", p=total(nodes), least=_LEAST_CHANCE)
        chance = query.let("averaged", f"chance {a} {b}", case([(is_complete, 0.5)], kept))
        against[a].append(sql("(1.0 - p) / p", p=chance))
        against[b].append(sql("p / (1.0 - p)", p=chance))
    return [
        sql("-LN(odds) - rest", odds=total(against[s]), rest=entry(corrections[:, s] + log_shares[s])) for s in states
    ]
