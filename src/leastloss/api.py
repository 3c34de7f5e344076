"""`Problem` and `Policy`: the public verbs. Each is a call or two of the package that does the work.

Fitting and Spark are imported inside the methods that need them, so that deciding starts quickly.
"""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from leastloss.batch import decisions
from leastloss.batch.mismatch import check_stream
from leastloss.batch.summary import BatchSummary
from leastloss.evaluation.by_segment.sums import By
from leastloss.evaluation.champion.comparable import Contender
from leastloss.evaluation.later_rows import evaluate_data
from leastloss.evaluation.summary import Evaluation
from leastloss.explain.answer import Answer, ask
from leastloss.explain.overview import Overview, show
from leastloss.io.frames import to_callers_frame
from leastloss.io.mail.objects import AnyMessage
from leastloss.io.stream import Stream, paths_in
from leastloss.io.write import AnyPath, check_output, table_format
from leastloss.policy.case import CaseParser, Given, read_case
from leastloss.policy.mail import message_case
from leastloss.policy.reading import read_rows, stream_rows
from leastloss.policy.score import ScoreScale, requested_scale
from leastloss.problem import entries
from leastloss.problem.spec import ProblemSpec
from leastloss.problem.toml import read_keys
from leastloss.storage import archive
from leastloss.storage.version import version
from leastloss.tables import Reading
from leastloss.training import incremental
from leastloss.training.fitted import FittedNumberPolicy, FittedPolicy
from leastloss.training.incremental import Update
from leastloss.training.revise import Revision, revise
from leastloss.training.stated import stated_policy
from leastloss.utils import displayed
from leastloss.utils.errors import InputError

if TYPE_CHECKING:
    from leastloss.monitoring.summary import Monitoring
    from leastloss.training.compare import Comparison


Argument = TypeVar("Argument")


class Problem(ProblemSpec):
    """A decision problem: states, losses, prior and options. It is checked as soon as it is made.

    The arguments are the keys of a problem file. `Problem.load` reads such a file.

    Parameters
    ----------
    state : str, optional
        The column that holds the truth. A problem that states its likelihoods needs none.
    loss, gain : mapping or Loss, optional
        One of the two, as `{action: {state: amount}}` or `{action: amount}`. An amount is a number, or an SQL
        formula over the row. By default the actions are the states, and each error costs 1.
    choose : mapping, optional
        In place of those, the name of a number to choose, with its `loss` or `gain`, or else `too_low` and `too_high`;
        and optionally its `min`, `max` and `step`. The state is a number if a loss reads it.
    realised : mapping, optional
        Shaped like `loss` or `gain`: what each action really cost, from columns that are known only afterwards. Only
        evaluation reads it.
    prior : mapping or "minimax", optional
        The real rate of each state. By default, the rates in the training rows. With stated likelihoods, "minimax"
        finds the least favourable prior, whose rule loses least in its worst state. Or else the name of a state that
        is a number, with its `family` and parameters, or its `values` and their `chances`.
    review : mapping, optional
        Adds the action "review", with its `cost` and, optionally, its `accuracy` and its `capacity` as a share.
    rules : mapping, optional
        For each rule, in order, a condition `when` it applies, and the `action` that it forces or the actions and
        tests that it will `forbid`.
    require : mapping, optional
        For each requirement, the action whose `share` of cases or `total` in a batch is `at_least` or `at_most` so
        much. A share may be of one `state`, a total may be `of` a formula, and either may count only `where` one holds.
    risk_tolerance : float, optional
        The risk tolerance of an exponential utility. Expected amounts are then certain equivalents.
    baseline : str, optional
        Today's rule, to compare with: an action, or a formula that gives one.
    id, weight, group, time : str, optional
        The columns that name a row, say how many cases it stands for, tie rows together, and put them in order.
    ignore : sequence of str
        Columns that give no evidence.
    columns : mapping, optional
        The kind of a column: "number", "count", "date", "category" or "text". Naming one also says that it is known
        at the time of deciding and is meant as evidence, though it looks like an id, a row's own date or a leak.
    monotone : mapping, optional
        For a number column, the state that higher values must favour.
    codes : mapping, optional
        For a number column, the values that are categories of their own, outside its curve and `monotone`.
    unknown_if_blank : sequence of str
        Columns whose blank is averaged over, and is never evidence.
    interactions : bool
        Whether the scorecard may have tables of several columns together.
    reasons : mapping, optional
        For a column, the label under which it is given as a reason. Columns with one label add up.
    likelihood : mapping, optional
        For each observation and state, the chance of each outcome, a study's `{"counts": {outcome: count}}`, or a
        family of distributions. If the state is a number, there is one entry for all states, and its amounts are
        formulas of that number.
    repeats : mapping, optional
        For an observation, the chance that a repeat merely copies the first result.
    tests : mapping, optional
        For each test that can be bought, the columns that it `reveals`, its `cost` and whether it is done only `once`.
    scores : mapping, optional
        For each state, the column that holds another system's probability or score.
    model : str or classifier, optional
        "scorecard", "naive", "gaussian", "mixture", "best", "scores", or a scikit-learn classifier.
    calibrate : bool
        Whether to calibrate the model on held-out rows.
    source : str
        The name of the problem in messages.

    Examples
    --------
    >>> costs = {"approve": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}
    >>> ll.Problem(state="credit_risk", loss=costs).fit("loans.csv").actions
    ('approve', 'decline')
    """

    @classmethod
    def load(cls, path: AnyPath) -> Self:
        """Return the problem in a TOML file.

        Parameters
        ----------
        path : path

        Examples
        --------
        >>> ll.Problem.load("credit.toml").state
        'credit_risk'
        """
        return cls.from_keys(read_keys(os.fspath(path)), os.fspath(path))

    def fit(
        self,
        data: object = None,
        *,
        reading: Reading | None = None,
        evaluate: bool = True,
        by: str | None = None,
        period: str | None = None,
    ) -> "Policy":
        """Learn a policy from labelled rows, and measure its loss on held-out ones.

        Parameters
        ----------
        data : frame, path, list of paths, or mapping of state to path
            A pandas, Polars or Spark frame, or files of tables or mail. Stated likelihoods need none.
        reading : Reading, optional
            How to read files that are ambiguous.
        evaluate : bool
            Whether to fill the policy's `evaluation`, which takes up to six more fits.
        by, period
            As for `Policy.evaluate`. They add `segments` to the evaluation, and change nothing that is saved.

        Examples
        --------
        >>> policy = ll.Problem.load("credit.toml").fit("loans.csv")
        >>> policy.evaluation.savings["constant"].proven
        True
        """
        from leastloss.training.fit import fit

        return _public(fit(self, *_rows(data, reading), evaluate, By.of(by, period)))

    def compare(self, data: object, *, reading: Reading | None = None) -> "Comparison":
        """Return each model's held-out loss on the same rows, under this problem's losses.

        Parameters
        ----------
        data, reading
            Labelled rows, as for `fit`.

        Examples
        --------
        >>> few = pd.read_csv("loans.csv")[["age", "duration_months", "credit_risk"]][:150]
        >>> sorted(ll.Problem(state="credit_risk").compare(few).models)
        ['best', 'gaussian', 'mixture', 'naive', 'scorecard']
        """
        from leastloss.training.compare import compare

        return compare(self, *_rows(data, reading))

    def policy(self) -> "Policy":
        """Return the policy of a problem that states its likelihoods, and so needs no rows.

        Examples
        --------
        >>> scan = {"ill": {"positive": 0.9, "negative": 0.1}, "well": {"positive": 0.2, "negative": 0.8}}
        >>> policy = ll.Problem(prior={"ill": 0.1, "well": 0.9}, likelihood={"scan": scan}).policy()
        >>> policy.ask({"scan": "positive"}).posterior
        Belief({'ill': 0.333333, 'well': 0.666667})
        """
        return _public(stated_policy(self))


@dataclass(frozen=True, eq=False)
class Policy(FittedPolicy):
    """A problem with its model. It decides, and it is what gets saved. It is immutable, and threads can share it.

    Get one from `Problem.fit`, `Problem.policy` or `Policy.load`.

    Attributes
    ----------
    problem : Problem
    states, actions : tuple of str
    prior : Belief
    evaluation : Evaluation or None
        The loss on the rows that fitting held out. A change to the policy drops it.
    last_change : Revision, Update or None
        What `revise`, `learn`, `forget` or `merge` did in making this policy. It prints as a report, and is not saved.

    Examples
    --------
    >>> policy = ll.Policy.load("credit.policy")
    >>> policy.states, policy.actions
    (('bad', 'good'), ('approve', 'decline'))
    """

    problem: Problem
    last_change: Revision | Update | None = field(default=None, repr=False)

    def decide(
        self,
        data: object,
        *,
        keep: Sequence[str] | str = (),
        reasons: int = 0,
        intervals: bool = False,
        score: bool | ScoreScale = False,
        reading: Reading | None = None,
        accept_shift: Sequence[str] | str = (),
    ) -> Any:
        """Return a frame with a decision for each row, in order.

        It is pandas for pandas, Spark for Spark, and otherwise Polars. A row that cannot be decided has no action,
        and its `note` says why. A batch is refused if a column is on another scale than in training, or has vanished.

        Parameters
        ----------
        data : frame, path, list of paths, or mapping of column to values
            Or one mail message, as bytes or `email.message.Message`, or a list of them.
        keep : sequence of str
            Columns to copy to the decisions.
        reasons : int
            How many of each row's strongest reasons to add.
        intervals : bool
            Whether to add the 95% interval of each chance, as `p_<state>_low` and `p_<state>_high`.
        score : bool or ScoreScale
            Whether to add `score`, the odds against the rarer of two states in points, and on which scale.
        reading : Reading, optional
            How to read files that are ambiguous.
        accept_shift : sequence of str
            Columns that are to be taken as they stand, though they seem to be on another scale or to have vanished.

        Examples
        --------
        >>> ll.Policy.load("credit.policy").decide("applicants.csv", keep="age").columns
        ['row', 'age', 'action', 'expected_loss', 'margin', 'p_bad', 'p_good', 'note']
        """
        extras = decisions.Extras(entries.names(keep, "keep"), reasons, intervals, requested_scale(self, score))
        reading = _checked(reading, "reading", Reading) or Reading()
        accepted = entries.names(accept_shift, "accept_shift")
        if _is_spark(data):
            from leastloss.backends import spark

            return spark.decide(self, data, extras, reading, accepted)
        whole = Stream.whole(read_rows(self, data, reading))
        decided = decisions.frame(self, whole, extras)
        check_stream(self, whole, accepted)
        return to_callers_frame(data, decided)

    def write_decisions(
        self,
        data: object,
        output: AnyPath | None,
        *,
        keep: Sequence[str] | str = (),
        reasons: int = 0,
        intervals: bool = False,
        score: bool | ScoreScale = False,
        reading: Reading | None = None,
        accept_shift: Sequence[str] | str = (),
    ) -> BatchSummary:
        """Write a decision for each row in bounded memory, and return the batch's summary.

        Parameters
        ----------
        data, keep, reasons, intervals, score, reading, accept_shift
            As for `decide`.
        output : path or None
            A .csv, .tsv or .parquet file, or None for standard output.

        Examples
        --------
        >>> ll.Policy.load("credit.policy").write_decisions("applicants.csv", "decided.csv").rows
        6
        """
        if output is not None:
            check_output(output, paths_in(data))
            table_format(output)
        stream = stream_rows(self, *_rows(data, reading))
        extras = decisions.Extras(entries.names(keep, "keep"), reasons, intervals, requested_scale(self, score))
        return decisions.write(self, stream, extras, output, entries.names(accept_shift, "accept_shift"))

    def summarise(self, data: object, *, reading: Reading | None = None) -> BatchSummary:
        """Return what the decisions for these rows come to, and which columns look unlike the training data.

        It also describes a batch that `decide` would refuse.

        Parameters
        ----------
        data, reading
            As for `decide`.

        Examples
        --------
        >>> summary = ll.Policy.load("credit.policy").summarise("loans.csv")
        >>> summary.rows, summary.undecided, summary.unlike_training
        (1000, 0, {})
        """
        if _is_spark(data):
            from leastloss.backends import spark

            data = spark.pinned(self, cast(Any, data))
        return decisions.summarise(self, stream_rows(self, *_rows(data, reading)))

    def ask(self, values: Given | AnyMessage = (), *, reading: Reading | None = None) -> Answer:
        """Return the decision for one case, with its working. With numbers, it is a `NumberAnswer`.

        Parameters
        ----------
        values : mapping, sequence of (name, value), or a mail message as bytes or `email.message.Message`
            What has been observed. A list of values is repeats. A column that is left out is unknown, and is
            averaged over. None is a blank cell, which is evidence if training had blanks there.
        reading : Reading, optional
            How to read numbers and dates that are given as ambiguous text.

        Examples
        --------
        >>> ll.Policy.load("credit.policy").ask({"age": 21, "duration_months": 48}).action
        'decline'
        """
        if type(values) is not dict and isinstance(values, AnyMessage):
            case = message_case(self, self._case_parser, values)
        else:
            case = read_case(self, self._case_parser, values, _checked(reading, "reading", Reading))
        if self.problem.has_numbers:
            from leastloss.explain.quantity.answer import ask_number

            return cast(Answer, ask_number(self, case))
        return ask(self, case)

    def show(self, values: Given = (), *, by: Sequence[str] | str = (), cut: float | str | None = None) -> Overview:
        """Return the policy's rule and, where they can be worked out, its decision regions and risk.

        It is a `NumberOverview` if the state or the action is a number.

        Parameters
        ----------
        values : mapping
            The values that loss formulas need, if there are any.
        by : sequence of str
            The only columns to observe. By default, all.
        cut : float, optional
            A cut-off of your own on the one observed number, to compare with.

        Examples
        --------
        >>> [(span.action, round(span.high, 3)) for span in ll.Policy.load("credit.policy").show().rule.spans]
        [('approve', 0.167), ('decline', 1.0)]
        """
        if self.problem.has_numbers:
            from leastloss.explain.quantity.overview import show_number

            if by or cut is not None:
                self.problem.check_has_no_numbers("--by" if by else "--cut")
            of_numbers = show_number(self, read_case(self, self._case_parser, values))
            return cast(Overview, replace(of_numbers, version=self.version))
        held_out = (self.evaluation.rule, self.evaluation.loss) if self.evaluation else None
        overview = show(self, read_case(self, self._case_parser, values), by, cut, held_out, self.pathway)
        return replace(overview, version=self.version)

    def evaluate(
        self,
        data: object,
        *,
        reading: Reading | None = None,
        accept_shift: Sequence[str] | str = (),
        by: str | None = None,
        period: str | None = None,
        against: "Policy | AnyPath | None" = None,
    ) -> Evaluation:
        """Return the policy's loss, and its saving over simpler rules, on labelled rows given later.

        Any that it was fitted on are left out.

        Parameters
        ----------
        data, reading
            Labelled rows, as for `Problem.fit`.
        accept_shift
            As for `decide`.
        by : str, optional
            Any column, an ignored one too, for each of whose `segments` to give the figures. Numbers go by bands.
        period : {"day", "week", "month", "quarter", "year"}, optional
            How to part that column if it holds dates. By default, by month.
        against : Policy or path, optional
            The champion: a policy to compare with on the same rows, by this one's losses. Rows that it was fitted on
            are left out too.

        Examples
        --------
        >>> loans = pd.read_csv("loans.csv")
        >>> policy = ll.Problem.load("credit.toml").fit(loans[:800], evaluate=False)
        >>> policy.evaluate(loans[800:]).rows
        200.0
        """
        old = Policy.load(against) if isinstance(against, str | PathLike) else _checked(against, "against", Policy)
        ours, theirs = Contender(self, self.seen_rows), None if old is None else Contender(old, old.seen_rows)
        accepted = entries.names(accept_shift, "accept_shift")
        return evaluate_data(ours, *_rows(data, reading), accepted, By.of(by, period), theirs)

    def monitor(
        self,
        data: object,
        by: str | None = None,
        *,
        period: str | None = None,
        outcomes: object = None,
        wait: float | None = None,
        reading: Reading | None = None,
        accept_shift: Sequence[str] | str = (),
    ) -> "Monitoring":
        """Return each period's actions, stability and losses, with alarms that say what to do.

        Parameters
        ----------
        data, reading
            Applications or the server's log, as for `decide`. They may have the state, blank where it is not yet known.
        by : str, optional
            The column of dates, or of periods. By default, the problem's `time`, or else a log's `decided_at`.
        period : str, optional
            "day", "week", "month", "quarter" or "year". Dates go by month unless it is given.
        outcomes : frame, path or list of paths, optional
            States that came later, to be joined by id.
        wait : float, optional
            How many days an outcome takes; or how many periods, if `by` is no date. By default, a period is judged
            once it has as many of its outcomes as any period has.
        accept_shift : sequence of str
            Columns whose values are to raise no alarm.

        Examples
        --------
        >>> applications = pd.read_csv("loans.csv").assign(month=[1, 2] * 500)
        >>> applications.loc[applications.month == 2, "credit_amount"] *= 1000
        >>> (alarm,) = ll.Policy.load("credit.policy").monitor(applications, "month").alarms
        >>> alarm.remedy, alarm.columns
        ('mend', ('credit_amount',))
        """
        from leastloss.monitoring.summary import MonitorOptions, Watched, monitor

        options = MonitorOptions(by, period, wait, entries.names(accept_shift, "accept_shift"))
        watched = Watched(self, self.version, self.dependence, self.seen_rows)
        return monitor(watched, *_rows(data, reading), _rows(outcomes, reading)[0], options)

    def revise(
        self,
        problem: Problem | None = None,
        *,
        on: object = None,
        prior_from: object = None,
        reading: Reading | None = None,
        accept_shift: Sequence[str] | str = (),
    ) -> "Policy":
        """Return the policy under new losses, prior, review, rules or requirements, with no refit.

        Parameters
        ----------
        problem : Problem, optional
            The whole changed problem: a key that it leaves out is dropped. By default, the policy's own.
        on : frame or path, optional
            Rows by which to set prices anew, which a required share or a review `capacity` needs.
            `last_change.changes` lists those whose action changes.
        prior_from : frame or path, optional
            Unlabelled rows from which to estimate the prior.
        reading : Reading, optional
            How to read files that are ambiguous.
        accept_shift
            As for `decide`.

        Examples
        --------
        >>> dearer = {"approve": {"good": 0, "bad": 9}, "decline": {"good": 1, "bad": 0}}
        >>> policy = ll.Problem(state="credit_risk").fit("loans.csv", evaluate=False)
        >>> revised = policy.revise(ll.Problem(state="credit_risk", loss=dearer))
        >>> round(revised.show().rule.spans[0].high, 3)
        0.1
        """
        return _changed(
            *revise(
                self,
                _checked(problem, "problem", Problem),
                on,
                prior_from,
                _checked(reading, "reading", Reading) or Reading(),
                entries.names(accept_shift, "accept_shift"),
            )
        )

    def learn(
        self,
        data: object,
        *,
        problem: Problem | None = None,
        reading: Reading | None = None,
        accept_shift: Sequence[str] | str = (),
    ) -> "Policy":
        """Return this `naive` policy with more labelled rows learned. It warns if a refit is due.

        Parameters
        ----------
        data, reading
            Labelled rows, as for `Problem.fit`. One that is known by its id has its state corrected.
        problem : Problem, optional
            The problem with the losses and prior of a new state.
        accept_shift
            As for `decide`.

        Examples
        --------
        >>> loans = pd.read_csv("loans.csv")
        >>> policy = ll.Problem(state="credit_risk", model="naive").fit(loans[:900], evaluate=False)
        >>> policy.learn(loans[900:]).last_change.learned
        100
        """
        changed, accepted = _checked(problem, "problem", Problem), entries.names(accept_shift, "accept_shift")
        for each in filter(None, (self.problem, changed)):
            each.check_has_no_numbers("learn")
        return _changed(*incremental.learn(self, changed, *_rows(data, reading), accepted))

    def forget(self, data: object, *, reading: Reading | None = None) -> "Policy":
        """Return this `naive` policy without some rows that it has learned. Its problem needs an `id`.

        Parameters
        ----------
        data, reading
            The rows as they were learned, given as for `Problem.fit`. They need no state.

        Examples
        --------
        >>> loans = pd.read_csv("loans.csv").reset_index(names="loan")
        >>> policy = ll.Problem(state="credit_risk", model="naive", id="loan").fit(loans, evaluate=False)
        >>> policy.forget(loans[:10]).last_change.forgotten
        10
        """
        self.problem.check_has_no_numbers("forget")
        return _changed(*incremental.forget(self, *_rows(data, reading)))

    def merge(self, *others: "Policy") -> "Policy":
        """Return the `naive` policy of this one's rows and the others' together.

        Parameters
        ----------
        *others : Policy
            Policies of the same problem, fitted on different rows.

        Examples
        --------
        >>> loans, problem = pd.read_csv("loans.csv"), ll.Problem(state="credit_risk", model="naive")
        >>> problem.fit(loans[:850]).merge(problem.fit(loans[850:])).last_change.counts
        {'bad': 300.0, 'good': 700.0}
        """
        for each in (self, *others):
            if isinstance(each, Policy):
                each.problem.check_has_no_numbers("merge")
        return _changed(*incremental.merge([self, *others]))

    def save(self, path: AnyPath) -> None:
        """Write the policy file. Any earlier file stays whole until the new one is complete.

        Parameters
        ----------
        path : path

        Examples
        --------
        >>> ll.Policy.load("credit.policy").save("copy.policy")
        """
        archive.save(self, path)

    @staticmethod
    def load(path: AnyPath) -> "Policy":
        """Return the policy in a file. Opening one runs no code.

        Parameters
        ----------
        path : path
            A policy file, or a problem file that states its likelihoods.

        Examples
        --------
        >>> ll.Policy.load("credit.policy").problem.state
        'credit_risk'
        """
        return _public(archive.load(path, Problem))

    @staticmethod
    def update(path: AnyPath, change: Callable[["Policy"], "Policy"]) -> "Policy":
        """Open a policy file, change the policy, save it and return it. Other writers of that file wait their turn.

        Parameters
        ----------
        path : path
        change : callable
            Takes the policy in the file, and returns the one to save.

        Examples
        --------
        >>> ll.Policy.load("credit.policy").save("live.policy")
        >>> ll.Policy.update("live.policy", lambda old: old.revise(prior_from="loans.csv")).last_change.changed_keys
        ('prior',)
        """
        with archive.locked(path):
            (changed := change(Policy.load(path))).save(path)
        return changed

    @cached_property
    def version(self) -> str:
        """A hash that changes with anything that changes a decision: the model, the problem or a price.

        Examples
        --------
        >>> policy = ll.Policy.load("credit.policy")
        >>> len(policy.version), policy.version == policy.revise(prior_from="loans.csv").version
        (16, False)
        """
        return version(self)

    def _repr_html_(self) -> str | None:
        return displayed(self)

    @cached_property
    def _case_parser(self) -> CaseParser:
        return CaseParser(self)


@dataclass(frozen=True, eq=False)
class NumberPolicy(FittedNumberPolicy, Policy):  # type: ignore[misc]
    """A `Policy` whose state is a number."""


def _public(policy: FittedPolicy, **others: Any) -> Policy:
    """Return a policy with the public methods."""
    return (NumberPolicy if isinstance(policy, FittedNumberPolicy) else Policy)._of(policy, **others)


def _checked(value: Argument | None, name: str, expected: type[Argument]) -> Argument | None:
    """Return an optional argument, and refuse one of another class, such as a path or a dict in its place."""
    if value is not None and not isinstance(value, expected):
        raise InputError("bad_value", "{name} is {value!r}. Give an ll.{expected}.").format(
            name=name, value=value, expected=expected.__name__
        )
    return value


def _is_spark(data: object) -> bool:
    """Return whether the data is a Spark frame. Whoever holds one has imported Spark already."""
    return isinstance(data, getattr(sys.modules.get("pyspark.sql"), "DataFrame", ()))


def _rows(data: object, reading: Reading | None) -> tuple[object, Reading]:
    """Return the data and its reading as the inner packages take them, with a Spark frame turned into a `Stream`."""
    reading = _checked(reading, "reading", Reading) or Reading()
    if not _is_spark(data):
        return data, reading
    from leastloss.backends import spark

    return spark.stream(data, reading), reading


def _changed(policy: FittedPolicy, change: Revision | Update) -> Policy:
    if isinstance(change, Update) and change.refit_due:
        warnings.warn(change.notes[-1], stacklevel=3)
    return _public(policy, last_change=change)
