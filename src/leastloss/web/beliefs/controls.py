"""A control for each number of a stated problem. They are read from the file's keys, so a faulty file has them too."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, reduce
from hashlib import sha256
from operator import getitem
from typing import Any

from leastloss.problem import entries, limits
from leastloss.problem.likelihoods import is_family
from leastloss.tables.convert import to_text
from leastloss.utils import InputError, Message, find, joined, key
from leastloss.web.beliefs import stops

Keys = Mapping[str, Any]
KeyPath = tuple[Any, ...]
"""The keys, and the places in lists, that lead to a value."""

MOST_CONTROLS = 150
_MOST_STATES_WITH_COSTS, _MOST_VALUES_WITH_CHANCES = 5, 20
_HEADINGS = {
    "prior": Message("Prior"),
    "likelihood": Message("Likelihood"),
    "repeats": Message("Chance that a repeat copies the first result"),
    "loss": Message("Losses"),
    "gain": Message("Gains"),
    "choose": Message("The number to choose"),
    "review": Message("Review"),
    "tests": Message("Costs of tests"),
    "require": Message("Requirements"),
    "risk_tolerance": Message("Attitude to risk"),
}
_WORDS = {
    "normal": Message("normal distribution"),
    "poisson": Message("Poisson distribution"),
    "binomial": Message("binomial distribution"),
    "beta": Message("beta distribution"),
    "cauchy": Message("Cauchy distribution"),
    "mean": Message("mean"),
    "sd": Message("standard deviation"),
    "loc": Message("location"),
    "scale": Message("scale"),
    "too_low": Message("cost of a unit too few"),
    "too_high": Message("cost of a unit too many"),
    "at_least": Message("at least"),
    "at_most": Message("at most"),
    "risk_tolerance": Message("risk tolerance"),
}


@dataclass(frozen=True, eq=False)
class Control:
    """One value in a problem's `keys`: a box to type it in and, if it is a number, a slider."""

    keys: Keys
    path: KeyPath

    @cached_property
    def name(self) -> str:
        return json.dumps(self.path, ensure_ascii=False)

    @cached_property
    def id(self) -> str:
        return f"c{sha256(self.name.encode()).hexdigest()[:10]}"

    @cached_property
    def section(self) -> str:
        return key(self.path[0])

    @property
    def text(self) -> str:
        return to_text(value_at(self.keys, self.path))

    @cached_property
    def number(self) -> float | None:
        return as_number(value_at(self.keys, self.path))

    @property
    def heading(self) -> Message:
        if self.section == "likelihood":
            return Message("Likelihood of {name}", name=self.path[1])
        return _HEADINGS[self.section]

    @property
    def group(self) -> str:
        """The state, the action or the number that it belongs to, with any family."""
        if self.section in ("loss", "gain"):
            return Message("Action: {action}", action=self.path[1])
        at = 2 if self.section == "likelihood" else 1
        owner = None if len(self.path) <= at + 1 or self.section == "tests" else self.path[at]
        return joined([owner, _WORDS.get(self._family, self._family)], " · ")

    @property
    def label(self) -> str:
        *_, last = path = self.path
        if isinstance(last, int):
            return self._label_in_list()
        if self.section in ("loss", "gain"):
            return Message("if {state}", state=last) if len(path) > 2 else Message("in any state")
        if self.section == "tests":
            return str(path[1])
        is_keyword = self._family or self.section in ("choose", "require", "risk_tolerance")
        return _WORDS.get(key(last), str(last)) if is_keyword else str(last)

    @property
    def is_share(self) -> bool:
        """Whether it is one of some probabilities that sum to 1."""
        if self.section == "prior":
            return len(self.path) == 2 or self._word == "chances"
        return self.section == "likelihood" and len(self.path) in (3, 4) and not self._family

    @cached_property
    def stops(self) -> list[str]:
        """The values of its slider, in rising order, with its own among them. A formula has none."""
        if self.number is None:
            return []
        return [self.text if each == self.number else to_text(each) for each in sorted({*self._stops(), self.number})]

    def _stops(self) -> list[float]:
        word, section, family = self._word, self.section, self._family
        is_rate = section in ("require", "review") and word != "cost" and 0 <= (self.number or 0) <= 1
        if self.is_share or is_rate or section == "repeats" or (family and word == "p"):
            return stops.CHANCES
        if (family and word == "n") or (section == "likelihood" and key(self.path[-2]) == "counts"):
            return stops.round_numbers(0, max(4 * max(self._peers(word)), 20), 200, 1)
        if word == "cov" and self.path[-1] != self.path[-2]:
            variances = [as_number(each) for path, each in _leaves(self._entry) if path[-2:] in self._diagonal]
            reach = reduce(lambda product, each: product * abs(each or 1), variances, 1.0) ** 0.5
            return stops.round_numbers(-0.98 * reach, 0.98 * reach, 200)
        if family and word in ("mean", "loc") and "poisson" not in family:
            spreads = [*self._peers("sd"), *self._peers("scale"), *(abs(each) ** 0.5 for each in self._peers("cov"))]
            reach = 3 * max(spreads, default=0) or max(map(abs, self._peers(word))) or 1
            return stops.round_numbers(min(self._peers(word)) - abs(reach), max(self._peers(word)) + abs(reach), 200)
        if (family or section == "risk_tolerance" or word == "step") and (self.number or 0) >= 0:
            return stops.sizes(self._peers(word))
        return stops.amounts(self._peers(None if section in ("loss", "gain") else word))

    @property
    def _diagonal(self) -> list[KeyPath]:
        return [(at, at) for at in self.path[-2:]]

    @property
    def _word(self) -> str:
        return _last_word(self.path)

    @cached_property
    def _entry(self) -> Keys:
        """The innermost table that holds it."""
        depth = max(at for at, step in enumerate(self.path) if isinstance(step, str))
        return value_at(self.keys, self.path[:depth])  # type: ignore[no-any-return]

    @cached_property
    def _family(self) -> str:
        """The name of the family that it is a parameter of, or ""."""
        if self.section not in ("prior", "likelihood"):
            return ""
        return (
            key(self._entry[find("family", self._entry) or ""]) if is_family(self._entry) else "normal" * self._is_joint
        )

    @property
    def _is_joint(self) -> bool:
        return bool(find("cov", self._entry))

    def _peers(self, word: str | None) -> list[float]:
        """Return the numbers of its section that have this key, or else all of them."""
        root = self.path[: 1 + (self.section == "likelihood")]
        leaves = _leaves(value_at(self.keys, root), root)
        found = (as_number(value) for path, value in leaves if word in (None, _last_word(path)))
        return [each for each in found if each is not None]

    def _label_in_list(self) -> str:
        places = [step for step in self.path if isinstance(step, int)]
        tables = (self._entry, value_at(self.keys, self.path[:2]))
        lists = (
            each.get(find(word, each)) for each in tables if isinstance(each, dict) for word in ("values", "columns")
        )
        names = next((each for each in lists if isinstance(each, list)), [])
        first, last = (names[at] if at < len(names) else at + 1 for at in (places[0], places[-1]))
        if self._word == "cov":
            both = Message("covariance of {first} and {second}", first=first, second=last)
            return Message("variance of {name}", name=first) if first == last else both
        return Message("mean of {name}", name=first) if self._word == "mean" else str(first)


def controls_of(keys: Keys) -> list[Control]:
    """Return the controls of a problem's keys, by section. Those that are only `implied` have controls too."""
    keys = deepcopy(dict(keys))
    for (*parent, last), value in implied(keys).items():
        value_at(keys, (*parent,))[last] = value
    names = filter(None, (find(section, keys) for section in _HEADINGS))
    leaves = (leaf for name in names for leaf in _leaves(keys[name], (name,)))
    return [Control(keys, path) for path, value in leaves if _has_control(path, value)]


def implied(keys: Keys) -> dict[KeyPath, Any]:
    """Return the defaults that a problem leaves unwritten: the 0-1 loss, or equal chances of a number's values."""
    if not isinstance(prior := keys.get(section := find("prior", keys) or ""), dict):
        return {}
    for name, entry in prior.items():
        if isinstance(entry, dict):
            values = entry.get(find("values", entry) or "")
            is_plain = isinstance(values, list) and len(entry) == 1 and len(values) <= _MOST_VALUES_WITH_CHANCES
            return {(section, name, "chances"): [f"1/{len(values)}" for _ in values]} if values and is_plain else {}
    if any(find(name, keys) for name in ("loss", "gain", "choose")) or len(prior) > _MOST_STATES_WITH_COSTS:
        return {}
    return {("loss",): {action: {state: int(state != action) for state in prior} for action in sorted(prior, key=key)}}


def _has_control(path: KeyPath, value: object) -> bool:
    section, word = key(path[0]), _last_word(path)
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return False
    if section in ("tests", "require", "risk_tolerance"):
        return word in ("cost", "at_least", "at_most", "risk_tolerance")
    if section in ("prior", "likelihood") and len(path) > 2:
        is_mirrored = word == "cov" and isinstance(path[-2], int) and path[-1] < path[-2]
        is_listed = word in ("columns", "values") and isinstance(path[-1], int)
        return not (is_mirrored or is_listed or (word == "family" and as_number(value) is None))
    return len(path) > 1 and section != "likelihood" and isinstance(path[1], str)


def _leaves(value: object, path: KeyPath = ()) -> Iterator[tuple[KeyPath, object]]:
    if isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(each, (*path, step))
    else:
        yield path, value


def _last_word(path: KeyPath) -> str:
    return key(next(step for step in reversed(path) if isinstance(step, str)))


def value_at(keys: Keys, path: KeyPath) -> Any:
    """Return the value that a path leads to."""
    return reduce(getitem, path, keys)


def as_number(value: object) -> float | None:
    """Return the number that a value stands for, as "5%" does; None for a formula, or for a size that none may have."""
    with suppress(InputError):
        number = entries.amount(value, "")
        return number if not number or 1 / limits.LARGEST_AMOUNT <= abs(number) <= limits.LARGEST_AMOUNT else None
    return None
