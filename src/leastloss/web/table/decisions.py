"""Deciding a table of new cases, and handing out the decisions."""

import codecs
import csv
from itertools import islice

from starlette.requests import Request
from starlette.responses import Response

from leastloss.report.formatting import escape_controls
from leastloss.server.pages.rendering import part
from leastloss.server.pages.replies import WHOLE_FORM, Fields, Reply
from leastloss.utils import InputError
from leastloss.web.downloads import attachment, policy_of
from leastloss.web.table.source import TableFile, shell_word
from leastloss.web.table.uploads import tables_in
from leastloss.web.work import Work

TEMPLATE = "web/table/templates/decisions.html"
REASONS = 3
_FILE, _ROWS_SHOWN = "decisions.csv", 8


def decide(request: Request, fields: Fields) -> Reply:
    """Decide the rows of a file in the folder, under the problem as it now stands."""
    work, name = Work.of(request), fields.get("file", "")
    accepted = [each for each in fields.get("accept", "").split("\n") if each]
    work.remember(decided=None)
    parts = {"file": part(TEMPLATE, "choices", tables_in(work.folder), name), "decisions": ""}
    try:
        if not name:
            raise InputError("missing", "Drop a file of new cases, or choose one from the folder.")
        file, policy = TableFile.at(work.folder, name, fields), policy_of(work)
        summary = policy.write_decisions(
            file.source, work.private(_FILE), reasons=REASONS, reading=file.reading, accept_shift=accepted
        )
    except InputError as error:
        if error.code == "shifted" and (column := error.message.arguments.get("name")):
            parts["decisions"] = part(TEMPLATE, "accept", column, "\n".join([*accepted, column]))
        return Reply(parts, errors={WHOLE_FORM: work.folder.shortened(escape_controls(error.message))})
    shifts = "".join(f" --accept-shift={shell_word(each)}" for each in accepted)
    decided = {"file": name, "version": policy.version, "arguments": file.arguments + shifts}
    work.remember(decided=decided)
    with work.private(_FILE).open(encoding="utf-8", newline="") as text:
        heading, *rows = islice(csv.reader(text), _ROWS_SHOWN + 1)
    notes = [work.folder.shortened(escape_controls(note)) for note in summary.notes]
    parts["decisions"] = part(
        TEMPLATE, "summary", work, summary, notes, heading, [[*map(_cell, heading, row)] for row in rows]
    )
    return Reply(parts, then=f"{work.address}/result")


def download(request: Request) -> Response:
    """Return the latest decisions, and refuse them if the policy has changed since."""
    work = Work.of(request)
    decided = work.settings.get("decided")
    if not decided or decided["version"] != policy_of(work).version:
        raise InputError("conflict", "The policy has changed since these cases were decided. Decide them again.")
    contents = work.private(_FILE).read_bytes()
    # Without the mark, Excel takes UTF-8 for the system's own encoding, and garbles Korean.
    mark = b"" if contents.isascii() else codecs.BOM_UTF8
    return attachment(f"{decided['file'].partition('.')[0]}-decisions.csv", mark + contents.removeprefix(mark))


def _cell(column: str, text: str) -> str | float:
    """Return a cell of the decisions for showing: a measure as a number, and all else as it is."""
    is_measure = column.startswith(("p_", "expected_")) or column in ("margin", "mean", "q10", "q50", "q90", "action")
    try:
        return float(text) if is_measure and "." in text else text
    except ValueError:
        return text
