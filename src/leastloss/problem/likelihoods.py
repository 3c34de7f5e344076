"""Reading the `[likelihood.*]` sections of a problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from leastloss.problem import entries, limits
from leastloss.problem.sections import Test
from leastloss.tables import Column
from leastloss.theory.belief import by_state, distribution
from leastloss.theory.distributions import Categorical, MultivariateNormal, Observable, Univariate
from leastloss.utils import Floats, InputError, Message, find, key, suggestion

Parsed = tuple[Observable, list[Column], list[dict[str, Any]]]
"""A section's observable, its columns, and each state's entry as plain data."""

_TABLE, _FAMILY, _JOINT = Message("outcome tables"), Message("families"), Message("multivariate normals")
_ADDED_COUNT = 0.5  # Jeffreys' prior, so that an outcome which a study never saw is still possible
_NORMAL = ("normal", "gaussian", "multivariate normal", "multivariate_normal")
Parameters = dict[str, tuple[str, float, float]]
"""Each parameter's name in SciPy, and its least and greatest value."""
# For the usual families: SciPy's name, and the parameters.
_FAMILIES: dict[str, tuple[str, Parameters]] = {
    **{name: ("norm", {"mean": ("loc", -np.inf, np.inf), "sd": ("scale", 0, np.inf)}) for name in _NORMAL},
    "poisson": ("poisson", {"mean": ("mu", 0, np.inf)}),
    "binomial": ("binom", {"n": ("n", 0, np.inf), "p": ("p", 0, 1)}),
}


@dataclass(frozen=True, eq=False)
class StatedLikelihood:
    """One `[likelihood.*]` section: an observable, the columns that hold it, and what was written, as plain data."""

    observable: Observable
    columns: tuple[Column, ...]
    written: dict[str, dict[str, Any]]

    @property
    def is_counted(self) -> bool:
        """Whether some state's chances come from a study's counts, and so are uncertain."""
        return isinstance(self.observable, Categorical) and self.observable.concentrations is not None


def read_likelihood(name: str, section: object, states: Sequence[str], place: str) -> StatedLikelihood:
    """Return one section, checked. Every state's entry must have the same form."""
    given = entries.section(section, place)
    label = None if find("columns", states) else find("columns", given)
    shared = {"columns": given.pop(label)} if label else {}
    places = [f"{place} {state}" for state in states]
    written = [shared | _entry(*each) for each in zip(by_state(given, states, place), places, strict=True)]
    forms = sorted({_form(entry) for entry in written}, key=str)
    if len(forms) > 1:
        mixed = reduce(lambda first, second: Message("{first} and {second}", first=first, second=second), forms)
        raise InputError("conflict", "{place} mixes {forms}. Use one sort in every state.").format(
            place=place, forms=mixed
        )
    read = {_TABLE: _read_tables, _FAMILY: _read_families, _JOINT: _read_normals}[forms[0]]
    observable, columns, plain = read(name, written, places)
    return StatedLikelihood(observable, tuple(columns), dict(zip(states, plain, strict=True)))


def _entry(entry: object, place: str) -> dict[str, Any]:
    """Return one state's entry as a dict, and refuse anything but a mapping."""
    if not isinstance(entry, Mapping):
        raise InputError(
            "bad_value",
            "{place} is {entry!r}. Give the chance of each outcome, as {{ positive = 0.9, negative = 0.1 }}, or a "
            'family, as {{ family = "normal", mean = 0, sd = 1 }}.',
        ).format(place=place, entry=entry)
    return {entries.name(name, place): value for name, value in entry.items()}


def _form(entry: Mapping[str, Any]) -> Message:
    """Return which of the three forms an entry has. "family" with a probability is an outcome of that name."""
    if find("cov", entry) or find("columns", entry):
        return _JOINT
    return _FAMILY if is_family(entry) else _TABLE


def is_family(entry: Mapping[str, Any]) -> bool:
    """Return whether an entry names a family."""
    return (label := find("family", entry)) is not None and not entries.is_amount(entry[label])


def _read_tables(name: str, written: list[dict[str, Any]], places: list[str]) -> Parsed:
    """Read a table of outcomes for each state. An outcome that a state leaves out has a chance, or a count, of 0."""
    labels: dict[str, str] = {}
    counted = list(map(_counts, written, places))
    written = [counts or entry for counts, entry in zip(counted, written, strict=True)]
    plain, tables = list[dict[str, Any]](), []
    for entry, counts, place in zip(written, counted, places, strict=True):
        limits.OUTCOMES.check(len(entry), place)
        if not counts and find("mean", entry) and find("sd", entry):
            raise InputError("missing", '{place} has no family. Add family = "normal".').format(place=place)
        values = {outcome: entries.amount(p, f"{place}.{outcome}") for outcome, p in entry.items()}
        plain.append({"counts": counts} if counts else values)
        tables.append(
            dict(zip(map(key, entry), values.values() if counts else distribution(values, place), strict=True))
        )
        labels |= {key(outcome): outcome for outcome in entry if key(outcome) not in labels}
    _check_no_misspelling(written, places)
    chances = np.array([[table.get(label, 0.0) for label in labels] for table in tables])
    is_counted, concentrations = np.array(list(map(bool, counted))), np.full(len(chances), np.inf)
    concentrations[is_counted] = (parameters := chances[is_counted] + _ADDED_COUNT).sum(axis=1)
    chances[is_counted] = parameters / concentrations[is_counted, None]
    observable = Categorical(chances, concentrations=concentrations if is_counted.any() else None)
    return observable, [Column(name, "category", tuple(labels.values()), is_stated=True)], plain


def _counts(entry: dict[str, Any], place: str) -> dict[str, int] | None:
    """Return a state's count of each outcome, or None if it has none. "counts" with a probability is an outcome."""
    label = find("counts", entry)
    if label is None or (entries.is_amount(entry[label]) and (len(entry) > 1 or entry[label] == 1)):
        return None
    if len(entry) > 1 or not isinstance(entry[label], Mapping):
        raise InputError(
            "bad_value",
            "{place} is {entry!r}. Give counts by outcome and nothing else, as {{ counts = {{ pos = 12, neg = 0 }} }}.",
        ).format(place=place, entry=entry)
    counts = {}
    for outcome, written in entries.section(entry[label], f"{place}.counts").items():
        count = entries.amount(written, f"{place}.counts.{outcome}", 0)
        if not count.is_integer() or count > limits.LARGEST_BATCH:
            raise InputError("bad_value", "{place} is {count:g}. Give a whole number of cases, up to {most:g}.").format(
                place=f"{place}.counts.{outcome}", count=count, most=limits.LARGEST_BATCH
            )
        counts[outcome] = int(count)
    if not any(counts.values()):
        raise InputError("bad_value", "{place}.counts has no cases. Give the study's counts, or else chances.").format(
            place=place
        )
    return counts


def _check_no_misspelling(written: list[dict[str, Any]], places: list[str]) -> None:
    """Refuse tables unless one state's lists every outcome. A misspelt outcome would prove its state."""
    fullest = max(written, key=len)
    known = set(map(key, fullest))
    for entry, place in zip(written, places, strict=True):
        for outcome in entry:
            if key(outcome) not in known:
                raise InputError(
                    "unknown_name",
                    "{place}: the outcome {outcome!r} is not in the other states' tables. "
                    "{hint} If it is meant, list it there with 0.",
                ).format(place=place, outcome=outcome, hint=suggestion(outcome, fullest))


def _read_families(name: str, written: list[dict[str, Any]], places: list[str]) -> Parsed:
    """Read a family and its parameters for each state. All must be of counts, or all continuous."""
    distributions, plain = zip(*map(frozen_distribution, written, places), strict=True)
    for each, place in zip(distributions, places, strict=True):
        if hasattr(each, "pmf") != hasattr(distributions[0], "pmf"):
            raise InputError(
                "conflict", "{place}: a count's probability cannot be set against a density. Use one sort throughout."
            ).format(place=place)
    return Univariate(distributions), [Column(name, "number", is_stated=True)], list(plain)


def family_parameters(entry: dict[str, Any], place: str) -> tuple[str, Any, Parameters, dict[str, Any]]:
    """Return the name of an entry's family, that family in SciPy, its parameters, and their values as written."""
    from scipy import stats

    known = [name for name, value in vars(stats).items() if isinstance(value, stats.rv_continuous | stats.rv_discrete)]
    known.remove("vonmises")  # it repeats for ever along the line; vonmises_line is the one with a total of 1
    label = find("family", entry)
    family = entries.choice(entry[label or ""], [*_FAMILIES, *known], f"{place}.family", Message("a family"))
    given = {name: value for name, value in entry.items() if name != label}
    scipy_name, parameters = _FAMILIES.get(family, (family, {}))
    maker, optional = getattr(stats, scipy_name), []
    if not parameters or (family == "poisson" and find("mu", given)):
        optional = ["loc", "scale"] if isinstance(maker, stats.rv_continuous) else ["loc"]
        names = [*(maker.shapes or "").replace(",", " ").split(), *optional]
        parameters = {name: (name, 0 if name == "scale" else -np.inf, np.inf) for name in names}
    return family, maker, parameters, _by_parameter(given, list(parameters), optional, place)


def frozen_distribution(entry: dict[str, Any], place: str) -> tuple[Any, dict[str, Any]]:
    """Return an entry's frozen SciPy distribution, and the entry as plain data."""
    family, maker, parameters, given = family_parameters(entry, place)
    values = {name: _parameter(value, f"{place}.{name}", *parameters[name][1:]) for name, value in given.items()}
    try:
        frozen = maker(**{parameters[name][0]: value for name, value in values.items()})
        valid = not np.isnan(frozen.support()).any()
    except (TypeError, ValueError, IndexError):
        valid = False
    if not valid:
        stated = ", ".join(f"{name} = {value:g}" for name, value in values.items())
        raise InputError(
            "bad_value", "{place}: no {family} has {parameters}. A spread or shape must be above 0, and n whole."
        ).format(place=place, family=family, parameters=stated)
    return frozen, {"family": family, **values}


def _parameter(written: object, place: str, low: float = -np.inf, high: float = np.inf) -> float:
    """Return one parameter as a number, and refuse one so large or so small that its powers would not be finite."""
    value = entries.amount(written, place, low, high)
    if value and not 1 / limits.LARGEST_AMOUNT <= abs(value) <= limits.LARGEST_AMOUNT:
        raise InputError(
            "over_limit",
            "{place} is {value:g}, and the limits on its size are {least:g} and {most:g}. Measure in another unit.",
        ).format(place=place, value=value, least=1 / limits.LARGEST_AMOUNT, most=limits.LARGEST_AMOUNT)
    return value


def _by_parameter(given: dict[str, Any], valid: list[str], optional: Sequence[str], place: str) -> dict[str, Any]:
    """Return parameters by their proper spelling, and refuse unknown or missing ones."""
    # Some of SciPy's families tell parameters apart by case alone, as hypergeom's n and N.
    what = Message("a parameter")
    values = {name if name in valid else entries.choice(name, valid, place, what): given[name] for name in given}
    if lacking := [name for name in valid if name not in values and name not in optional]:
        raise InputError("missing", "{place} lacks {names:list}. Add a value.").format(place=place, names=lacking)
    return values


def _read_normals(name: str, written: list[dict[str, Any]], places: list[str]) -> Parsed:
    """Read a multivariate normal for each state, with the columns put in the first state's order."""
    plain: list[dict[str, Any]] = []
    order: tuple[str, ...] = ()
    for entry, place in zip(written, places, strict=True):
        given = _by_parameter(entry, ["family", "columns", "mean", "cov"], ["family"], place)
        family = given.get("family", "normal")
        entries.choice(family, _NORMAL, f"{place}.family", Message("a family for several columns"))
        columns = entries.names(given["columns"], f"{place}.columns")
        limits.JOINT_COLUMNS.check(len(columns), place)
        order = order or columns
        if sorted(map(key, columns)) != sorted({key(column) for column in order}) or not order:
            raise InputError(
                "bad_value", "{place}.columns is {columns:list}. Name the same distinct columns in every state."
            ).format(place=place, columns=columns)
        at = list(map(list(map(key, columns)).index, map(key, order)))
        mean = _array(given["mean"], (len(at),), f"{place}.mean")[at]
        covariance = _covariance(_array(given["cov"], (len(at),) * 2, f"{place}.cov"), f"{place}.cov")[np.ix_(at, at)]
        plain.append({"family": "normal", "columns": order, "mean": mean.tolist(), "cov": covariance.tolist()})
    normals = MultivariateNormal(np.array([each["mean"] for each in plain]), np.array([each["cov"] for each in plain]))
    return normals, [Column(column, "number", is_stated=True) for column in order], plain


def _array(value: object, shape: tuple[int, ...], place: str) -> Floats:
    """Return nested lists of amounts as an array, and refuse any other shape than this."""
    cells = np.array(value, dtype=object)
    if cells.shape != shape:
        vector, matrix = Message("a list of {n} numbers", n=shape[0]), Message("{n} lists of {n} numbers", n=shape[0])
        raise InputError("bad_value", "{place} is {value!r}. Give {wanted}, one per column.").format(
            place=place, value=value, wanted=matrix if len(shape) == 2 else vector
        )
    return np.array([_parameter(cell, place) for cell in cells.ravel()]).reshape(shape)


def _covariance(matrix: Floats, place: str) -> Floats:
    """Return the matrix, and refuse it unless it is symmetric and positive definite."""
    variances = np.diag(matrix)
    plausible = (variances > 0).all() and np.allclose(matrix, matrix.T, rtol=1e-9, atol=0)
    if plausible and np.linalg.eigvalsh(matrix / np.sqrt(np.outer(variances, variances))).min() > 1e-12:
        return matrix
    raise InputError(
        "bad_value",
        "{place} is not a covariance. "
        "Make it symmetric, with variances above 0 and correlations that can hold together.",
    ).format(place=place)


def check_counts_suit_tests(
    likelihoods: Mapping[str, StatedLikelihood], tests: Mapping[str, Test], source: str
) -> None:
    """Refuse a test that may repeat an observation whose rates are known only from counts."""
    counted = [name for name, each in likelihoods.items() if each.is_counted]
    for name, test in tests.items():
        if not test.once and (repeated := [column for column in test.reveals if find(column, counted)]):
            place = f"{source}, [tests.{name}]"
            raise InputError(
                "unsupported",
                "{place} may repeat {column!r}, whose rates come from counts. Repeats share the error of those "
                "rates, and a plan would overrate them. Add once = true, or give chances in place of the counts.",
            ).format(place=place, column=repeated[0])
