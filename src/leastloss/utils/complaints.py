"""The complaints of the system and of other libraries that users often meet, as messages that can be translated."""

from leastloss.utils.messages import Message, Template, recognised

_OF_THE_SYSTEM = (
    Template("No such file or directory"),
    Template("Permission denied"),
    Template("Operation not permitted"),
    Template("Is a directory"),
    Template("Not a directory"),
    Template("File exists"),
    Template("File name too long"),
    Template("File too large"),
    Template("No space left on device"),
    Template("Disk quota exceeded"),
    Template("Read-only file system"),
    Template("Input/output error"),
    Template("Too many open files"),
    Template("Too many levels of symbolic links"),
    Template("Broken pipe"),
    Template("Address already in use"),
    Template("Cannot assign requested address"),
    Template("Connection refused"),
)
_OF_TOMLLIB = (
    Template("Invalid value"),
    Template("Invalid statement"),
    Template("Invalid initial character for a key part"),
    Template("Invalid date or datetime"),
    Template("Expected newline or end of document after a statement"),
    Template("Expected '=' after a key in a key/value pair"),
    Template("Expected '{mark}' at the end of a table declaration"),
    Template('Expected "\'"'),
    Template("Cannot overwrite a value"),
    Template("Cannot declare {key} twice"),
    Template("Cannot mutate immutable namespace {key}"),
    Template("Cannot redefine namespace {key}"),
    Template("Duplicate inline table key {key}"),
    Template("Unclosed array"),
    Template("Unclosed inline table"),
    Template("Unterminated string"),
    Template("Unescaped '\\' in a string"),
    Template("Invalid hex value"),
    Template("Illegal character {character}"),
    Template("Found invalid character {character}"),
)
_OF_JSON = (
    Template("expecting value"),
    Template("expecting property name enclosed in double quotes"),
    Template("expecting '{mark}' delimiter"),
    Template("unterminated string starting"),
    Template("invalid control character"),
    Template("invalid \\escape"),
    Template("extra data"),
)
_POSITIONS = (
    Template("{reason} (at line {line:d}, column {column:d})"),
    Template("{reason} (at end of document)"),
)


def complaint(error: BaseException | str) -> str:
    """Return what an error says, as a message if it is a known complaint. Any other stays in its library's English."""
    text = getattr(error, "strerror", None) or str(error)
    if isinstance(located := recognised(text, _POSITIONS), Message):
        reason = complaint(located.arguments["reason"])
        return Message(located.template, **located.arguments | {"reason": reason})
    return recognised(text, (*_OF_THE_SYSTEM, *_OF_TOMLLIB, *_OF_JSON))
