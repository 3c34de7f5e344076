"""Comparing names: when two spellings mean the same column, state, action or category."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_WHOLE_FLOAT = re.compile(r"^(-?\d+)[.,]0{1,2}$")
_LONGEST_CACHED = 200  # or a server's callers could fill its memory
_TRUTHS = {"true": "1", "false": "0"}


def key(name: object) -> str:
    """Return the form in which names are compared: case, outer spaces and Unicode form do not count.

    A spreadsheet or a data frame turns 1 into 1.0 or true, so those are one name too. 007 stays 007.
    """
    text = name if type(name) is str else str(name)
    return _cached_key(text) if len(text) <= _LONGEST_CACHED else _key(text)


def _key(text: str) -> str:
    plain = _WHOLE_FLOAT.sub(r"\1", unicodedata.normalize("NFKC", text).strip().casefold())
    return _TRUTHS.get(plain, plain)


_cached_key = lru_cache(maxsize=4096)(_key)  # a table of losses has every state's name once per action


def find(name: object, among: Iterable[str]) -> str | None:
    """Return the spelling of this name that `among` uses, or None if it lacks the name."""
    wanted = key(name)
    return next((candidate for candidate in among if key(candidate) == wanted), None)
