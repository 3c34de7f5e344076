"""The base of the dialects, which hold what differs between engines beyond what sqlglot translates.

The query is written without sight of the table, so whatever reads a cell must be valid for any type of column.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import ClassVar, Literal

from sqlglot import exp

from leastloss.export.sql.expressions import Sql, Value, call, chain, parameter, sql
from leastloss.utils import InputError

NormalForm = Literal["NFC", "NFD", "NFKC"]

UNREADABLE = 1e308
"""The stand-in for a cell that is no number or date. Like infinity, it is beyond what a cell may hold."""

_NUMBER = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]{1,3})?$"
_WHOLE_FLOAT = "^-?[0-9]+[.,]00?$"
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)? ?(z|[-+][01][0-9](:?[0-5][0-9](:[0-5][0-9])?)?)?"
_TIMESTAMP = f"^[0-9]{{4}}-(0[1-9]|1[0-2])-[0-3][0-9]([t ]{_CLOCK})?$"


class Dialect(ABC):
    """One engine's way to write names, texts, look-ups and the parsing of cells.

    A `word` is a cell's text after `trim_lower`.
    """

    name: ClassVar[str]
    raises_on_underflow: ClassVar[bool] = False
    trims_nul: ClassVar[bool] = True
    """Whether the engine can trim the character 0 from a text."""
    normal_form: ClassVar[NormalForm | None] = None
    """The Unicode form that `normalised` gives."""

    def identifier(self, name: str) -> exp.Identifier:
        """Return a name as a quoted identifier, or refuse one that the engine cannot take."""
        if "\0" in name:
            raise InputError(
                "unsupported", "SQL has no name for {name!r}, which holds the character 0. Rename it."
            ).format(name=name)
        return exp.Identifier(this=name, quoted=True)

    def source_column(self, table: str, name: str) -> Sql:
        """Return a reference to a column of the input table.

        It names the table too, or SQLite would take a misspelt name for a text.
        """
        return exp.Column(this=self.identifier(name), table=exp.to_identifier(table))

    def unquoted(self, name: str) -> str:
        """Return the name that the engine takes an unquoted name to mean."""
        return name

    def truncated(self, name: str) -> str:
        """Return as much of a name as the engine goes by."""
        return name

    def text(self, text: str) -> Sql:
        """Return a text as a constant expression.

        Characters that are unseen, or that a client or a setting might act on, are given by code point.
        """
        runs = [(plain, "".join(run)) for plain, run in groupby(text, self._is_plain)] or [(True, "")]
        return chain(exp.DPipe, [exp.Literal.string(run) if plain else self._by_code_point(run) for plain, run in runs])

    def _is_plain(self, character: str) -> bool:
        return character.isprintable()

    @abstractmethod
    def _by_code_point(self, characters: str) -> Sql:
        """Return these characters as an expression that holds only their code points."""

    def entry(self, table: Sequence[float], index: Sql) -> Value:
        """Return the entry of a table of numbers at an index from 1.

        One text holds the table, which keeps the tree small.
        """
        numbers = [repr(parameter(each)).removesuffix(".0") for each in table]
        return float(numbers[0]) if len(set(numbers)) == 1 else self._entry(numbers, index)

    @abstractmethod
    def _entry(self, numbers: Sequence[str], index: Sql) -> Sql:
        """Return the entry at an index from 1 of numbers that are already written as text."""

    def look_up(self, text: Sql, codes: Mapping[str, int], default: int) -> Sql:
        """Return the code of a text, or `default` if it has none."""
        place = call("ARRAY_POSITION", exp.Array(expressions=[*map(self.text, codes)]), text)
        index = sql("CAST(COALESCE(NULLIF(place, 0), after) AS INT)", place=place, after=len(codes) + 1)
        if [*codes.values(), default] == list(range(1, len(codes) + 2)):
            return index
        return sql("CAST(code AS INT)", code=self.entry([*codes.values(), default], index))

    def as_text(self, cell: Sql) -> Sql:
        """Return a cell of any type as text."""
        return sql("CAST(cell AS TEXT)", cell=cell)

    def trim_lower(self, text: Sql, spaces: Sql) -> Sql:
        """Return a text without outer `spaces`, and with at least its ASCII letters in lower case."""
        return sql("LOWER(TRIM(word, spaces))", word=text, spaces=spaces)

    def is_number(self, cell: Sql) -> Sql:
        """Return whether a cell is stored as a number."""
        return self._matches(sql("LOWER(type)", type=call("TYPEOF", cell)), "^(double|float|decimal)|int(eger)?$")

    def number(self, cell: Sql) -> Sql:
        """Return the double in a cell that is stored as a number. NaN becomes NULL."""
        return sql("NULLIF(TRY_CAST(cell AS DOUBLE), CAST('NaN' AS DOUBLE))", cell=cell)

    def spells_number(self, word: Sql) -> Sql:
        """Return whether a word is a decimal number, with or without an exponent."""
        return self._matches(word, _NUMBER)

    def spelled_number(self, word: Sql) -> Sql:
        """Return the double that a word spells, given that it spells one."""
        return sql("TRY_CAST(word AS DOUBLE)", word=word)

    def spells_whole_float(self, word: Sql) -> Sql:
        """Return whether a word is a whole number with one or two zero decimals, such as 3.0 or -3,00."""
        return self._matches(word, _WHOLE_FLOAT)

    def timestamp_text(self, cell: Sql) -> Sql:
        """Return a date or a timestamp in ISO form, with its zone if it has one. A text stays as it is."""
        return self.as_text(cell)

    def spells_timestamp(self, word: Sql) -> Sql:
        """Return whether a word is an ISO date, with or without a time and a zone."""
        return self._matches(word, _TIMESTAMP)

    @abstractmethod
    def day(self, date: Sql) -> Sql:
        """Return the days since 1970 of a text like 2024-01-31, or NULL if the month has no such day."""

    def day_text(self, days: Sql) -> Sql:
        """Return a whole number of days since 1970 as a text like 2024-01-31."""
        return sql("CAST(CAST('1970-01-01' AS DATE) + days AS TEXT)", days=days)

    def normalised(self, text: Sql) -> Sql:
        """Return a text in the Unicode form `normal_form`, or as it is if the engine has none."""
        return text

    def translated(self, text: Sql, old: str, new: str) -> Sql:
        """Return a text with each character of `old` replaced by the one at its place in `new`."""
        return call("TRANSLATE", text, self.text(old), self.text(new))

    def remainder(self, a: Sql, b: Sql) -> Sql | None:
        """Return a % b as C's fmod gives it, or None if the engine has no such operation."""
        return sql("a % b", a=a, b=b)

    def _matches(self, text: Sql, pattern: str) -> Sql:
        return exp.RegexpLike(this=text, expression=exp.Literal.string(pattern))

    def fenced(self, step: exp.Select) -> exp.Select:
        """Return a step behind an optimisation fence.

        Without one, an engine may copy the step's values into each place that uses them, which grows exponentially.
        """
        return step

    def sealed(self, last: exp.Select) -> exp.Select:
        """Return the last step, fenced so that a WHERE around the query is not copied down through all the others."""
        return self.fenced(last)

    def render(self, query: Sql) -> str:
        """Return the text of a finished query."""
        return query.sql(self.name, pretty=True, max_text_width=150)


def escaped(characters: str) -> str:
    """Return characters as the Unicode escapes that PostgreSQL and Spark read."""
    return "".join(f"\\u{ord(each):04x}" if ord(each) < 0x10000 else f"\\U{ord(each):08x}" for each in characters)
