"""Small changes to a problem file, which leave its other keys, its comments and its layout as they are."""

import math
import re
from collections.abc import Mapping, MutableMapping
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from leastloss.utils import find

Section = MutableMapping[str, Any]


def get(keys: Any, *path: str) -> Any:
    """Return the value at a path of names, however they are spelled; or None."""
    for name in path:
        if not isinstance(keys, Mapping) or (found := find(name, keys)) is None:
            return None
        keys = keys[found]
    return keys


def section(keys: Any, *path: str) -> Mapping[str, Any]:
    """Return the section at a path of names, or an empty one."""
    return found if isinstance(found := get(keys, *path), Mapping) else {}


def put(keys: Section, path: tuple[str, ...], value: Any) -> None:
    """Set the value at a path of names. None takes it out, with any section that is then empty."""
    name, within = find(path[0], keys) or path[0], path[1:]
    if within and value is not None and not isinstance(keys.get(name), Mapping):
        keys[name] = {}
    if within and isinstance(keys.get(name), Mapping):
        put(keys[name], within, value)
        if not keys[name]:
            del keys[name]
    elif value is None:
        keys.pop(name, None)
    elif name not in keys or keys[name] != value:
        keys[name] = value


def inline(values: Mapping[str, Any]) -> InlineTable:
    """Return a table on one line, spaced as the manual writes it: { good = 0, bad = 5 }."""
    pairs = (f"{tomlkit.key(name).as_string()} = {tomlkit.item(each).as_string()}" for name, each in values.items())
    table = tomlkit.value("{ " + ", ".join(pairs) + " }")
    assert isinstance(table, InlineTable)
    return table


def typed(text: str) -> int | float | str:
    """Return what was typed as a number if it is a plain one, and else as it is: a formula, "5%" or "1만원"."""
    if re.fullmatch(r"-?[0-9]{1,15}", text := text.strip()):
        return int(text)
    is_plain = re.fullmatch(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", text) and math.isfinite(float(text))
    return float(text) if is_plain else text


def shown(value: Any) -> str:
    """Return a value as the text of a field."""
    if isinstance(value, str):
        return re.sub(r"\s*\n\s*", " ", value).strip()
    return "" if value is None else str(value)
