"""A learned model as text: a summary that can be read in a terminal, and what that leaves out."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from leastloss.explain.model_summary import EvidenceTable
from leastloss.explain.overview import Overview
from leastloss.explain.whole.model import WholeModel
from leastloss.explain.whole.tables import ScoreTable
from leastloss.models.base import Component
from leastloss.models.registry import spec_named
from leastloss.report.formatting import day, number, paragraph, percent, prose, table
from leastloss.report.text.evaluation import MOST_STATES_ACROSS
from leastloss.utils import Message, localised, tr

_COMPONENTS_ACROSS, _NUMBERS_SHOWN, _CONJUNCTIONS_SHOWN, _INTERACTIONS_SHOWN = 4, 6, 4, 8
_TABLE_KINDS = {
    "pair": Message("smooth pair"),
    "conjunction": Message("conjunction"),
    "category pair": Message("pairs of categories"),
}
KIND_NAMES = {
    "number": Message("number"),
    "category": Message("category"),
    "date": Message("date"),
    "text": Message("text"),
    "count": Message("count"),
}


def column_lines(model: str, columns: Mapping[str, str]) -> list[str]:
    """Return a line that names a model, and its columns under each of their kinds."""
    name = tr("stated") if spec_named(model).is_stated else model
    lines = paragraph(tr("A {model} model of {columns:# column}", model=name, columns=len(columns)), "")
    for kind in dict.fromkeys(columns.values()):
        lines += paragraph(
            f"{localised(KIND_NAMES[kind])}: " + ", ".join(each for each in columns if columns[each] == kind)
        )
    return lines


def model_sections(overview: Overview) -> list[list[str]]:
    """Return the tables that summarise a learned model, and last the sentences that say where the rest is."""
    if (whole := overview.whole_model) is None:
        return []
    tables = _components(overview, whole)
    if overview.evidence_tables and not tables and len(whole.states) <= MOST_STATES_ACROSS:
        tables = [_evidence(overview, whole), _interactions(overview, whole), _conjunctions(overview)]
        if spec_named(overview.model).has_tables:
            what = tr("These are the scorecard's tables in log odds, at some of their entries.")
        else:
            what = tr("This is what each column says alone, in log odds.")
        sentences = [what, *model_sentences(whole)]
    else:
        sentences = [*model_sentences(whole)]
    if whole.not_listed:
        where = tr("--json has every number of the rest, under whole_model.")
    else:
        where = tr("--json has every number of the model, under whole_model.")
    is_listed = any(part.tables or part.densities or part.given_scores for part in whole.parts)
    return [*tables, paragraph(prose(*sentences, *whole.not_listed, where * is_listed), "")]


def model_sentences(whole: WholeModel) -> list[Message]:
    """Return the sentences that say how a model's parts come to a row's log odds."""
    if len(whole.parts) > 1:
        return [
            Message("A calibration pools the model's {count:,} parts, and the prior is added.", count=len(whole.parts))
        ]
    if not whole.parts:
        return []
    (part,), (stage, *_) = whole.parts, whole.stages
    if part.tables and stage.changes_nothing:
        return [Message("A row's log odds are the prior's plus one from each table, as these are calibrated already.")]
    if part.given_scores and part.given_scores.knots and stage.changes_nothing:
        return [Message("A rising curve for each state calibrates the given scores, and the prior is added.")]
    if stage.changes_nothing:
        return [Message("The evidence is not calibrated, and the prior is added to it.")]
    if not stage.asinh_slopes[0]:
        return [
            Message(
                "The calibration multiplies the evidence by {slope:.3g} and shifts it, and the prior is added.",
                slope=stage.slopes[0],
            )
        ]
    return [
        Message(
            "The calibration turns the evidence e into {slope:.3g} e + {bend:.3g} asinh(e / 2) and a shift, and the "
            "prior is added.",
            slope=stage.slopes[0],
            bend=2 * stage.asinh_slopes[0],
        )
    ]


def compared_states(states: Sequence[str], sought: str | None) -> tuple[list[str], str]:
    """Return the states whose log odds are shown, and the one that they are against."""
    return ([sought], next(s for s in states if s != sought)) if sought else (list(states[1:]), states[0])


def _odds(overview: Overview, logs: Mapping[str, float]) -> list[str]:
    shown, base = compared_states(list(overview.prior), overview.rule.state)
    return [f"{round(logs[state] - logs[base], 2) + 0.0:+.2f}" for state in shown]


def _headings(overview: Overview) -> list[str]:
    shown, base = compared_states(list(overview.prior), overview.rule.state)
    return [f"{state} : {base}" for state in shown]


def _components(overview: Overview, whole: WholeModel) -> list[list[str]]:
    """Return tables of a mixture's components, a few to a table. Each is a column, and each column has one line."""
    if not overview.components:
        return []
    mains = {each.column: each.log_chances[each.main] for each in whole.parts[0].levels if each.main is not None}
    names = list(overview.components[0].means | overview.components[0].chances)
    printed = [
        [
            f"{each.state}, {percent(each.share)}",
            *(_spread(each, name, overview.columns[name], mains[name][k] if name in mains else 0.0) for name in names),
        ]
        for k, each in enumerate(overview.components)
    ]
    return [
        table(list(zip([tr("Components"), *names], *printed[first : first + _COMPONENTS_ACROSS], strict=True)))
        for first in range(0, len(printed), _COMPONENTS_ACROSS)
    ]


def _spread(component: Component, name: str, kind: str, log_share: float) -> str:
    """Return a column's mean ± sd, or its commonest category. Where some values are binned, it is of the others."""
    if name not in component.means:
        value, share = max(component.chances[name].items(), key=lambda item: item[1])
        return tr("{spread} in {share:.0%}", spread=value, share=share)
    shown = day if kind == "date" else partial(number, digits=4)
    text = f"{shown(component.means[name])} ± {number(component.sds[name], 3)}"
    if name not in component.chances:
        return text
    return tr("{spread} in {share:.0%}", spread=text, share=math.exp(log_share))


def _evidence(overview: Overview, whole: WholeModel) -> list[str]:
    """Return a table of each column's evidence at a few values. With two states it is the rule's state's log odds."""
    rows = [[tr("Evidence"), "", *_headings(overview)]]
    stand_ins = {each.columns[0]: each.stand_in for each in whole.parts[0].tables}
    for each in overview.evidence_tables:
        entries = [(_value(each, at), {s: x[at] for s, x in each.evidence.items()}) for at in _indices_to_show(each)]
        entries += [((tr("code {code}", code=code)), logs) for code, logs in each.codes.items()]
        entries += [(name, logs) for name, logs in ((tr("blank"), each.blank), (tr("unseen"), each.unseen)) if logs]
        for place, (value, logs) in enumerate(entries):
            rows.append([each.column * (not place), value, *_odds(overview, logs)])
        if each.blank is None and (stand_in := stand_ins.get(each.column)) is not None:
            counts_as = tr("as {value}", value=day(stand_in) if each.kind == "date" else number(stand_in))
            rows.append(["", tr("blank"), *[counts_as] * (len(rows[0]) - 2)])
    return table(rows, left=(0, 1))


def _interactions(overview: Overview, whole: WholeModel) -> list[str]:
    """Return the range of the entries in the widest tables of several columns, and how many others there are."""
    shown, base = compared_states(whole.states, overview.rule.state)
    joint = [each for each in whole.parts[0].tables if each.kind in _TABLE_KINDS]
    spans = [[_span(each, whole.states.index(s), whole.states.index(base)) for s in shown] for each in joint]
    widest = sorted(range(len(joint)), key=lambda t: min(low - high for low, high in spans[t]))
    rows = [[tr("Interactions"), "", *_headings(overview)]]
    for t in widest[:_INTERACTIONS_SHOWN]:
        ranges = (tr("{low:+.2f} to {high:+.2f}", low=low, high=high) for low, high in spans[t])
        rows.append([" × ".join(dict.fromkeys(joint[t].columns)), _TABLE_KINDS[joint[t].kind], *ranges])
    rest = tr("Tables with a narrower range: {count:,} more.", count=len(joint) - _INTERACTIONS_SHOWN)
    return table(rows, left=(0, 1)) + paragraph(rest) * (len(joint) > _INTERACTIONS_SHOWN) if joint else []


def _span(joint: ScoreTable, state: int, base: int) -> tuple[float, float]:
    values = [entry.evidence[state] - entry.evidence[base] for entry in joint.entries if entry.evidence]
    return min(values), max(values)


def _conjunctions(overview: Overview) -> list[str]:
    """Return the strongest entries of the cross tables, in words."""
    rows, headings = [], _headings(overview)
    for joint in overview.conjunctions[:_CONJUNCTIONS_SHOWN]:
        first, *others = joint.conditions
        rows += [[first, percent(joint.share), *_odds(overview, joint.evidence)]]
        rows += [
            ["  " + tr("and {condition}", condition=condition), *[""] * (len(headings) + 1)] for condition in others
        ]
    return table([[tr("Strongest entries"), tr("rows"), *headings], *rows]) if rows else []


def _indices_to_show(evidence: EvidenceTable) -> list[int]:
    """Return the indices of the values to show of an evidence table.

    They are evenly spaced numbers; or the categories in order of their evidence, less the middle of a long list.
    """
    count = len(evidence.values)
    if evidence.kind != "category":
        return sorted({round(step * (count - 1) / (_NUMBERS_SHOWN - 1)) for step in range(_NUMBERS_SHOWN)})
    ranked = sorted(range(count), key=list(evidence.evidence.values())[-1].__getitem__)
    return ranked if count <= 2 * _NUMBERS_SHOWN else ranked[:_NUMBERS_SHOWN] + ranked[-_NUMBERS_SHOWN:]


def _value(evidence: EvidenceTable, at: int) -> str:
    value = evidence.values[at]
    return value if isinstance(value, str) else day(value) if evidence.kind == "date" else number(value)
