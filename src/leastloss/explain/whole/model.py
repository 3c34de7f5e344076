"""A learned model's parts and calibration, and what of it cannot be listed."""

from dataclasses import dataclass

from leastloss.explain.whole.densities import ColumnLevels, Density, naive_densities, normal_densities
from leastloss.explain.whole.tables import Averaging, ScoreTable, averaging, empty_gives_prior, score_tables
from leastloss.models.base import Part
from leastloss.models.boosting import Trees
from leastloss.models.ensemble import CalibratedEnsemble, Need
from leastloss.models.mixture.model import Mixture
from leastloss.models.naive.model import NaiveBayes
from leastloss.models.network.model import Networks
from leastloss.models.scorecard.model import Scorecard
from leastloss.models.scores import Scores
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.utils import Message

_UNLISTED = {
    "trees": Message("Its boosted trees decide too, and are not listed."),
    "networks": Message("Its neural networks decide too, and are not listed."),
    "text": Message("The evidence of the words in its texts decides too, and is not listed."),
    "classifier": Message("The chances come from an outside classifier, whose workings are not known here."),
}
_VERIFICATION = Message("Its correction for who was tested in training is simulated, and is not listed.")


@dataclass(frozen=True)
class GivenScores:
    """How another system's scores become evidence."""

    states: dict[str, str]
    """The state that each column scores."""
    are_probabilities: bool
    origins: dict[str, float]
    unit: float
    """A raw score stands for log odds of (score - its column's origin) / unit."""
    knots: list[list[float]] | None
    values: list[list[float]] | None
    """Each state's curve from the log of its given probability to its log odds, if there are curves."""
    log_shares: list[float]


@dataclass(frozen=True)
class ModelPart:
    """One source of evidence. Only the fields of its kind are filled, and none for one that cannot be listed."""

    kind: str
    """It is "tables", "densities" or "given scores"; or, unlisted, "trees", "networks", "text" or "classifier"."""
    tables: tuple[ScoreTable, ...] = ()
    averaging: Averaging | None = None
    empty_gives_prior: bool = False
    densities: tuple[Density, ...] = ()
    levels: tuple[ColumnLevels, ...] = ()
    given_scores: GivenScores | None = None


@dataclass(frozen=True)
class PoolingStage:
    """A calibration, for the rows that have what it `needs`. It has each part's slopes, and each state's shift."""

    needs: tuple[Need, ...]
    slopes: list[float]
    asinh_slopes: list[float]
    shifts: list[float]

    @property
    def changes_nothing(self) -> bool:
        return self.slopes == [1] and not any([*self.asinh_slopes, *self.shifts])


@dataclass(frozen=True)
class WholeModel:
    """All that turns a row into a posterior. A list by state is in the order of `states`."""

    states: tuple[str, ...]
    prior: list[float]
    gaps: dict[str, tuple[str, str]]
    """For each column that is the days between two dates, the first and the second."""
    parts: tuple[ModelPart, ...]
    stages: tuple[PoolingStage, ...]
    """The calibrations. A row takes the first whose needs it meets, and with none it gets the prior."""
    relaxes_damping: bool
    """Whether the calibration damps a row less, the fewer of its columns give evidence."""
    least_log_odds: float
    """The floor on a state's log odds against the likeliest."""
    not_listed: tuple[str, ...]
    """What else decides. With nothing here, the other fields give every posterior."""


def whole_model(policy: PolicyBase) -> WholeModel | None:
    """Return a learned model of classes in full, or None for any other model."""
    if not isinstance(policy, PolicyCore) or not isinstance(model := policy.model, CalibratedEnsemble):
        return None
    maps = [stage.calibration for stage in model.stages]
    used = [p for p in range(len(model.parts)) if any(each.slopes[p] for each in maps)]
    parts = tuple(_part(policy, model.parts[p]) for p in used)
    unlisted = [_UNLISTED[kind] for kind in dict.fromkeys(part.kind for part in parts) if kind in _UNLISTED]
    return WholeModel(
        states=policy.states,
        prior=policy.prior.probabilities.tolist(),
        gaps={gap.name: (gap.start, gap.end) for gap in policy.gaps},
        parts=parts,
        stages=tuple(
            PoolingStage(stage.needs, each.slopes[used].tolist(), each.asinh_slopes[used].tolist(), each.shift.tolist())
            for stage, each in zip(model.stages, maps, strict=True)
        ),
        relaxes_damping=model.relaxes_damping,
        least_log_odds=model.least_log_odds,
        not_listed=tuple(unlisted + [_VERIFICATION] * model.corrects_verification),
    )


def _part(policy: PolicyCore, part: Part) -> ModelPart:
    columns, states = policy.columns, policy.states
    match part:
        case Scorecard():
            return ModelPart(
                "tables", score_tables(part, columns), averaging(part.marginaliser), empty_gives_prior(part)
            )
        case NaiveBayes():
            densities, levels = naive_densities(part, columns, states)
            return ModelPart("densities", densities=densities, levels=levels)
        case Mixture():
            densities, levels = normal_densities(part, columns, states)
            return ModelPart("densities", densities=densities, levels=levels)
        case Scores():
            return ModelPart("given scores", given_scores=_given_scores(policy, part))
        case Trees():
            return ModelPart("trees")
        case Networks():
            return ModelPart("networks")
    return ModelPart("classifier" if policy.problem.model_spec.is_external else "text")


def _given_scores(policy: PolicyCore, part: Scores) -> GivenScores:
    names, curves = [column.name for column in policy.columns], part.curves
    return GivenScores(
        states={name: policy.states[state] for name, state in zip(names, part.states, strict=True)},
        are_probabilities=part.are_probabilities,
        origins=dict(zip(names, part.origins.tolist(), strict=True)),
        unit=part.unit,
        knots=[each.tolist() for each in curves.knots] if curves else None,
        values=[each.tolist() for each in curves.values] if curves else None,
        log_shares=part.log_shares.tolist(),
    )
