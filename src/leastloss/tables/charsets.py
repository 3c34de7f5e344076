"""From the bytes of a message's headers and parts to text."""

import codecs
import logging
import re
from email.errors import HeaderParseError
from email.header import decode_header

# Latin-1 takes any bytes, so reaching it means that none of the others fit.
FALLBACKS = ["utf-8", "cp949", "cp1252", "latin-1"]

# Senders write the narrow name and use the wider set. Python lacks some of the names, too.
_MEANT = {
    **dict.fromkeys(["euc_kr", "ks_c_5601-1989", "ksc_5601", "cseuckr", "windows-949"], "cp949"),
    **dict.fromkeys(["gb2312", "gbk", "gb_2312-80"], "gb18030"),
    **dict.fromkeys(["shift_jis", "windows-31j"], "cp932"),
    **dict.fromkeys(["tis-620", "windows-874"], "cp874"),
    "big5": "cp950",
    "iso2022_jp": "iso2022_jp_ext",
    "iso8859-1": "cp1252",
    "iso-8859-8-i": "iso8859-8",
    # These say nothing of other bytes, or are Python's own and no character sets.
    **dict.fromkeys(["ascii", "charmap", "idna", "punycode", "raw-unicode-escape", "unicode-escape"], ""),
}
_ENCODED_WORDS = re.compile(r"(?:=\?[!->@-~]+\?[bq]\?[ ->@-~]*\?=(?:\s+(?==\?))?)+", re.ASCII | re.IGNORECASE)


def decoded(data: bytes, *labels: str | None, faults: list[str]) -> str:
    """The text in the first character set that fits, of those declared and then the usual ones."""
    from bs4.dammit import UnicodeDammit

    declared = [codec for label in labels if label and (codec := _codec(label))]
    log = logging.getLogger("bs4.dammit")
    log.addFilter(_muted)  # the library warns whenever the text comes out empty
    try:
        found = UnicodeDammit(data, user_encodings=[*declared, *FALLBACKS])
    finally:
        log.removeFilter(_muted)
    if declared and "cp1252" not in declared and found.original_encoding in FALLBACKS[2:]:
        faults.append(f"some text is not valid {declared[-1]} and may be garbled")
    return found.unicode_markup or ""


def header_text(value: str, charset: str | None, faults: list[str]) -> str:
    """A header on one line, with its raw bytes and its encoded words (RFC 2047) read."""
    if not value.isascii():
        # Raw bytes have no label, and the body's is only a hint, so a misfit is no fault.
        value = decoded(value.encode("ascii", "surrogateescape"), "utf-8", charset, faults=[])
    elif "\x1b" in value:
        value = decoded(value.encode(), charset, faults=[])
    return " ".join(_ENCODED_WORDS.sub(lambda run: _words(run[0], faults), " ".join(value.split())).split())


def _words(run: str, faults: list[str]) -> str:
    """Neighbouring words are read together, since senders cut them in the middle of a character."""
    try:
        return "".join(decoded(data, (label or "").split("*")[0], faults=faults) for data, label in decode_header(run))
    except HeaderParseError:
        faults.append("an encoded header is damaged")
        return run


def _codec(label: str) -> str:
    name = label.strip("\"' ").lower().removeprefix("x-")
    try:
        name = codecs.lookup(_MEANT.get(name, name)).name
    except (LookupError, ValueError):
        return ""
    return _MEANT.get(name, name)


def _muted(record: logging.LogRecord) -> bool:
    return False
