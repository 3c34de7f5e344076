"""Remedies that suit X and y, in place of those that name a key of the problem file or an option of a command."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from leastloss.utils import InputError, Message

REWORDINGS = {
    r'give the column as "category" under \[columns\]': 'give the column the dtype "category"',
    r"State its kind under \[columns\]": "Give it one dtype",
    r', give it as "text" under \[columns\], or add it to ignore': ", or drop it from X",
    r"name (.+) under \[columns\]": r"give \1 as a number of days",
    r"state any others under \[prior\]": "give any others as prior",
    r"Under \[scores\], give it for": "In the order of classes_, put it at",
    r"Say which mark starts the decimals with --decimal \. or --decimal ,": "Convert the column to numbers.",
    r"Give the order of day, month and year with --dates .*": "Convert the column to dates.",
    r"\[columns\] overrides that": 'a numeric dtype, or "category", settles that',
    r"Ignore (some|such columns)": r"Drop \1 from X",
}
"""A pattern for each remedy that has no meaning to an estimator, with what to say instead."""


def reworded(text: str) -> str:
    """Return a note or an error with the remedies that a user of the estimator can follow."""
    for pattern, remedy in REWORDINGS.items():
        text = re.sub(pattern, remedy, text)
    return text


class _Reworded(Message):
    """A message that is reworded once it is filled, so that its template stays one that has translations."""

    def translated(self, gettext: Callable[[str], str | None], escape: Callable[[str], str] = str) -> str:
        return reworded(super().translated(gettext, escape))

    def __str__(self) -> str:
        return self.translated(str)


@contextmanager
def rewording_errors() -> Iterator[None]:
    """Reword the remedy of any `InputError` that passes."""
    try:
        yield
    except InputError as error:
        error.message = _Reworded(error.message.template, **error.message.arguments)
        error.args = (str(error.message),)
        raise
