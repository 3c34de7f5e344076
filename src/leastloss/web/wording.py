"""Errors and notes as the workbench says them, with its own controls in place of the options of a command."""

from leastloss.report.formatting import escape_controls
from leastloss.utils import Template
from leastloss.utils.messages import with_templates
from leastloss.web.folder import Folder

REWORDINGS = {
    "If its text looks wrong, name another with --encoding": Template(
        "{source} was read as {encoding}. If its text looks wrong, choose the table again, and give another encoding "
        "under “How to read the file”."
    ),
    "or name its encoding with --encoding": Template(
        "{source} is neither Parquet nor text in UTF-8, cp949 or cp1252. Save it as CSV (UTF-8), or give its encoding "
        "under “How to read the file”."
    ),
    "or name another encoding with --encoding": Template(
        "{source}, line {line}: the text is not valid {encoding}. Correct the line, or give another encoding under "
        "“How to read the file”."
    ),
    "Name its encoding with --encoding": Template(
        "ReadStat failed to read {source}: {error}. Give its encoding under “How to read the file”, or export it "
        "as CSV."
    ),
    "--encoding {encoding!r} is not": Template("{encoding!r} is not a known encoding. Try utf-8, cp949 or cp1252."),
    "Say which mark starts the decimals with --decimal": Template(
        "Choose the decimal mark under “How to read the file”."
    ),
    "Give the order of day, month and year with --dates": Template(
        "Choose the order of dates under “How to read the file”."
    ),
    "Name one with --sheet": Template(
        "{source} has several sheets: {names:list}. Name one under “How to read the file”."
    ),
    "name it with --sheet": Template(
        "{source}: its sheet {name!r} was read. To read another, choose the table again, and name the sheet under "
        "“How to read the file”."
    ),
    "add --accept-shift {name!r}": Template(
        "{source}: column {name!r} {how}.{more} Correct it; or, if these rows are right, press the button below."
    ),
}
"""A phrase from each template that names an option, with the template to use instead."""


def worded(text: str, folder: Folder) -> str:
    """Return a message in the current language, for a page on which the folder needs no naming."""
    return folder.shortened(escape_controls(with_templates(text, REWORDINGS)))
