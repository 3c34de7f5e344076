"""Checking the entries of a problem, as people type them."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from leastloss.errors import InputError, quoted, suggestion
from leastloss.names import find, key
from leastloss.tables.cells import tidy
from leastloss.tables.reading import read_table
from leastloss.theory.belief import check_distinct, number


def name(value: object, place: str) -> str:
    """The name of a column, a state or an action."""
    if value is None or isinstance(value, Mapping | list | tuple | set) or not key(value):
        raise InputError(f'{place} is {quoted(value)}. Give one name, in "quotes".')
    return tidy(str(value))


def names(value: object, place: str) -> tuple[str, ...]:
    """A list of names; one name alone stands for a list of one."""
    is_list = isinstance(value, Collection) and not isinstance(value, str | Mapping)
    return tuple(name(each, place) for each in (value if is_list else [value]))  # type: ignore[attr-defined]


def section(value: object, place: str) -> dict[str, Any]:
    """Entries by distinct names."""
    if not isinstance(value, Mapping):
        raise InputError(f"{place} is {quoted(value)}. Give entries of the form name = value.")
    check_distinct(value, place)
    return {name(label, f"{place}: a name"): entry for label, entry in value.items()}


def choice(value: object, valid: Collection[str], place: str, what: str) -> str:
    """One of a few fixed words."""
    if (found := find(value, valid)) is None:
        raise InputError(f"{place}: {quoted(value)} is not {what}. {suggestion(value, valid)}")
    return found


def flag(value: object, place: str) -> bool:
    return choice(value, ("true", "false"), place, "true or false") == "true"


def amount(value: object, place: str) -> float:
    """A number, which may be written as in a table's cell: "0.05", "5%"."""
    if isinstance(value, str):
        with suppress(InputError):
            (parsed,) = read_table({"value": [value]}).numbers("value").values
            return number(parsed, place)
    return number(value, place)
