"""Reading the keys of a problem file, as an editor or a word processor saved it."""

import re
import tomllib
from typing import Any

from leastloss.io.read import read_text
from leastloss.problem.limits import LARGEST_PROBLEM
from leastloss.utils import InputError, Message, complaint

# What a line that TOML refuses may hold, and the remedy. The first that fits is given.
_SLIPS = {
    "^```": Message("Take out the lines of backticks that came with the copied text."),
    "[“”‘’„＂]": Message('Replace its curly quotes with straight ones: ".'),
    r"^\s*[^\s\"'=#]*[^\0-\x7f][^\"'=]*[=\]]|[{,]\s*[^\0-\x7f][^\"'=]*=": Message(
        'A name with other than English letters goes in "quotes".'
    ),
    r"=\s*[-+]?[\d.]+\s*%": Message('A percentage goes in quotes, as "5%".'),
    r"=\s*[-+]?(?:[₩￦$]|\d[\d.,]*\s*[십백천만억조원]|[십백천만억]+\s*원)": Message(
        'An amount goes in quotes, as "1만원".'
    ),
    r"=\s*[-+]?\d+,\d": Message("Write a number with a decimal point and no commas, as 1234.5."),
    r"=\s*[-+]?\.\d": Message("Write a 0 before the point, as 0.5."),
    r"=\s*(True|False|TRUE|FALSE)\b": Message("Write true and false in small letters."),
    "": Message('Each line is key = value, and text, formulas and names with spaces go in "quotes".'),
}


def read_keys(path: str) -> dict[str, Any]:
    """Return a TOML file's keys, or refuse the file with a remedy for the line at fault."""
    if (saved := read_text(path, LARGEST_PROBLEM)) is None:
        raise InputError(
            "over_limit",
            "{path} is not a problem file: it is larger than the limit of {limit} MB. "
            "Name the problem before the data.",
        ).format(path=path, limit=LARGEST_PROBLEM // 10**6)
    text = re.sub("\r\n?", "\n", saved).replace("\u00a0", " ")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(
            "malformed_file", "{path} is not a problem file: its brackets are nested too deeply. Remove some."
        ).format(path=path) from None
    except ValueError as error:
        raise InputError("malformed_file", "{path} is not a problem file in TOML: {error}. {remedy}").format(
            path=path, error=complaint(error), remedy=_remedy(text, str(error))
        ) from None


def _remedy(text: str, said: str) -> Message:
    """Return advice on the line that tomllib's complaint points to."""
    number, lines = re.search(r"at line (\d+), column \d+\)$", said), text.rstrip().split("\n")
    line = lines[min(int(number[1]), len(lines)) - 1 if number else -1][:200]
    if said.startswith(("Cannot", "Duplicate")):
        return Message("The line is {line!r}. Give each key and each section once.", line=line)
    remedy = next(remedy for slip, remedy in _SLIPS.items() if re.search(slip, line))
    return Message("The line is {line!r}. {remedy}", line=line, remedy=remedy) if number else remedy
