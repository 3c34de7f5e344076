"""Reading the `[rules.*]` and `[require.*]` sections of a problem."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from leastloss.formulas.formula import Formula, parse
from leastloss.problem import entries, limits
from leastloss.utils import InputError, Message, find

_RULE_KEYS = ("when", "action", "forbid")
_SHARE_KEYS = ("share", "state", "where", "at_least", "at_most")
_TOTAL_KEYS = ("total", "of", "where", "at_least", "at_most", "batch")


@dataclass(frozen=True)
class Rule:
    """A condition under which one action is forced, or some actions and tests are forbidden."""

    when: Formula
    action: str | None
    forbid: tuple[str, ...]
    place: str

    @property
    def written(self) -> dict[str, Any]:
        """The rule as plain data, from which `rules` makes the same."""
        return {"when": self.when.text} | ({"action": self.action} if self.action else {"forbid": list(self.forbid)})

    def check(self, actions: Sequence[str], tests: Sequence[str]) -> None:
        """Refuse a rule that names anything but these actions and tests, or that forbids every action."""
        entries.check_among(filter(None, [self.action]), actions, f"{self.place} action", Message("an action"))
        what = Message("an action or a test") if tests else Message("an action")
        entries.check_among(self.forbid, [*actions, *tests], f"{self.place} forbid", what)
        if all(find(action, self.forbid) for action in actions):
            raise InputError("conflict", "{place} forbids every action. Leave one open.").format(place=self.place)


@dataclass(frozen=True)
class Requirement:
    """A bound on the share of cases that get an action, or on their total over a batch."""

    action: str
    is_total: bool
    is_floor: bool
    """Whether the bound is `at_least`, and not `at_most`."""
    bound: float
    state: str | None
    where: Formula | None
    of: Formula | None
    batch: int | None
    place: str

    @property
    def written(self) -> dict[str, Any]:
        """The requirement as plain data, from which `requirements` makes the same."""
        optional = {"state": self.state, "of": self.of and self.of.text, "where": self.where and self.where.text}
        optional |= {"at_least" if self.is_floor else "at_most": self.bound, "batch": self.batch}  # type: ignore[dict-item]
        given = {name: value for name, value in optional.items() if value is not None}
        return {"total" if self.is_total else "share": self.action} | given

    def achieved(self, used: float, most: float) -> float | None:
        """Return the share or the total that is reached, given how much counts against it of the `most` that could."""
        counted = most - used if self.is_floor else used
        return counted if self.is_total else min(max(round(counted / most, 12), 0.0), 1.0) if most else None

    def check(self, actions: Sequence[str], states: Sequence[str]) -> None:
        """Refuse a requirement that names anything but these actions and states."""
        entries.choice(self.action, actions, self.place, Message("an action"))
        entries.check_among(filter(None, [self.state]), states, f"{self.place} state", Message("a state"))


def rules(section: object, source: str) -> dict[str, Rule]:
    """Return the rules in `[rules]`, by name and in order."""
    by_name, written = {}, entries.section(section, f"{source}, [rules]")
    limits.RULES.check(len(written), source)
    for name, entry in written.items():
        place = f"{source}, [rules.{name}]"
        given = entries.keyed(entry, _RULE_KEYS, place, required=["when"])
        when = _formula(given["when"], f"{place} when")
        if _one_of(given, "action", "forbid", place) == "action":
            by_name[name] = Rule(when, entries.name(given["action"], f"{place} action"), (), place)
        elif forbidden := entries.names(given["forbid"], f"{place} forbid"):
            by_name[name] = Rule(when, None, forbidden, place)
        else:
            raise InputError("missing", "{place} forbids nothing. Name an action or a test.").format(place=place)
    return by_name


def requirements(section: object, source: str) -> dict[str, Requirement]:
    """Return the requirements in `[require]`, by name."""
    written = entries.section(section, f"{source}, [require]")
    limits.REQUIREMENTS.check(len(written), source)
    by_name = {name: _requirement(entry, f"{source}, [require.{name}]") for name, entry in written.items()}
    if len({each.batch for each in by_name.values() if each.batch}) > 1:
        raise InputError(
            "conflict", "{source}, [require]: the totals are met on the same batch. Give them the same size of batch."
        ).format(source=source)
    return by_name


def _requirement(entry: object, place: str) -> Requirement:
    kind = _one_of(entries.keyed(entry, (*_SHARE_KEYS, *_TOTAL_KEYS), place), "share", "total", place)
    given, is_total = entries.section(entry, place), kind == "total"
    if misplaced := [name for name in given if not find(name, _TOTAL_KEYS if is_total else _SHARE_KEYS)]:
        raise InputError("conflict", "{place}: {name!r} does not go with a {kind}. Take it out.").format(
            place=place, name=misplaced[0], kind=kind
        )
    given = entries.keyed(entry, _TOTAL_KEYS if is_total else _SHARE_KEYS, place)
    side = _one_of(given, "at_least", "at_most", place)
    where, of = (_formula(given[name], f"{place} {name}") if name in given else None for name in ("where", "of"))
    most = limits.LARGEST_AMOUNT if is_total else 1
    batch = entries.amount(given["batch"], f"{place} batch", 1, limits.LARGEST_BATCH) if "batch" in given else None
    return Requirement(
        action=entries.name(given[kind], f"{place} {kind}"),
        is_total=is_total,
        is_floor=side == "at_least",
        bound=entries.amount(given[side], f"{place} {side}", -most if of else 0, most),
        state=entries.name(given["state"], f"{place} state") if "state" in given else None,
        where=where,
        of=of,
        batch=None if batch is None else round(batch),
        place=place,
    )


def _one_of(given: dict[str, Any], first: str, second: str, place: str) -> str:
    """Return whichever of two keys is given, and refuse both or neither."""
    if first in given and second in given:
        raise InputError(
            "conflict", "{place} has both {first} and {second}. Keep one, and give the other a section of its own."
        ).format(place=place, first=first, second=second)
    if first not in given and second not in given:
        raise InputError("missing", "{place} lacks {first} or {second}. Add one of them.").format(
            place=place, first=first, second=second
        )
    return first if first in given else second


def _formula(value: object, place: str) -> Formula:
    if not isinstance(value, str):
        raise InputError("bad_value", '{place} is {value!r}. Give a formula over the row, in "quotes".').format(
            place=place, value=value
        )
    return parse(value, place)


def check_suit_tests(requirements: Iterable[Requirement], tested: Sequence[str]) -> None:
    """Refuse a requirement that cannot be held while some results are still to come."""
    for each in requirements if tested else ():
        if each.is_total:
            raise InputError(
                "unsupported",
                "{place}: a total is met on a batch's final actions, and with [tests] they are not yet known. "
                "Require a share instead.",
            ).format(place=each.place)
        if read := [name for name in (each.where.columns if each.where else ()) if find(name, tested)]:
            raise InputError(
                "unsupported", "{place} where reads {name!r}, which only a test reveals. Use columns known at once."
            ).format(place=each.place, name=read[0])
