"""Reading the smaller sections of a problem."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, cast, get_args

from leastloss.models.registry import MODELS, ModelSpec, classifier_spec
from leastloss.problem import entries, limits
from leastloss.tables import Kind
from leastloss.tables.schema import LARGEST_NUMBER
from leastloss.theory.belief import distribution
from leastloss.theory.review import Review
from leastloss.utils import InputError, Message, key

REVIEW_KEYS = ("cost", "accuracy", "capacity")
STOP = "stop"
"""The advice when no test is worth its cost."""
NO_RESULT = "no_result"
"""The optional column that names the tests which were done and gave no result."""


class Test(NamedTuple):
    """A test that can be bought: the columns that it reveals, and its cost."""

    reveals: tuple[str, ...]
    cost: float
    once: bool
    """Whether it reveals only what is still unknown. Otherwise it measures its columns anew, as often as it pays."""


def prior(section: object, place: str) -> dict[str, float]:
    """Return the rate of each state in `[prior]`, and refuse rates that do not sum to 1."""
    rates = chances(section, place)
    limits.STATES.check(len(rates), place)
    distribution(rates, place)
    return rates


def chances(section: object, place: str) -> dict[str, float]:
    """Return a section whose values are probabilities."""
    return {name: entries.amount(p, f"{place} {name}", 0, 1) for name, p in entries.section(section, place).items()}


def names(section: object, place: str) -> dict[str, str]:
    """Return a section whose values are names."""
    return {label: entries.name(name, f"{place} {label}") for label, name in entries.section(section, place).items()}


def codes(section: object, place: str) -> dict[str, tuple[float, ...]]:
    """Return the distinct codes of each column in `[codes]`, in rising order. One alone stands for a list of one."""
    by_column = {}
    for name, given in entries.section(section, place).items():
        values = list(given) if isinstance(given, Collection) and not isinstance(given, str | Mapping) else [given]
        if not values:
            raise InputError("missing", "{place} {name} lists no code. Give some, as in [-9, -8].").format(
                place=place, name=name
            )
        limits.CODES.check(len(values), f"{place} {name}")
        numbers = {entries.amount(value, f"{place} {name}", -LARGEST_NUMBER, LARGEST_NUMBER) + 0.0 for value in values}
        by_column[name] = tuple(sorted(numbers))
    return by_column


def kinds(section: object, place: str) -> dict[str, Kind]:
    """Return the kind of each column in `[columns]`."""
    return {
        name: cast(Kind, entries.choice(kind, get_args(Kind), f"{place} {name}", Message("a kind of column")))
        for name, kind in entries.section(section, place).items()
    }


def review(section: object, place: str) -> Review:
    """Return the terms in `[review]`, of which only the cost is required."""
    given = entries.keyed(section, REVIEW_KEYS, place, required=["cost"])
    stated = [name for name in ("accuracy", "capacity") if given.get(name) is not None]
    shares = {name: entries.amount(given[name], f"{place} {name}", 0, 1) for name in stated}
    return Review(entries.amount(given["cost"], f"{place} cost", 0, limits.LARGEST_AMOUNT), **shares)


def tests(section: object, source: str, panels: Mapping[str, Sequence[str]] | None) -> dict[str, Test]:
    """Return the tests in `[tests]`, by name.

    `panels` has the columns of each stated likelihood, by its key: a test that names one reveals them all.
    It is None for a model that is learned, whose rows hold each result once.
    """
    by_name, written = {}, entries.section(section, f"{source}, [tests]")
    limits.TESTS.check(len(written), source)
    for name, entry in written.items():
        place = f"{source}, [tests.{name}]"
        if key(name) == STOP:
            raise InputError(
                "duplicate", "{place}: that is the advice when no test pays. Give the test another name."
            ).format(place=place)
        given = entries.keyed(entry, Test._fields, place, required=["reveals", "cost"])
        reveals = entries.names(given["reveals"], f"{place} reveals")
        columns = [column for each in reveals for column in (panels or {}).get(key(each), [each])]
        if not columns or len(set(map(key, columns))) < len(columns):
            raise InputError(
                "bad_value", "{place} reveals is {names!r}. Name one or more observations, once each."
            ).format(place=place, names=list(reveals))
        cost = entries.amount(given["cost"], f"{place} cost", 0, limits.LARGEST_AMOUNT)
        by_name[name] = Test(tuple(columns), cost, entries.flag(given.get("once", panels is None), f"{place} once"))
        if panels is None and not by_name[name].once:
            raise InputError(
                "unsupported",
                "{place} once: rows hold one result of a test, so they cannot show what a repeat is worth. "
                "Take this key out, or state the likelihoods.",
            ).format(place=place)
    return by_name


def model(value: object, place: str) -> ModelSpec:
    """Return the spec of a model that is given by its name, or as a scikit-learn classifier."""
    return classifier_spec(value) or MODELS[entries.choice(value, MODELS, place, Message("a model"))]
