"""The reasons for an action if the state or the action is a number: any causes, and what moved the belief its way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastloss.explain import causes
from leastloss.explain.cell_texts import CellTexts
from leastloss.explain.reasons import MOST_HUNDREDTHS, WeighedEvidence, by_heading, hundredths, strongest
from leastloss.formulas.formula import Formula
from leastloss.policy.core import NumberCore, PolicyBase, PolicyCore
from leastloss.policy.quantity.decide import beliefs_of, choose_number
from leastloss.policy.quantity.losses import NumberLosses, loss_functions
from leastloss.tables import Features, Row, RowNotes, Table
from leastloss.theory.loss_table import LossTable
from leastloss.theory.quantity.quadrature import Quadrature
from leastloss.utils import Flags, Floats, Ints, Message, joined

_NEGLIGIBLE = 1e-9  # of the row's largest effect
_LIKELY = (0.1, 0.9, 0.001, 0.5, 0.999)
"""The levels of the quantiles at which named actions are compared."""
_WEEKDAYS = (  # day 0 was a Thursday
    Message("a Thursday"),
    Message("a Friday"),
    Message("a Saturday"),
    Message("a Sunday"),
    Message("a Monday"),
    Message("a Tuesday"),
    Message("a Wednesday"),
)


@dataclass(frozen=True)
class Influence:
    """What one column, label or word does to the belief."""

    columns: tuple[str, ...]
    text: str
    """The label, or the column with the row's value or the word."""
    effect: float
    """What it adds to the mean of a number, or to the log odds of `state`."""
    state: str | None = None
    """With classes, which it speaks for: the one whose chance the row raised most, or the one that it lowered most."""

    @property
    def signed(self) -> str:
        """The effect as text for a person."""
        return (
            self._amount
            if self.state is None
            else Message("{amount} for {state}", amount=self._amount, state=self.state)
        )

    @property
    def in_file(self) -> str:
        """The text with its effect, as the decisions give it. No message is built, as there is one for every row."""
        return f"{self.text} ({self._amount}{'' if self.state is None else f' for {self.state}'})"

    @property
    def _amount(self) -> str:
        if self.state is not None:
            return f"{min(self.effect, MOST_HUNDREDTHS / 100):+.2f}"
        return f"{self.effect:+,.0f}" if abs(self.effect) >= 100 else f"{self.effect:+.3g}"


class DecidedNumbers(NamedTuple):
    """Some rows of a table, or one case, with all that their actions came from."""

    table: Table | Row
    features: Features
    losses: NumberLosses | LossTable
    actions: Floats
    """The chosen number, or the index of a named action: (n_rows,). Every row has one."""
    held_by: Ints | None = None
    """The index of the total that kept each row from its own best number, or -1: (n_rows,)."""

    def take(self, rows: Ints) -> "DecidedNumbers":
        """Return some of the rows."""
        table, features, losses = self.table.take(rows), self.features.take(rows), self.losses.take(rows)
        held_by = None if self.held_by is None else self.held_by[rows]
        return DecidedNumbers(table, features, losses, self.actions[rows], held_by)


def number_reason_texts(policy: PolicyBase, rows: DecidedNumbers, count: int) -> list[list[str]]:
    """Return each row's reasons as `decide` gives them: at least one, and at most `count`."""
    found, is_moved, directions = _causes(policy, rows)
    influences, cells = _Influences(policy, rows, directions), CellTexts(policy, rows.table, rows.features)
    is_given = is_moved & ~causes.already_named(found, influences.headings, len(is_moved))
    lines = causes.with_causes(found, cells, len(is_moved))
    for line, own in zip(lines, influences.favouring(is_given, is_moved, count), strict=True):
        line += [each.in_file for each in own]
    fallback = [(causes.of_prior(policy), np.array([not line for line in lines]))]
    return [a[:count] or b for a, b in zip(lines, causes.with_causes(fallback, cells, len(lines)), strict=True)]


def case_influences(policy: PolicyBase, case: DecidedNumbers) -> tuple[tuple[str, ...], tuple[Influence, ...]]:
    """Return the causes of one case's action, and all that moves its belief, with the most favourable first."""
    found, is_moved, directions = _causes(policy, case)
    influences = _Influences(policy, case, directions)
    if not any(flags.item() for _, flags in found) and not influences.favouring(is_moved, is_moved, 1)[0]:
        found.append((causes.of_prior(policy), np.ones(1, bool)))
    texts = causes.of_case(found, CellTexts(policy, case.table, case.features))
    return texts, tuple(influences.of_first_row())


def _causes(policy: PolicyBase, rows: DecidedNumbers) -> tuple[causes.Causes, Flags, Floats]:
    """Return the causes, whether evidence bore on each row's action, and whether a greater state favours it: 1 or -1.

    That is 0 where it is for the way in which the belief moved to say.
    """
    if isinstance(rows.losses, LossTable):
        return _of_named(policy, rows, rows.losses)
    return *_of_numbers(policy, rows, rows.losses), np.zeros(len(rows.actions))


def _of_named(policy: PolicyBase, rows: DecidedNumbers, losses: LossTable) -> tuple[causes.Causes, Flags, Floats]:
    """Return `_causes` for named actions. They are compared at what is likely for the row, and for any row."""
    actions, sure = rows.actions.astype(int), np.ones((1, len(rows.actions)))
    usual = beliefs_of(policy, _unknown(rows.features).take(np.arange(1))).quantiles(_LIKELY)
    states = np.vstack([beliefs_of(policy, rows.features).quantiles(_LIKELY), usual * sure])
    functions = loss_functions(policy, rows.table, RowNotes(len(actions)))
    with np.errstate(all="ignore"):
        gaps = causes.advantages(np.array([each(states, 0 * sure) + 0 * states for each in functions]), actions)
    excess = causes.advantages(losses.acting, actions)[:, 0]
    runners_up, each = causes.runners_up(losses, gaps, excess), np.arange(len(actions))
    own, known = gaps[runners_up, :, each].T, np.where(np.isnan(states), states[0], states)
    near, far = np.sign(own[1] - own[0]), np.sign(own[known.argmax(axis=0), each] - own[known.argmin(axis=0), each])
    found = causes.find_causes(policy, losses, sure, actions, excess, runners_up >= 0)
    return found, runners_up >= 0, np.where(near == 0, far, near)


def _of_numbers(policy: PolicyBase, rows: DecidedNumbers, losses: NumberLosses) -> tuple[causes.Causes, Flags]:
    """Return the causes of chosen numbers, and whether evidence bore on each.

    A bound is a cause if it is the row's own, or if a row of which nothing is known would be held at it too.
    """
    problem, choice, is_free = policy.problem, policy.problem.choice, ~np.asarray(losses.rules.any(axis=0))
    assert choice is not None
    found = [(causes.of_rule(policy, name), flags) for name, flags in zip(problem.rules, losses.rules, strict=True)]
    if rows.held_by is not None:
        found += [(causes.of_requirement(policy, name), rows.held_by == k) for k, name in enumerate(problem.totals)]
    is_own = is_free & (True if rows.held_by is None else rows.held_by < 0)
    is_high = is_own & (rows.actions == losses.feasible.highs)
    is_low, is_stuck = is_own & ~is_high & (rows.actions == losses.feasible.lows), np.zeros(len(is_own), bool)
    if len(at := np.flatnonzero(is_high | is_low)):
        usual = Quadrature(beliefs_of(policy, _unknown(rows.features).take(at)))
        is_stuck[at] = choose_number(policy, usual, losses.take(at))[0] == rows.actions[at]
    for message, bound, flags in (
        (Message("{name} is held at its max", name=choice.name), choice.high, is_high),
        (Message("{name} is held at its min", name=choice.name), choice.low, is_low),
    ):
        found.append((causes.reading(policy, message, [bound]), flags & (is_stuck | isinstance(bound, Formula))))
    return found, is_free & ~is_stuck


def _unknown(features: Features) -> Features:
    return features.only(np.zeros(len(features.is_known), bool))


class _Influences:
    """What each heading does to some rows' beliefs. `directions` are as `_causes` gives them."""

    def __init__(self, policy: PolicyBase, rows: DecidedNumbers, directions: Floats) -> None:
        self._policy, self._features, self._evidence = policy, rows.features, None
        self._cells, size = CellTexts(policy, rows.table, rows.features), len(directions)
        if isinstance(policy, NumberCore):
            terms = {columns: np.nan_to_num(term) for columns, term in policy.model.terms(rows.features).items()}
            self.headings, effects = by_heading(policy, {each[0]: x for each, x in terms.items() if each}, (size,))
            self._signs = np.where(directions == 0, np.where(sum(terms.values()) + directions < 0, -1, 1), directions)
            is_felt = np.abs(effects) > _NEGLIGIBLE * np.abs(effects).max(axis=0, initial=0)
            self._strengths = self._signs * effects * is_felt
            return
        assert isinstance(policy, PolicyCore)
        moves = beliefs_of(policy, rows.features).outcomes()[1] - policy.prior.probabilities[:, None]
        self._sides, states = (moves.argmax(axis=0), moves.argmin(axis=0)), np.arange(len(moves))[:, None]
        weights = 1.0 * (states == self._sides[0]) - (states == self._sides[1])
        self._evidence = WeighedEvidence(policy, rows.table, rows.features, weights, np.ones(1))
        self.headings = self._evidence.headings
        self._strengths = hundredths(self._evidence.pushes) / 100

    def favouring(self, is_given: Flags, is_moved: Flags, count: int) -> list[list[Influence]]:
        """Return up to so many influences that favour each row's action, among the headings that are given."""
        ranked = strongest(self._strengths * is_given, count, self._texts)
        found = [[self._influence((), text, size, i) for size, text in own] for i, own in enumerate(ranked)]
        for i in np.flatnonzero(is_moved).tolist() if self._features.texts else ():
            words = (
                each for each in (self._evidence.words(i, count) if self._evidence else ()) if each.log_odds > 0.005
            )
            found[i] += [self._influence(each.columns, each.text, each.log_odds, i) for each in words]
            found[i].sort(key=lambda each: -abs(each.effect))
        return found

    def of_first_row(self) -> list[Influence]:
        """Return all the first row's influences, with the most favourable first."""
        if self._evidence:
            reasons = (each for each in self._evidence.of_first_row() if abs(each.log_odds) >= 0.005)
            return [self._influence(each.columns, each.text, each.log_odds, 0) for each in reasons]
        sizes = self._strengths[:, 0]
        order = (k for k in np.argsort(-sizes, kind="stable").tolist() if sizes[k])
        texts = ((k, self._texts(k, np.arange(1), lambda parts: joined(parts, ", "))[0]) for k in order)
        return [self._influence(self.headings[k].columns, text, sizes[k], 0) for k, text in texts]

    def _influence(self, columns: tuple[str, ...], text: str, strength: float, row: int) -> Influence:
        if self._evidence is None:
            return Influence(columns, text, float(strength * self._signs[row]))
        return Influence(columns, text, abs(strength), self._policy.states[self._sides[int(strength < 0)][row]])

    def _texts(self, index: int, rows: Ints, join: Callable[[Iterable[str]], str] = ", ".join) -> list[str]:
        """Return a heading's text in some rows. A date names its day, if the model reads that."""
        heading, policy = self.headings[index], self._policy
        texts, j = self._cells.under(heading, rows), [each.name for each in policy.columns].index(heading.columns[0])
        is_weekly = heading.label is None and isinstance(policy, NumberCore) and policy.model.reads_weekday(j)
        if not is_weekly:
            return texts
        pairs = zip(texts, np.floor(self._features.cells[j, rows]).tolist(), strict=True)
        return [text if np.isnan(day) else join([text, _WEEKDAYS[int(day) % 7]]) for text, day in pairs]
