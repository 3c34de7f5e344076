"""The parts that follow from statistics alone, and the naive model that is made of them."""

from collections.abc import Callable, Sequence

import numpy as np

from leastloss.models.base import Part
from leastloss.models.calibration import Calibration
from leastloss.models.ensemble import CalibratedEnsemble, Need, Stage, stage_plans
from leastloss.models.naive.model import NaiveBayes
from leastloss.models.statistics.sufficient import Statistics
from leastloss.models.text.multinomial import UNSEEN_LIMIT, TokenCounts
from leastloss.models.text.table import TokenTable
from leastloss.tables import Column
from leastloss.utils import Floats, Ints, key, take_or_zero

_CELLS = ""  # among the names of parts, where each of the others is a text column's


def cells_part(statistics: Statistics, columns: Sequence[Column]) -> NaiveBayes | None:
    """Return naive Bayes on those of the columns that are not text, or None if all are."""
    cells = [column for column in columns if column.kind != "text"]
    return NaiveBayes.of(cells, [statistics.of_column(column.name) for column in cells]) if cells else None


def token_tables(statistics: Statistics, columns: Sequence[Column]) -> list[TokenTable]:
    """Return the token counts of each text column among these."""
    return [tokens for column in columns if (tokens := statistics.of_column(column.name).tokens)]


def text_parts(
    statistics: Statistics, columns: Sequence[Column], damped: bool, unseen_limit: float | None
) -> list[TokenCounts]:
    """Return multinomial naive Bayes on each text column. `damped` divides its evidence by √tokens."""
    tables = enumerate(token_tables(statistics, columns))
    return [TokenCounts(text, table, len(statistics.states), damped, unseen_limit) for text, table in tables]


def recounted(part: Part, columns: Sequence[Column], statistics: Callable[[], Statistics]) -> Part:
    """Return the same part made from other statistics, or the part itself if it does not follow from statistics."""
    if isinstance(part, TokenCounts):
        return text_parts(statistics(), columns, part.damped, part.unseen_limit)[part.text]
    return (isinstance(part, NaiveBayes) and cells_part(statistics(), columns)) or part


def naive_model(
    statistics: Statistics, earlier: tuple[CalibratedEnsemble, Sequence[str]] | None = None, without: Sequence[str] = ()
) -> CalibratedEnsemble:
    """Return the naive model of these statistics, `without` the columns so named.

    It has no calibration, unless `earlier` gives a calibrated model, with its states, to take one from.
    """
    columns, count = tuple(each for each in statistics.columns if each.name not in without), len(statistics.states)
    # A calibration holds only for the smoothing that it was fitted to.
    limits = (part.unseen_limit for part in (earlier[0].parts if earlier else ()) if isinstance(part, TokenCounts))
    texts = text_parts(statistics, columns, earlier is not None, next(limits, UNSEEN_LIMIT))
    cells = cells_part(statistics, columns)
    names = _part_names(columns)

    def stage(needs: tuple[Need, ...], used: Sequence[str]) -> Stage:
        unchanged = Calibration(np.isin(names, used).astype(float), np.zeros(len(names)), np.zeros(count))
        if earlier is None:
            return Stage(needs, unchanged)
        places = {key(state): place for place, state in enumerate(earlier[1])}
        states = np.array([places.get(key(state), -1) for state in statistics.states])
        return Stage(needs, _carried_over(unchanged, names, needs, earlier[0], states))

    stages = tuple(stage(*plan) for plan in stage_plans([_CELLS] * bool(cells), names[bool(cells) :]))
    parts: tuple[Part, ...] = (cells, *texts) if cells else tuple(texts)
    return CalibratedEnsemble("naive", columns, count, parts, stages, relaxes_damping=not texts)


def uncalibrated_texts(statistics: Statistics, model: CalibratedEnsemble) -> list[str]:
    """Return the text columns that now vary, but that had no part in the calibration to which rows fitted the model.

    Their evidence, from the few rows that were taught, would count in full beside that of the calibrated columns.
    """
    if not any(stage.calibration.is_fitted for stage in model.stages):
        return []
    known = _part_names(model.columns)
    return [each.name for each in statistics.columns if each.kind == "text" and key(each.name) not in known]


def _part_names(columns: Sequence[Column]) -> list[str]:
    """Return the name of each part of a naive model on these columns, in order."""
    return list(dict.fromkeys(key(column.name) if column.kind == "text" else _CELLS for column in columns))


def _carried_over(
    new: Calibration, names: list[str], needs: tuple[Need, ...], old: CalibratedEnsemble, states: Ints
) -> Calibration:
    """Return one stage's calibration, with the old model's values wherever it has them.

    What it lacked, be it a part, a stage or a state, stays as in `new`. `states` is each state's place in the old
    model, or -1: (n_states,).
    """
    old_names, slopes, bends, shift = _part_names(old.columns), new.slopes.copy(), new.asinh_slopes.copy(), new.shift
    parts, uncertainty = np.array([old_names.index(name) if name in old_names else -1 for name in names]), None
    for stage in sorted(old.stages, key=lambda stage: stage.needs == needs):
        for name, slope, bend in zip(old_names, stage.calibration.slopes, stage.calibration.asinh_slopes, strict=True):
            if slope and name in names and slopes[place := names.index(name)]:
                slopes[place], bends[place] = slope, bend
        if stage.needs == needs:
            shift = take_or_zero(stage.calibration.shift, states)
            uncertainty = stage.calibration.uncertainty and stage.calibration.uncertainty.over(parts, states)
    return Calibration(slopes, bends, shift, uncertainty)


def log_scales(model: CalibratedEnsemble) -> dict[str, Floats]:
    """Return the log of each number column's spread in each state, (n_states,), by the column's name."""
    if not isinstance(part := model.main_part, NaiveBayes):
        return {}
    return {model.columns[j].name: np.log(part.t_params[1, :, k]) for k, j in enumerate(part.scaler.columns)}
