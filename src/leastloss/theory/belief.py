"""Probabilities of named states, and Bayes' rule."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, Self, TypeVar

import numpy as np

from leastloss.utils import Floats, InputError, Message, key, log_softmax, quoted, suggestion

Entry = TypeVar("Entry")

# Thirds typed as 0.333333 pass; 0.33 three times is more likely a slip than a rounding.
_BELIEF, _LIKELIHOOD = Message("The belief"), Message("The likelihood")
_SUM_TOLERANCE = 1e-5


class Belief(Mapping[Any, float]):
    """A probability for each state: an immutable mapping, held as logarithms so that updates do not underflow.

    Parameters
    ----------
    probabilities : mapping or pandas Series
        The probability of each state; they must sum to 1. States are names or numbers, and case does not count.

    Attributes
    ----------
    states : tuple
        The states, in the order given.
    probabilities, logs : arrays of shape (n_states,)
        Their probabilities, and the logarithms of those.
    likeliest
        The most probable state.

    Examples
    --------
    >>> belief = ll.Belief({"spam": 0.7, "ham": 0.3})
    >>> round(belief.update({"spam": 0.9, "ham": 0.03})["spam"], 6)
    0.985915
    """

    def __init__(self, probabilities: Mapping[Any, float]) -> None:
        probabilities = named(probabilities, _BELIEF)
        self._set_logs(tuple(probabilities), log(distribution(probabilities, _BELIEF)))

    @classmethod
    def uniform(cls, states: Iterable[Any]) -> Self:
        """Return the belief in which every state is as probable as any other.

        Parameters
        ----------
        states : iterable
            Names or numbers. One that is repeated counts once.

        Examples
        --------
        >>> ll.Belief.uniform(["heads", "tails"])
        Belief({'heads': 0.5, 'tails': 0.5})
        """
        names = list(dict.fromkeys(states))
        return cls({state: 1 / len(names) for state in names})

    @classmethod
    def from_logs(cls, states: Sequence[Any], logs: Floats) -> Self:
        """Return the belief that is proportional to exp(logs).

        Parameters
        ----------
        states : sequence
            Names or numbers.
        logs : array of shape (n_states,)
            Log probabilities, up to a constant. -inf rules a state out.

        Examples
        --------
        >>> import numpy as np
        >>> ll.Belief.from_logs(["ill", "well"], np.array([-1000.0, -1001.0]))
        Belief({'ill': 0.731059, 'well': 0.268941})
        """
        if not np.isfinite(logs).any():
            raise InputError(
                "impossible",
                "The evidence is impossible under every state that the belief allows. "
                "Check the observation, the likelihoods and any prior of 0.",
            )
        belief = cls.__new__(cls)
        belief._set_logs(tuple(states), log_softmax(logs))
        return belief

    def with_probabilities(self, probabilities: Floats) -> Self:
        """Return a belief in the same states with other probabilities, which are not checked.

        Parameters
        ----------
        probabilities : array of shape (n_states,)
            In the order of `states`, summing to 1. The array is not copied, and is made read-only.

        Examples
        --------
        >>> import numpy as np
        >>> ll.Belief.uniform(["ill", "well"]).with_probabilities(np.array([0.1, 0.9]))
        Belief({'ill': 0.1, 'well': 0.9})
        """
        belief = self.__new__(type(self))
        belief.states, belief.probabilities, belief._indices = self.states, _frozen(probabilities), self._indices
        return belief

    def _set_logs(self, states: tuple[Any, ...], logs: Floats) -> None:
        self.states = states
        self.logs = _frozen(logs)
        self.probabilities: Floats = _frozen(np.exp(logs))
        self._indices = {key(state): index for index, state in enumerate(states)}

    @cached_property
    def logs(self) -> Floats:
        """The log probabilities: (n_states,)."""
        return _frozen(log(self.probabilities))

    @property
    def likeliest(self) -> Any:
        """The most probable state; of several, the first."""
        return self.states[int((self.logs >= self.logs.max() - 1e-12).argmax())]

    def update(self, likelihood: Mapping[Any, float]) -> Self:
        """Return the posterior after an observation, by Bayes' rule.

        Parameters
        ----------
        likelihood : mapping or Likelihood
            The observation's probability or density under each state. Only the ratios matter.

        Examples
        --------
        >>> ll.Belief({"ill": 0.2, "well": 0.8}).update({"ill": 0.6, "well": 0.1})
        Belief({'ill': 0.6, 'well': 0.4})
        """
        if isinstance(logs := getattr(likelihood, "logs", None), Mapping):
            return self.from_logs(self.states, self.logs + by_state(logs, self.states, _LIKELIHOOD))
        by_name = zip(self.states, by_state(likelihood, self.states, _LIKELIHOOD), strict=True)
        checked = [number(value, f"The likelihood of {quoted(state)}", low=0) for state, value in by_name]
        return self.from_logs(self.states, self.logs + log(np.array(checked)))

    def __getitem__(self, state: Any) -> float:
        if key(state) not in self._indices:
            raise KeyError(state)
        return float(self.probabilities[self._indices[key(state)]])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.states)

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        return "Belief({" + ", ".join(f"{state!r}: {p:.6g}" for state, p in self.items()) + "})"


def _frozen(array: Floats) -> Floats:
    """Return the same array, made read-only."""
    array.setflags(write=False)
    return array


def log(probabilities: Floats) -> Floats:
    """Return the logarithms, without a warning for log 0 = -inf."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probabilities))


def number(value: object, place: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Return the value as a float, and refuse it unless it is a finite number within the bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not _is_finite(value):
        raise InputError("bad_value", "{place} is {value!r}. Give a finite number.").format(place=place, value=value)
    if float(value) < low and high == math.inf:
        raise InputError("bad_value", "{place} is {value:g}. Give a number of {low:g} or more.").format(
            place=place, value=float(value), low=low
        )
    if not low <= float(value) <= high:
        raise InputError("bad_value", "{place} is {value:g}. Give a number from {low:g} to {high:g}.").format(
            place=place, value=float(value), low=low, high=high
        )
    return float(value)


def _is_finite(value: Real) -> bool:
    try:
        return math.isfinite(value)
    except OverflowError:  # a whole number of hundreds of digits
        return False


def distribution(probabilities: Mapping[Any, float], place: str) -> Floats:
    """Return the probabilities as an array, and refuse them unless their names differ and they sum to 1."""
    probabilities = named(probabilities, place)
    values = np.array([number(p, f"{place}: {quoted(name)}", 0, 1) for name, p in probabilities.items()])
    total = math.fsum(values)
    if abs(total - 1) > _SUM_TOLERANCE:
        raise InputError("bad_value", "{place}: the probabilities sum to {total:.6g}. Make them sum to 1.").format(
            place=place, total=total
        )
    return np.asarray(values / total)


def is_named(entries: object) -> bool:
    """Return whether this is a mapping or a pandas Series. A frame is not: it could be read either way round."""
    return hasattr(entries, "items") and not hasattr(entries, "columns")


def named(entries: Any, place: str) -> dict[Any, Any]:
    """Return a mapping or a Series as a dict, and refuse a name that is spelled in two ways."""
    if not is_named(entries):
        raise InputError("bad_value", "{place} is {entries!r}. Give each value by name, as name = value.").format(
            place=place, entries=entries
        )
    seen: dict[str, Any] = {}
    for name, _ in entries.items():
        if key(name) in seen:
            raise InputError(
                "duplicate", "{place}: {first!r} and {name!r} are the same name. Keep one of them."
            ).format(place=place, first=seen[key(name)], name=name)
        seen[key(name)] = name
    return dict(entries.items())


def by_state(entries: Mapping[Any, Entry], states: Sequence[Any], place: str) -> list[Entry]:
    """Return one entry per state, in the states' order. They are matched by name, never by position."""
    if isinstance(entries, dict) and list(entries) == list(states):
        return list(entries.values())
    entries = named(entries, place)
    known = {key(state) for state in states}
    for name in entries:
        if key(name) not in known:
            raise InputError("unknown_name", "{place}: {name!r} is not a state. {hint}").format(
                place=place, name=name, hint=suggestion(name, map(str, states))
            )
    given = {key(name): value for name, value in entries.items()}
    for state in states:
        if key(state) not in given:
            raise InputError("missing", "{place} leaves out the state {state!r}. Add a value for it.").format(
                place=place, state=state
            )
    return [given[key(state)] for state in states]
