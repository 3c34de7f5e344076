"""The first rows of a file of decisions, for people. The file itself is for programs, and is always English."""

import csv
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from leastloss.report.formatting import number, percent
from leastloss.utils import Message, joined, tr
from leastloss.utils.messages import as_row_note

_ROWS_SHOWN = 8
_HEADINGS = {
    "row": Message("Row"),
    "action": Message("Action"),
    "expected_loss": Message("Expected loss"),
    "expected_gain": Message("Expected gain"),
    "margin": Message("Lead over the next best"),
    "mean": Message("Mean"),
    "q10": Message("10% quantile"),
    "q50": Message("Median"),
    "q90": Message("90% quantile"),
    "rule": Message("Rule applied"),
    "next_test": Message("Next test"),
    "note": Message("Note"),
}
_MEASURES = ("action", "expected_loss", "expected_gain", "margin", "mean", "q10", "q50", "q90")


def preview(path: Path) -> tuple[list[str], list[tuple[str, ...]]]:
    """Return the headings and the first rows. Empty columns are left out, and the notes, being long, come last."""
    with path.open(encoding="utf-8", newline="") as text:
        (first, *ids), *others = zip(*islice(csv.reader(text), _ROWS_SHOWN + 1), strict=True)
    columns = sorted((each for each in others if any(each[1:])), key=lambda each: each[0] == "note")
    headings = [_HEADINGS["row"] if first == "row" else first, *(_heading(name) for name, *_ in columns)]
    return headings, [*zip(ids, *([_cell(name, cell) for cell in cells] for name, *cells in columns), strict=True)]


def _heading(column: str) -> str:
    kind, _, rest = column.partition("_")
    if kind == "p":
        return tr("Chance of {state}", state=rest)
    return tr("Reason {number}", number=rest) if kind == "reason" else _HEADINGS.get(column, column)


def _cell(column: str, text: str) -> str:
    with suppress(ValueError):
        if column.startswith("p_"):
            return percent(float(text))
        if column in _MEASURES and "." in text:
            return number(float(text), 4)
    if column.startswith("reason_"):
        reason, *weight = re.split(r" (?=\([-+][^()]*\)$)", text)
        return joined([as_row_note(reason), *weight])
    return joined(map(as_row_note, text.split("; ")), "; ") if column == "note" else text
