"""Writing what was typed or dragged into the problem file, whose comments, layout and other keys stay."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.items import Table

from leastloss.utils import InputError, key
from leastloss.web.beliefs.controls import Control, KeyPath, as_number, implied, value_at

_PLAIN_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


def edit(document: tomlkit.TOMLDocument, control: Control, text: str, is_dragged: bool) -> None:
    """Give a control a new value. The probabilities that must sum to 1 with it make room."""
    for path, default in implied(document.unwrap()).items():
        if control.path[: len(path)] == path:
            _put(document, path, as_table(default) if isinstance(default, dict) else default)
    _put(document, control.path, value := _as_written(text.strip()))
    *parent, last = control.path
    if control.section == "likelihood" and isinstance(last, int) and isinstance(parent[-1], int):
        if (last,) in _places(matrix := value_at(document, (*parent[:-1],))) and (parent[-1],) in _places(matrix[last]):
            _put(document, (*parent[:-1], last, parent[-1]), value)
    elif control.is_share and (share := as_number(value)) is not None and 0 <= share <= 1:
        table = value_at(document.unwrap(), (*parent,))
        shares = {place: as_number(table[place]) for (place,) in _places(table)}
        if all(each is not None and 0 <= each <= 1 for each in shares.values()):
            for place, each in _making_room(shares, last, is_dragged).items():  # type: ignore[arg-type]
                _put(document, (*parent, place), each)


def as_table(section: Mapping[str, Any]) -> Table:
    """Return a section that is written with one line for each of its entries."""
    table = tomlkit.table()
    for name, entry in section.items():
        table[name] = _inline(entry)
    return table


def blamed(error: InputError, controls: Sequence[Control], edited: Sequence[str]) -> str | None:
    """Return the name of the control whose keys an error names most fully. Of several, it is the last `edited`."""
    text = key(error.message.partition(".toml")[2] or error.message)

    def rank(control: Control) -> tuple[int, bool, int]:
        rest, depth = text, 0
        for step in (each for each in control.path if isinstance(each, str)):
            if not (found := re.search(rf"(?<!\w){re.escape(key(step))}(?!\w)", rest)):
                break
            rest, depth = rest[found.end() :], depth + 1
        return depth, control.number is None, edited.index(control.name) if control.name in edited else -1

    best = max(controls, key=rank, default=None)
    return best.name if best and rank(best)[0] else next(reversed(edited), None)


def _making_room(shares: dict[Any, float], kept: Any, is_dragged: bool) -> dict[Any, float]:
    """Return new values for the other shares, in their old proportions, so that all sum to 1.

    A typed share leaves those above it alone if it can, so that a list can be typed from the top down.
    """
    places = list(shares)
    if len(places) < 2 or math.isclose(math.fsum(shares.values()), 1):
        return {}
    moving = places[places.index(kept) + 1 :]
    if is_dragged or not moving or math.fsum(shares[each] for each in places if each not in moving) > 1:
        moving = [each for each in places if each != kept]
    room, total = (
        1 - math.fsum(shares[each] for each in places if each not in moving),
        sum(map(shares.__getitem__, moving)),
    )
    moved = {each: float(f"{room * (shares[each] / total if total else 1 / len(moving)):.4g}") for each in moving}
    largest = max(moved, key=moved.__getitem__)
    return moved | {largest: round(moved[largest] + room - math.fsum(moved.values()), 14)}


def _as_written(text: str) -> float | str:
    """Return a plain number as one. Anything else, such as "5%", a formula or a slip, is kept as it was typed."""
    if not _PLAIN_NUMBER.fullmatch(text) or len(text) > 18:
        return text
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _put(document: tomlkit.TOMLDocument, path: KeyPath, value: object) -> None:
    value_at(document, path[:-1])[path[-1]] = value


def _places(table: object) -> list[KeyPath]:
    return [
        (each,) for each in (table if isinstance(table, dict) else range(len(table)) if isinstance(table, list) else ())
    ]


def _inline(entry: object) -> object:
    if not isinstance(entry, dict):
        return entry
    pairs = (
        f"{tomlkit.key(name).as_string().strip()} = {tomlkit.item(each).as_string()}" for name, each in entry.items()
    )
    return tomlkit.value(f"{{ {', '.join(pairs)} }}")
