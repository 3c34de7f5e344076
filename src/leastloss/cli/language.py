"""The option --lang. It is read before any other, as help and mistakes of usage follow it too."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from leastloss.utils import InputError, speaking
from leastloss.utils.language import LANGUAGES

_VARIABLE = "LEASTLOSS_LANG"


def split_language(arguments: Sequence[str]) -> tuple[str | None, list[str]]:
    """Return the language of the last --lang before any --, and the arguments without that option."""
    language, others, remaining = None, [], iter(arguments)
    for each in remaining:
        name, has_value, value = each.partition("=")
        if name != "--lang":
            others += [each, *remaining] if each == "--" else [each]
        elif (language := value if has_value else next(remaining, "")) not in LANGUAGES:
            raise InputError("bad_value", "--lang is {given!r}. Choose from {languages:list}.").format(
                given=language, languages=LANGUAGES
            )
    return language, others


@contextmanager
def speaking_throughout(language: str | None) -> Iterator[None]:
    """Address people in a language within this context, in every thread and child process. None changes nothing."""
    if language is None:
        yield
        return
    before, os.environ[_VARIABLE] = os.environ.get(_VARIABLE), language
    try:
        with speaking(language):
            yield
    finally:
        if before is None:
            del os.environ[_VARIABLE]
        else:
            os.environ[_VARIABLE] = before
