"""The one error that bad input raises."""

import errno
from typing import Any, Literal, Self

from leastloss.utils.messages import Message, localised

Code = (
    Literal["unreadable_file", "malformed_file", "unwritable", "ambiguous", "over_limit", "needs_upgrade"]
    | Literal["unknown_name", "missing", "duplicate", "conflict", "bad_value", "bad_cell", "bad_formula", "shifted"]
    | Literal["too_little_data", "impossible", "unsupported", "needs_refit", "missing_library", "classifier_failed"]
)
"""The kinds of fault: in a file, in what the user wrote, or in what was asked. docs/python.md explains each."""

_WRITE_FAILURES = ("ENOSPC", "EDQUOT", "EFBIG", "EIO", "EBADF", "EPIPE")


class InputError(ValueError):
    """The input cannot be used. `str` gives a message, in the user's language, that names the place and the remedy.

    Parameters
    ----------
    code : str
        The kind of fault, for programs to act on. It is kept as `code`.
    template : str
        The English text, with `{fields}` for `format` to fill. With what fills it, it is kept as `message`.

    Examples
    --------
    >>> try:
    ...     ll.Belief({"ill": 0.5, "well": 0.4})
    ... except ll.InputError as error:
    ...     print(error.code, error.message.arguments["total"], error)
    bad_value 0.9 The belief: the probabilities sum to 0.9. Make them sum to 1.
    """

    def __init__(self, code: Code, template: str) -> None:
        super().__init__(template)
        self.code, self.message = code, Message(template)

    def format(self, **arguments: Any) -> Self:
        """Fill the template's fields with these arguments, and return the error.

        Parameters
        ----------
        **arguments
            A value for each field. `Message` says how they are shown.

        Examples
        --------
        >>> str(ll.InputError("missing", "Add {names:list}.").format(names=["age", "debt"]))
        "Add 'age', 'debt'."
        """
        self.message = Message(self.message.template, **arguments)
        self.args = (str(self.message),)
        return self

    def __str__(self) -> str:
        return localised(self.message)

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, (self.code, str(self.message)), vars(self)


def is_failed_write(error: OSError) -> bool:
    """Return whether the system refused a write to an open file. A library that cannot load raises OSError too."""
    return error.filename is None and errno.errorcode.get(error.errno or 0) in _WRITE_FAILURES
