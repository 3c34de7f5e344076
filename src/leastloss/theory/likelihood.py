"""The likelihood of a sample, as a function of a parameter."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from leastloss.theory.belief import Belief, distribution, log
from leastloss.utils import InputError, Message, key, suggestion


class Likelihood(Mapping[Any, float]):
    """The probability or density of a sample of independent observations, as a mapping from a parameter's values.

    A likelihood is no distribution over the values: it need not sum to 1. `Belief.update` takes one, and
    uses its logarithms, so a long sample does not underflow.

    Parameters
    ----------
    sample : iterable
        The observations.
    model : callable
        Takes a value, and gives a frozen SciPy distribution or a mapping of outcomes to probabilities.
    values : iterable
        The values of the parameter to consider.

    Attributes
    ----------
    logs : dict
        The log likelihood at each value.
    maximum
        The maximum-likelihood value.

    Examples
    --------
    >>> coin = ll.Likelihood("HHT", lambda p: {"H": p, "T": 1 - p}, [0.5, 0.75])
    >>> coin, coin.maximum
    (Likelihood({0.5: 0.125, 0.75: 0.140625}), 0.75)
    >>> ll.Belief.uniform(coin).update(coin)
    Belief({0.5: 0.470588, 0.75: 0.529412})
    """

    def __init__(self, sample: Iterable[Any], model: Callable[[Any], Any], values: Iterable[Any]) -> None:
        observed = list(sample)
        self.logs: dict[Any, float] = {value: _log_likelihood(observed, model(value), value) for value in values}

    @property
    def maximum(self) -> Any:
        """The maximum-likelihood value; of several, the first."""
        return Belief.from_logs(list(self.logs), np.array(list(self.logs.values()))).likeliest

    def __getitem__(self, value: Any) -> float:
        return float(np.exp(self.logs[value]))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.logs)

    def __len__(self) -> int:
        return len(self.logs)

    def __repr__(self) -> str:
        return "Likelihood({" + ", ".join(f"{value!r}: {height:.6g}" for value, height in self.items()) + "})"


def _log_likelihood(sample: list[Any], model: Any, value: Any) -> float:
    """Return the sample's log likelihood under the distribution that the model gave for this value."""
    place = Message("The model at {value!r}", value=value)
    if isinstance(model, Mapping):
        logs = dict(zip(map(key, model), log(distribution(model, place)), strict=True))
        for outcome in sample:
            if key(outcome) not in logs:
                raise InputError("unknown_name", "{place} has no outcome {outcome!r}. {hint}").format(
                    place=place, outcome=outcome, hint=suggestion(outcome, map(str, model))
                )
        return float(sum(logs[key(outcome)] for outcome in sample))
    try:
        total = float(np.sum(model.logpmf(sample) if hasattr(model, "logpmf") else model.logpdf(sample)))
    except (AttributeError, TypeError, ValueError):
        total = np.nan
    if total == np.inf:
        raise InputError(
            "bad_value", "{place} has infinite density at a value in the sample. Leave out that value or this one."
        ).format(place=place)
    if np.isnan(total):
        raise InputError(
            "bad_value",
            "{place} gives the sample no likelihood. Check that it is a SciPy distribution with valid parameters, "
            "such as a positive spread, and that the sample holds only numbers.",
        ).format(place=place)
    return total
