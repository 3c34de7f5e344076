"""The whole card: what it is of, the points, the actions, and the averaging of unknown columns, in that order."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from leastloss.api import Policy
from leastloss.explain.whole.tables import averaging, empty_gives_prior, score_tables
from leastloss.export.card.actions import action_lines, batch_notes
from leastloss.export.card.bands import BandFigures
from leastloss.export.card.lines import CardLine, csv_bytes
from leastloss.export.card.points import PointsWriter, table_names
from leastloss.io.write import AnyPath, atomic_write
from leastloss.models.scorecard.model import Scorecard
from leastloss.policy.score import ScoreScale, points_per_log_odds, scale_in_words, score_of
from leastloss.training.bands import lone_scorecard
from leastloss.utils import InputError, Message

FORMAT = 1
_NO_BANDS = Message(
    "This policy was saved without its training rows' totals, so shares, rates, weights of evidence and information "
    "values are blank. Fit it again to have them."
)
_OWN_RATES = Message("Shares and rates are those of the training rows. The stated prior moves only the base points.")


def write_card(policy: Policy, path: AnyPath, scale: ScoreScale | None = None) -> tuple[str, ...]:
    """Write a scorecard as a CSV table of points, from which each score and action can be rebuilt. Return its notes.

    Parameters
    ----------
    policy : Policy
        Its model must be "scorecard", with two states, named actions, no text columns and no tests.
    path : path
        A name that ends in .csv.
    scale : ScoreScale, optional
        By default, 600 points are odds of 50 to 1 against the rarer state, and 20 more double them.

    Examples
    --------
    >>> ll.write_card(ll.Policy.load("credit.policy"), "card.csv", ll.ScoreScale(pdo=40))
    ()
    >>> card = pd.read_csv("card.csv")
    >>> card.loc[card["information_value"].idxmax(), "name"]
    'checking_status'
    """
    if Path(path).suffix.lower() != ".csv":
        raise InputError("bad_value", "{path}: a card is a CSV file. End the name in .csv.").format(path=path)
    if not isinstance(scale, ScoreScale | None):
        raise InputError("bad_value", "scale is {scale!r}. Give an ll.ScoreScale.").format(scale=scale)
    card, scale = _scorecard(policy), scale or ScoreScale()
    notes = [_NO_BANDS] if policy.bands is None else [_OWN_RATES] * (policy.stated_prior is not None)
    notes += batch_notes(policy)
    contents = csv_bytes([*_about(policy, scale, notes), *_body(policy, card, scale)])
    with atomic_write(path) as file:
        file.write(contents)
    return tuple(notes)


def _scorecard(policy: Policy) -> Scorecard:
    """Return the policy's tables, or refuse a policy whose score is no sum of points."""
    problem, show = policy.problem, Message("Use show --json")
    problem.check_has_no_numbers("--card")
    if problem.is_stated:
        raise _refused(policy, Message("stated likelihoods"), show)
    if len(policy.states) != 2:
        raise _refused(policy, Message("{count:,} states", count=len(policy.states)), show)
    if problem.tests:
        raise _refused(policy, Message("[tests] ({tests:list})", tests=problem.tests), Message("Fit it without them"))
    if texts := [column.name for column in policy.columns if column.kind == "text"]:
        what = Message("text columns ({columns:list})", columns=texts)
        raise _refused(policy, what, Message("Fit it with those under ignore"))
    if not policy.columns:
        raise _refused(policy, Message("no column that gives evidence"), Message("Fit it on other columns"))
    if not policy.prior.probabilities.all():
        raise _refused(policy, Message("a prior of 0"), Message("Give both states a chance"))
    if (card := lone_scorecard(policy)) is None:
        what = Message("the model {model!r}", model=policy.model.name)
        raise _refused(policy, what, Message('Fit it with model = "scorecard"'))
    return card


def _refused(policy: Policy, what: Message, remedy: Message) -> InputError:
    return InputError("unsupported", "{source}: a policy with {what} has no card of points. {remedy}.").format(
        source=policy.problem.source, what=what, remedy=remedy
    )


def _about(policy: Policy, scale: ScoreScale, notes: list[Message]) -> Iterator[CardLine]:
    """Yield the lines that say what the card is of, and the points that every row starts with."""
    rare, prior, counts = policy.rare_state, policy.prior.probabilities, policy.counts
    yield CardLine("about", "format", value=FORMAT)
    # A spreadsheet would show a version such as 12e3 as a number, but not its label.
    yield CardLine("about", "version", f"version {policy.version}", policy.version)
    yield CardLine("about", "state", value=policy.problem.state)
    for name, s in (("rarer state", rare), ("safer state", 1 - rare)):
        yield CardLine("about", name, value=policy.states[s], rows=counts[s], share=counts[s] / counts.sum())
    yield CardLine("about", "points", value=scale.points, note=scale_in_words(policy, scale))
    yield CardLine("about", "odds", value=scale.odds)
    yield CardLine("about", "pdo", value=scale.pdo)
    yield from (CardLine("note", note=note) for note in notes)
    least = np.exp(policy.model.least_log_odds)
    yield CardLine(
        "base",
        points=float(score_of(scale, prior[1 - rare], prior[rare])),
        rate=prior[rare],
        low=float(score_of(scale, least, 1.0)),
        high=float(score_of(scale, 1.0, least)),
        note=Message("A score is these points plus those of each table. Between two knots, points are linear."),
    )


def _body(policy: Policy, card: Scorecard, scale: ScoreScale) -> Iterator[CardLine]:
    rare, gaps = policy.rare_state, {gap.name: gap for gap in policy.gaps}
    writer = PointsWriter(points_per_log_odds(scale) * (-1 if rare else 1))
    names = table_names(tables := score_tables(card, policy.columns))
    for j, column in enumerate(policy.columns[index] for index in card.columns):
        figures, own = None, slice(*card.layout.starts[j : j + 2])
        if bands := policy.bands:
            figures = BandFigures.of(
                bands.counts[own, rare], bands.counts[own, 1 - rare], writer.factor * bands.log_odds[own]
            )
        yield from writer.column(tables[j], column, gaps.get(column.name), figures)
    for table, name in list(zip(tables, names, strict=True))[len(card.columns) :]:
        yield from writer.interaction(table, name)
    if empty_gives_prior(card):
        yield CardLine("empty", note=Message("A row in which every column is blank gets just the base points."))
    yield from action_lines(policy, scale)
    if any(entry.evidence is None for table in tables for entry in table.entries):
        yield from writer.averaging(averaging(card.marginaliser), tables, names)
