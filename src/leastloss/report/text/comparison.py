"""A comparison of models as text."""

from leastloss.report.formatting import amount_format, loss_or_gain, paragraph, sections, span, table
from leastloss.training.compare import Comparison
from leastloss.utils import as_text, tr


@as_text.register
def comparison_text(summary: Comparison) -> str:
    """Return the text of `compare`: each model's held-out loss, and how far it is behind the first."""
    sign, noun = loss_or_gain(summary.gains)
    shown = amount_format([summary.constant_loss, *(entry.loss for entry in summary.models.values())])
    rows = [[tr("Model"), noun, tr("95% interval"), tr("behind by"), tr("95% interval"), tr("fit"), ""]]
    for place, (name, entry) in enumerate(summary.models.items()):
        interval = span((sign * end for end in entry.interval), shown)
        behind = [shown(entry.excess), span(entry.excess_interval, shown)] if place else ["", ""]
        verdict = tr("worse") if place and entry.excess_interval[0] > 0 else ""
        seconds = tr("{seconds:.1f} s", seconds=entry.seconds)
        rows.append([name, shown(sign * entry.loss), interval, *behind, seconds, verdict])
    closing = tr(
        "Per row, on the same {rows:# held-out row}. The best constant action gives {constant}. Only a model marked "
        "worse is shown to trail the first, whose own figure is a little flattered by its being picked.",
        rows=summary.rows,
        constant=shown(sign * summary.constant_loss),
    )
    return sections(table(rows, left=(0, 6)), paragraph(closing, ""))
