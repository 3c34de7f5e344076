"""The renderers of every summary, as text and as HTML. Importing this module registers them all."""

from importlib import import_module
from typing import Any

from leastloss.report import html, monitoring  # noqa: F401
from leastloss.report.formatting import paragraph, sections
from leastloss.report.text import answer, batch, comparison, evaluation, overview  # noqa: F401
from leastloss.utils import as_text, tr


def with_notes(summary: Any) -> str:
    """Return a summary's text followed by its notes, which the commands send to standard error instead."""
    if type(summary) not in as_text.registry:  # the layouts for numbers load the parser of formulas
        import_module("leastloss.report.text.quantities")
    notes = [line for note in summary.notes for line in paragraph(note)]
    return sections([as_text(summary)], [tr("Notes"), *notes] if notes else [])
