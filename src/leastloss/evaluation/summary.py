"""What a policy loses on rows that it has not seen, held out or given later, and what it saves over simpler rules."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from leastloss.datasets.sampling import Dataset
from leastloss.evaluation.by_segment.figures import SegmentFigures
from leastloss.evaluation.champion.swaps import ChampionFigures
from leastloss.evaluation.coverage import Coverage
from leastloss.evaluation.curves import Charts, charts
from leastloss.evaluation.forward import Measurement
from leastloss.evaluation.leakage import Giveaway, giveaways
from leastloss.evaluation.measures.grades import Grade
from leastloss.evaluation.requirements import RequiredRows, required_baselines
from leastloss.evaluation.row_losses import Method, RowLosses
from leastloss.evaluation.totals import Figures, Overall, Totals, baseline_actions, baseline_losses, figures, mean_loss
from leastloss.explain.thresholds import DecisionRule, decision_rule
from leastloss.models.training_set import TrainingSet
from leastloss.policy.core import PolicyCore, RequirementFigures
from leastloss.tables import CountAndFirst
from leastloss.utils import Floats, Message, Summary, joined

_UNTESTED_DRIFT = Message(
    "The rows drift with time, but the latest ones cannot be tested on their own, as they or the earlier ones lack a "
    "state. Give rows of every state from the whole period."
)


@dataclass(frozen=True)
class ChoiceFigures:
    """The number that a policy chooses, with its mean and three quantiles over the evaluation's cases."""

    name: str
    written: dict[str, Any]
    """Its section of the problem."""
    mean: float
    q10: float
    q50: float
    q90: float


@dataclass(frozen=True)
class Evaluation(Figures, Summary):
    """A policy's loss on rows that it has not seen, and its saving over simpler rules. It prints as a report.

    Get one from `Policy.evaluation` or `Policy.evaluate`. Losses are means per row, and shares are of all cases, both
    at the stated prior if there is one. A gain counts as a negative loss. Numbers of rows count each by its weight.

    Attributes
    ----------
    loss : float
        The policy's mean loss, with the costs of review and tests.
    interval : tuple of float
        The 95% interval of `loss`.
    forward_loss : float or None
        The loss on the latest fifth of the rows, of a model fitted on the rest, if the rows have a date or drift
        along their order. If it is clearly worse than `folds_loss`, it is `loss` and all the figures are of those rows.
    dated_by : str or None
        The column by which the latest rows were found; None if it was by their order, or they were not.
    drifts : bool
        Whether the rows change with time. If so and the folds lead, each interval takes in the forward test's too.
    folds_loss : float or None
        The loss on rows that were held out at random, if any were.
    promised : float
        The mean loss that the model expected. If it is below the interval, the posteriors are too hopeful.
    baselines : dict of str to float
        The mean loss of each simpler rule: "constant" always takes `constant_action`, and "likeliest" acts as if the
        likeliest state were certain. Where they apply there are also "baseline" (the problem's own), "no_review",
        "order_nothing" and "order_everything". All but the problem's own keep to its rules and requirements.
        Where the state is a number, "mean" acts as if the mean were certain, in place of "likeliest".
    savings : dict of str to Saving
        How much less the policy loses than each of those rules. Each has a `mean`, its 95% `interval`, whether the
        two act alike (`same_actions`), and whether it is `proven`: its interval is above 0, and none is `withheld`.
    withheld : tuple of str
        The reasons, if there are any, why these rows prove no saving whatever its interval.
    constant_action : str or float
        The one action or number that would have lost least if every row had got it.
    constant_shares : dict of str to float, or None
        The share of cases that the baseline "constant" gives each action, by lot if the requirements call for more
        than one. None if no such shares meet them, so that it breaks one.
    baseline_meets : bool
        False if the problem's own baseline breaks a requirement. It is then no rival to one that meets them.
    requirements : dict of str to RequirementFigures
        Each requirement's `price`, the share or total `achieved`, a share's 95% `interval`, and its `cost` per case.
    rule_shares : dict of str to float
        The share of cases to which each of the problem's rules applied.
    coverage : tuple of Coverage
        If the state is a number: for each band's `level`, the share of cases `observed` in it, and its 95% `interval`.
    choice : ChoiceFigures or None
        If the action is a number: its `name`, its section as `written`, and its `mean`, `q10`, `q50` and `q90`.
    measures : dict of str to float or None
        With two states: "auc", "gini", "ks" and "brier". With just two actions too: "sensitivity", "specificity",
        "ppv", "npv" and "net_benefit". One that the rows cannot show is None.
    measure_intervals : dict of str to tuple of float
        The 95% interval of each measure that has a value.
    positive_state, positive_action : str or None
        The rarer of two states, and the one of two actions that is taken to meet it.
    grades : tuple of Grade
        The cases in fixed bands of the positive state's chance, from `low` to `high`. Each has its `rows`, its `share`
        of cases, the rate `promised`, the rate `observed` with its `interval`, and the share of positives `captured`.
    by : str or None
        The column by which the rows were parted into `segments`. A policy file keeps neither.
    segments : dict of str to SegmentFigures
        Each segment's `rows`, `share`, `loss`, `interval`, `promised`, `action_shares`, `action_ratios`,
        `calibration`, `error_rates` and `measures`.
    against : ChampionFigures or None
        The comparison with another policy: its `loss` by this one's losses, the paired `saving`, and the `swaps`.
    best_simple_rule : str
        "constant" or "baseline", whichever loses less.
    rule : DecisionRule
        The losses, and the beliefs under which each action is best.
    method : str
        How the rows were held out: at random ("folds"), by group ("groups"), as the latest ("latest"), or by being
        given to `Policy.evaluate` ("given").
    method_notes : tuple of str
        Sentences on which rows count as one case, and on any amounts from `[realised]`.
    rows : float
        How many rows the figures rest on.
    trained_on : int
        How many more were given, and are left out because `fit` was given them too.
    undecided : float
        How many more had no action, and are left out.
    counts : dict
        The number of rows, as `counts[action][state]`. It is empty if either is a number.
    action_shares : dict of str to float
        The share of cases that get each action.
    test_shares : dict of str to float
        The share of cases for which each test is ordered.
    test_cost : float
        The mean cost of those tests, which is part of `loss`.
    data_rates : dict of str to float
        The rate of each state in the rows; if the latest were held out, in those alone.
    stated_rates : dict of str to float, or None
        The prior to which the rows were reweighted, if any.
    giveaways : tuple of str
        The columns that alone give most of a state away. Nothing is proven until each is ignored or confirmed.
    reading : tuple of str
        What was assumed in reading the files, such as an encoding.
    sampling : str or None
        What rests on a sample, if the rows were too many to hold.
    notes : tuple of str
        What else to know of the rows and columns, such as which were left out.
    charts : Charts
        The numbers behind the HTML report's charts: `reliability`, the loss curves `cost_ratio`, `prior` and
        `review`, and the break-even value of each stated input (`overturning`).

    Examples
    --------
    >>> evaluation = ll.Policy.load("credit.policy").evaluation
    >>> evaluation.method, evaluation.rows
    ('folds', 1000.0)
    >>> evaluation.constant_action, round(evaluation.baselines["constant"], 2)
    ('decline', 0.7)
    >>> round(evaluation.loss, 1), evaluation.savings["constant"].proven
    (0.5, True)
    """

    constant_action: str | float
    rule: DecisionRule
    method: Method
    rows: float
    undecided: float
    counts: dict[str, dict[str, float]]
    action_shares: dict[str, float]
    test_shares: dict[str, float]
    test_cost: float
    data_rates: dict[str, float]
    stated_rates: dict[str, float] | None
    giveaways: tuple[str, ...]
    reading: tuple[str, ...]
    sampling: str | None
    notes: tuple[str, ...]
    charts: Charts = field(repr=False)
    forward_loss: float | None = None
    folds_loss: float | None = None
    dated_by: str | None = None
    drifts: bool = False
    trained_on: int = 0
    method_notes: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    requirements: dict[str, RequirementFigures] = field(default_factory=dict)
    constant_shares: dict[str, float] | None = field(default_factory=dict)
    baseline_meets: bool = True
    rule_shares: dict[str, float] = field(default_factory=dict)
    coverage: tuple[Coverage, ...] = ()
    choice: ChoiceFigures | None = None
    positive_state: str | None = None
    positive_action: str | None = None
    measures: dict[str, float | None] = field(default_factory=dict)
    measure_intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    grades: tuple[Grade, ...] = field(default=(), repr=False)
    by: str | None = None
    segments: dict[str, SegmentFigures] = field(default_factory=dict, repr=False)
    against: ChampionFigures | None = field(default=None, repr=False)

    @property
    def best_simple_rule(self) -> str:
        """The key of whichever loses less of `constant` and `baseline`, the two rules that need no model."""
        if not self.baseline_meets and self.constant_shares is not None:
            return "constant"
        return "baseline" if self.baselines.get("baseline", np.inf) < self.baselines["constant"] else "constant"


def summarise_losses(
    policy: PolicyCore,
    dataset: Dataset,
    training: TrainingSet,
    measured: Measurement,
    method_notes: Sequence[str | None],
    whole: Overall | None = None,
) -> Evaluation:
    """Return the evaluation of these held-out rows, which come from `training`, the dataset's sample.

    With `whole`, the figures are of all the rows, and only the charts and the check for giveaways rest on the sample.
    """
    held_out = measured.leading
    rules = named_rules(policy, dataset, held_out, whole)
    rule = decision_rule(policy, replace(held_out.at_batch_prices, review=policy.review))
    drawn = charts(policy, held_out, baseline_actions(policy, dataset.sample.table, held_out.rows))
    return summarise(policy, dataset, training, measured, method_notes, rules, rule, drawn, whole)


class SimplerRules(NamedTuple):
    """The rules with which a policy is compared, and what its requirements come to. `Evaluation` explains the rest."""

    losses_on: Callable[[RowLosses], dict[str, Floats]]
    """A function from held-out rows to what each would lose by each rule: (n_states, n_rows)."""
    constant_action: str | float
    constant_shares: dict[str, float] | None
    requirements: dict[str, RequirementFigures]
    baseline_meets: bool = True


def named_rules(
    policy: PolicyCore, dataset: Dataset, held_out: RowLosses, whole: Overall | None = None
) -> SimplerRules:
    """Return the simpler rules where the actions are named. The constant is the best one on these rows."""
    actions, is_required = policy.actions, bool(policy.problem.requirements)
    constant = int((whole[0].constants @ whole[1]).argmin()) if whole else held_out.best_constant()
    required = RequiredRows.of(policy, held_out, dataset)
    lottery = required.constant_shares() if is_required else np.eye(len(actions))[constant]
    constant = constant if lottery is None else int(lottery.argmax())

    def losses_on(rows: RowLosses) -> dict[str, Floats]:
        found = baseline_losses(rows, constant, baseline_actions(policy, dataset.sample.table, rows.rows))
        return required_baselines(required, rows, lottery, found) if is_required else found

    shares = None if lottery is None else {a: x for a, x in zip(actions, lottery.tolist(), strict=False) if x}
    if not is_required:
        return SimplerRules(losses_on, actions[constant], shares, {})
    baseline = baseline_actions(policy, dataset.sample.table, required.held_out.rows)
    meets = baseline is None or required.are_met_by(baseline)
    return SimplerRules(losses_on, actions[constant], shares, required.figures(held_out), meets)


def summarise(
    policy: PolicyCore,
    dataset: Dataset,
    training: TrainingSet,
    measured: Measurement,
    method_notes: Sequence[str | None],
    rules: SimplerRules,
    rule: DecisionRule,
    drawn: Charts,
    whole: Overall | None = None,
    leaks: Sequence[Giveaway] | None = None,
) -> Evaluation:
    """Return what `summarise_losses` does, given the parts that depend on the kind of state and of action.

    `leaks` are the policy's giveaways, if those have been found already.
    """
    states, actions, table, held_out = policy.states, policy.actions, dataset.sample.table, measured.leading
    baselines = rules.losses_on(held_out)
    totals, shares = whole or (Totals.of(held_out, baselines), held_out.sample.case_shares)
    found, forward = figures(held_out, baselines, (totals, shares)), measured.forward
    if forward and measured.drifts and forward is not held_out:
        found = found.widened(figures(forward, rules.losses_on(forward)))
    leaks = giveaways(policy, table, training, dataset.expansion) if leaks is None else leaks
    untested = [_UNTESTED_DRIFT] * (measured.drifts and not forward)
    withheld = (*(leak.advice for leak in leaks), *dataset.doubts, *untested, *_doubts(held_out))
    counts = (totals.loss.weights + totals.undecided) * dataset.expansion if held_out is forward else dataset.counts

    def loss_of(losses: RowLosses | None) -> float | None:
        return None if losses is None else found.loss if losses is held_out else mean_loss(losses)

    return Evaluation(
        **vars(found.unproven() if withheld else found),
        constant_action=rules.constant_action,
        rule=rule,
        method=held_out.method,
        rows=float(totals.counts.sum()),
        undecided=float(totals.undecided.sum()),
        counts={action: _named(states, line) for action, line in zip(actions, totals.counts, strict=False) if states},
        action_shares=_named(actions, (totals.counts @ shares).round(14)),
        test_shares=_named(policy.problem.tests, totals.ordered @ shares),
        test_cost=float(totals.spent @ shares),
        data_rates=_named(states, counts / counts.sum()),
        stated_rates=dict(policy.prior) if held_out.sample.stratified else None,
        giveaways=tuple(leak.name for leak in leaks),
        reading=dataset.reading_notes,
        sampling=None,
        notes=(*dataset.notes, *_undecided_notes(totals.rejected, _named(states, totals.loss.weights * shares))),
        charts=drawn,
        forward_loss=loss_of(forward),
        folds_loss=loss_of(measured.folds),
        dated_by=measured.dated_by,
        drifts=measured.drifts,
        method_notes=tuple(filter(None, method_notes)),
        withheld=withheld,
        requirements=rules.requirements,
        constant_shares=rules.constant_shares,
        rule_shares=_named(policy.problem.rules, (totals.ruled @ shares).round(12)),
        baseline_meets=rules.baseline_meets,
    )


def _doubts(held_out: RowLosses) -> Iterator[str]:
    """Yield the reasons why no saving is proven, if any batch misses a total or the plan repeated any test."""
    if held_out.unmet_share:
        yield Message(
            "{share:.0%} of the rows are in batches that cannot meet the totals, which decide would "
            "refuse. The figures are of the nearest that could be met. Loosen a total, or give the right batch size.",
            share=float(held_out.unmet_share),
        )
    if share := held_out.sample.mean(held_out.simulated.is_supposed[0] * 1.0):
        yield Message(
            "The plan repeats a test in {share:.1%} of cases, and a row holds only one result. The repeats were drawn "
            "from the stated likelihoods, so they prove nothing. To rule them out, give the test once = true.",
            share=float(share),
        )


def _named(names: Iterable[str], values: Floats) -> dict[str, float]:
    """Return the values by name. Those that only stand in for a number have no name, and are left out."""
    return dict(zip(names, values.tolist(), strict=False))


def _undecided_notes(rejected: CountAndFirst, rates: dict[str, float]) -> Iterator[str]:
    """Yield a note if some rows have no action. `rates` are those of the states among the other rows."""
    if rejected.count:
        shown = islice(rates.items(), 8)
        remaining = joined((Message("{rate:.1%} {state}", rate=rate, state=state) for state, rate in shown), ", ")
        left_out = Message(
            "The figures leave out rows that can have no action: {count:# row} in all, "
            "the first at {place} ({reason}).",
            count=rejected.count,
            place=rejected.place,
            reason=rejected.reason,
        )
        yield joined([left_out, Message("The cases that remain are {rates}.", rates=remaining) if rates else None])
