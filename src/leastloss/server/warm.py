"""Compiling or loading kernels ahead of time: those that one policy needs to decide, or those of every model."""

from contextlib import suppress

import numpy as np

from leastloss.api import Policy, Problem
from leastloss.models.registry import MODELS
from leastloss.server.inputs import inputs_of
from leastloss.server.together import QuickDecider
from leastloss.utils import InputError

_ROWS = 300


def warm(policy: Policy) -> None:
    """Put made-up cases through each way of deciding. One that the policy refuses still loads what it reached.

    Numba compiles anew for another layout of an array, so they go both alone and as a batch.
    """
    cases, quick = _cases(policy), QuickDecider.of(policy)
    for case in (*cases, {name: cases[0][name] for name in list(cases[0])[1:]}, _without_evidence(policy, cases[0])):
        with suppress(InputError):
            policy.ask(case).to_dict()
    for some in (cases[:1], cases[-1:], cases):
        for extras in ({"reasons": 1}, {"intervals": True}):
            with suppress(InputError):
                policy.decide(some, **extras)
        if quick and (ready := [each for case in some if (each := quick.ready(case, None, 1))]):
            quick.decide(ready)


def warm_all() -> None:
    """Fit each model that is installed on made-up rows, and warm it."""
    rng = np.random.default_rng(0)
    x, y, z, noise = rng.normal(size=(4, _ROWS))
    kinds = rng.choice(list("abc"), _ROWS)
    amount = x + y * z + (kinds == "a") + noise
    cells = {"x": x, "y": y, "z": np.where(z > 1, np.nan, z), "kind": kinds, "count": rng.poisson(2, _ROWS)}
    words = [" ".join(rng.choice(list("pqrstuvw" if each > 0 else "stuvwxyz"), 9).tolist()) for each in amount]
    for name, spec in MODELS.items():
        for bounds in ([0], [-0.5, 1]) if not spec.reads_scores else ():
            rows = cells | {"state": np.array(list("ABC"))[np.digitize(amount, bounds)]}
            with suppress(InputError):  # its library is not installed
                warm(Problem("state", model=name, columns={"count": "count"}).fit(rows))
                if spec.reads_text:
                    warm(Problem("state", model=name, columns={"words": "text"}).fit(rows | {"words": words}))
    warm(Problem("amount", choose={"stock": {"too_low": 2, "too_high": 1}}).fit(cells | {"amount": amount}))


def _cases(policy: Policy) -> list[dict[str, object]]:
    """Return an ordinary case with every test's result, one with none, and one with some blanks and unseen values."""
    inputs = {each.column.name: each for each in inputs_of(policy).values() if each.is_required or each.is_evidence}
    whole: dict[str, object] = {name: each.example for name, each in inputs.items()}
    untested = whole | {name: None for name, each in inputs.items() if each.column.is_tested}
    in_formulas = {name for formula in policy.formulas for name in formula.columns}
    free = [each.column for name, each in inputs.items() if each.is_evidence and name not in in_formulas]
    unseen = {column.name: "\N{REPLACEMENT CHARACTER}" for column in free if column.categories and not column.is_stated}
    return [whole, untested, untested | unseen | {column.name: None for column in free[::2]}]


def _without_evidence(policy: Policy, case: dict[str, object]) -> dict[str, object]:
    """Return a case with only what formulas need, and one more value."""
    in_formulas = {name for formula in policy.formulas for name in formula.columns}
    kept = in_formulas | {column.name for column in policy.columns[:1]}
    return {name: value for name, value in case.items() if name in kept}
