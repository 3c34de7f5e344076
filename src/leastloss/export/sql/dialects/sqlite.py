"""The dialect of SQLite, which has no arrays, regular expressions or TRANSLATE, and whose columns may mix types."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from leastloss.export.sql.dialects.base import Dialect
from leastloss.export.sql.expressions import Sql, call, case, chain, sql, tree


class SQLite(Dialect):
    name = "sqlite"
    trims_nul = False

    def _by_code_point(self, characters: str) -> Sql:
        runs = (characters[start : start + 100] for start in range(0, len(characters), 100))
        return chain(exp.DPipe, [call("CHAR", *map(ord, run)) for run in runs])

    def _entry(self, numbers: Sequence[str], index: Sql) -> Sql:
        width = max(map(len, numbers)) + 1
        table = exp.Literal.string("".join(each.ljust(width) for each in numbers))
        pattern = "CAST(SUBSTRING(numbers, (at - 1) * width + 1, width) AS DOUBLE)"
        return sql(pattern, numbers=table, at=index, width=width)

    def look_up(self, text: Sql, codes: Mapping[str, int], default: int) -> Sql:
        return case(((self.text(name), code) for name, code in codes.items()), default, of=text)

    def is_number(self, cell: Sql) -> Sql:
        return sql("type IN ('real', 'integer')", type=call("TYPEOF", cell))

    def number(self, cell: Sql) -> Sql:
        return sql("CAST(cell AS DOUBLE)", cell=cell)

    def spells_number(self, word: Sql) -> Sql:
        """Return whether a word is a number.

        A cast makes 0 of any text, but a comparison converts only a text that is wholly a number.
        """
        return sql("CAST(word AS DOUBLE) = word", word=word)

    def spelled_number(self, word: Sql) -> Sql:
        return self.number(word)

    def spells_whole_float(self, word: Sql) -> Sql:
        return sql(
            "(word GLOB '[0-9]*' OR word GLOB '-[0-9]*') "
            "AND LTRIM(SUBSTRING(word, 2), '0123456789') IN ('.0', '.00', ',0', ',00')",
            word=word,
        )

    def spells_timestamp(self, word: Sql) -> Sql:
        return sql(
            "(LENGTH(word) = 10 OR word GLOB '??????????[t ][0-2][0-9]:*') AND word GLOB '[0-9]*' "
            "AND COALESCE(JULIANDAY(UPPER(word)), JULIANDAY(UPPER(word) || ':00')) > 0",
            word=word,
        )

    def day(self, date: Sql) -> Sql:
        julian = call("JULIANDAY", date)
        return sql("CASE WHEN again = day THEN x - 2440587.5 END", again=call("DATE", julian), day=date, x=julian)

    def day_text(self, days: Sql) -> Sql:
        return call("DATE", sql("days + 2440587.5", days=days))

    def translated(self, text: Sql, old: str, new: str) -> Sql:
        """Return a text with the characters of `old`, none of which is ASCII, replaced by those of `new`.

        It loops over the characters, in the few texts that have any of them.
        """
        return sql(
            """CASE WHEN word GLOB ('*[' || before || ']*') THEN (
              WITH RECURSIVE walk(i, done) AS (
                SELECT 1, word UNION ALL
                SELECT walk.i + 1, REPLACE(walk.done, SUBSTRING(word, walk.i, 1), SUBSTRING(
                  after || SUBSTRING(word, walk.i, 1),
                  STR_POSITION(before || SUBSTRING(word, walk.i, 1), SUBSTRING(word, walk.i, 1)), 1
                )) FROM walk WHERE walk.i <= LENGTH(word)
              ) SELECT walk.done FROM walk WHERE walk.i > LENGTH(word)
            ) ELSE word END""",
            word=text,
            before=self.text(old),
            after=self.text(new),
        )

    def remainder(self, a: Sql, b: Sql) -> Sql:
        return call("MOD", a, b)

    def fenced(self, step: exp.Select) -> exp.Select:
        return step.limit(tree(-1), copy=False).offset(0, copy=False)
