"""The dialect of PostgreSQL, which raises where others give 0, infinity or NULL, and has no TRY_CAST."""

import json
from collections.abc import Mapping, Sequence
from string import ascii_lowercase, ascii_uppercase

from sqlglot import exp

from leastloss.export.sql.dialects.base import UNREADABLE, Dialect, escaped
from leastloss.export.sql.expressions import Sql, call, case, is_double, sql
from leastloss.utils import InputError


class Postgres(Dialect):
    name = "postgres"
    raises_on_underflow = True
    trims_nul = False
    normal_form = "NFKC"

    def unquoted(self, name: str) -> str:
        return name.translate(str.maketrans(ascii_uppercase, ascii_lowercase))

    def truncated(self, name: str) -> str:
        return name.encode(errors="replace")[:63].decode(errors="ignore")

    def _is_plain(self, character: str) -> bool:
        return character.isprintable() and character != "\\"

    def _by_code_point(self, characters: str) -> Sql:
        if "\0" in characters:
            raise InputError(
                "unsupported", "An action or a formula holds the character 0, which PostgreSQL cannot. Remove it."
            )
        return exp.Var(this=f"E'{escaped(characters)}'")

    def _entry(self, numbers: Sequence[str], index: Sql) -> Sql:
        table = sql("(CAST(numbers AS ARRAY<DOUBLE>))", numbers=exp.Literal.string(f"{{{', '.join(numbers)}}}"))
        return exp.Bracket(this=table, expressions=[index], offset=1)

    def look_up(self, text: Sql, codes: Mapping[str, int], default: int) -> Sql:
        """Return the code of a text, or `default`, from a JSONB object, in which keys are found by binary search."""
        table = json.dumps({name: code for name, code in codes.items() if "\0" not in name}, ensure_ascii=False)
        code = call("JSONB_OBJECT_FIELD_TEXT", sql("CAST(codes AS JSONB)", codes=self.text(table)), text)
        return sql("COALESCE(CAST(code AS INT), other)", code=code, other=default)

    def as_text(self, cell: Sql) -> Sql:
        """Return a cell as text in no locale, since LOWER would follow the locale."""
        return exp.Collate(this=super().as_text(cell), expression=self.identifier("C"))

    def is_number(self, cell: Sql) -> Sql:
        return self._has_type(cell, "float8", "int4", "int8", "numeric", "float4", "int2")

    def number(self, cell: Sql) -> Sql:
        """Return the double in a cell that is stored as a number. NaN becomes NULL.

        It goes by way of text, as a cast from a boolean is refused even where it is never reached.
        """
        text = sql("NULLIF(CAST(cell AS TEXT), 'NaN')", cell=cell)
        single = sql("CAST(CAST(word AS FLOAT) AS DOUBLE)", word=text)
        is_single, is_decimal = self._has_type(cell, "float4"), self._has_type(cell, "numeric")
        double = sql("CAST(word AS DOUBLE)", word=text)
        return case([(is_single, single), (is_decimal, self.spelled_number(text))], double)

    def _has_type(self, cell: Sql, *types: str) -> Sql:
        return exp.In(this=call("PG_TYPEOF", cell), expressions=[exp.Var(this=f"'{t}'::regtype") for t in types])

    def spells_number(self, word: Sql) -> Sql:
        return sql("LENGTH(word) < 1000 AND fits", word=word, fits=super().spells_number(word))

    def spelled_number(self, word: Sql) -> Sql:
        size = sql("ABS(CAST(word AS DECIMAL))", word=word)
        overflows = sql("size > CAST('1e308' AS DECIMAL)", size=size)
        underflows = sql("size < CAST('3e-324' AS DECIMAL)", size=size)
        return case([(overflows, UNREADABLE), (underflows, 0.0)], sql("CAST(word AS DOUBLE)", word=word))

    def timestamp_text(self, cell: Sql) -> Sql:
        """Return a date or a timestamp in ISO form, which JSON has whatever the session's DateStyle."""
        return self.as_text(call("JSONB_ARRAY_ELEMENT_TEXT", call("JSONB_BUILD_ARRAY", cell), 0))

    def day(self, date: Sql) -> Sql:
        """Return the days since 1970 of a text like 2024-01-31, or NULL if the month has no such day.

        It counts from the first of the month, as a cast of 30 February would raise.
        """
        first = sql("CAST(NULLIF(SUBSTRING(day, 1, 4), '0000') || SUBSTRING(day, 5, 4) || '01' AS DATE)", day=date)
        parsed = sql("start + (CAST(SUBSTRING(day, 9, 2) AS INT) - 1)", start=first, day=date)
        again = call("TO_CHAR", parsed, exp.Literal.string("YYYY-MM-DD"))
        return sql("CASE WHEN again = day THEN x - CAST('1970-01-01' AS DATE) END", again=again, day=date, x=parsed)

    def day_text(self, days: Sql) -> Sql:
        day = sql("CAST(CAST('1970-01-01' AS DATE) + days AS TIMESTAMP)", days=days)
        return call("TO_CHAR", day, exp.Literal.string("YYYY-MM-DD"))

    def normalised(self, text: Sql) -> Sql:
        return call("NORMALIZE", text, exp.Var(this="NFKC"))

    def remainder(self, a: Sql, b: Sql) -> None:
        return None

    def fenced(self, step: exp.Select) -> exp.Select:
        return step.offset(0, copy=False)

    def render(self, query: Sql) -> str:
        """Return the text of a query with its doubles cast, as here a literal is a decimal even with an exponent."""

        def typed(node: Sql) -> Sql:
            return exp.Var(this=f"{node.name.removesuffix('e0')}::float8") if is_double(node) else node

        return super().render(query.transform(typed))
