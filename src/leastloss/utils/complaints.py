"""The complaints of the system and of other libraries that users often meet, as messages that can be translated."""

from leastloss.utils.messages import Message, recognised

_OF_THE_SYSTEM = (
    Message("No such file or directory"),
    Message("Permission denied"),
    Message("Operation not permitted"),
    Message("Is a directory"),
    Message("Not a directory"),
    Message("File exists"),
    Message("File name too long"),
    Message("File too large"),
    Message("No space left on device"),
    Message("Disk quota exceeded"),
    Message("Read-only file system"),
    Message("Input/output error"),
    Message("Too many open files"),
    Message("Too many levels of symbolic links"),
    Message("Broken pipe"),
    Message("Address already in use"),
    Message("Cannot assign requested address"),
    Message("Connection refused"),
)
_OF_TOMLLIB = (
    Message("Invalid value"),
    Message("Invalid statement"),
    Message("Invalid initial character for a key part"),
    Message("Invalid date or datetime"),
    Message("Expected newline or end of document after a statement"),
    Message("Expected '=' after a key in a key/value pair"),
    Message("Expected '{mark}' at the end of a table declaration"),
    Message('Expected "\'"'),
    Message("Cannot overwrite a value"),
    Message("Cannot declare {key} twice"),
    Message("Cannot mutate immutable namespace {key}"),
    Message("Cannot redefine namespace {key}"),
    Message("Duplicate inline table key {key}"),
    Message("Unclosed array"),
    Message("Unclosed inline table"),
    Message("Unterminated string"),
    Message("Unescaped '\\' in a string"),
    Message("Invalid hex value"),
    Message("Illegal character {character}"),
    Message("Found invalid character {character}"),
)
_OF_JSON = (
    Message("expecting value"),
    Message("expecting property name enclosed in double quotes"),
    Message("expecting '{mark}' delimiter"),
    Message("unterminated string starting"),
    Message("invalid control character"),
    Message("invalid \\escape"),
    Message("extra data"),
)
_POSITIONS = (
    Message("{reason} (at line {line:d}, column {column:d})"),
    Message("{reason} (at end of document)"),
)


def complaint(error: BaseException | str) -> str:
    """Return what an error says, as a message if it is a known complaint. Any other stays in its library's English."""
    text = getattr(error, "strerror", None) or str(error)
    if isinstance(located := recognised(text, _POSITIONS), Message):
        return Message(located.template, **located.arguments | {"reason": complaint(located.arguments["reason"])})
    return recognised(text, (*_OF_THE_SYSTEM, *_OF_TOMLLIB, *_OF_JSON))
