"""Deciding a table of new cases, and handing out the decisions."""

import codecs
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from leastloss.batch.summary import BatchSummary, ChoiceSummary
from leastloss.server.pages.rendering import part
from leastloss.server.pages.replies import WHOLE_FORM, Fields, Reply
from leastloss.utils import InputError, current_language, speaking
from leastloss.utils.language import LANGUAGES
from leastloss.web.downloads import attachment, policy_of
from leastloss.web.table.preview import preview
from leastloss.web.table.source import TableFile, shell_word
from leastloss.web.table.uploads import tables_in
from leastloss.web.wording import worded
from leastloss.web.work import Work

TEMPLATE = "web/table/templates/decisions.html"
REASONS = 3
_FILE = "decisions.csv"
_TOTALS = ("rows", "actions", "expected_loss", "undecided", "noted", "gains")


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
        return Reply(parts, errors={WHOLE_FORM: worded(error.message, work.folder)})
    shifts = "".join(f" --accept-shift={shell_word(each)}" for each in accepted)
    decided = {"file": name, "version": policy.version, "arguments": file.arguments + shifts}
    work.remember(decided=decided | {"summary": _kept(summary, work)})
    return Reply(parts | {"decisions": latest(work)}, then=f"{work.address}/result")


def _kept(summary: BatchSummary, work: Work) -> dict[str, Any]:
    """Return what the page shows of a summary, as data. Its sentences are in every language."""
    kept = {name: getattr(summary, name) for name in _TOTALS} | {"are_sums": isinstance(summary, ChoiceSummary)}
    for language in LANGUAGES:
        with speaking(language):
            kept[language] = {
                "notes": [worded(note, work.folder) for note in summary.notes],
                "unlike_training": {name: worded(how, work.folder) for name, how in summary.unlike_training.items()},
            }
    return kept


def latest(work: Work) -> str:
    """Return the part of the page that shows the latest decisions."""
    if not (kept := work.settings["decided"].get("summary")) or not work.private(_FILE).exists():
        return ""
    return part(TEMPLATE, "summary", work, kept | kept[current_language()], *preview(work.private(_FILE)))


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
