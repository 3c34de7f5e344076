"""The schema of `policy.json` in format 2: the records that differ from those of format 1."""

from typing import Any, Literal

from leastloss.storage import format1
from leastloss.storage.format1 import Exact, Floats1, Floats2, Floats3, Ints1, Ints2, Kind, Record, Role, Section

FORMAT = 2
Ints3 = format1.Array[format1.IntMember, tuple[format1.Size, format1.Size, format1.Size]]
ModelKey = Literal["interactions", "codes", "unknown_if_blank"]
NewKey = Literal["realised", "rules", "require", "risk_tolerance", "choose", "reasons", ModelKey]


class Column(format1.Column):
    adverse_state: int | None
    codes: tuple[float, ...]
    code_shares: tuple[float, ...]
    unknown_if_blank: bool
    interacts: bool


class Note(Record):
    """A sentence as its template and arguments, so that it can be shown in any language."""

    template: str
    arguments: "dict[str, Note | str | bool | int | float | list[str]]"


Notes = tuple[str | Note, ...]


class Gap(Record):
    start: str
    end: str


class Clock(Record):
    name: str
    kind: Literal["number", "date"]
    is_stated: bool


class Notation(Record):
    unit: str
    is_scaled: bool
    percent_factor: float
    takes_truths: bool


class RowKey(Record):
    columns: dict[str, Kind]
    hashes: Ints1


class SeenRows(Record):
    keys: tuple[RowKey, ...]
    is_whole: bool


class Conjunctions(Record, tag_field="sort", tag="conjunctions"):
    columns: tuple[int, ...]
    bounds: Floats2


class CategoryPairs(Record, tag_field="sort", tag="category pairs"):
    columns: tuple[int, ...]
    keys: Ints1


class Axis(format1.Axis):
    codes: tuple[float, ...]


class Unknowns(format1.Unknowns):
    orientations: tuple[int, ...] | None


class Shape(format1.Shape):
    axes: tuple[Axis, ...]
    crosses: tuple[Conjunctions | CategoryPairs, ...]


class Curves(Record):
    owners: Ints1
    starts: Ints1
    entries: Ints1
    values: Floats1


class Uncertainty(Record):
    tables: Floats2
    constant: Floats1
    curves: Curves
    means: Floats1
    rotation: Floats2
    rotated: Floats2


class Scorecard(format1.Scorecard, tag="tables"):
    shape: Shape
    uncertainty: Uncertainty | None
    shares: Floats1 | None
    kept: tuple[int, ...] | None
    unknowns: Unknowns
    stand_ins: dict[int, float]


class TokenWeights(format1.TokenWeights, tag="token weights"):
    weight_variances: tuple[Floats1, ...] | None


class CalibrationUncertainty(Record):
    slopes: Floats2
    asinh_slopes: Floats2
    shifts: Floats2
    shift_variances: Floats1


class Calibration(format1.Calibration):
    uncertainty: CalibrationUncertainty | None


class Stage(format1.Stage):
    calibration: Calibration


class Bins(Record):
    lows: tuple[float, ...]
    highs: tuple[float, ...]
    main: int | None


class Levels(format1.Levels):
    bins: dict[int, Bins]
    open_columns: tuple[int, ...]
    code_values: dict[int, tuple[float, ...]]


class Naive(format1.Naive, tag="naive"):
    levels: Levels


class Mixture(format1.Mixture, tag="mixture"):
    levels: Levels


class ScoreCurves(Record):
    knots: tuple[Floats1, ...]
    values: tuple[Floats1, ...]
    covariance: Floats2 | None


class Scores(format1.Scores):
    curves: ScoreCurves | None


class Inputs(Record):
    numbers: tuple[int, ...]
    knots: tuple[Floats1, ...]
    values: tuple[Floats1, ...]
    levels: Ints2
    shares: Floats1


class Networks(Record, tag_field="sort", tag="networks"):
    inputs: Inputs
    first: Floats3
    second: Floats3
    last: Floats3


class TokenCounts(format1.TokenCounts, tag="token counts"):
    unseen_limit: float | None = None


Part = Scorecard | Naive | Mixture | Scores | format1.Trees | Networks | TokenCounts | TokenWeights


class Model(format1.Model):
    parts: tuple[Part, ...]  # type: ignore[assignment]
    stages: tuple[Stage, ...]
    corrects_verification: bool


class TextScore(Record):
    counts: format1.TokenTable
    weights: Floats1


class Drift(Record):
    excess: float
    column: int | None
    latest: float
    horizon: float


class Predictors(Record):
    sources: tuple[int, ...]
    parts: tuple[str, ...]
    texts: tuple[TextScore, ...]
    drift: Drift
    codes: dict[int, tuple[float, ...]]


class Binner(Record):
    edges: tuple[Floats1, ...]
    category_bins: tuple[Ints1, ...]


class ObliviousTrees(Record):
    conditions: Ints3
    values: Floats2
    shares: Floats2


class Score(Record):
    intercept: float
    trees: ObliviousTrees
    forest: format1.Trees | None
    forest_share: float
    slope: float


class Support(Record):
    heaps: Floats1
    low: float
    high: float
    step: float
    listed: Floats1


class PowerTransform(Record):
    power: float
    origin: float
    unit: float
    shift: float
    scale: float


class ResidualShapes(Record):
    knots: Floats1
    log_scales: Floats1
    quantiles: Floats2


class ScoreLimits(Record):
    greatest_centre: float
    least_spread: float
    greatest_spread: float
    least_forecast: float


class Copula(Record):
    scores: Floats2
    quantiles: Floats2
    correlations: Floats2


class QuantityModel(Record):
    """The model of a state that is a number. Its name and its columns are the policy's."""

    predictors: Predictors
    layout: Shape
    curves: Floats2
    is_learned: Ints1
    binner: Binner
    scores: tuple[Score, ...]
    support: Support
    transform: PowerTransform
    residuals: ResidualShapes
    limits: ScoreLimits
    copula: Copula
    marginal: Floats1


class Extremes(Record):
    values: Floats1
    weights: Exact
    middle: tuple[float, float] | None


class Histogram(Record):
    values: Floats1
    weights: Floats1
    bits: int


class Tally(format1.Tally):
    extremes: Extremes | None
    histogram: Histogram | None
    codes: tuple[float, ...]
    code_weights: Floats2 | None
    unknown_if_blank: bool


class Statistics(format1.Statistics):
    tallies: tuple[Tally, ...]


class Memory(format1.Memory):
    statistics: Statistics


class Review(format1.Review):
    tie_share: float


class Rule(format1.Rule):
    review: Review | None
    rules: dict[str, dict[str, str | list[str]]]
    risk_tolerance: float | None


class RequirementFigures(Record):
    requirement: dict[str, str | int | float]
    price: float
    achieved: float | None
    interval: tuple[float, float] | None
    cost: float | None


class Coverage(Record):
    level: float
    observed: float
    interval: tuple[float, float]


class ChoiceFigures(Record):
    name: str
    written: dict[str, float | str | dict[str, float | str]]
    mean: float
    q10: float
    q50: float
    q90: float


class Grade(Record):
    grade: int
    low: float
    high: float
    rows: float
    share: float
    promised: float
    observed: float
    interval: tuple[float, float]
    captured: float | None


Measure = Literal["auc", "gini", "ks", "brier", "sensitivity", "specificity", "ppv", "npv", "net_benefit"]


class Evaluation(format1.Evaluation):
    constant_action: str | float  # type: ignore[assignment]
    rule: Rule
    forward_loss: float | None
    folds_loss: float | None
    dated_by: str | None
    drifts: bool
    trained_on: int
    method_notes: Notes
    withheld: Notes
    reading: Notes  # type: ignore[assignment]
    sampling: str | Note | None  # type: ignore[assignment]
    notes: Notes  # type: ignore[assignment]
    requirements: dict[str, RequirementFigures]
    constant_shares: dict[str, float] | None
    baseline_meets: bool
    rule_shares: dict[str, float]
    coverage: tuple[Coverage, ...]
    choice: ChoiceFigures | None
    positive_state: str | None
    positive_action: str | None
    measures: dict[Measure, float | None]
    measure_intervals: dict[Measure, tuple[float, float]]
    grades: tuple[Grade, ...]


class PlanNode(Record):
    when: str | Note | None
    share: float
    test: str | None
    action: str | None
    is_repeat: bool
    branches: tuple["PlanNode", ...]


class Pathway(Record):
    loss: float
    tree: PlanNode
    is_best: bool
    first_steps: tuple[()]
    is_pathway: bool
    held_out_loss: float
    policy_held_out_loss: float
    notes: Notes


class BandTotals(Record):
    counts: Floats2
    log_odds: Floats1


class Dependence(Record):
    group: str | None
    of_state: float
    of_columns: dict[str, float]


class Index(format1.Index):
    problem: dict[Literal[Role, Section, "baseline", "ignore", "model", "calibrate", NewKey], Any]  # type: ignore[assignment]
    model: Model | None
    notes: Notes  # type: ignore[assignment]
    evaluation: Evaluation | None
    memory: Memory | None
    tie_share: float
    gaps: tuple[Gap, ...]
    clock: Clock | None
    weights_are_counts: bool
    keeps_route: bool
    seen_rows: SeenRows | None
    notations: dict[str, Notation]
    columns: tuple[Column, ...]
    formula_columns: tuple[Column, ...]
    number_model: QuantityModel | None
    requirements: dict[str, RequirementFigures]
    pathway: Pathway | None
    bands: BandTotals | None
    dependence: Dependence | None
