"""Reading `[prior.NAME]`, a stated belief about a number, and the likelihoods whose parameters are formulas of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastloss.formulas.formula import Formula, with_variables
from leastloss.problem import entries, limits
from leastloss.problem.likelihoods import family_parameters, frozen_distribution, is_family
from leastloss.problem.losses import Amount, plain_amount, read_amount
from leastloss.tables import Column
from leastloss.theory.belief import distribution, log
from leastloss.theory.distributions import count_range
from leastloss.utils import Floats, InputError, find

_LEAST_MARGIN = 1000


@dataclass(frozen=True, eq=False)
class NumberPrior:
    """What is believed of a number before anything is observed."""

    name: str
    written: dict[str, Any]
    frozen: Any = None
    """Its SciPy distribution, unless its values are listed."""
    values: Floats | None = None
    """The values in rising order, unless it is continuous: (n_values,). Those of a family go far into its tails."""
    logs: Floats | None = None
    """The log of each value's probability."""


@dataclass(frozen=True, eq=False)
class NumberLikelihood:
    """One `[likelihood.*]` section: a family with its parameters, or else the probability of each outcome."""

    column: Column
    family: Any
    """The SciPy family, or None."""
    amounts: dict[str, Amount]
    """The parameters by SciPy's names for them, or the probabilities by outcome."""
    written: dict[str, Any]
    place: str

    @property
    def formulas(self) -> list[Formula]:
        return [each for each in self.amounts.values() if isinstance(each, Formula)]

    @property
    def is_discrete(self) -> bool:
        """Whether an observation has a probability, and not a density."""
        return not hasattr(self.family, "pdf")


def read_number_prior(section: object, source: str) -> NumberPrior:
    """Return the one prior in `[prior]`, checked."""
    if len(written := entries.section(section, f"{source}, [prior]")) != 1:
        raise InputError(
            "conflict", "{source}, [prior] must be of one number, or give the rates of classes. Keep one [prior.NAME]."
        ).format(source=source)
    ((name, entry),) = written.items()
    place = f"{source}, [prior.{name}]"
    if not find("family", entry):
        return _listed(name, entries.keyed(entry, ("family", "values", "chances"), place, required=["values"]), place)
    frozen, plain = frozen_distribution(dict(entry), place)
    if not hasattr(frozen, "pmf"):
        return NumberPrior(name, plain, frozen)
    (first, last), (low, high) = count_range(frozen, frozen.median()), frozen.support()
    margin = max(last - first, _LEAST_MARGIN)
    first, last = max(first - margin, low), min(last + margin, high)
    limits.VALUES.check(int(last - first + 1), place)
    values = np.arange(first, last + 1, dtype=float)
    if abs(np.exp(logs := frozen.logpmf(values)).sum() - 1) > 1e-8:
        limits.VALUES.check(limits.VALUES.most + 1, place)
    return NumberPrior(name, plain, frozen, values, logs)


def _listed(name: str, given: dict[str, Any], place: str) -> NumberPrior:
    """Return the prior of some values, which are equally likely unless it gives their chances."""
    if any(np.ndim(np.array(cells, object)) != 1 or len(cells) != len(given["values"]) for cells in given.values()):
        raise InputError(
            "bad_value", "{place}: give values as a list, such as [0, 1, 2], and any chances as a list as long."
        ).format(place=place)
    limits.VALUES.check(len(given["values"]), place)
    most = limits.LARGEST_AMOUNT
    plain = {
        word: [
            entries.amount(cell, f"{place} {word}", *((0, 1) if word == "chances" else (-most, most))) for cell in cells
        ]
        for word, cells in given.items()
    }
    values = plain["values"]
    if len(set(values)) < max(len(values), 2):
        raise InputError("bad_value", "{place} values must be two or more numbers. List each once.").format(place=place)
    chances = distribution(dict(enumerate(plain.get("chances", [1 / len(values)] * len(values)))), f"{place} chances")
    order = np.argsort(values)
    return NumberPrior(name, plain, None, np.array(values)[order], log(chances)[order])


def read_number_likelihood(name: str, section: object, number: str, place: str) -> NumberLikelihood:
    """Return one section, whose formulas read the number and any columns that have no likelihood."""
    # Some of SciPy's families tell parameters apart by case alone, which the names in a section may not.
    pairs = section if isinstance(section, Mapping) else entries.section(section, place)
    given = {entries.name(label, place): value for label, value in pairs.items()}
    family, written, scipy_names = None, dict[str, Any](), dict[str, str]()
    if is_family(given):
        written["family"], family, parameters, given = family_parameters(given, place)
        scipy_names = {label: parameters[label][0] for label in given}
    elif any(isinstance(each, Mapping) for each in given.values()) or (find("mean", given) and find("sd", given)):
        raise InputError(
            "bad_value",
            '{place} needs a family with its parameters, as in family = "normal", mean = "{number}", sd = 1; or else '
            "the probability of each outcome, as a formula of {number}.",
        ).format(place=place, number=number)
    limits.OUTCOMES.check(len(entries.section(given, place) if family is None else given), place)
    amounts = {label: read_amount(value, f"{place} {label}") for label, value in given.items()}
    written |= {label: plain_amount(amount) for label, amount in amounts.items()}
    bound = {
        scipy_names.get(label, label): with_variables(each, {number: "state"}) if isinstance(each, Formula) else each
        for label, each in amounts.items()
    }
    column = Column(name, "number", is_stated=True) if family else Column(name, "category", (*given,), is_stated=True)
    likelihood = NumberLikelihood(column, family, bound, written, place)
    if not any(formula.variables for formula in likelihood.formulas):
        raise InputError(
            "bad_formula", '{place} does not read {number!r}, so it says nothing of it. Use it, as in p = "{number}".'
        ).format(place=place, number=number)
    return likelihood
