"""The reasons for an action: any causes that overrule the evidence, and the columns and words that favour it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastloss.explain import causes
from leastloss.explain.cell_texts import LONGEST_VALUE, CellTexts, Heading, blank_text, headings
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.tables import Features, Row, Table
from leastloss.theory.loss_table import LossTable
from leastloss.utils import Flags, Floats, InputError, Ints, Template, log_softmax, logsumexp

MOST_REASONS = 100
MOST_HUNDREDTHS = 9999
"""The greatest log odds that a reason shows, in hundredths. Evidence that rules a state out shows this."""
NO_WEIGHT = -1e9
"""The log that stands for a weight of 0."""
_HAS_WORD = Template('{name} has "{word}"')


@dataclass(frozen=True)
class Reason:
    """The evidence of one column, label or word, as log odds in favour of the action."""

    columns: tuple[str, ...]
    """The name of its column, or of those under its label."""
    text: str
    """The label, or the column with the row's value or the word."""
    log_odds: float


@dataclass(frozen=True)
class Reasons:
    """The reasons for one row's action: prior + Σ reasons + rest = the log odds of `state` against `rival`.

    Where no belief would change the action, there are only `causes`.
    """

    state: str | None
    """The state that most makes the action better than the runner-up."""
    rival: str | None
    """The state that most makes the action worse than the runner-up."""
    runner_up: str | None
    reasons: tuple[Reason, ...]
    """The reasons, with the most favourable first."""
    prior: float
    rest: float
    """The log odds that no reason accounts for: calibration, or overlap between columns."""
    causes: tuple[str, ...] = ()
    """What decided where the evidence did not: a rule, a requirement, review's capacity, the loss or the prior."""


class DecidedRows(NamedTuple):
    """Some rows of a table, or one case, with all that their actions came from."""

    table: Table | Row
    features: Features
    posterior: Floats
    """(n_states, n_rows)"""
    losses: LossTable
    actions: Ints
    """(n_rows,). Every row has one."""


def check_count(reasons: object) -> None:
    """Refuse a number of reasons that is not a whole number within the limit."""
    if not isinstance(reasons, int) or not 0 <= reasons <= MOST_REASONS:
        raise InputError("bad_value", "reasons is {reasons!r}. Give a whole number from 0 to {limit}.").format(
            reasons=reasons, limit=MOST_REASONS
        )


def reason_texts(policy: PolicyCore, rows: DecidedRows, count: int) -> list[list[str]]:
    """Return each row's reasons as `decide` gives them: at least one, and at most `count`."""
    contest = _Contest(policy, rows)
    evidence, found, size = contest.evidence, contest.causes, len(rows.actions)
    is_given = contest.is_contested & ~causes.already_named(found, evidence.headings, size)
    strengths = hundredths(evidence.pushes) * is_given
    ranked = strongest(strengths, count, lambda k, at: evidence.cells.under(evidence.headings[k], at))
    lines = causes.with_causes(found, evidence.cells, size)
    for i, (line, own) in enumerate(zip(lines, ranked, strict=True)):
        if rows.features.texts and contest.is_contested[i]:
            words = evidence.words(i, count)
            own += [(n, word.text) for word in words if (n := float(hundredths(np.array(word.log_odds)))) > 0]
            own.sort(key=lambda each: -each[0])
        line += [f"{text} (+{n / 100:.2f})" for n, text in own]
    fallbacks = causes.with_causes(contest.fallbacks(np.array([not line for line in lines])), evidence.cells, size)
    return [line[:count] or fallback for line, fallback in zip(lines, fallbacks, strict=True)]


def case_reasons(policy: PolicyCore, case: DecidedRows) -> Reasons:
    """Return the reasons for and against the action of one case."""
    contest = _Contest(policy, case)
    evidence, found = contest.evidence, contest.causes
    if not contest.is_contested.item():
        return Reasons(None, None, None, (), 0.0, 0.0, causes.of_case(found, evidence.cells))
    reasons, state, rival = evidence.of_first_row(), evidence.weights.argmax(), evidence.weights.argmin()
    has_any = any(flags.item() for _, flags in found) or any(hundredths(np.array([r.log_odds for r in reasons])) > 0)
    return Reasons(
        state=policy.states[state],
        rival=policy.states[rival],
        runner_up=policy.actions[contest.runners_up.item()],
        reasons=tuple(reasons),
        prior=float(policy.prior.logs[state] - policy.prior.logs[rival]),
        rest=float(evidence.total[state, 0] - evidence.total[rival, 0] - sum(each.log_odds for each in reasons)),
        causes=causes.of_case(found + contest.fallbacks(np.array([not has_any])), evidence.cells),
    )


def hundredths(log_odds: Floats) -> Floats:
    """Return log odds in whole hundredths, as they are shown and ranked. So rounding errors break no ties."""
    return np.asarray(np.floor(np.clip(100 * log_odds, -MOST_HUNDREDTHS, MOST_HUNDREDTHS) + 0.5))


def strongest(strengths: Floats, count: int, texts: Callable[[int, Ints], list[str]]) -> list[list[tuple[float, str]]]:
    """Return the strength and the text of up to `count` positive entries in each row, with the greatest first.

    `strengths` is (n_headings, n_rows), and `texts` gives those of one heading in some rows.
    """
    order = np.argsort(-strengths, axis=0, kind="stable")[:count]
    sizes, words = np.take_along_axis(strengths, order, axis=0), np.empty(order.shape, object)
    for k in np.unique(order[sizes > 0]).tolist():
        places, rows = np.nonzero((order == k) & (sizes > 0))
        words[places, rows] = texts(k, rows)
    by_row = zip(sizes.T.tolist(), words.T.tolist(), strict=True)
    return [[each for each in zip(*row, strict=True) if each[0] > 0] for row in by_row]


def by_heading(policy: PolicyBase, terms: dict[int, Floats], shape: tuple[int, ...]) -> tuple[list[Heading], Floats]:
    """Return the headings of some columns, and the sum of the terms under each: (n_headings, *shape)."""
    named = {policy.columns[j].name: term for j, term in sorted(terms.items())}
    listed = headings(policy, named)
    return listed, np.array([sum(map(named.__getitem__, each.columns)) for each in listed]).reshape(len(listed), *shape)


class WeighedEvidence:
    """Some rows' evidence by heading and by word, as log odds of the states that favour an action to those against it.

    A state's weight is its chance times the `savings` of the action in it. Both are (n_states, n_rows). The action is
    the better while the weights above 0 outweigh those below. A column's push is how far the log of that ratio would
    fall without its evidence. With one state on each side, that is just its log odds of the one against the other.
    """

    def __init__(
        self, policy: PolicyCore, table: Table | Row, features: Features, savings: Floats, chances: Floats
    ) -> None:
        self.total, terms, self._words = policy.model.attributions(features)
        if not chances.all():  # the states that evidence rules out are weighed by the finite log odds that it is given
            chances = np.where(chances > 0, chances, np.exp(log_softmax(self.total + policy.prior.logs[:, None])))
        weights = savings * np.maximum(chances, 1e-200)
        self._policy, self.weights, self.cells = policy, weights, CellTexts(policy, table, features)
        self._text_headings = {
            j: headings(policy, [policy.columns[j].name])[0] for j in range(len(features.cells), len(policy.columns))
        }
        own = {j: np.nan_to_num(term, posinf=1e6, neginf=-1e6) for (j,), term in terms.items()}
        if labelled := [j for j, each in self._text_headings.items() if each.label and features.is_known[j]]:
            own |= {j: np.zeros(weights.shape) for j in labelled}
            for i in range(len(features)):
                for j, _, logs in (word for word in self._words(i) if word[0] in labelled):
                    own[j][:, i] += logs
        self.headings, sums = by_heading(policy, own, weights.shape)
        self.pushes = _pushes(sums, weights)
        """The push of each heading: (n_headings, n_rows)."""

    def words(
        self, row: int, most: int | None = None, fill: Callable[..., str] = _HAS_WORD.text.format
    ) -> list[Reason]:
        """Return the reasons that a row's words give, but for those under a label, with the most favourable first.

        `fill` makes the text from a `name` and a `word`. That for a file is plain English, which is quicker.
        """
        words = [each for each in self._words(row) if not self._text_headings[each[0]].label]
        logs = np.array([each for *_, each in words]).reshape(len(words), len(self.weights), 1)
        pushes = _pushes(logs, self.weights[:, [row]])[:, 0]
        ranked = np.argsort(-pushes, kind="stable")[:most].tolist()
        columns = self._policy.columns
        return [_word_reason(columns[words[k][0]].name, words[k][1], float(pushes[k]), fill) for k in ranked]

    def of_first_row(self) -> list[Reason]:
        """Return all the first row's reasons, with the most favourable first."""
        pairs = zip(self.headings, self.pushes[:, 0].tolist(), strict=True)
        reasons = [Reason(each.columns, self.cells.under(each, np.arange(1))[0], push) for each, push in pairs]
        reasons += self.words(0, fill=_HAS_WORD.filled) if self._text_headings else []
        order = np.argsort(-hundredths(np.array([each.log_odds for each in reasons])), kind="stable")
        return [reasons[k] for k in order.tolist()]


def _pushes(terms: Floats, weights: Floats) -> Floats:
    """Return the push of each term, (n_terms, n_states, n_rows), as `WeighedEvidence` defines it: (n_terms, n_rows)."""
    if len(weights) == 2:
        return np.asarray((terms[:, 0] - terms[:, 1]) * np.sign(weights[0] - weights[1]))

    def fall(side: Floats) -> Floats:
        logs = np.log(side, out=np.full(side.shape, NO_WEIGHT), where=side > 0)
        return logsumexp(logs) - logsumexp(logs[:, None] - terms.swapaxes(0, 1))

    return fall(weights) - fall(-weights)


def _word_reason(name: str, word: str, log_odds: float, fill: Callable[..., str]) -> Reason:
    """Return the reason for one word of a text column. The empty word stands for a blank."""
    text = fill(name=name, word=word[:LONGEST_VALUE]) if word else blank_text(name)
    return Reason((name,), text, log_odds)


class _Contest:
    """Some rows' actions, each set against its runner-up."""

    def __init__(self, policy: PolicyCore, rows: DecidedRows) -> None:
        self._policy, (table, features, posterior, losses, actions) = policy, rows
        gaps = causes.advantages(losses.of_every_action(posterior), actions)
        excess = causes.mean_of(gaps, posterior)
        self.runners_up = causes.runners_up(losses, gaps, excess)
        self.is_contested = self.runners_up >= 0
        self._gaps = np.take_along_axis(gaps, self.runners_up[None, None], axis=0)[0]
        self.causes = causes.find_causes(policy, losses, posterior, actions, excess, self.is_contested)
        self.evidence = WeighedEvidence(policy, table, features, self._gaps, posterior)

    def fallbacks(self, has_none: Flags) -> causes.Causes:
        """Return the causes for the rows that have no other reason: (n_rows,)."""
        if not has_none.any():
            return []
        is_usual = causes.mean_of(self._gaps, self._policy.prior.probabilities[:, None]) >= 0
        return [(causes.of_prior(self._policy), has_none & is_usual), (causes.TOGETHER, has_none & ~is_usual)]
