"""Checking the entries of a problem, as people type them. `place` says where one was written, for errors."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from leastloss.formulas.amounts import amount_in, spelled_amounts, with_plain_amounts
from leastloss.formulas.formula import MOST_CHARACTERS
from leastloss.tables.cells import tidy
from leastloss.tables.parsing.numbers import TRUTHS
from leastloss.theory.belief import is_named, named, number
from leastloss.utils import InputError, Message, find, key, suggestion


def name(value: object, place: str) -> str:
    """Return the value as the name of a column, a state or an action."""
    if value is None or isinstance(value, Mapping | list | tuple | set) or not key(value):
        raise InputError("bad_value", '{place} is {value!r}. Give one name, in "quotes".').format(
            place=place, value=value
        )
    return tidy(str(value))


def names(value: object, place: str) -> tuple[str, ...]:
    """Return the value as a tuple of names. One name alone stands for a list of one."""
    if isinstance(value, Collection) and not isinstance(value, str | Mapping):
        return tuple(name(each, place) for each in value)
    return (name(value, place),)


def section(value: object, place: str) -> dict[str, Any]:
    """Return a section's entries by their distinct names. None is an empty section."""
    given = {} if value is None else named(value, place)
    of_name = Message("{place}: a name", place=place) if given else place
    return {name(label, of_name): entry for label, entry in given.items()}


def keyed(value: object, valid: Sequence[str], place: str, required: Sequence[str] = ()) -> dict[str, Any]:
    """Return a section's entries by the proper spelling of its fixed keys, and refuse other or missing keys."""
    given = {choice(label, valid, place, Message("a key")): entry for label, entry in section(value, place).items()}
    if lacking := [label for label in required if label not in given]:
        raise InputError("missing", "{place} lacks {keys:list}. Add a line such as {example} = ...").format(
            place=place, keys=lacking, example=lacking[0]
        )
    return given


def choice(value: object, valid: Collection[str], place: str, what: Message) -> str:
    """Return the proper spelling of one of a few valid words, or refuse the value as not being `what`."""
    if (spelling := find(value, valid)) is None:
        raise InputError("unknown_name", "{place}: {value!r} is not {what}. {hint}").format(
            place=place, value=value, what=what, hint=suggestion(value, valid)
        )
    return spelling


def check_among(values: Iterable[str], valid: Collection[str], place: str, what: Message) -> None:
    """Refuse the first of these values that is not a valid word, as not being `what`."""
    known = set(map(key, valid))
    for value in values:
        if key(value) not in known:
            choice(value, valid, place, what)


def flag(value: object, place: str) -> bool:
    """Return the value as true or false, however it is spelled."""
    return choice(value, ("true", "false"), place, Message("true or false")) == "true"


def is_amount(value: object) -> bool:
    """Return whether `amount` can read this value."""
    try:
        amount(value, "")
    except InputError:
        return False
    return True


def amount(value: object, place: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Return a number within the bounds. It may be written as a cell or a fraction: "5%", "1만원", "1/3"."""
    if isinstance(value, str) and value.strip().lower() not in TRUTHS:
        top, slash, bottom = value.partition("/")
        if math.isfinite(read := amount_in(top) / ((amount_in(bottom) or math.nan) if slash else 1)):
            return number(read, place, low, high)
        if len(value) <= MOST_CHARACTERS:
            with_plain_amounts(value, place)  # to say what is in doubt, if that is the fault
    return number(value, place, low, high)


def amounts_in(entry: object, levels: int = 3) -> Iterator[str]:
    """Yield each amount that is more than a plain number, such as 1만원, in an entry or in the tables within it."""
    if isinstance(entry, str):
        yield from spelled_amounts(entry[:MOST_CHARACTERS])
    elif levels and is_named(entry):
        for _, value in entry.items():  # type: ignore[attr-defined]
            if not isinstance(value, float | int):
                yield from amounts_in(value, levels - 1)
