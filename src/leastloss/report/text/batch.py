"""The summary of a batch of decisions, of a revision or of an update, as text."""

from leastloss.batch.summary import BatchSummary, ChoiceSummary
from leastloss.report.formatting import loss_or_gain, number, paragraph, percent, sections, table
from leastloss.report.text.requirements import requirement_lines
from leastloss.training.incremental import Update
from leastloss.training.revise import ActionChange, Revision
from leastloss.utils import as_text, counted

_ROWS_NAMED = 5


@as_text.register
def update_text(update: Update) -> str:
    """Return the text of `learn`, `forget` and `merge`: the rows changed, and the rows now held."""
    done = {"Learned": update.learned, "Corrected": update.corrected, "Forgot": update.forgotten, "Knew": update.known}
    opening = " ".join(f"{verb} {counted(count, 'row')}." for verb, count in done.items() if count) or "No row changed."
    held = ([state + " (new)" * (state in update.new_states), f"{rows:,.0f}"] for state, rows in update.counts.items())
    return sections(paragraph(opening, ""), table([["Rows that it now holds", ""], *held]))


@as_text.register
def batch_text(summary: BatchSummary) -> str:
    """Return the text of `decide`: the counts of actions, the expected loss and any drift."""
    undecided = summary.cases - sum(summary.actions.values())
    counts = summary.actions | ({"no action": undecided} if summary.undecided else {})
    title = f"Actions for {counted(summary.rows, 'row')}"
    title += f", as {counted(summary.cases, 'case')}" * (summary.cases != summary.rows)
    sign, noun = loss_or_gain(summary.gains)
    closing = f"Expected {noun} in all: {number(sign * summary.expected_loss, 4)}. Rows with a note: {summary.noted:,}."
    drift = [line for name, how in summary.unlike_training.items() for line in paragraph(f"{name}: {how}.")]
    actions = _shares(title, counts, summary.cases)
    if isinstance(summary, ChoiceSummary):
        sums = [[f"{name} in all", number(total)] for name, total in summary.actions.items()]
        actions = table(
            [[title, ""], *sums, *[["rows with no action", f"{summary.undecided:,}"]] * bool(summary.undecided)]
        )
    return sections(
        [*actions, *paragraph(closing)],
        requirement_lines(summary.requirements, "review" in summary.actions, isinstance(summary, ChoiceSummary)),
        _shares("Next tests", summary.next_tests, summary.cases) if summary.next_tests else [],
        ["Unlike the training data", *drift] if drift else [],
    )


def _shares(title: str, counts: dict[str, float], cases: float) -> list[str]:
    return table([[title, "", ""], *([name, f"{n:,.0f}", percent(n / (cases or 1))] for name, n in counts.items())])


@as_text.register
def revision_text(revision: Revision) -> str:
    """Return the text of `revise`: the keys changed, any estimated prior, and the rows that change action."""
    opening = f"Changed: {', '.join(revision.changed_keys) or 'no key'}."
    if revision.review_price:
        opening += f" A review must now gain more than {number(revision.review_price, 4)} beyond its cost."
    rates = [
        [state, percent(revision.prior[state]), " to ".join(map(percent, interval))]
        for state, interval in (revision.prior_intervals or {}).items()
    ]
    return sections(
        paragraph(opening, ""),
        table([["Estimated prior", "rate", "95% interval"], *rates]) if rates else [],
        requirement_lines(revision.requirements, revision.review_price is not None),
        _changes(revision),
    )


def _changes(revision: Revision) -> list[str]:
    """Return a table of how many rows go from each action to each other, with the first few of them."""
    if revision.changes is None:
        return []
    title = f"{len(revision.changes):,} of {counted(revision.rows or 0, 'row')} change action"
    rows, by_move = [[title, "", ""]], dict[str, list[ActionChange]]()
    for change in revision.changes:
        by_move.setdefault(_move(change), []).append(change)
    for move, changes in sorted(by_move.items(), key=lambda item: -len(item[1])):
        examples = ", ".join(str(change.row) for change in changes[:_ROWS_NAMED]) + ", …" * (len(changes) > _ROWS_NAMED)
        if sizes := [abs(step) for step in map(_step, changes) if step]:
            move += f", by {number(sum(sizes) / len(sizes), 4)} on average"
        rows.append([move, f"{len(changes):,}", examples])
    return table(rows, left=(0, 2))


def _step(change: ActionChange) -> float:
    """Return how far a chosen number rises, or 0 unless there is one both before and after."""
    before, after = change.before, change.after
    return after - before if isinstance(before, float) and isinstance(after, float) else 0.0


def _move(change: ActionChange) -> str:
    if step := _step(change):
        return "up" if step > 0 else "down"
    ends = (change.before, change.after)
    return " → ".join("a number" if isinstance(each, float) else each or "no action" for each in ends)
