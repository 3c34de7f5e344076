"""The summary of a batch of decisions, of a revision or of an update, as text."""

from leastloss.batch.summary import BatchSummary, ChoiceSummary
from leastloss.report.formatting import number, paragraph, percent, sections, table
from leastloss.report.text.requirements import requirement_lines
from leastloss.training.incremental import Update
from leastloss.training.revise import ActionChange, Revision
from leastloss.utils import as_text, joined, localised, tr

_ROWS_NAMED = 5


@as_text.register
def update_text(update: Update) -> str:
    """Return the text of `learn`, `forget` and `merge`: the rows changed, and the rows now held."""
    done = [
        tr("Learned {rows:# row}.", rows=update.learned) if update.learned else None,
        tr("Corrected {rows:# row}.", rows=update.corrected) if update.corrected else None,
        tr("Forgot {rows:# row}.", rows=update.forgotten) if update.forgotten else None,
        tr("Knew {rows:# row}.", rows=update.known) if update.known else None,
    ]
    held = (
        [tr("{state} (new)", state=state) if state in update.new_states else state, f"{rows:,.0f}"]
        for state, rows in update.counts.items()
    )
    opening = joined(done) or tr("No row changed.")
    return sections(paragraph(opening, ""), table([[tr("Rows that it now holds"), ""], *held]))


@as_text.register
def batch_text(summary: BatchSummary) -> str:
    """Return the text of `decide`: the counts of actions, the expected loss and any drift."""
    undecided = summary.cases - sum(summary.actions.values())
    counts = summary.actions | ({tr("no action"): undecided} if summary.undecided else {})
    title = (
        tr("Actions for {rows:# row}", rows=summary.rows)
        if summary.cases == summary.rows
        else tr("Actions for {rows:# row}, as {cases:# case}", rows=summary.rows, cases=summary.cases)
    )
    expected = (
        tr("Expected gain in all: {amount}.", amount=number(-summary.expected_loss, 4))
        if summary.gains
        else tr("Expected loss in all: {amount}.", amount=number(summary.expected_loss, 4))
    )
    closing = joined([expected, tr("Rows with a note: {rows:,}.", rows=summary.noted)])
    drift = [line for name, how in summary.unlike_training.items() for line in paragraph(f"{name}: {localised(how)}.")]
    actions = _shares(title, counts, summary.cases)
    if isinstance(summary, ChoiceSummary):
        sums = [[tr("{name} in all", name=name), number(total)] for name, total in summary.actions.items()]
        sums += [[tr("rows with no action"), f"{summary.undecided:,}"]] * bool(summary.undecided)
        actions = table([[title, ""], *sums])
    return sections(
        [*actions, *paragraph(closing)],
        requirement_lines(summary.requirements, "review" in summary.actions, isinstance(summary, ChoiceSummary)),
        _shares(tr("Next tests"), summary.next_tests, summary.cases) if summary.next_tests else [],
        [tr("Unlike the training data"), *drift] if drift else [],
    )


def _shares(title: str, counts: dict[str, float], cases: float) -> list[str]:
    return table([[title, "", ""], *([name, f"{n:,.0f}", percent(n / (cases or 1))] for name, n in counts.items())])


@as_text.register
def revision_text(revision: Revision) -> str:
    """Return the text of `revise`: the keys changed, any estimated prior, and the rows that change action."""
    keys = ", ".join(revision.changed_keys)
    opening = tr("Changed: {keys}.", keys=keys) if keys else tr("Changed: no key.")
    if revision.review_price:
        price = number(revision.review_price, 4)
        opening += " " + tr("A review must now gain more than {price} beyond its cost.", price=price)
    rates = [
        [state, percent(revision.prior[state]), tr("{low} to {high}", low=percent(low), high=percent(high))]
        for state, (low, high) in (revision.prior_intervals or {}).items()
    ]
    return sections(
        paragraph(opening, ""),
        table([[tr("Estimated prior"), tr("rate"), tr("95% interval")], *rates]) if rates else [],
        requirement_lines(revision.requirements, revision.review_price is not None),
        _changes(revision),
    )


def _changes(revision: Revision) -> list[str]:
    """Return a table of how many rows go from each action to each other, with the first few of them."""
    if revision.changes is None:
        return []
    title = tr("{count:,} of {rows:# row} change action", count=len(revision.changes), rows=revision.rows or 0)
    rows, by_move = [[title, "", ""]], dict[str, list[ActionChange]]()
    for change in revision.changes:
        by_move.setdefault(_move(change), []).append(change)
    for move, changes in sorted(by_move.items(), key=lambda item: -len(item[1])):
        examples = ", ".join(str(change.row) for change in changes[:_ROWS_NAMED]) + ", …" * (len(changes) > _ROWS_NAMED)
        if sizes := [abs(step) for step in map(_step, changes) if step]:
            size = number(sum(sizes) / len(sizes), 4)
            is_up = _step(changes[0]) > 0
            move = tr("up, by {size} on average", size=size) if is_up else tr("down, by {size} on average", size=size)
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
    return " → ".join(tr("a number") if isinstance(each, float) else each or tr("no action") for each in ends)
