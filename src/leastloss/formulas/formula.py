"""A formula: an SQL expression over one row. sqlglot is slow to import, so only a problem that has one loads it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from leastloss.formulas.amounts import with_plain_amounts
from leastloss.tables import Kind, Table
from leastloss.utils import InputError, find, key

if TYPE_CHECKING:
    from sqlglot import exp

MOST_CHARACTERS = 20_000

Variable = Literal["state", "action"]


@dataclass(frozen=True)
class Formula:
    """A checked expression, whose text has plain numbers for amounts. `place` says where the user wrote it."""

    text: str
    place: str = field(compare=False)
    tree: "exp.Expr" = field(compare=False, repr=False)
    columns: tuple[str, ...] = field(compare=False, repr=False)
    """The names of the columns that it reads, in order of first use."""
    variables: tuple[tuple[str, Variable], ...] = field(default=(), repr=False)
    """The names that it reads which are no columns, but stand for a state or an action that is a number."""


def parse(text: str, place: str) -> Formula:
    """Return the formula in this text, and refuse any SQL that a formula may not hold."""
    from leastloss.formulas.parser import checked_tree, column_names

    if len(text) > MOST_CHARACTERS or len(text := with_plain_amounts(text, place)) > MOST_CHARACTERS:
        raise InputError("over_limit", "{place} is over {limit:,} characters long. Put its values in a column.").format(
            place=place, limit=MOST_CHARACTERS
        )
    tree = checked_tree(text, place)
    return Formula(text, place, tree, column_names(tree))


def with_variables(formula: Formula, names: Mapping[str, Variable]) -> Formula:
    """Return the formula with these names taken for the state or the action, and so not for columns."""
    read = tuple((name, role) for name, role in names.items() if find(name, formula.columns))
    columns = tuple(name for name in formula.columns if not find(name, names))
    return replace(formula, columns=columns, variables=formula.variables + read)


def numbers_in(formula: Formula) -> list[float]:
    """Return the numbers that are written in a formula, each with both signs."""
    from sqlglot import exp

    literals = (node for node in formula.tree.find_all(exp.Literal) if not node.is_string)
    return [sign * float(node.name) for node in literals for sign in (1, -1)]


def measured_columns(formulas: Sequence[Formula]) -> set[str]:
    """Return the keys of the columns that the formulas calculate with, or compare by size."""
    if not formulas:
        return set()
    from leastloss.formulas.parser import measured_names

    return measured_names(formula.tree for formula in formulas)


def formula_kinds(formulas: Sequence[Formula], known: Mapping[str, Kind], table: Table | None) -> dict[str, Kind]:
    """Return the kind of each column that the formulas read, by the key of its name.

    That is its kind in `known`, or else in the table, or else the kind that the formulas' own wording implies.
    """
    if not formulas:
        return {}
    from leastloss.formulas.parser import written_kinds

    known = {key(name): kind for name, kind in known.items()}

    def kind_of(name: str, written: Kind) -> Kind:
        if table is None or not table.find(name):
            return written
        # Cells such as 36 months, or 00500, are whichever the formulas take them for.
        is_either = table.is_in_doubt(name) or (table.kind(name) == "number" and table.written_in(name).unit)
        return written if is_either and (written == "category" or name in measured) else table.kind(name)

    trees, measured = [formula.tree for formula in formulas], measured_columns(formulas)
    read = {key(name) for formula in formulas for name in formula.columns}
    return {name: known.get(name) or kind_of(name, kind) for name, kind in written_kinds(trees).items() if name in read}
