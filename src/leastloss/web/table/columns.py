"""The form that says how each column is used, and of what kind it is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from leastloss.server.pages.replies import Fields
from leastloss.tables import Kind
from leastloss.utils import find, key
from leastloss.web.table.editing import Section, get, put, shown

_ROLES = ("id", "weight", "group", "time")


@dataclass(frozen=True)
class ColumnsForm:
    """The fields `use.I` and `kind.I` of each column but the state. A blank one leaves the matter to the fit."""

    keys: Mapping[str, Any]
    names: Sequence[str]

    @cached_property
    def fields(self) -> Fields:
        """The value of each field."""
        roles = {key(name): role for role in _ROLES if (name := get(self.keys, role)) is not None}
        fields = {}
        for at, name in self._others():
            fields[f"use.{at}"] = roles.get(key(name), "ignore" if find(name, _ignored(self.keys)) else "")
            fields[f"kind.{at}"] = find(shown(get(self.keys, "columns", name)), get_args(Kind)) or ""
        return fields

    def places(self) -> Iterator[tuple[str, str]]:
        """Yield each field's name, with the place that an error in its key would name."""
        for at, name in self._others():
            yield f"kind.{at}", f"[columns] {name}"
            if (use := self.fields[f"use.{at}"]) in _ROLES:
                yield f"use.{at}", use

    def write(self, document: Section, given: Fields) -> None:
        """Put what differs from `fields` into the document."""
        for at, name in self._others():
            if (kind := given.get(f"kind.{at}")) not in (None, self.fields[f"kind.{at}"]):
                put(document, ("columns", name), kind or None)
            if (use := given.get(f"use.{at}")) in (None, old := self.fields[f"use.{at}"]):
                continue
            if old in _ROLES and key(get(document, old)) == key(name):
                put(document, (old,), None)
            if use in _ROLES:
                put(document, (use,), name)
            ignored = [each for each in _ignored(document) if key(each) != key(name)] + [name] * (use == "ignore")
            put(document, ("ignore",), ignored or None)

    def _others(self) -> Iterator[tuple[int, str]]:
        return ((at, name) for at, name in enumerate(self.names) if key(name) != key(get(self.keys, "state")))


def _ignored(keys: Mapping[str, Any]) -> list[str]:
    names = get(keys, "ignore") or []
    return [*map(str, names if isinstance(names, list) else [names])]
