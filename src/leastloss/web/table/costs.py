"""The form of the costs, the prior and review: read from a problem file's keys, and written back to them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, takewhile
from typing import Any

from leastloss.problem import entries
from leastloss.problem.sections import REVIEW_KEYS
from leastloss.server.pages.replies import Fields, beside
from leastloss.utils import InputError, find, key, tr
from leastloss.web.table.editing import Section, get, inline, put, section, shown, typed

MOST_CELLS = 900
"""The most cells that are shown as a grid."""
_SINGLE_KEYS = {"baseline": ("baseline",)} | {f"review.{name}": ("review", name) for name in REVIEW_KEYS}
_UNIT_COSTS, _BOUNDS = ("too_low", "too_high"), ("min", "max", "step")


@dataclass(frozen=True)
class CostsForm:
    """The fields for a problem's keys, which need not be sound, and for the states of its table.

    `action.I` names the action of row I, and `cell.I.J` is its amount in state J. If a number is chosen instead, its
    fields are `choose.KEY`, and `choose.J` is its formula in state J. A state that is a number counts as one state.
    """

    keys: Mapping[str, Any]
    rates: Mapping[str, float]
    """The rate of each state in the table. There are none if the state is a number."""
    last_typed: Mapping[str, Any] = field(default_factory=dict)
    """What `as_typed` last gave. The file holds one kind of costs, and this restores the fields of the others."""

    @cached_property
    def states(self) -> list[str]:
        """The states in the order of the file, and then any that only the table has."""
        written = [*self._losses.values(), get(self._choice, self._sense)]
        named = [name for entry in written if isinstance(entry, Mapping) for name in entry] if self.rates else []
        spellings: dict[str, str] = {}
        for name in (*named, *self.rates):
            spellings.setdefault(key(name), name)
        return [*spellings.values()] or [""]

    @property
    def rows(self) -> list[int]:
        return rows_in(self.fields)

    @property
    def has_grid(self) -> bool:
        return len(self.states) * (len(self._losses) or len(self.states)) <= MOST_CELLS

    @property
    def commonest(self) -> str:
        """The state that gets what the others leave of the prior."""
        return max(self.states, key=self.rate)

    def rate(self, state: str) -> float:
        """Return a state's rate in the table."""
        return self.rates.get(find(state, self.rates) or "", 0.0)

    @cached_property
    def fields(self) -> Fields:
        """The text of each field."""
        is_chosen = bool(section(self.keys, "choose")) or not (self.rates or self._losses)
        by_formula = bool(self.rates) or get(self._choice, self._sense) is not None
        fields = {"shape": "number" if is_chosen else "named", "sense": self._sense, "choose.name": self._chosen}
        fields["basis"] = "formula" if by_formula else "units"
        fields |= {f"choose.{name}": shown(get(self._choice, name)) for name in (*_UNIT_COSTS, *_BOUNDS)}
        fields |= {name: shown(get(self.keys, *path)) for name, path in _SINGLE_KEYS.items()}
        if not self.has_grid:
            return fields
        fields |= self._cells("choose", get(self._choice, self._sense))
        for row, (action, entry) in enumerate(self._rows()):
            fields |= {f"action.{row}": action, **self._cells(f"cell.{row}", entry)}
        others = ((at, state) for at, state in enumerate(self.states) if state != self.commonest)
        fields |= {f"prior.{at}": shown(get(self.keys, "prior", state)) for at, state in others}
        if "action.0" in (aside := self._set_aside(fields)):
            fields = {name: text for name, text in fields.items() if not name.startswith(("action.", "cell."))}
        return fields | aside

    def as_typed(self, given: Fields) -> dict[str, Any]:
        """Return a filled form as data for `last_typed`."""
        return {"states": self.states, "fields": given}

    def _set_aside(self, fields: Fields) -> Fields:
        """Return what was last typed in the fields that are now hidden."""
        if self.last_typed.get("states") != self.states:
            return {}
        formulas = [f"choose.{at}" for at in range(len(self.states))]
        if fields["shape"] == "named":
            hidden = ["basis", "choose."]
        else:
            hidden = ["action.", "cell.", *(["sense", *formulas] if fields["basis"] == "units" else ["choose.too_"])]
        return {name: text for name, text in self.last_typed["fields"].items() if name.startswith(tuple(hidden))}

    def places(self) -> Iterator[tuple[str, str]]:
        """Yield each field's name, with the place that an error in its key would name."""
        yield from (("baseline", "baseline"), ("review.cost", "[review]"))
        yield from ((f"review.{name}", f"[review] {name}") for name in REVIEW_KEYS)
        choice = f"[choose.{self._chosen}]"
        yield from ((f"choose.{name}", f"{choice} {name}") for name in (*_UNIT_COSTS, *_BOUNDS))
        lines = {f"cell.{row}": f"[{self._sense}] {self.fields[f'action.{row}']}" for row in self.rows}
        for line, place in (lines | {"choose": f"{choice} {self._sense}"}).items():
            yield f"{line}.0", place
            yield from ((f"{line}.{at}", f"{place}.{state}") for at, state in enumerate(self.states))
        yield from ((f"prior.{at}", f"[prior] {state}") for at, state in enumerate(self.states))

    def write(self, document: Section, given: Fields) -> None:
        """Put what differs from `fields` into the document. An amount at fault is put in too, so that it is kept."""

        def differs(*starts: str) -> bool:
            ours, theirs = ({n: v for n, v in each.items() if n.startswith(starts)} for each in (self.fields, given))
            return bool(theirs) and ours != theirs

        if given.get("shape") == "number" and differs("shape", "sense", "basis", "choose."):
            self._write_choice(document, given)
        elif given.get("shape") == "named" and differs("shape", "sense", "action.", "cell."):
            self._write_grid(document, given)
        if differs("prior."):
            self._write_prior(document, given)
        for name, path in _SINGLE_KEYS.items():
            if differs(name):
                value = given[name].strip() if name == "baseline" else typed(given[name])
                put(document, path, None if value == "" else value)

    def _write_grid(self, document: Section, given: Fields) -> None:
        names, sense = _action_names(given), _sense_in(given)
        put(document, ("choose",), None)
        if not self.rates:  # or else amounts that do not read the state would make classes of it
            put(
                document,
                ("columns", get(self.keys, "state")),
                get(self.keys, "columns", get(self.keys, "state")) or "number",
            )
        if (old := find(self._sense, document)) and sense != self._sense:
            document[sense] = document.pop(old)
        if not isinstance(get(document, sense), Mapping):
            document[find(sense, document) or sense] = {}
        table = get(document, sense)
        if names != (before := [*table]):  # their order settles ties
            kept = {name: table.pop(name) for name in before}
            renamed = dict(zip(names, before, strict=True)) if len(names) == len(before) else {}
            for name in names:
                table[name] = kept.get(name, kept.get(renamed.get(name, ""), inline({"": ""})))
        for row, name in enumerate(names):
            self._write_entry(table, name, given, f"cell.{row}")

    def _write_choice(self, document: Section, given: Fields) -> None:
        with beside("choose.name"):
            if not (name := given.get("choose.name", "").strip()):
                raise InputError("missing", "Give the number a name.")
        for sense in ("loss", "gain"):
            put(document, (sense,), None)
        if [name] != [*section(document, "choose")]:
            document[find("choose", document) or "choose"] = {name: dict(self._choice)}
        table, by_formula = get(document, "choose", name), given.get("basis") != "units"
        for each in (*_UNIT_COSTS, *_BOUNDS):
            value = typed(given.get(f"choose.{each}", ""))
            put(table, (each,), None if (by_formula if each in _UNIT_COSTS else value == "") else value)
        for sense in ("loss", "gain"):
            if by_formula and sense == _sense_in(given):
                self._write_entry(table, find(sense, table) or sense, given, "choose")
            else:
                put(table, (sense,), None)

    def _write_entry(self, table: Section, name: str, given: Fields, line: str) -> None:
        """Write one action's amounts. One amount for all states stays so for as long as it can."""
        old, texts = table.get(name), {each: given.get(each, "").strip() for each in self._cells(line, None)}
        if old is not None and texts == self._cells(line, old) and "" not in section(old):
            return
        amounts = dict(zip(self.states, map(typed, texts.values()), strict=True))
        is_single = not self.rates or (len({*texts.values()}) == 1 and not isinstance(old, Mapping | None))
        table[name] = amounts[self.states[0]] if is_single else inline(amounts)

    def _write_prior(self, document: Section, given: Fields) -> None:
        others = {state: f"prior.{at}" for at, state in enumerate(self.states) if state != self.commonest}
        stated = {state: typed(given.get(name, "")) for state, name in others.items()}
        if all(each == "" for each in stated.values()):
            return put(document, ("prior",), None)
        rest = 1.0
        for state, value in stated.items():
            put(document, ("prior", state), value := float(f"{self.rate(state):.6g}") if value == "" else value)
            with suppress(InputError):
                rest -= entries.amount(value, "", 0, 1)
        return put(document, ("prior", self.commonest), max(round(rest, 12), 0))

    def _rows(self) -> Sequence[tuple[str, Any]]:
        if self._losses:
            return [*self._losses.items()]
        if not self.rates:
            return [(tr("action {number}", number=number), None) for number in (1, 2)]
        return [(action, {each: int(each != action) for each in self.states}) for action in self.states]

    def _cells(self, line: str, entry: Any) -> Fields:
        amounts = (get(entry, state) if isinstance(entry, Mapping) else entry for state in self.states)
        return {f"{line}.{at}": shown(amount) for at, amount in enumerate(amounts)}

    @cached_property
    def _sense(self) -> str:
        return "loss" if get(self.keys, "gain") is None and get(self._choice, "gain") is None else "gain"

    @property
    def _losses(self) -> Mapping[str, Any]:
        return section(self.keys, self._sense)

    @property
    def _chosen(self) -> str:
        return next(iter(section(self.keys, "choose")), tr("amount"))

    @property
    def _choice(self) -> Mapping[str, Any]:
        return section(self.keys, "choose", self._chosen)


def rows_in(fields: Fields) -> list[int]:
    """Return the numbers of the grid's rows."""
    return [*takewhile(lambda row: f"action.{row}" in fields, count())]


def with_row(fields: Fields) -> Fields:
    """Return the fields with one more action, whose amounts are blank."""
    rows = rows_in(fields)
    names = (tr("action {number}", number=number) for number in count(len(rows) + 1))
    name = next(each for each in names if not find(each, (fields[f"action.{row}"] for row in rows)))
    return fields | {f"action.{len(rows)}": name}


def without_row(fields: Fields, gone: str) -> Fields:
    """Return the fields without the action in a row, and with those below it moved up."""
    places = {str(row): str(at) for at, row in enumerate(row for row in rows_in(fields) if str(row) != gone)}
    kept = {}
    for name, text in fields.items():
        kind, *numbers = name.split(".")
        if kind not in ("action", "cell") or not numbers:
            kept[name] = text
        elif numbers[0] in places:
            kept[".".join([kind, places[numbers[0]], *numbers[1:]])] = text
    return kept


def _sense_in(fields: Fields) -> str:
    return "gain" if fields.get("sense") == "gain" else "loss"


def _action_names(fields: Fields) -> list[str]:
    names: list[str] = []
    for row in rows_in(fields):
        with beside(f"action.{row}"):
            if not (name := fields[f"action.{row}"].strip()):
                raise InputError("missing", "Give the action a name.")
            if find(name, names):
                raise InputError("duplicate", "Another action has this name. Choose another.")
        names.append(name)
    return names
