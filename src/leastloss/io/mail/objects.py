"""Messages that a program holds: as bytes, or as objects of the standard library."""

import io
import sys
from email.message import Message
from typing import Any

AnyMessage = bytes | bytearray | Message
"""Exactly one message."""


def messages_in(data: object) -> list[AnyMessage]:
    """Return the messages that the data consists of: one, a list of them or a `mailbox.Mailbox`. Else return none."""
    if isinstance(data, AnyMessage):
        return [data]
    # Whoever holds a mailbox has imported its module already.
    mailboxes: Any = getattr(sys.modules.get("mailbox"), "Mailbox", ())
    if type(data) in (list, tuple) or isinstance(data, mailboxes):
        items: Any = data
        return list(items) if all(isinstance(each, AnyMessage) for each in items) else []
    return []


def as_bytes(message: AnyMessage) -> bytes:
    """Return a message as it was sent, as far as an object still knows. One that was parsed from text is in UTF-8."""
    if not isinstance(message, Message):
        return bytes(message)
    from email.generator import BytesGenerator

    file = io.BytesIO()

    class Generator(BytesGenerator):
        def write(self, text: str) -> None:
            self._fp.write(text.encode("utf-8", "surrogateescape"))  # type: ignore[attr-defined]

    Generator(file, mangle_from_=False, maxheaderlen=0, policy=message.policy).flatten(message)
    return file.getvalue()
