"""`[realised]`: what each action really cost, from columns that are known only afterwards."""

import numpy as np

from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.sampling import check_present
from leastloss.formulas.formula import formula_kinds
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.problem.limits import check_losses
from leastloss.problem.losses import LossSpec
from leastloss.tables import Kind, RowNotes, Table, valid_numeric_values
from leastloss.utils import Floats, Message, key


def realised_table(policy: PolicyCore, rows: LabelledRows, stated: Floats) -> tuple[Floats | None, list[str]]:
    """Return the losses to judge by, (n_actions, n_states, n_rows), and a sentence on them; None without `[realised]`.

    Only a row's true state has a realised amount. The `stated` losses stand for its other states, and for a blank.
    """
    if (realised := policy.problem.realised) is None:
        return None, []
    table, every_row = rows.table, np.arange(len(rows.truth))
    kinds = realised_kinds(policy, realised, table)
    shape = (*stated.shape[:2], len(table))
    paid = np.broadcast_to(stated, shape).copy()
    amounts = realised.tables(policy.states, table, kinds, RowNotes(len(table)))
    true_amounts = np.broadcast_to(amounts, shape)[:, rows.truth, every_row]
    has_value, expected = np.isfinite(true_amounts), paid[:, rows.truth, every_row]
    check_losses(np.where(has_value, true_amounts, 0), realised.place)
    paid[:, rows.truth, every_row] = np.where(has_value, true_amounts, expected)
    lacking = np.average((~has_value & np.isfinite(expected)).any(axis=0), weights=rows.weights) if len(table) else 0
    return paid, [judged_by(float(lacking))]


def realised_kinds(policy: PolicyBase, realised: LossSpec, table: Table) -> dict[str, Kind]:
    """Return the kind of each column that `[realised]` reads, and refuse a table in which they cannot be read."""
    from leastloss.formulas.expression import PartialEvaluator

    kinds = formula_kinds(realised.formulas, policy.formula_kinds | policy.problem.columns, table)
    for formula in realised.formulas:
        for name in formula.columns:
            check_present(table, name, formula.place)
        (evaluator := PartialEvaluator(formula, table, kinds)).expression()
        remedy = Message("Correct or empty the cell: {place} needs it.", place=formula.place)
        for name in (name for name in evaluator.measured if key(name) not in policy.formula_kinds):
            valid_numeric_values(table, name, evaluator.measured[name], remedy)
    return kinds


def judged_by(lacking: float) -> str:
    """Return the sentence on `[realised]`, whose amounts are blank in this share of the rows."""
    if not lacking:
        return Message("Every rule is judged by the [realised] amounts.")
    return Message(
        "Every rule is judged by the [realised] amounts, or by the stated ones in the {share:.1%} of rows where those "
        "are blank.",
        share=lacking,
    )
