"""A row's cells in words, as `explain/cell_texts.py` writes them."""

import math
from datetime import date
from functools import partial

from sqlglot import exp

from leastloss.explain import cell_texts
from leastloss.explain.cell_texts import DECIMALS, LARGEST, LONGEST_VALUE, NUDGE, PADDING, SMALLEST, ZERO, Heading
from leastloss.export.sql.cells import CellReader
from leastloss.export.sql.expressions import Sql, Value, case, chain, sql
from leastloss.export.sql.query import Query
from leastloss.policy.core import PolicyCore
from leastloss.tables import Column
from leastloss.tables.parsing.dates import EPOCH


def heading_text(policy: PolicyCore, query: Query, reader: CellReader, heading: Heading) -> Sql:
    """Return a heading's label, or else its column's name and cell."""
    text = query.dialect.text
    if heading.label is not None:
        return text(heading.label)
    column = cell_texts.column_named(policy, heading.columns[0])
    value = query.let("shown", f"{column.name} shown", _value(policy, query, reader, column))
    named = joined(text(f"{column.name} = "), value)
    return case([(sql("x <> ''", x=value), named)], text(cell_texts.blank_text(column.name)))


def joined(*texts: Sql) -> Sql:
    """Return some texts end to end."""
    return chain(exp.DPipe, texts)


def digits(whole: Value) -> Sql:
    """Return the text of a whole number, which may be a double."""
    return sql("CAST(CAST(x AS BIGINT) AS TEXT)", x=whole)


def _value(policy: PolicyCore, query: Query, reader: CellReader, column: Column) -> Sql:
    """Return a cell as text, which is NULL or empty for a blank."""
    dialect, written = query.dialect, partial(_written, query, column.name)
    if column.kind == "text" or (column.kind == "category" and not column.categories):
        return written()
    x = reader.read(column)
    if column.kind == "category":
        names = [*map(cell_texts.category_text, column.categories), ""]
        return case(enumerate(map(dialect.text, names), 1), written(), of=x)
    branches: list[tuple[Value, Value]] = [(x.is_(exp.Null()), exp.Null())]
    if cell_texts.has_units(policy, column):
        branches.append((sql("NOT plain", plain=dialect.spells_number(sql("LOWER(x)", x=written()))), written()))
    if column.kind == "date":
        is_usual = sql("x >= first AND x < after", x=x, first=1 - EPOCH, after=date.max.toordinal() + 1 - EPOCH)
        return case([*branches, (is_usual, dialect.day_text(sql("CAST(FLOOR(x) AS INT)", x=x)))], written())
    number = _number(query, column.name, x, cell_texts.is_grouped(policy, column))
    return case(branches, number)


def _written(query: Query, name: str) -> Sql:
    """Return a cell as it was written, but for a whole number that is stored as a double."""
    dialect, cell = query.dialect, query.cell(name)
    word = dialect.as_text(cell)
    pattern = "CASE WHEN stored AND word LIKE '%.0' THEN SUBSTRING(word, 1, LENGTH(word) - 2) ELSE word END"
    bare = sql(pattern, stored=dialect.is_number(cell), word=word)
    return sql("SUBSTRING(TRIM(word, spaces), 1, most)", word=bare, spaces=dialect.text(PADDING), most=LONGEST_VALUE)


def _number(query: Query, name: str, x: Sql, is_grouped: bool) -> Sql:
    """Return a number as text. Adding a power of ten pads digits with zeros."""
    pattern = "CASE WHEN x >= most OR (x < least AND x >= zero) THEN FLOOR(LN(x) / ten + nudge) ELSE 0.0 END"
    limits = {"least": SMALLEST, "most": LARGEST, "zero": ZERO, "nudge": NUDGE, "ten": math.log(10)}
    exponent = query.let("exponents", f"{name} exponent", sql(pattern, x=sql("ABS(x)", x=x), **limits))
    size = query.let("sizes", f"{name} size", sql("ABS(x) / POWER(10.0, e)", x=x, e=exponent))
    scales = case((sql("x >= least", x=size, least=least), 10.0**count) for least, count in DECIMALS)
    scale = query.let("scales", f"{name} scale", scales)
    units = query.let("rounded", f"{name} rounded", sql("FLOOR(x * scale + 0.5)", x=size, scale=scale))
    whole = sql("FLOOR(units / scale)", units=units, scale=scale)
    padded = query.let("digits", f"{name} digits", digits(sql("whole + 1.0e15", whole=whole)))
    rest = digits(sql("units - whole * scale + scale", units=units, whole=whole, scale=scale))
    groups = " || ',' || ".join(f"SUBSTRING(x, {start}, 3)" for start in (2, 5, 8, 11)) + " || ',' || "
    leading = sql(
        f"LTRIM({groups}SUBSTRING(x, 14, 2), '0,')" if is_grouped else "LTRIM(SUBSTRING(x, 2, 14), '0')", x=padded
    )
    return joined(
        sql("CASE WHEN x <= -zero THEN '-' ELSE '' END", x=x, zero=ZERO),
        leading,
        sql("SUBSTRING(x, 16, 1)", x=padded),
        sql("RTRIM(RTRIM('.' || SUBSTRING(x, 2), '0'), '.')", x=query.let("digits", f"{name} decimals", rest)),
        case([(sql("e <> 0", e=exponent), joined(query.dialect.text("e"), digits(exponent)))], query.dialect.text("")),
    )
