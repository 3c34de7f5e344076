"""What a policy holds, where its actions change, and what it loses beside other rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from leastloss.arrays import Floats
from leastloss.errors import InputError, quoted
from leastloss.models.stated import Stated
from leastloss.names import key
from leastloss.policy import entries
from leastloss.policy.case import Case
from leastloss.policy.contents import Component, components
from leastloss.policy.lines import evidence_along, line
from leastloss.policy.rule import Rule, rule
from leastloss.policy.summary import Summary
from leastloss.policy.worth import Worths, worths
from leastloss.theory import regions as lines
from leastloss.theory.belief import Belief
from leastloss.theory.loss import errors
from leastloss.theory.regions import Chooser, Line, chooser
from leastloss.theory.risk import Rates, rates

if TYPE_CHECKING:
    from leastloss.policy.policy import Policy

_MOST_BOUNDARIES = 15


class Region(msgspec.Struct, frozen=True, rename={"low": "from", "high": "to"}):
    """None is no bound. Counts include both ends."""

    low: float | None
    high: float | None
    action: str


@dataclass(frozen=True)
class Boundary:
    """`action` beats `other` where Σ weight × p(state) is below 0."""

    action: str
    other: str
    weights: dict[str, float]


@dataclass(frozen=True)
class Record:
    """How one rule does, before anything is observed."""

    risk: float
    standard_error: float | None
    """Of the risk, if it was simulated."""
    excess_risk: float
    """Over the Bayes risk."""
    error_rate: float
    """The chance of an action that suits some other state and not the true one."""
    miss_rate: float | None
    false_alarm_rate: float | None
    """With two states: the chance of an error in the rule's state, and in the other."""
    regions: tuple[Region, ...] | None
    action_rates: dict[str, dict[str, float]]
    """By state, the chance of each action."""


@dataclass(frozen=True)
class Overview(Summary):
    prior: Belief
    model: str
    likelihoods: dict[str, dict[str, dict[str, Any]]]
    """As stated."""
    columns: dict[str, str]
    """The kind of each."""
    rule: Rule
    boundaries: tuple[Boundary, ...] = ()
    """For more than two states, in place of thresholds."""
    observed: tuple[str, ...] = ()
    """The columns that the rules below see."""
    is_count: bool = False
    regions: tuple[Region, ...] | None = None
    outcomes: dict[str, str] | None = None
    """For one observation with a few results, the action after each."""
    bayes_risk: float | None = None
    standard_error: float | None = None
    rules: dict[str, Record] | None = None
    """`maximum_likelihood`, `most_probable`, `least_loss` and, if one was proposed, `cut`."""
    worths: Worths | None = None
    held_out_loss: float | None = None
    components: tuple[Component, ...] = ()
    notes: tuple[str, ...] = ()


def show(policy: "Policy", case: Case, by: Sequence[str] | str, cut: object) -> Overview:
    columns = observed_columns(policy, by)
    figures: dict[str, Any]
    if any(key(policy.columns[each.column].name) not in policy.formula_kinds for each in case.observations):
        raise InputError("show takes only the values that the losses depend on. For one case, use ask.")
    if (lacking := case.lacks(policy)) and cut is None:
        amounts = Rule(policy.losses.written, policy.losses.sign < 0, None, (), True, ())
        note = f"The losses differ by row. To see one row's thresholds and risk, add {lacking[0]}=VALUE."
        figures = {"rule": policy.evaluation.rule if policy.evaluation else amounts, "notes": (note,)}
    else:
        figures = _figures(policy, case.losses(policy), columns, cut)
    return Overview(
        prior=policy.prior,
        model=policy.model.name,
        likelihoods={name: each.written for name, each in policy.problem.likelihoods.items()},
        columns={column.name: column.kind for column in policy.columns},
        held_out_loss=policy.evaluation.loss if policy.evaluation else None,
        components=components(policy),
        **figures,
    )


def observed_columns(policy: "Policy", by: Sequence[str] | str) -> list[int]:
    return list(dict.fromkeys(map(policy.column_index, entries.names(by, "by")))) or list(range(len(policy.columns)))


def _figures(policy: "Policy", table: Floats, columns: list[int], cut: object) -> dict[str, Any]:
    read_back = rule(policy.losses, policy.states, policy.prior.probabilities, table[:, :, None])
    kinds = [policy.columns[column].kind for column in columns]
    along = line(policy, columns[0]) if kinds in (["number"], ["count"]) else None
    if cut is not None and along is None:
        raise InputError("A cut needs one observation that is a number. Choose it with --by COLUMN.")
    figures = {"rule": read_back, "boundaries": _boundaries(policy, table, read_back)}
    is_stated = isinstance(policy.model, Stated)
    if kinds == ["category"]:
        results = policy.columns[columns[0]].categories
        evidence = evidence_along(policy, columns, np.arange(len(results), dtype=float)[None])
        chosen, _ = _rules(policy, table)["least_loss"](evidence)
        figures["outcomes"] = {r: policy.actions[a] for r, a in zip(results, chosen, strict=True) if a >= 0}
    if along is None and not is_stated:
        return figures
    found = {name: _rates(policy, columns, along, each) for name, each in _rules(policy, table).items()}
    if along is not None and cut is not None:
        found["cut"] = _cut(policy, along, table, entries.amount(cut, "The cut"))
    least = found["least_loss"][0].risk(policy.prior.probabilities, table)
    records = {name: _record(policy, table, read_back, least, *each) for name, each in found.items()}
    return figures | {
        "observed": tuple(policy.columns[column].name for column in columns),
        "is_count": along is not None and along.is_count,
        "regions": records["least_loss"].regions,
        "bayes_risk": least,
        "standard_error": records["least_loss"].standard_error,
        "rules": records,
        "worths": worths(policy, policy.prior, table, {}) if is_stated else None,
    }


def _boundaries(policy: "Policy", table: Floats, read_back: Rule) -> tuple[Boundary, ...]:
    live = [a for a, action in enumerate(policy.actions) if action not in read_back.never_best]
    if read_back.state is not None or len(live) * (len(live) - 1) > 2 * _MOST_BOUNDARIES:
        return ()
    return tuple(
        Boundary(
            policy.actions[a], policy.actions[b], dict(zip(policy.states, (table[a] - table[b]).tolist(), strict=True))
        )
        for a, b in combinations(live, 2)
    )


def _rules(policy: "Policy", table: Floats) -> dict[str, Chooser]:
    """The first two name a state, and then take the action that would be best if it were certain."""
    states, floor = len(policy.states), policy.model.least_log_odds
    suited = np.append(table.argmin(axis=0), -1)

    def naming(log_prior: Floats) -> Chooser:
        def act(evidence: Floats) -> tuple[Any, Floats]:
            named, margins = chooser(log_prior, 1 - np.eye(states), floor)(evidence)
            return suited[named], margins

        return act

    return {
        "maximum_likelihood": naming(np.zeros(states)),
        "most_probable": naming(policy.prior.logs),
        "least_loss": chooser(policy.prior.logs, table, floor),
    }


Found = tuple[Rates, list[lines.Region] | None]


def _rates(policy: "Policy", columns: list[int], along: Line | None, each: Chooser) -> Found:
    if along is not None:
        found = lines.regions(along, each)
        return Rates(lines.action_rates(along, found, len(policy.actions))), found
    assert isinstance(policy.model, Stated)
    observables = [observable for ((_, observable),) in policy.model.prospects({}, columns) if observable]
    return rates(observables, each, len(policy.states), len(policy.actions)), None


def _cut(policy: "Policy", along: Line, table: Floats, cut: float) -> Found:
    """One action below the cut and another from it up.

    With two states, each side gets the action that suits the state found more often there. Otherwise the
    two actions are those that make the cut look best.
    """
    low, high = along.support
    if not low < cut <= high:
        raise InputError(f"The cut {quoted(f'{cut:g}')} leaves nothing on one side. Give one from {low:g} to {high:g}.")
    below, above = (np.ceil(cut) - 1, np.ceil(cut)) if along.is_count else (cut, cut)
    masses = along.masses(np.array([-np.inf, below, np.inf]))
    risks = table @ (policy.prior.probabilities[:, None] * masses)
    first, second = min(permutations(range(len(table)), 2), key=lambda pair: risks[pair[0], 0] + risks[pair[1], 1])
    suited = table.argmin(axis=0)
    if len(suited) == 2 and suited[0] != suited[1] and np.ptp(masses[:, masses.min(axis=0).argmin()]):
        rarer_side = int(masses.sum(axis=0).argmin())
        there = int(masses[:, rarer_side].argmax())
        first, second = suited[[there, 1 - there] if rarer_side == 0 else [1 - there, there]]
    found = [lines.Region(low, float(below), first), lines.Region(float(above), high, second)]
    return Rates(masses @ np.eye(len(table))[[first, second]]), found


def _record(
    policy: "Policy", table: Floats, read_back: Rule, least: float, found: Rates, spans: list[lines.Region] | None
) -> Record:
    prior, actions = policy.prior.probabilities, policy.actions
    wrong = (found.chances * errors(table).T).sum(axis=1).tolist()
    sought = None if read_back.state is None else policy.states.index(read_back.state)
    return Record(
        risk=found.risk(prior, table),
        standard_error=found.standard_error(prior, table),
        excess_risk=max(found.risk(prior, table) - least, 0.0),
        error_rate=float(prior @ wrong),
        miss_rate=None if sought is None else wrong[sought],
        false_alarm_rate=None if sought is None else wrong[1 - sought],
        regions=None
        if spans is None
        else tuple(Region(_bound(r.low), _bound(r.high), actions[r.action]) for r in spans),
        action_rates={
            state: dict(zip(actions, chances.tolist(), strict=True))
            for state, chances in zip(policy.states, found.chances, strict=True)
        },
    )


def _bound(value: float) -> float | None:
    return value if np.isfinite(value) else None
