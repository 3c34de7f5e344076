"""Checking a problem against its rows: what its keys say of the columns, and its formulas."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.outline import ColumnOptions
from leastloss.datasets.sampling import Dataset, check_present, evidence_names
from leastloss.formulas.expression import PartialEvaluator
from leastloss.formulas.formula import formula_kinds, measured_columns
from leastloss.models.registry import ModelSpec
from leastloss.problem import entries
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Column, Kind, RowNotes, Table, valid_numeric_values
from leastloss.utils import InputError, Message, Template, find, suggestion

_ROWS_TO_COST = 10_000


def column_options(problem: ProblemSpec, sample: LabelledRows, specs: Sequence[ModelSpec]) -> ColumnOptions:
    """Return what the problem says of the columns, for these models."""
    table = sample.table

    def spelled(names: Iterable[str | None]) -> list[str]:
        return [found for name in names if name and (found := table.find(name))]

    kinds = {table.find(name) or name: kind for name, kind in problem.columns.items()}
    scores = _scored_states(problem, sample) if any(spec.reads_scores for spec in specs) else {}
    names, ignored = evidence_names(problem, table), spelled(problem.ignore)
    if all(spec.reads_scores for spec in specs):
        names, ignored = spelled(scores), [name for name in (*names, *ignored) if name not in spelled(scores)]
    fixed = spelled([*problem.monotone, *problem.codes, *problem.tested, *scores])
    codes = {table.find(name) or name: each for name, each in problem.codes.items()}
    for name in set(codes) & set(names):
        _check_may_have_codes(table, name, kinds.get(name), problem.place(f"[codes] {name}"))
    weight, time = (table.find(name) if name else None for name in (problem.weight, problem.time))
    formulas = [*problem.formulas_over(sample.states), *(problem.realised.formulas if problem.realised else ())]
    read = spelled(name for formula in formulas for name in formula.columns)
    measured = [*spelled(measured_columns(formulas)), *codes]
    return ColumnOptions(names, kinds, scores, ignored, fixed, problem.id, weight, time, read, measured)._replace(
        codes=codes,
        unknown_if_blank=spelled(problem.unknown_if_blank),
        interactions=problem.interactions,
        costliest_states=_costliest_states(problem, sample) if problem.monotone else (),
    )


def _check_may_have_codes(table: Table, name: str, stated: Kind | None, place: str) -> None:
    """Refuse codes in a column that does not hold numbers."""
    if (stated or ("number" if table.is_in_doubt(name) else table.kind(name))) not in ("number", "count"):
        raise InputError(
            "unsupported",
            '{place} needs a column of numbers. Give it as "number" under [columns], or take the line out.',
        ).format(place=place)


def _costliest_states(problem: ProblemSpec, sample: LabelledRows) -> list[int]:
    """Return the states in which the worst action loses most beyond the best, or all if the losses do not tell."""
    losses, regrets = problem.losses_over(sample.states), np.zeros(len(sample.states))
    with suppress(InputError):  # whatever reads the formulas will say why
        if not problem.choice:
            some = sample.table.take(np.arange(min(len(sample.truth), _ROWS_TO_COST)))
            kinds = formula_kinds(losses.formulas, problem.columns, some)
            regrets = np.nansum(np.ptp(losses.tables(sample.states, some, kinds, RowNotes(len(some))), axis=0), axis=1)
    return np.flatnonzero(regrets >= regrets.max()).tolist()


def with_options(problem: ProblemSpec, column: Column, states: Sequence[str]) -> Column:
    """Return the column with what `[tests]` and `[monotone]` say of it."""
    if find(column.name, problem.tested):
        if column.kind == "text":
            raise InputError("unsupported", "{place}: {name!r} holds text. Reveal numbers or categories.").format(
                place=problem.place("[tests]"), name=column.name
            )
        column = replace(column, is_tested=True, blank_is_evidence=False)
    if name := find(column.name, problem.monotone):
        place = problem.place(f"[monotone] {name}")
        if len(states) > 2 or column.kind in ("category", "text"):
            raise InputError(
                "unsupported", "{place} needs two states, and a column of numbers or dates. Take the line out."
            ).format(place=place)
        state = entries.choice(problem.monotone[name], states, place, Message("a state"))
        column = replace(column, favoured_state=states.index(state))
    return column


def _scored_states(problem: ProblemSpec, sample: LabelledRows) -> dict[str, int]:
    """Return the index of each score column's state, refusing `[scores]` that do not cover the states."""
    place, states = problem.place("[scores]"), sample.states
    if sample.values is not None:
        return dict.fromkeys(problem.scores.values(), 0)
    for state in problem.scores:
        if not find(state, states):
            raise InputError("unknown_name", "{place}: {state!r} is not a state. {hint}").format(
                place=place, state=state, hint=suggestion(state, states)
            )
    scored = {column: states.index(find(state, states) or "") for state, column in problem.scores.items()}
    if len(scored) < max(len(states) - 1, len(problem.scores)):
        raise InputError(
            "missing", "{place} needs a column of its own for every state, or for all but one, of {states:list}."
        ).format(place=place, states=states)
    return scored


def checked_formula_kinds(problem: ProblemSpec, dataset: Dataset) -> tuple[dict[str, Kind], list[str]]:
    """Return the kind of each column that a formula reads, and notes. Formulas are tried now, before the long work."""
    states, table = dataset.sample.states, dataset.sample.table
    unmatched = Template("{place} compares {name!r} with {text!r}, which no row holds. {hint}")
    if dataset.is_sampled:
        unmatched = Template("{place} compares {name!r} with {text!r}, which no row of the sample holds. {hint}")
    formulas, notes = problem.formulas_over(states), list[str]()
    kinds = formula_kinds(formulas, problem.columns, table)
    baseline = problem.baseline_over(problem.actions_over(states))
    for index, formula in enumerate(formulas):
        for name in formula.columns:
            check_present(table, name, formula.place, Message(" Text goes in 'single quotes'."))
        evaluator = PartialEvaluator(formula, table, kinds)
        evaluator.texts() if baseline and not problem.choice and index == len(formulas) - 1 else evaluator.expression()
        remedy = Message("Correct or empty the cell: {place} needs it.", place=formula.place)
        for name, kind in evaluator.measured.items():
            valid_numeric_values(table, name, kind, remedy)
        for name, text in evaluator.unmatched:
            hint = suggestion(text, table.categories(name).labels)
            notes.append(unmatched.filled(place=formula.place, name=name, text=text, hint=hint))
    return kinds, notes
