"""Text for people, kept as a gettext template and its arguments so that it can be translated when shown."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from numbers import Real
from string import Formatter
from typing import Any, Self

from leastloss.utils.language import catalogue, current_language
from leastloss.utils.particles import with_particle

_LONGEST_QUOTE = 60
_LONGEST_LIST = 8
_LONGEST_PLACE = 1000
_CLOSING = re.compile(r"""(?:</\w+>|['"’”\]`])*""")


class Message(str):
    """English text that remembers its template and arguments, so that it can be shown in another language.

    A template is filled as by `str.format`, with three additions: `{x!r}` shortens and quotes a user's text,
    `{x:list}` quotes the first few of a list, and `{x:# row}` counts in English. With no arguments it stays as it is.
    A `place` or a `source` may be plain text, such as "loans.csv, line 14": it is recognised when it is translated.

    Parameters
    ----------
    template : str
        A literal, so that gettext can extract it.
    **arguments
        They are kept as numbers, text, lists of text or further messages, so a message can always be pickled.

    Examples
    --------
    >>> str(ll.Message("{name!r} has {rows:# row}.", name="age", rows=1200))
    "'age' has 1,200 rows."
    """

    template: str
    arguments: dict[str, Any]

    def __new__(cls, template: str, /, **arguments: Any) -> Self:
        arguments = {
            name: list(map(str, value)) if f"{{{name}:list}}" in template else _plain(value)
            for name, value in arguments.items()
        }
        self = super().__new__(cls, _Filler(str).fill(template, arguments))
        self.template, self.arguments = template, arguments
        return self

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (self.template,), self.arguments

    def translated(self, gettext: Callable[[str], str | None], escape: Callable[[str], str] = str) -> str:
        """Return the text in another language. A template with no translation, or with a faulty one, stays English.

        Parameters
        ----------
        gettext : callable
            Gives the translation of a template, or None. It is asked for those of nested messages too.
        escape : callable, optional
            Is applied to each argument as it is filled in, as for a template that is HTML.

        Examples
        --------
        >>> korean = {"{name!r} has {rows:# row}.": "{name!r}: {rows:,}행"}
        >>> ll.Message("{name!r} has {rows:# row}.", name="age", rows=1200).translated(korean.get)
        "'age': 1,200행"
        """
        template, filler = gettext(self.template) or self.template, _Filler(gettext, escape)
        with suppress(LookupError, ValueError):
            return filler.fill(template, self.arguments)
        return filler.fill(self.template, self.arguments)

    def to_dict(self) -> dict[str, Any]:
        """Return the template and the arguments as data for strict JSON. A nested message becomes such a dict too.

        Examples
        --------
        >>> ll.Message("{name!r} is {what}.", name="age", what=ll.Message("blank")).to_dict()["arguments"]
        {'name': 'age', 'what': {'template': 'blank', 'arguments': {}}}
        """
        return {"template": self.template, "arguments": {name: _as_data(each) for name, each in self.arguments.items()}}


@dataclass(frozen=True)
class Template:
    """A literal template that is chosen in one place and filled in another."""

    text: str

    def filled(self, **arguments: Any) -> Message:
        """Return the message with these arguments."""
        return Message(self.text, **arguments)


def tr(template: str, /, **arguments: Any) -> str:
    """Return a literal template, filled, in the current language. Text that is kept for later is a `Message`."""
    return localised(Message(template, **arguments))


def localised(text: str) -> str:
    """Return a message in the current language, and any other text as it is."""
    if not isinstance(text, Message):
        return text
    return text.translated(translations.get) if (translations := catalogue(current_language())) else str(text)


def joined(parts: Iterable[str | None], separator: str = " ") -> Message:
    """Return the parts that are not empty as one message, in which each can still be translated."""
    kept = {f"part{index}": part for index, part in enumerate(filter(None, parts))}
    return Message(separator.join(f"{{{name}}}" for name in kept), **kept)


def either(alternatives: Iterable[str]) -> Message:
    """Return one or more alternatives with "or" between them."""
    word = Message("or")
    return joined([part for each in alternatives for part in (word, each)][1:])


def with_templates(text: Any, replacements: Mapping[str, Template]) -> Any:
    """Return a message, and those within it, with the replacement for each template that has one of these phrases."""
    if not isinstance(text, Message):
        return text
    arguments = {name: with_templates(argument, replacements) for name, argument in text.arguments.items()}
    template = next((new.text for phrase, new in replacements.items() if phrase in text.template), text.template)
    return Message(template, **arguments)


def recognised(text: str, templates: Sequence[Template]) -> str:
    """Return English text as a message, by the first of these templates that could have made it, or else as it is."""
    for template in templates:
        if match := _pattern(template.text).fullmatch(text):
            fields = match.groupdict().items()
            return template.filled(**{n: int(v) if f"{{{n}:d}}" in template.text else v for n, v in fields})
    return text


@cache
def _pattern(template: str) -> re.Pattern[str]:
    """Return the pattern of the texts that a template gives. A field such as `{line:d}` is a whole number."""
    parts = (
        re.escape(literal) + (f"(?P<{name}>{'0|[1-9][0-9]{0,17}' if spec else '.+'})" if name else "")
        for literal, name, spec, _ in Formatter().parse(template)
    )
    return re.compile("".join(parts))


def as_place(text: str) -> str:
    """Return a place as a message, if it has English words in it.

    Places are kept as plain text, since there is one for each row of a table and for each entry of a problem.
    """
    return text if isinstance(text, Message) or len(text) > _LONGEST_PLACE else recognised(text, _PLACES)


def as_row_note(text: str) -> Message:
    """Return a note or a reason from a file of decisions as the message that gave it, so that it can be translated."""
    templates = (each for each in catalogue(current_language()) if each.startswith("{name} is ") and each[-1] != ".")
    for template in sorted(templates, key=len, reverse=True):
        with suppress(ValueError):  # a field for a number cannot be filled with text
            if isinstance(found := recognised(text, [Template(template)]), Message) and found == text:
                phrases = {name: Message(each) for name, each in found.arguments.items() if name == "what"}
                return Message(template, **found.arguments | phrases)
    return Message(text)


class _Filler(Formatter):
    """The formatter that adds `!r`, `:list`, `:# noun`, nested messages and Korean particles to `str.format`."""

    def __init__(self, gettext: Callable[[str], str | None], escape: Callable[[str], str] = str) -> None:
        self._gettext, self._escape = gettext, escape

    def fill(self, template: str, arguments: dict[str, Any]) -> str:
        """Return a template with its fields filled. A template with no arguments has no fields."""
        if not arguments:
            return template
        text, last = "", ""
        for literal, name, format_spec, conversion in self.parse(template):
            # A translation may close quotes or a tag between a field and its particle.
            closing = _CLOSING.match(literal)[0]  # type: ignore[index]
            text += literal if not last or literal.isascii() else closing + with_particle(last, literal[len(closing) :])
            last = ""
            if name is not None:
                value = arguments[name]
                if self._gettext is not str and name in ("place", "source") and isinstance(value, str):
                    value = as_place(value)
                last = self.format_field(self.convert_field(value, conversion), format_spec or "")
                text += str(self._escape(last))
        return text

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if conversion and isinstance(value, Message):
            value = value.translated(self._gettext)
        return quoted(value) if conversion else value

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("# "):
            return counted(value, format_spec[2:])
        if format_spec == "list":
            return listed(value, self._gettext)
        return value.translated(self._gettext) if isinstance(value, Message) else format(value, format_spec)


def _plain(value: Any) -> Any:
    """Return an argument as a message, a Python number or text, all of which pickle."""
    if isinstance(value, Real) and hasattr(value, "item"):  # first, as NumPy's float64 is a float too
        return value.item()
    if isinstance(value, Message | int | float):
        return value
    if isinstance(message := getattr(value, "message", None), Message):  # an error's own text follows the language
        return message
    return str(value)


def _as_data(argument: Any) -> Any:
    if isinstance(argument, Message):
        return argument.to_dict()
    return str(argument) if isinstance(argument, float) and not math.isfinite(argument) else argument


def quoted(text: object) -> str:
    """Return a user's text shortened, in quotes, and with control characters spelled out."""
    text = str(text)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def listed(names: Iterable[object], gettext: Callable[[str], str | None] = str) -> str:
    """Return the first few names, quoted, with a count of the rest."""
    all_names = list(names)
    shown, rest = ", ".join(map(quoted, all_names[:_LONGEST_LIST])), len(all_names) - _LONGEST_LIST
    return Message("{names} and {rest:,} more", names=shown, rest=rest).translated(gettext) if rest > 0 else shown


def counted(count: float, noun: str) -> str:
    """Return a count with its English noun, such as "1 row" or "1,200 rows", or with its Korean counter: "3행"."""
    return f"{count:,.0f} {noun}" + "s" * bool(round(count) != 1) if noun.isascii() else f"{count:,.0f}{noun}"


def suggestion(name: object, valid: Iterable[str]) -> Message:
    """Return a sentence that offers the nearest valid name, or lists the valid names when none is near."""
    choices: dict[str, str] = {}
    for choice in valid:
        choices.setdefault(_letters(choice), choice)
    if near := get_close_matches(_letters(str(name)), choices, n=1):
        return Message("Did you mean {name!r}?", name=choices[near[0]])
    return Message("Choose from {names:list}.", names=choices.values())


def _letters(name: str) -> str:
    """Return a name as it is typed, with Hangul in its letters, so that 결괴 is one slip from 결과."""
    return unicodedata.normalize("NFD", name).casefold()


_PLACES = (
    Template("{source}, line {line:d}"),
    Template("{source}, row {row:d}"),
    Template("{source}, message {number:d}"),
    Template("{source}, sheet '{name}'"),
    Template("the problem"),
    Template("the problem, {entry}"),
    Template("The belief: {state}"),
    Template("The likelihood of {state}"),
    Template("The action {action}"),
    Template("The loss of {action} in '{state}'"),
    Template("The loss of {action}"),
    Template("the data"),
    Template("standard input"),
)
