"""The language in which people are addressed, and its catalogue of translations."""

import locale
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

LANGUAGES = ("en", "ko")
CATALOGUES = Path(__file__).parents[1] / "locale"
_VARIABLES = ("LEASTLOSS_LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")
"""The variables that name a language: our own, and then gettext's in its order."""
_chosen: ContextVar[str | None] = ContextVar("language", default=None)


def current_language() -> str:
    """Return the language that was chosen, or else the locale's. One with no catalogue gives English."""
    if chosen := _chosen.get():
        return chosen
    # Windows sets none of the variables, and calls its locale "Korean_Korea".
    name = next(filter(None, map(os.environ.get, _VARIABLES)), None) or locale.getlocale()[0] or ""
    return (
        "ko" if locale.normalize(name.split(":")[0].replace("-", "_")).lower().startswith(("ko_", "korean")) else "en"
    )


def is_language_named() -> bool:
    """Return whether the language was chosen outright, and not taken from the locale."""
    return bool(_chosen.get() or os.environ.get("LEASTLOSS_LANG"))


def named_language() -> str:
    """Return the language that was chosen outright, or else English. Files use it, as no locale may change them."""
    return current_language() if is_language_named() else "en"


@contextmanager
def speaking(language: str | None) -> Iterator[None]:
    """Address people in one of `LANGUAGES` within this context, in this thread or task alone. None is the locale's."""
    token = _chosen.set(language)
    try:
        yield
    finally:
        _chosen.reset(token)


@cache
def catalogue(language: str) -> dict[str, str]:
    """Return a language's translation of each template. The .po files are read as they are, so nothing is built."""
    if language == "en":
        return {}
    from babel.messages.pofile import read_po

    translations: dict[str, str] = {}
    for path in sorted((CATALOGUES / language / "LC_MESSAGES").glob("*.po")):
        with path.open("rb") as file:
            translations |= {str(each.id): str(each.string) for each in read_po(file) if each.id and not each.fuzzy}
    return translations
