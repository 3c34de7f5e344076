"""The SQL from cells to the posterior: a part's evidence, its calibration, and the prior."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from sqlglot import exp

from leastloss.export.sql import naive, unknowns
from leastloss.export.sql.cells import CellReader
from leastloss.export.sql.expressions import Sql, Value, case, minus, parameter, sql, times, total, variadic
from leastloss.export.sql.query import Query
from leastloss.export.sql.scorecard import TableReader, interpolated
from leastloss.models.base import Part
from leastloss.models.calibration import ASINH_SCALE, Calibration
from leastloss.models.ensemble import CalibratedEnsemble
from leastloss.models.naive.model import NaiveBayes
from leastloss.models.score_curves import LEAST_PROBABILITY
from leastloss.models.scorecard.model import Scorecard
from leastloss.models.scores import FARTHEST_SCORE, Scores
from leastloss.tables import Column

ByState = dict[str, Value]
"""A value for each state, by name."""

_MOST_NAMED_TERMS = 600


def evidence(query: Query, ensemble: CalibratedEnsemble, reader: CellReader, states: Sequence[str]) -> ByState:
    """Return the calibrated evidence of an ensemble of at most one part, and so of at most one stage."""
    cells = [reader.read(column) for column in ensemble.columns]
    reader.is_valid("positions")
    if not ensemble.parts:
        return dict.fromkeys(states, 0.0)
    (part,), (stage,) = ensemble.parts, ensemble.stages
    raw = _RAW_EVIDENCE[type(part)](query, part, ensemble.columns, cells, states, reader)
    calibrated = _calibrated(query, query.let_each("evidence", "evidence", raw), stage.calibration)
    if not stage.needs:
        return calibrated
    known = query.let("evidence", "known columns", _informative_count(part, range(len(cells)), ensemble.columns, cells))
    if ensemble.relaxes_damping:
        named = query.let_each("calibrated", "calibrated", calibrated)
        calibrated = _eased(named, stage.calibration, known, len(cells))
    met = sql("known >= least", known=known, least=len(cells) if "every cell" in stage.needs else 1)
    return {state: case([(met, value)], 0.0) for state, value in calibrated.items()}


def posterior(query: Query, evidence: ByState, log_prior: Sequence[float], least_log_odds: float) -> ByState:
    """Return the posterior probability of each state. That of a state whose prior is 0 is the constant 0."""
    possible = {s: total([evidence[s], parameter(p)]) for s, p in zip(evidence, log_prior, strict=True) if p > -1e300}
    joint = {state: query.let("joint", f"log joint {state}", value) for state, value in possible.items()}
    top = query.let("likeliest", "top log joint", variadic(exp.Greatest, joint.values()))
    odds = query.let_each("odds", "odds", {state: _odds(value, top, least_log_odds) for state, value in joint.items()})
    normaliser = query.let("total", "total odds", total(odds.values()))
    chances = query.let_each("posterior", "p", {state: sql("x / z", x=x, z=normaliser) for state, x in odds.items()})
    return {state: chances.get(state, 0.0) for state in evidence}


def _odds(value: Value, top: Sql, least: float) -> Sql:
    """Return the odds of a log value against the top one, with the log odds kept from falling below `least`."""
    return sql("EXP(GREATEST(x - top, least))", x=value, top=top, least=least)


def _log_sum(query: Query, logs: ByState, name: str) -> tuple[Sql, Sql]:
    """Return the greatest of some logs, and log Σ exp(log - the greatest)."""
    top = query.let(f"strongest {name}", f"top {name}", variadic(exp.Greatest, logs.values()))
    odds = total(_odds(x, top, -700.0) for x in logs.values())
    return top, query.let(f"{name} spread", f"{name} log sum", sql("LN(x)", x=odds))


def _summed(query: Query, terms: Iterable[tuple[str, list[Value]]], states: Sequence[str]) -> ByState:
    """Return the sum in each state of some terms, each a name and its value in each state.

    The terms get names of their own, to be read, unless there is no room for so many.
    """
    named = [(name, dict(zip(states, values, strict=True))) for name, values in terms]
    if len(named) * len(states) <= _MOST_NAMED_TERMS:
        named = [(name, query.let_each("terms", f"{name} for", values)) for name, values in named]
    return {state: total(values[state] for _, values in named) for state in states}


def _naive(
    query: Query,
    part: NaiveBayes,
    columns: Sequence[Column],
    cells: Sequence[Sql],
    states: Sequence[str],
    _: CellReader,
) -> ByState:
    return _summed(query, naive.terms(query, part, columns, cells), states)


def _scorecard(
    query: Query,
    card: Scorecard,
    columns: Sequence[Column],
    cells: Sequence[Sql],
    states: Sequence[str],
    reader: CellReader,
) -> ByState:
    """Return a scorecard's evidence. A row with more unknown columns than the query can average over gets no action."""
    columns, cells = [columns[j] for j in card.columns], [cells[j] for j in card.columns]
    tables = TableReader(query, card, columns, cells)
    complete = query.let_each("summed", "sum", _summed(query, tables.terms(card), states))
    values, is_averaged = unknowns.averaged(query, card, tables, columns, cells, list(complete.values()))
    reader.require(is_averaged)
    if card.stand_ins:
        is_prior = unknowns.is_nothing_known(card, columns, cells) if card.nothing_gives_prior else exp.false()
        return {s: case([(is_prior, 0.0)], x) for s, x in zip(states, values, strict=True)}
    known = query.let("evidence", "known columns", _informative_count(card, card.columns, columns, cells))
    return {s: case([(sql("known > 0", known=known), x)], 0.0) for s, x in zip(states, values, strict=True)}


def _scores(
    query: Query, scores: Scores, _: Sequence[Column], cells: Sequence[Sql], states: Sequence[str], __: CellReader
) -> ByState:
    """Return the evidence of another system's scores.

    A row with a blank does not meet the stage's needs, so its value here does not matter.
    """
    log_odds: list[Value]
    if scores.are_probabilities:
        given = dict(zip(scores.states, cells, strict=True))
        chances = (given.get(state, minus(1.0, total(cells))) for state in range(len(scores.log_shares)))
        log_odds = [sql("LN(GREATEST(p, least))", p=p, least=LEAST_PROBABILITY) for p in chances]
    else:
        log_odds = [0.0] * len(scores.log_shares)
        for state, cell, origin in zip(scores.states, cells, scores.origins, strict=True):
            log_odds[state] = naive.standardised(cell, origin, scores.unit, FARTHEST_SCORE)
    if scores.curves:
        named = query.let_each("scores", "log odds", dict(zip(states, log_odds, strict=True)))
        top, log_sum = _log_sum(query, named, "score")
        logs = {state: sql("x - top - log_sum", x=x, top=top, log_sum=log_sum) for state, x in named.items()}
        curves = zip(states, scores.curves.knots, scores.curves.values, strict=True)
        log_odds = [interpolated(query, s, query.let("logs", f"log {s}", logs[s]), *curve) for s, *curve in curves]
    return {s: minus(x, parameter(share)) for s, x, share in zip(states, log_odds, scores.log_shares, strict=True)}


_RAW_EVIDENCE: dict[type[Part], Callable[..., ByState]] = {
    NaiveBayes: _naive,
    Scorecard: _scorecard,
    Scores: _scores,
}
"""The function that gives each type of part's evidence before calibration.

It takes the query, the part, its columns, their cells, the states and the reader of the cells. To export another
model, add an entry here and set `exports_sql` in its `ModelSpec`.
"""


def _calibrated(query: Query, raw: ByState, calibration: Calibration) -> ByState:
    """Return the evidence after the map of `Calibration`, for a single part."""
    slope, bend = parameter(calibration.slopes[0]), parameter(calibration.asinh_slopes[0])
    mapped = {state: times(slope, value) for state, value in raw.items()}
    if bend:
        top, log_sum = _log_sum(query, raw, "evidence")
        # The map is odd, and Spark's ASINH is accurate only above 0. So it is taken of minus the log posterior.
        pattern = "-(slope * (top - x + log_sum) + bend * ASINH((top - x + log_sum) / turn))"
        values: dict[str, Value] = {
            "slope": slope,
            "bend": bend * ASINH_SCALE,
            "turn": ASINH_SCALE,
            "top": top,
            "log_sum": log_sum,
        }
        mapped = {state: sql(pattern, x=x, **values) for state, x in raw.items()}
    return {s: total([x, parameter(shift)]) for (s, x), shift in zip(mapped.items(), calibration.shift, strict=True)}


def _eased(calibrated: Mapping[str, Value], calibration: Calibration, known: Sql, columns: int) -> ByState:
    """Return the evidence eased as in `CalibratedEnsemble`, for a row in which k of d columns are known.

    It moves (d - k) / (k (d - 1)) of the way to undamped evidence.
    """
    ease = sql("(d - k) / (k * others)", d=float(columns), k=known, others=max(columns - 1.0, 1.0))
    damping = float((calibration.slopes + calibration.asinh_slopes).sum())
    return {
        state: sql("x + ease * ((x - shift) / damping - x)", x=x, ease=ease, shift=parameter(shift), damping=damping)
        for (state, x), shift in zip(calibrated.items(), calibration.shift, strict=True)
    }


def _informative_count(part: Part, indices: Sequence[int], columns: Sequence[Column], cells: Sequence[Sql]) -> Value:
    """Return the number of a row's cells that give evidence. `indices` are their columns' places in the model."""
    return total(map(_is_informative, columns, cells, map(part.unseen_is_evidence, indices)))


def _is_informative(column: Column, cell: Sql, unseen_is_evidence: bool) -> Value:
    """Return 1 where a cell gives evidence, and 0 where it is neutral."""
    if column.kind == "category":
        blank = len(column.categories) + 1
        if unseen_is_evidence:
            return 1.0 if column.blank_is_evidence else case([(sql("x = blank", x=cell, blank=blank), 0.0)], 1.0)
        return case([(sql("x < first", x=cell, first=blank + column.blank_is_evidence), 1.0)], 0.0)
    return 1.0 if column.blank_is_evidence else case([(cell.is_(exp.Null()), 0.0)], 1.0)
