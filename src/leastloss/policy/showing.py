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
from leastloss.names import find, key
from leastloss.policy import entries
from leastloss.policy.case import Case, as_rows
from leastloss.policy.contents import Component, EvidenceTable, components, evidence_tables
from leastloss.policy.lines import evidence_along, line
from leastloss.policy.rule import Rule, rule
from leastloss.policy.summary import Summary
from leastloss.policy.worth import Worths, worths
from leastloss.theory import regions as lines
from leastloss.theory.belief import Belief
from leastloss.theory.regions import Chooser, Line, chooser
from leastloss.theory.review import Fixed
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
    evidence_tables: tuple[EvidenceTable, ...] = ()
    notes: tuple[str, ...] = ()


def show(policy: "Policy", case: Case, by: Sequence[str] | str, cut: object) -> Overview:
    columns = observed_columns(policy, by)
    figures: dict[str, Any]
    if any(key(policy.columns[each.column].name) not in policy.formula_kinds for each in case.observations):
        raise InputError("show takes only the values that the losses depend on. For one case, use ask.")
    if (lacking := case.lacks(policy)) and cut is None:
        note = f"The losses differ by row. To see one row's thresholds and risk, add {lacking[0]}=VALUE."
        figures = {"rule": policy.evaluation.rule if policy.evaluation else rule(policy, None), "notes": (note,)}
    else:
        figures = _figures(policy, case.losses(policy), columns, cut)
    return Overview(
        prior=policy.prior,
        model=policy.model.name,
        likelihoods={name: each.written for name, each in policy.problem.likelihoods.items()},
        columns={column.name: column.kind for column in policy.columns},
        held_out_loss=policy.evaluation.loss if policy.evaluation else None,
        components=components(policy),
        evidence_tables=evidence_tables(policy),
        **figures,
    )


def observed_columns(policy: "Policy", by: Sequence[str] | str) -> list[int]:
    return list(dict.fromkeys(map(policy.column_index, entries.names(by, "by")))) or list(range(len(policy.columns)))


def _figures(policy: "Policy", table: Floats, columns: list[int], cut: object) -> dict[str, Any]:
    read_back, fixed = rule(policy, table[:, :, None]), policy.fixed(table[:, :, None])
    kinds = [policy.columns[column].kind for column in columns]
    along = line(policy, columns[0]) if kinds in (["number"], ["count"]) else None
    if cut is not None and along is None:
        raise InputError("A cut needs one observation that is a number. Choose it with --by COLUMN.")
    figures = {"rule": read_back, "boundaries": _boundaries(policy, table, read_back)}
    is_stated = isinstance(policy.model, Stated)
    if kinds == ["category"]:
        results = policy.columns[columns[0]].categories
        evidence = evidence_along(policy, columns, np.arange(len(results), dtype=float)[None])
        chosen, _ = _rules(policy, fixed)["least_loss"](evidence)
        figures["outcomes"] = {
            r: policy.actions[fixed.labels[a]] for r, a in zip(results, chosen, strict=True) if a >= 0
        }
    names = [policy.columns[column].name for column in columns]
    if read := [name for formula in policy.losses.formulas for name in formula.columns if find(name, names)]:
        note = f"The losses depend on {read[0]} itself, so the thresholds above hold for this value only."
        return {"rule": read_back, "boundaries": figures["boundaries"], "notes": (note,)}
    if along is None and not is_stated:
        return figures
    if not is_stated and (blank := policy.columns[columns[0]].blank_share):
        figures["notes"] = (f"The risks are of rows that have {names[0]}. In training, {blank:.0%} did not.",)
    found = {
        name: _rates(policy, columns, along, each, len(fixed.labels)) for name, each in _rules(policy, fixed).items()
    }
    if along is not None and cut is not None:
        found["cut"] = _cut(policy, along, fixed, entries.amount(cut, "The cut"))
    least = found["least_loss"][0].risk(policy.prior.probabilities, fixed.tables[:, :, 0])
    records = {name: _record(policy, table, fixed, read_back, least, *each) for name, each in found.items()}
    return figures | {
        "observed": tuple(names),
        "is_count": along is not None and along.is_count,
        "regions": records["least_loss"].regions,
        "bayes_risk": least,
        "standard_error": records["least_loss"].standard_error,
        "rules": records,
        "worths": worths(policy, policy.prior, table, {}, as_rows(policy, ())) if is_stated else None,
    }


def _boundaries(policy: "Policy", table: Floats, read_back: Rule) -> tuple[Boundary, ...]:
    live = [a for a, action in enumerate(read_back.amounts) if action not in read_back.never_best]
    if read_back.state is not None or len(live) * (len(live) - 1) > 2 * _MOST_BOUNDARIES:
        return ()
    return tuple(
        Boundary(
            policy.actions[a], policy.actions[b], dict(zip(policy.states, (table[a] - table[b]).tolist(), strict=True))
        )
        for a, b in combinations(live, 2)
    )


def _rules(policy: "Policy", fixed: Fixed) -> dict[str, Chooser]:
    """The first two name a state, and then take the action that would be best if it were certain."""
    states, floor = len(policy.states), policy.model.least_log_odds
    suited = np.append(fixed.tables[:, :, 0].argmin(axis=0), -1)

    def naming(log_prior: Floats) -> Chooser:
        def act(evidence: Floats) -> tuple[Any, Floats]:
            named, margins = chooser(log_prior, 1 - np.eye(states), floor)(evidence)
            return suited[named], margins

        return act

    return {
        "maximum_likelihood": naming(np.zeros(states)),
        "most_probable": naming(policy.prior.logs),
        "least_loss": chooser(policy.prior.logs, fixed.priced[:, :, 0], floor),
    }


Found = tuple[Rates, list[lines.Region] | None]


def _rates(policy: "Policy", columns: list[int], along: Line | None, each: Chooser, actions: int) -> Found:
    if along is not None:
        found = lines.regions(along, each)
        return Rates(lines.action_rates(along, found, actions)), found
    assert isinstance(policy.model, Stated)
    observables = [observable for ((_, observable),) in policy.model.prospects({}, columns) if observable]
    return rates(observables, each, len(policy.states), actions), None


def _cut(policy: "Policy", along: Line, fixed: Fixed, cut: float) -> Found:
    """One action below the cut and another from it up.

    With two states, each side gets the action that suits the state found more often there. Otherwise the
    two actions are those that make the cut look best.
    """
    (low, high), table = along.support, fixed.tables[:, :, 0]
    if not low < cut <= high:
        raise InputError(f"The cut {quoted(f'{cut:g}')} leaves nothing on one side. Give one from {low:g} to {high:g}.")
    below, above = (np.ceil(cut) - 1, np.ceil(cut)) if along.is_count else (cut, cut)
    masses = along.masses(np.array([-np.inf, below, np.inf]))
    risks = table @ (policy.prior.probabilities[:, None] * masses)
    first, second = min(
        permutations(range(len(policy.problem.losses_over(policy.states).actions)), 2),
        key=lambda pair: risks[pair[0], 0] + risks[pair[1], 1],
    )
    suited = table.argmin(axis=0)
    if len(suited) == 2 and suited[0] != suited[1] and np.ptp(masses[:, masses.min(axis=0).argmin()]):
        rarer_side = int(masses.sum(axis=0).argmin())
        there = int(masses[:, rarer_side].argmax())
        first, second = suited[[there, 1 - there] if rarer_side == 0 else [1 - there, there]]
    found = [lines.Region(low, float(below), first), lines.Region(float(above), high, second)]
    return Rates(masses @ np.eye(len(table))[[first, second]]), found


def _record(
    policy: "Policy",
    table: Floats,
    fixed: Fixed,
    read_back: Rule,
    least: float,
    found: Rates,
    spans: list[lines.Region] | None,
) -> Record:
    """`found` and `spans` are by plan, and the record by action."""
    prior, actions, losses = policy.prior.probabilities, policy.actions, fixed.tables[:, :, 0]
    chances = found.chances @ np.eye(len(actions))[fixed.labels]
    wrong = (chances * policy.errors(table).T).sum(axis=1).tolist()
    sought = None if read_back.state is None else policy.states.index(read_back.state)
    return Record(
        risk=found.risk(prior, losses),
        standard_error=found.standard_error(prior, losses),
        excess_risk=max(found.risk(prior, losses) - least, 0.0),
        error_rate=float(prior @ wrong),
        miss_rate=None if sought is None else wrong[sought],
        false_alarm_rate=None if sought is None else wrong[1 - sought],
        regions=None if spans is None else _named(spans, [actions[label] for label in fixed.labels]),
        action_rates={
            state: dict(zip(actions, line.tolist(), strict=True))
            for state, line in zip(policy.states, chances, strict=True)
        },
    )


def _named(spans: list[lines.Region], names: Sequence[str]) -> tuple[Region, ...]:
    """Neighbouring plans for review are one action."""
    found: list[Region] = []
    for before, (low, high, plan) in zip([None, *spans], spans, strict=False):
        joins = before is not None and before.action != plan and found[-1].action == names[plan]
        found.append(Region(found.pop().low if joins else _bound(low), _bound(high), names[plan]))
    return tuple(found)


def _bound(value: float) -> float | None:
    return float(f"{value:.12g}") if np.isfinite(value) else None
