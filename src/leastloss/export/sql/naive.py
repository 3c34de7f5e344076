"""Naive Bayes' evidence: the log densities of `models.naive`, column by column."""

import math
from collections.abc import Iterator, Sequence

from sqlglot import exp

from leastloss.export.sql.expressions import NEGLIGIBLE, Sql, Value, case, chain, parameter, sql, total
from leastloss.export.sql.query import Query
from leastloss.models.naive import student_t
from leastloss.models.naive.model import NaiveBayes
from leastloss.models.preprocessing import FARTHEST
from leastloss.models.statistics.bins import ValueBins
from leastloss.models.statistics.sufficient import LARGEST_COUNT
from leastloss.tables import Column
from leastloss.utils import Floats

_STIRLING = {1: 1 / 12, 3: -1 / 360, 5: 1 / 1260, 7: -1 / 1680}  # the coefficient of each 1 / yⁿ
_STIRLING_FROM = 7  # the first term left out, 1 / (1188 y⁹), is then under 3e-11
_LARGE_FACTOR = 1e5


def terms(
    query: Query, model: NaiveBayes, columns: Sequence[Column], cells: Sequence[Sql]
) -> Iterator[tuple[str, list[Value]]]:
    """Yield the name of each term, with its log density in each state. A column may give a value and a level term."""
    standardiser, coder = model.scaler, model.coder
    numbers = [_in_main_bin(query, each, cells[j], coder.bins.get(j)) for j, each in enumerate(columns)]
    for k, j in enumerate(standardiser.columns):
        name, z = columns[j].name, standardised(numbers[j], standardiser.centres[k], standardiser.spreads[k], FARTHEST)
        z = query.let("positions", f"{name} standard", z)
        yield name, [_student_t(z, *each) for each in zip(*(array[:, k] for array in model.t_params), strict=True)]
    for k, j in enumerate(model.count_columns):
        name, x = columns[j].name, sql("CASE WHEN x > most THEN most ELSE x END", x=numbers[j], most=LARGEST_COUNT)
        x = query.let("positions", f"{name} count", x)
        yield name, [_negative_binomial(x, *each) for each in zip(*(a[:, k] for a in model.gammas), strict=True)]
    for j, column in enumerate(columns):
        if coder.sizes[j]:
            logs = model.level_logs[:, coder.starts[j] : coder.starts[j + 1]]
            yield f"{column.name} level", [_level(query, column, cells[j], coder.bins.get(j), line) for line in logs]


def _in_main_bin(query: Query, column: Column, cell: Sql, bins: ValueBins | None) -> Sql:
    """Return the cell, or NULL where only its bin or its code speaks for it."""
    ends = [("x = cut", code) for code in column.codes]
    if bins is not None and bins.main is not None:
        ends += zip(("x < cut", "x >= cut"), bins.main_range, strict=True)
    outside = [(sql(test, x=cell, cut=cut), exp.Null()) for test, cut in ends if math.isfinite(cut)]
    return query.let("binned", f"{column.name} number", case(outside, cell)) if outside else cell


def standardised(x: Sql, centre: float, spread: float, farthest: float) -> Sql:
    """Return (x - centre) / spread, within ±farthest. The tests come first, so nothing overflows or underflows."""
    far, near = min(farthest * float(spread), 1e308), NEGLIGIBLE * float(spread)
    pattern = "CASE WHEN ABS(d) > far THEN SIGN(d) * farthest WHEN ABS(d) < near THEN 0.0 ELSE d / spread END"
    return sql(pattern, d=sql("x - centre", x=x, centre=centre), far=far, near=near, farthest=farthest, spread=spread)


def log_rise(a: float, x: Sql) -> Sql:
    """Return log Γ(a + x) - log Γ(a) for x ≥ 0, by Stirling's series with the large terms cancelled.

    Γ(y + 1) = y Γ(y) first moves a small a far enough out.
    """
    skipped = [a + step for step in range(math.ceil(_STIRLING_FROM - a))]
    start = a + len(skipped)
    y = sql("x + a", x=x, a=start)
    growth = _log1p_times(start - 0.5, sql("x / a", x=x, a=start))
    tail = total(sql("c / POWER(y, n)", c=c, y=y, n=n) for n, c in _STIRLING.items())
    tail_0 = sum(c / start**n for n, c in _STIRLING.items())
    rise = sql("growth + x * (LN(y) - 1) + tail - tail_0", growth=growth, x=x, y=y, tail=tail, tail_0=tail_0)
    factors = [sql("1 + x / a", x=x, a=each) for each in skipped]
    return sql("rise - LN(product)", rise=rise, product=chain(exp.Mul, factors)) if factors else rise


def _log1p_times(factor: float, u: Sql) -> Sql:
    """Return factor × log(1 + u) for u ≥ 0.

    A large factor, which comes of many rows, would show the rounding of 1 + u, so it takes a series for a small u.
    """
    exact = "CASE WHEN u < 1.0e-4 THEN u * (1 - u * (0.5 - u / 3)) ELSE LN(1 + u) END"
    return sql(f"factor * {exact if factor > _LARGE_FACTOR else 'LN(1 + u)'}", factor=factor, u=u)


def _student_t(z: Sql, centre: float, scale: float, freedom: float) -> Sql:
    """Return the log density of Student's t at z, or 0 where z is NULL."""
    width = scale**2 * freedom
    u = sql("POWER(z - centre, 2) / width", z=z, centre=parameter(centre), width=width)
    height = student_t.log_rise(freedom / 2, 0.5) - math.log(math.pi * width) / 2
    return sql("COALESCE(height - fall, 0.0)", height=height, fall=_log1p_times((freedom + 1) / 2, u))


def _negative_binomial(x: Sql, shape: float, rate: float) -> Sql:
    """Return the log chance of a count, less the term that all states share, or 0 where the count is NULL."""
    height, per_event = -shape * math.log1p(1 / rate), math.log1p(rate)
    pattern = "COALESCE(rise - x * per_event + height, 0.0)"
    return sql(pattern, rise=log_rise(shape, x), x=x, per_event=per_event, height=height)


def _level(query: Query, column: Column, cell: Sql, bins: ValueBins | None, logs: Floats) -> Value:
    """Return the log chance of a cell's category, bin or code, or of its being blank or not.

    `logs` is the column's log chances in one state, `(n_levels,)`.
    """
    blank, size = parameter(logs[-1]) if column.blank_is_evidence else 0.0, len(column.categories)
    if column.kind == "category":
        unseen = logs[size] if len(logs) > size + column.blank_is_evidence else 0.0
        return query.dialect.entry([*logs[:size], blank, unseen], cell)
    cuts = bins.cuts.tolist() if bins else []
    below = [(sql("x < cut", x=cell, cut=cut), parameter(log)) for cut, log in zip(cuts, logs, strict=False)]
    coded = zip(column.codes, logs[len(cuts) + 1 :], strict=False)
    at_codes = [(sql("x = code", x=cell, code=code), parameter(log)) for code, log in coded]
    return case([(cell.is_(exp.Null()), blank), *at_codes, *below], parameter(logs[len(cuts)]))
