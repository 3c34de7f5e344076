"""The conversion between live objects and the records of the policy file's schema."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from string import Formatter
from typing import Any

import numpy as np

from leastloss.datasets.seen_rows import RowKey, SeenRows
from leastloss.evaluation.coverage import Coverage
from leastloss.evaluation.curves import Charts, LossCurve, ReliabilityBin
from leastloss.evaluation.measures.grades import Grade
from leastloss.evaluation.sensitivity import BreakEven, Sensitivity
from leastloss.evaluation.summary import ChoiceFigures, Evaluation
from leastloss.evaluation.totals import Saving
from leastloss.explain.thresholds import ActionInterval, DecisionRule
from leastloss.models.boosting import Trees
from leastloss.models.calibration import Calibration, CalibrationUncertainty
from leastloss.models.ensemble import Stage
from leastloss.models.mixture.model import Components, Mixture
from leastloss.models.naive.model import NaiveBayes
from leastloss.models.network.inputs import Inputs
from leastloss.models.network.model import Networks
from leastloss.models.preprocessing import CategoryCoder, Standardiser
from leastloss.models.quantity.copula import Copula
from leastloss.models.quantity.model import Score, ScoreLimits
from leastloss.models.quantity.predictors import Drift, Predictors, TextScore
from leastloss.models.quantity.residuals import ResidualShapes
from leastloss.models.quantity.support import Support
from leastloss.models.quantity.transform import PowerTransform
from leastloss.models.quantity.trees import Binner, ObliviousTrees
from leastloss.models.score_curves import ScoreCurves
from leastloss.models.scorecard.crosses import CategoryPairs, Conjunctions
from leastloss.models.scorecard.layout import Axis, Curves, TableLayout
from leastloss.models.scorecard.marginalise import Marginaliser
from leastloss.models.scorecard.model import Scorecard
from leastloss.models.scorecard.uncertainty import Uncertainty
from leastloss.models.scores import Scores
from leastloss.models.statistics.bins import ValueBins
from leastloss.models.statistics.exact import Exact
from leastloss.models.statistics.extremes import Extremes
from leastloss.models.statistics.quantiles import Histogram
from leastloss.models.statistics.sufficient import ColumnStatistics, Statistics
from leastloss.models.text.multinomial import TokenCounts
from leastloss.models.text.table import TokenTable, TokenWeights
from leastloss.monitoring.dependence import Dependence
from leastloss.policy.core import RequirementFigures
from leastloss.storage import format1, format2
from leastloss.tables import Clock, Column, Gap, Notation
from leastloss.theory.plans.tree import Plan, PlanNode
from leastloss.theory.review import Review
from leastloss.training.bands import BandTotals
from leastloss.training.memory import Memory
from leastloss.utils import Message

_MOST_FIELDS, _LONGEST_NOTE = 10_000, 10**7

LIVE_CLASSES: dict[type[format1.Record], type] = {
    format1.Column: Column,
    format1.Units: Standardiser,
    format1.Levels: CategoryCoder,
    format1.Axis: Axis,
    format1.Shape: TableLayout,
    format1.Unknowns: Marginaliser,
    format1.Components: Components,
    format1.TokenTable: TokenTable,
    format1.Scorecard: Scorecard,
    format1.Naive: NaiveBayes,
    format1.Mixture: Mixture,
    format1.Scores: Scores,
    format1.Trees: Trees,
    format1.TokenCounts: TokenCounts,
    format1.TokenWeights: TokenWeights,
    format1.Calibration: Calibration,
    format1.Stage: Stage,
    format1.Exact: Exact,
    format1.Tally: ColumnStatistics,
    format1.Statistics: Statistics,
    format1.Memory: Memory,
    format1.Saving: Saving,
    format1.Review: Review,
    format1.Span: ActionInterval,
    format1.Rule: DecisionRule,
    format1.Band: ReliabilityBin,
    format1.Curve: LossCurve,
    format1.Input: BreakEven,
    format1.Overturning: Sensitivity,
    format1.Charts: Charts,
    format1.Evaluation: Evaluation,
    format2.Column: Column,
    format2.Axis: Axis,
    format2.Unknowns: Marginaliser,
    format2.Gap: Gap,
    format2.Clock: Clock,
    format2.Notation: Notation,
    format2.RowKey: RowKey,
    format2.SeenRows: SeenRows,
    format2.Conjunctions: Conjunctions,
    format2.CategoryPairs: CategoryPairs,
    format2.Shape: TableLayout,
    format2.Curves: Curves,
    format2.Uncertainty: Uncertainty,
    format2.Scorecard: Scorecard,
    format2.TokenCounts: TokenCounts,
    format2.TokenWeights: TokenWeights,
    format2.CalibrationUncertainty: CalibrationUncertainty,
    format2.Calibration: Calibration,
    format2.Stage: Stage,
    format2.Bins: ValueBins,
    format2.Levels: CategoryCoder,
    format2.Naive: NaiveBayes,
    format2.Mixture: Mixture,
    format2.Extremes: Extremes,
    format2.Histogram: Histogram,
    format2.Tally: ColumnStatistics,
    format2.Statistics: Statistics,
    format2.Memory: Memory,
    format2.ScoreCurves: ScoreCurves,
    format2.Scores: Scores,
    format2.Inputs: Inputs,
    format2.Networks: Networks,
    format2.TextScore: TextScore,
    format2.Drift: Drift,
    format2.Predictors: Predictors,
    format2.Binner: Binner,
    format2.ObliviousTrees: ObliviousTrees,
    format2.Score: Score,
    format2.Support: Support,
    format2.PowerTransform: PowerTransform,
    format2.ResidualShapes: ResidualShapes,
    format2.ScoreLimits: ScoreLimits,
    format2.Copula: Copula,
    format2.Coverage: Coverage,
    format2.Grade: Grade,
    format2.ChoiceFigures: ChoiceFigures,
    format2.Review: Review,
    format2.RequirementFigures: RequirementFigures,
    format2.Rule: DecisionRule,
    format2.Evaluation: Evaluation,
    format2.PlanNode: PlanNode,
    format2.Pathway: Plan,
    format2.BandTotals: BandTotals,
    format2.Dependence: Dependence,
}
"""The class that each record is converted to. A class is saved as its last record, and its defaults fill older ones."""

RENAMED: dict[type[format1.Record], dict[str, str]] = {
    format1.Column: {"favours": "favoured_state"},
    format1.Calibration: {"bends": "asinh_slopes"},
    format1.Memory: {"fitted": "fitted_weight", "changed": "changed_weight", "fits": "fit_digests"},
    format1.Scorecard: {"shape": "layout", "unknowns": "marginaliser"},
    format1.Unknowns: {"signs": "regressors"},
    format1.Naive: {"units": "scaler", "students": "t_params", "counted": "count_columns", "levels": "coder"},
    format1.Mixture: {"units": "scaler", "levels": "coder"},
    format1.Statistics: {"tallies": "by_column"},
    format1.TokenTable: {"firsts": "offsets"},
}
"""The live attribute for each key of a record, where their names differ. A record inherits those of its base."""

_RECORDS = {live: record for record, live in LIVE_CLASSES.items()}


class DamageError(Exception):
    """The error for a policy file whose contents are not what any release writes."""


def attributes(record: type[format1.Record]) -> dict[str, str]:
    """Return the name of the live attribute for each of a record's keys."""
    renamed = {key: name for base in record.__mro__ for key, name in RENAMED.get(base, {}).items()}
    return {key: renamed.get(key, key) for key in record.__struct_fields__}


@dataclass
class Writer:
    """A converter of live objects to records, which collects the arrays that the records refer to."""

    members: dict[int, tuple[str, Any]] = field(default_factory=dict)
    """Each array with its name in the archive, by identity, so that a shared array is saved once."""

    def record(self, live: Any) -> Any:
        """Return the record of a live object, or a container with records in place of its live objects."""
        if record := _RECORDS.get(type(live)):
            return record(*(self.record(getattr(live, name)) for name in attributes(record).values()))
        if isinstance(live, Message):
            is_finite = all(math.isfinite(each) for each in live.arguments.values() if isinstance(each, float))
            return format2.Note(live.template, self.record(live.arguments)) if is_finite else str(live)
        if not isinstance(live, np.ndarray):
            return _map_items(self.record, live)
        if live.dtype == object:
            return format1.BigIntegers(tuple(map(hex, live.flat)), (len(live), live.shape[1]))
        name, _ = self.members.setdefault(id(live), (f"{len(self.members)}.{live.dtype.kind}8", live))
        return format1.Array(name, live.shape)


@dataclass
class Reader:
    """A converter of records to live objects, which takes their arrays from the archive's members."""

    members: dict[str, bytes]
    _arrays: dict[str, Any] = field(default_factory=dict)

    def live(self, record: Any) -> Any:
        """Return the live object of a record, or a container with live objects in place of its records."""
        if live := LIVE_CLASSES.get(type(record)):
            return live(**{name: self.live(getattr(record, key)) for key, name in attributes(type(record)).items()})
        if isinstance(record, format2.Note):
            return self._message(record)
        if isinstance(record, format1.BigIntegers):
            return _shaped(np.array([int(digits, 16) for digits in record.hex], object), record.shape)
        return self._array(record) if isinstance(record, format1.Array) else _map_items(self.live, record)

    def _message(self, note: format2.Note) -> Message:
        """Return a note's message. A file is not trusted with a field that is repeated or padded to any size."""
        try:
            fields = [(name, spec) for _, name, spec, _ in Formatter().parse(note.template if note.arguments else "")]
            if len(fields) > _MOST_FIELDS or any(re.search(r"\d{3}", spec or "") for _, spec in fields):
                raise DamageError
            uses = Counter(name for name, _ in fields)
            arguments = self.live(note.arguments)
            if sum(uses[name] * len(str(value)) for name, value in arguments.items()) > _LONGEST_NOTE:
                raise DamageError
            return Message(note.template, **arguments)
        except (LookupError, ValueError, TypeError, OverflowError):
            raise DamageError from None

    def _array(self, record: format1.Array[str, tuple[int, ...]]) -> Any:
        """Return a member's array. It is made once, so that an array that was shared is still shared."""
        name, dtype = record.member, record.member[-2:]
        if name in self.members and not len(self.members[name]) % 8:
            values = np.frombuffer(self.members.pop(name), f"<{dtype}").astype(dtype)
            self._arrays[name] = _shaped(values, record.shape)
        array = self._arrays.get(name)
        if array is None or array.shape != record.shape or not np.isfinite(array).all():
            raise DamageError
        return array


def _shaped(values: Any, shape: tuple[int, ...]) -> Any:
    """Return flat values in the declared shape, or refuse a shape that does not fit them or is absurdly large."""
    if len(values) != math.prod(shape) or math.prod(filter(None, shape)) > 2**40:
        raise DamageError
    return values.reshape(shape)


def _map_items(convert: Callable[[Any], Any], value: Any) -> Any:
    """Return a tuple, list or dict with each item converted, and anything else as it is."""
    if isinstance(value, dict):
        return {key: convert(item) for key, item in value.items()}
    is_nested = isinstance(value, tuple | list) and value and not isinstance(value[0], float | int)
    return type(value)(map(convert, value)) if is_nested else value
