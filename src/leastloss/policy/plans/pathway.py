"""A pathway: a tree small enough to follow by hand, fitted to the plan of a learned model.

The plan says what each row is expected to lose by each next step. The tree grows by the question that best parts the
rows by those losses, and by the test that is best for them all. It is then pruned by what it is expected to lose
itself, so a test stays only if the few branches below it make it pay.

Rules come before the tree. A test that they forbid is skipped, and its results are blank. Where they bar a leaf's
action, the policy chooses.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from leastloss.models.base import Model
from leastloss.policy.core import PolicyCore
from leastloss.policy.plans.cases import Cases, panels
from leastloss.policy.plans.learned import testing_losses
from leastloss.policy.plans.prospects import simulated_cases
from leastloss.policy.plans.questions import Question, candidate_questions
from leastloss.tables import Features
from leastloss.theory.bayes_rule import posteriors
from leastloss.theory.plans.tree import Plan, PlanNode
from leastloss.utils import Flags, Floats, Ints, Message

MOST_LEAVES = 12
_MOST_QUESTIONS, _MOST_TESTS = 5, 4  # along one path
# A leaf must save this share of the worth of perfect information, and as much as is at stake in so many rows.
_PRICE_OF_A_LEAF, _ROWS_FOR_A_LEAF = 0.004, 1.5
_FEWEST_ROWS, _LEAST_SHARE = 5, 0.005
_ROUNDING = 1e-10  # the relative difference within which two sums are equal
_TINY = 1e-300

CasesAfter = Callable[[Ints], Cases]
"""A function from the tests that were ordered for some rows, (n_tests, n_rows), to the rows as they then stand."""


class Step(NamedTuple):
    """A node of a pathway: an action, a test before a question on its result, or a question before yes and no."""

    action: int | None = None
    test: int | None = None
    question: Question | None = None
    following: tuple["Step", ...] = ()


class Outcomes(NamedTuple):
    """Where a pathway leads some rows."""

    ordered: Ints
    """The tests that were ordered: (n_tests, n_rows)."""
    cases: Cases
    """The rows as they stand after those."""
    actions: Ints
    """(n_rows,)."""


@dataclass
class PathwayRows:
    """Some rows, as they stand after any series of tests."""

    policy: PolicyCore
    cases_after: CasesAfter
    count: int
    _after: dict[tuple[int, ...], tuple[Ints, Cases]] = field(default_factory=dict)

    def after(self, path: tuple[int, ...]) -> tuple[Ints, Cases]:
        """Return the tests of a path that each row is allowed, (n_tests, n_rows), and the rows after them."""
        if path not in self._after:
            ordered = np.zeros((len(self.policy.problem.tests), self.count), int)
            if path:
                earlier, cases = self.after(path[:-1])
                ordered += earlier
                ordered[path[-1]] = cases.available[path[-1]]
            self._after[path] = ordered, self.cases_after(ordered)
        return self._after[path]

    def follow(self, root: Step) -> Outcomes:
        """Return where a pathway leads the rows."""
        ordered, actions = self.after(())[0].copy(), np.zeros(self.count, int)
        waiting: list[tuple[Step, tuple[int, ...], Ints]] = [(root, (), np.arange(self.count))]
        while waiting:
            step, path, rows = waiting.pop()
            if step.action is not None:
                ordered[:, rows], actions[rows] = self.after(path)[0][:, rows], step.action
            waiting += self.onward(step, path, rows)
        cases = self.cases_after(ordered)
        if (allowed := cases.losses.permissions) is not None:
            is_allowed = allowed.actions[actions, np.arange(self.count)]
            actions = np.where(is_allowed, actions, cases.losses.choose(cases.posterior).actions)
        return Outcomes(ordered, cases, actions)

    def onward(self, step: Step, path: tuple[int, ...], rows: Ints) -> list[tuple[Step, tuple[int, ...], Ints]]:
        """Return each step that follows this one, with the tests before it and the rows that reach it."""
        if step.question is None:
            return [(each, (*path, step.test), rows) for each in step.following if step.test is not None]
        is_yes = step.question.holds(self.after(path)[1].features.cells[:, rows])
        return [(step.following[0], path, rows[is_yes]), (step.following[1], path, rows[~is_yes])]


Pruned = dict[int, tuple[float, Step]]
"""The least loss of a subtree with each number of leaves, and that subtree."""


class _Losses(NamedTuple):
    """What there is to go by after some tests. Losses are disutilities, with fees and prices, times the rows' weights.

    A step that the rules bar counts as the row's best action.
    """

    acting: Floats
    """The loss of each action, by the posterior with all results, so that paths compare fairly: (n_actions, n_rows)."""
    planned: Floats
    """The loss of each action, and then of each test with the plan after it, by what is known: (n_steps, n_rows)."""
    last: Floats
    """The loss of each test if no other follows it: (n_tests, n_rows)."""
    asked: Ints
    """The indices of the questions that can be asked: (n_questions,)."""
    answers: Flags
    """(n_rows, n_questions)."""


class _Grower:
    """A search for the pathway of some rows, whose `weights` sum to 1."""

    def __init__(self, rows: PathwayRows, model: Model, weights: Floats) -> None:
        self.rows, self.model, self.weights, self.policy = rows, model, weights, rows.policy
        whole = rows.cases_after(np.ones((len(self.policy.problem.tests), rows.count), int))
        self.posterior, self.panels = whole.posterior, panels(self.policy)
        # Cut-offs are sought where each state's cases lie, however rare the state.
        balanced = (self.posterior / (self.posterior @ weights + _TINY)[:, None]).sum(axis=0) * weights + _TINY
        self.balanced = balanced / balanced.sum()
        self.questions = candidate_questions(self.policy.columns, whole.features.cells, self.posterior, self.balanced)
        self.columns = np.array([question.column for question in self.questions], int)
        self._losses: dict[tuple[int, ...], _Losses] = {}
        perfect = (rows.after(())[1].losses.plans().priced.min(axis=0) * self.posterior).sum(axis=0) @ weights
        price = max(_PRICE_OF_A_LEAF, _ROWS_FOR_A_LEAF * (self.balanced**2).sum())
        self.leaf_price = price * abs(self.losses(()).acting.sum(axis=1).min() - perfect)

    def losses(self, path: tuple[int, ...]) -> _Losses:
        """Return what there is to go by after the tests of a path."""
        if path in self._losses:
            return self._losses[path]
        policy, (ordered, cases) = self.policy, self.rows.after(path)
        _, priced, owners, utility = cases.losses.plans()
        expected, actions = (priced * cases.posterior).sum(axis=1), np.arange(len(policy.actions))
        lines = np.array([np.where((owners == a)[:, None], expected, np.inf).argmin(axis=0) for a in actions])
        if cases.losses.permissions is not None:
            lines = np.where(cases.losses.permissions.actions, lines, expected.argmin(axis=0))
        acting, now = (np.take_along_axis(e, lines, 0) for e in ((priced * self.posterior).sum(axis=1), expected))
        if cases.losses.permissions is not None:  # of two actions that tie, a leaf is to name the one that is allowed
            acting = acting + ~cases.losses.permissions.actions * (1e-9 * np.abs(acting).mean() + _TINY)
        planned, last = (
            np.where(cases.available, testing_losses(policy, self.model, cases, goes_on), now.min(axis=0))
            for goes_on in (True, False)
        )
        free = [j for j, column in enumerate(policy.columns) if not column.is_tested]
        asked = np.flatnonzero(np.isin(self.columns, free + [j for test in path for j in self.panels[test]]))
        answers = np.array([self.questions[index].holds(cases.features.cells) for index in asked], bool)
        spent = _fees(policy) @ ordered
        acting, planned, last = (
            utility.plus(e, spent) * self.weights for e in (acting, np.vstack([now, planned]), last)
        )
        self._losses[path] = _Losses(acting, planned, last, asked, answers.reshape(-1, self.rows.count).T.copy())
        return self._losses[path]

    def grown(self, path: tuple[int, ...], rows: Ints, depth: int) -> Pruned:
        """Return the best subtrees for these rows, after the tests of a path and `depth` questions."""
        losses, actions = self.losses(path), len(self.policy.actions)
        acting, totals = losses.acting[:, rows].sum(axis=1), (planned := losses.planned[:, rows]).sum(axis=1)
        found: Pruned = {1: (acting.min(), Step(int(acting.argmin())))}
        if depth >= _MOST_QUESTIONS or (now := totals[:actions].min()) - planned.min(axis=0).sum() < self.leaf_price:
            return found
        # A small tree may have no room for what the plan would do next, so the best last test is tried too.
        by_test = np.array([totals[actions:], losses.last[:, rows].sum(axis=1)])
        by_test[:, list(path)] = np.inf
        tests = [int(each.argmin()) for each in by_test if each.min() < now - self.leaf_price]
        for test in dict.fromkeys(tests if len(path) < _MOST_TESTS else ()):
            for leaves, (loss, step) in self._asking((*path, test), rows, depth, self.panels[test]).items():
                _keep(found, leaves, loss, Step(test=test, following=(step,)))
        for leaves, (loss, step) in self._asking(path, rows, depth).items():
            _keep(found, leaves, loss, step)
        return found

    def _asking(self, path: tuple[int, ...], rows: Ints, depth: int, bought: Sequence[int] = ()) -> Pruned:
        """Return the best subtrees that start with a question; on a column that was just `bought`, if any was.

        Two are tried. One is the best last question. The other parts the rows most by what each step would lose, as in
        a regression tree: it may change no step by itself, and yet prepare the way for a question or a test that does.
        """
        losses, found, weights = self.losses(path), Pruned(), self.weights[rows]
        among = np.flatnonzero(np.isin(self.columns[losses.asked], bought) | (not bought))
        answers, planned = losses.answers[rows][:, among], losses.planned[:, rows]
        regrets = planned - planned.mean(axis=0)
        centred = regrets - np.outer(regrets.sum(axis=1), weights / weights.sum())
        lines = np.vstack([planned[: len(losses.acting)], np.ones(len(rows)), self.balanced[rows]])
        yes, parted = np.split(np.vstack([lines, centred]) @ answers, [len(lines)])
        no = lines.sum(axis=1, keepdims=True) - yes
        counts, shares = np.minimum(yes[-2:], no[-2:])
        if not len(ample := np.flatnonzero((counts >= _FEWEST_ROWS) & (shares >= _LEAST_SHARE))):
            return found
        last = ample[_first_least((yes[:-2].min(axis=0) + no[:-2].min(axis=0))[ample])]
        tried = {last: _MOST_QUESTIONS, ample[_first_least(-(parted[:, ample] ** 2).sum(axis=0))]: depth + 1}
        for index, deeper in tried.items():
            is_yes, question = answers[:, index], self.questions[losses.asked[among[index]]]
            if not np.isnan(self.rows.after(path)[1].features.cells[question.column, rows]).any():
                question = question._replace(blank_is_yes=bool(weights @ (2.0 * is_yes - 1) >= 0))
            first, second = (self.grown(path, rows[side], deeper) for side in (is_yes, ~is_yes))
            for (size, (loss, step)), (other_size, (other_loss, other)) in product(first.items(), second.items()):
                if step != other:
                    _keep(found, size + other_size, loss + other_loss, Step(question=question, following=(step, other)))
        return found


def _keep(found: Pruned, leaves: int, loss: float, step: Step) -> None:
    """Add a subtree to those found, unless it is too large or one that is no larger is as good."""
    to_beat = min((other for size, (other, _) in found.items() if size <= leaves), default=np.inf)
    if leaves <= MOST_LEAVES and loss + _ROUNDING * abs(loss) < to_beat:
        found[leaves] = loss, step


def _first_least(values: Floats) -> int:
    """Return the place of the least value. Many questions tie, and rounding must not choose among them."""
    return int((values <= values.min() + _ROUNDING * np.abs(values).max()).argmax())


def _fees(policy: PolicyCore) -> Floats:
    return np.array([test.cost for test in policy.problem.tests.values()])


def fit_pathway(rows: PathwayRows, model: Model, weights: Floats) -> Step:
    """Return the pathway for some rows, each of which stands for its weight of the cases: (n_rows,)."""
    grower = _Grower(rows, model, weights / weights.sum())
    found = grower.grown((), np.arange(rows.count), 0)
    return found[min(found, key=lambda leaves: (found[leaves][0] + grower.leaf_price * leaves, leaves))][1]


def pathway_plan(rows: PathwayRows, root: Step, weights: Floats, notes: Sequence[str] = ()) -> Plan:
    """Return a pathway as it is shown, with the shares of these rows and the loss that the model expects of them."""
    policy, shares, (ordered, cases, actions) = rows.policy, weights / weights.sum(), rows.follow(root)
    names = list(policy.problem.tests)

    def node(when: str | None, step: Step, path: tuple[int, ...], reached: Ints, left: dict[int, set[int]]) -> PlanNode:
        """Return a step's node. `left` has the categories that earlier answers leave possible, by column."""
        share = min(round(float(shares[reached].sum()), 12), 1.0)
        if step.action is not None:
            return PlanNode(when, share, action=policy.actions[step.action])
        test = None if step.test is None else names[step.test]
        if test is not None:  # the question on its result is asked at the test's own node
            ((step, path, reached),) = rows.onward(step, path, reached)
        assert step.question is not None
        index, codes = step.question.column, {*step.question.codes}
        column, cells = policy.columns[index], rows.after(path)[1].features.cells[index, reached]
        possible = left.get(index, {*range(len(column.categories))})
        words = step.question.in_words(column, possible, bool(column.blank_share or np.isnan(cells).any()))
        is_yes, is_blank = step.question.holds(rows.after(path)[1].features.cells[:, reached]), np.isnan(cells)
        if (
            is_blank.any()
            and not is_blank.all()
            and (np.array_equal(is_yes, is_blank) or np.array_equal(is_yes, ~is_blank))
        ):
            # Earlier answers have left no number on the blank's side of the cut.
            blank = Message("{name} is blank", name=column.name)
            filled = Message("{name} is not blank", name=column.name)
            words = (blank, filled) if step.question.blank_is_yes else (filled, blank)
        onward = zip(words, rows.onward(step, path, reached), (possible & codes, possible - codes), strict=True)
        branches = tuple(node(text, *each, left | {index: kept}) for text, each, kept in onward)
        return PlanNode(when, share, test, branches=branches)

    amounts = cases.losses.expected(cases.posterior)[actions, np.arange(rows.count)] + _fees(policy) @ ordered
    loss = amounts @ shares
    if tolerance := cases.losses.risk_tolerance:
        loss = amounts.max() + tolerance * np.log(np.exp((amounts - amounts.max()) / tolerance) @ shares)
    notes = [
        *notes,
        *[Message("A blank that no branch names takes the one with more cases.")] * bool(root.following),
        *_caveats(policy),
    ]
    return Plan(
        float(loss), node(None, root, (), np.arange(rows.count), {}), False, is_pathway=True, notes=tuple(notes)
    )


def _caveats(policy: PolicyCore) -> list[str]:
    """Return a sentence on each part of the problem that a tree does not hold."""
    problem, caveats = policy.problem, list[str]()
    if problem.rules:
        caveats.append(
            Message(
                "The rules come first, before each step: skip a test that they forbid, and where they force an action "
                "or forbid the tree's, ask the policy. The shares are of the tree alone."
            )
        )
    if problem.requirements:
        caveats.append(Message("Only the full policy is held to the requirements. The tree may miss them."))
    if problem.capacity is not None:
        caveats.append(Message("Only the full policy is held to review's capacity."))
    return caveats


def simulated_pathway(policy: PolicyCore, case: Cases) -> Plan:
    """Return the pathway of simulated cases that have this case's losses, and to which no rule applies."""
    simulated, columns = simulated_cases(policy, policy.model), panels(policy)
    count = len(simulated.states)
    losses = case.losses.under(None).take(np.zeros(count, int))
    works = np.array([simulated.gives_result(policy, test, panel) for test, panel in enumerate(columns)])

    def cases_after(ordered: Ints) -> Cases:
        whole = simulated.features
        is_shown = np.array([[not column.is_tested] * count for column in policy.columns[: len(whole.cells)]])
        for panel, is_done in zip(columns, (ordered > 0) & works, strict=True):
            is_shown[panel] |= is_done
        features = Features(np.where(is_shown, whole.cells, np.nan), whole.texts, whole.known)
        posterior = posteriors(policy.model.evidence(features), policy.log_prior, policy.model.least_log_odds)
        return Cases.of(
            policy, case.table.take(np.zeros(count, int)), features, posterior, losses, (ordered > 0) & ~works
        )

    rows, weights = PathwayRows(policy, cases_after, count), policy.prior.probabilities[simulated.states]
    note = Message(
        "It is fitted to simulated cases, and has not been measured. Fit with evaluation for its held-out loss."
    )
    return pathway_plan(rows, fit_pathway(rows, policy.model, weights), weights, [note])
