"""From a problem and labelled rows to a policy, and to its loss on rows held out from all of that work."""

from dataclasses import replace

import numpy as np

from leastloss import progress
from leastloss.arrays import Floats
from leastloss.errors import InputError, counted, listed, quoted, suggestion
from leastloss.models.calibration import log_shares
from leastloss.models.folds import FOLDS, folds
from leastloss.models.model import MODELS
from leastloss.models.training import Training
from leastloss.names import key
from leastloss.policy.calculator import Calculator
from leastloss.policy.evaluation import HeldOut, Method, evaluation
from leastloss.policy.formula import Formula
from leastloss.policy.labelled import Labelled, labelled, times
from leastloss.policy.notes import Notes
from leastloss.policy.policy import Policy
from leastloss.policy.problem import Problem
from leastloss.tables.reading import read_table
from leastloss.tables.schema import LOOKS_LIKE_AN_ID, Column, learn_columns, sound_measures
from leastloss.tables.table import Kind, Reading, Table
from leastloss.theory.belief import by_state, log
from leastloss.theory.kernels import posteriors

# With this many rows held out, and this many of each state, a further fit narrows the interval too little.
_ENOUGH_ROWS = 20_000
_ENOUGH_OF_EACH_STATE = 1_000


def fit(problem: Problem, source: object, reading: Reading, evaluate: bool) -> Policy:
    if problem.is_stated or source is None:
        policy = problem.policy()
        measured = evaluate and source is not None
        return replace(policy, evaluation=policy.evaluate(source, reading=reading)) if measured else policy
    named = dict(problem.named_columns())
    table = read_table(source, list(named), reading)
    for name, place in named.items():
        _check_present(table, name, place)
    data = labelled(problem, table)
    stated = {table.find(name) or name: kind for name, kind in problem.columns.items()}
    kinds, formula_notes = _formula_kinds(problem, data, stated)
    prior = None if problem.prior is None else _stated_prior(problem, data)
    columns, left_out = _evidence_columns(problem, data, stated)
    problem.check_observations([column.name for column in columns])
    column_notes = [_left_out_note(name, reason) for name, reason in left_out.items()]
    if not columns:
        column_notes.append("No column gives evidence, so every row gets the prior.")
    time = problem.time and table.find(problem.time)
    training = data.training(columns, times(data.table, time, stated.get(time)) if time else None)
    data = replace(data, notes=(*data.notes, *column_notes, *formula_notes, *_scarcity_notes(data, training)))

    held_out = _folds(problem, data, training) if evaluate else []
    models = [
        MODELS[problem.model or ""].fit(training if fold is None else training.less(fold), problem.calibrate)
        for fold in progress.steps("Fitting", [None, *held_out])
    ]
    policy = Policy(
        problem,
        data.states,
        training.counts,
        columns,
        models[0],
        kinds,
        training.digest(),
        data.notes,
        tuple(left_out),
        table.has_decimal_comma,
    )
    if not evaluate:
        return policy

    parts = []
    for fold, model in zip(held_out, models[1:], strict=True):
        rows = np.flatnonzero(fold)
        log_prior = log_shares(training.less(fold).counts) if prior is None else log(prior)
        evidence = model.evidence(training.cells.take(rows, axis=1))
        parts.append((rows, fold[rows], posteriors(evidence, log_prior, model.least_log_odds)))
    rows, weights, posterior = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    method: Method = "latest" if problem.time else "groups" if problem.group else "folds"
    notes = Notes(len(training))
    losses = policy.losses.tables(data.states, data.table, kinds, notes)
    held = HeldOut(rows, weights, posterior, method)
    return replace(policy, evaluation=evaluation(policy, data, training, held, losses, notes))


def _check_present(table: Table, name: str, place: str, hint: str = "") -> None:
    if not table.find(name):
        raise InputError(f"{place}: {table.source} has no column {quoted(name)}. {suggestion(name, table.names)}{hint}")


def _stated_prior(problem: Problem, data: Labelled) -> Floats:
    return np.array(by_state(problem.prior or {}, data.states, problem.place("[prior]")))


def _formula_kinds(problem: Problem, data: Labelled, stated: dict[str, Kind]) -> tuple[dict[str, Kind], list[str]]:
    """The kind of each column that a formula reads. Formulas are tried now, before the long work."""
    losses, table = problem.losses_over(data.states), data.table
    losses.grid(data.states)
    baseline = problem.baseline_over(losses.actions)
    kinds: dict[str, Kind] = {}
    notes = []
    for formula in filter(None, (*losses.formulas, baseline)):
        for name in formula.columns:
            _check_readable(problem, table, formula, name)
            kinds[key(name)] = stated.get(table.find(name) or name) or table.kind(name)
        calculator = Calculator(formula, table, kinds)
        calculator.texts() if formula is baseline else calculator.numbers()
        for name, kind in calculator.measured.items():
            sound_measures(table, name, kind, f"Correct or empty the cell: {formula.place} needs it.")
        notes += [
            f"{formula.place} compares {quoted(name)} with {quoted(text)}, which no row holds. "
            f"{suggestion(text, table.categories(name).labels)}"
            for name, text in calculator.unmatched
        ]
    return kinds, notes


def _check_readable(problem: Problem, table: Table, formula: Formula, name: str) -> None:
    if key(name) == key(problem.state or ""):
        raise InputError(
            f"{formula.place} reads the state, {quoted(name)}, which is not known when deciding. Take it out."
        )
    _check_present(table, name, formula.place, " Text goes in 'single quotes'.")


def _evidence_columns(
    problem: Problem, data: Labelled, stated: dict[str, Kind]
) -> tuple[tuple[Column, ...], dict[str, str]]:
    taken = {key(name) for name in (*problem.roles.values(), *problem.ignore)}
    names = [name for name in data.table.names if key(name) not in taken]
    return learn_columns(data.table, names, stated, data.truth, data.weights)


def _left_out_note(name: str, reason: str) -> str:
    remedy = " To use it, make sure that it holds plain numbers or categories, and name it under [columns]."
    return f"Column {quoted(name)} {reason}, so it is left out." + remedy * (reason == LOOKS_LIKE_AN_ID)


def _scarcity_notes(data: Labelled, training: Training) -> list[str]:
    return [
        f"The state {quoted(state)} has only {counted(count, 'row')}, so little is known of it."
        for state, count in zip(data.states, training.counts, strict=True)
        if count < FOLDS
    ]


def _folds(problem: Problem, data: Labelled, training: Training) -> list[Floats]:
    if chosen := folds(training, _ENOUGH_ROWS, _ENOUGH_OF_EACH_STATE):
        return chosen
    parting = listed(name for name in (problem.group, problem.time) if name)
    raise InputError(
        f"{data.table.source}: no rows can be held out, because {parting or 'their content'} does not tell "
        "them apart. Add rows, or take group and time out of the problem."
    )
