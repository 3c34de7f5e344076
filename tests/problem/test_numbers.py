"""The keys for a state or an action that is a number."""

import pytest

import leastloss as ll

COSTS = {"too_low": 2, "too_high": "price", "min": 0, "max": "shelf", "step": 5}
RATE = {"rate": {"family": "beta", "a": 1, "b": 1}}
TOTAL = {"total": "stock", "at_most": 9}


@pytest.mark.parametrize(
    ("keys", "number", "choice"),
    [
        ({"state": "y"}, None, None),
        ({"state": "y", "columns": {"Y": "count"}}, "y", "estimate"),
        ({"state": "y", "columns": {"y": "number"}, "loss": {"a": {0: 0, 1: 1}, "b": 0.5}}, None, None),
        ({"state": "y", "gain": {"a": "2 * Y - cost", "b": 0}}, "y", None),
        ({"state": "y", "choose": {"stock": COSTS}, "require": {"r": TOTAL | {"of": "stock * size"}}}, "y", "stock"),
        ({"state": "y", "choose": {"limit": {"gain": {"good": "limit", "bad": -1}}}}, None, "limit"),
        ({"state": "y", "choose": {"stock": {}}, "rules": {"r": {"when": "shut", "action": 0}}}, "y", "stock"),
        ({"prior": RATE, "likelihood": {"y": {"family": "binomial", "n": 20, "p": "rate"}}}, "rate", "estimate"),
    ],
)
def test_what_is_a_number_survives_a_round_trip(keys, number, choice):
    problem = ll.Problem(**keys)
    again = ll.Problem.from_keys(problem.to_keys(), "again")
    assert again.to_keys() == problem.to_keys()
    assert {(each.number, each.choice and each.choice.name) for each in (problem, again)} == {(number, choice)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"choose": COSTS}, "must name one number"),
        ({"choose": {"y": COSTS}}, "name of the state"),
        ({"choose": {"stock": {"too_low": 1}}}, "both too_low and too_high"),
        ({"choose": {"stock": {"too_low": -1, "too_high": 1}}}, "too_low is -1"),
        ({"choose": {"stock": {"loss": "y"}}}, "does not read 'stock'"),
        ({"choose": {"stock": {"loss": "stock - demand"}}}, "must depend on the state"),
        ({"choose": {"stock": {"min": 3, "max": 2}}}, "above max"),
        ({"choose": {"stock": {"min": 3, "max": 4, "step": 5}}}, "no multiple of the step"),
        ({"choose": {"stock": {"max": "y"}}}, "not known before deciding"),
        ({"choose": {"stock": {"max": "stock"}}}, "not known before deciding"),
        ({"loss": {"a": 1, "b": 2}}, r"both \[choose\] and named actions"),
        ({"review": {"cost": 1}}, r"\[review\] does not apply"),
        ({"tests": {"t": {"reveals": "u", "cost": 1}}}, r"\[tests\] does not apply"),
        ({"prior": {"a": 0.5, "b": 0.5}}, r"\[prior\] does not apply"),
        ({"rules": {"r": {"when": "shut", "forbid": "stock"}}}, "the action is a number"),
        ({"require": {"r": {"share": "stock", "at_most": 0.5}}}, "a share needs named actions"),
        ({"require": {"r": TOTAL | {"of": "size"}}}, "of does not read 'stock'"),
        ({"require": {"r": TOTAL}, "choose": {"stock": {}}}, "needs a min"),
    ],
)
def test_keys_that_do_not_fit_are_refused(keys, message):
    with pytest.raises(ll.InputError, match=message):
        ll.Problem("y", **{"choose": {"stock": COSTS}} | keys)


@pytest.mark.parametrize(
    ("prior", "likelihood", "message"),
    [
        ({"values": ["few", "many"]}, None, "values is 'few'"),
        ({"values": [1, 1]}, None, "List each once"),
        ({"values": 3}, None, "as a list"),
        ({"values": [1, 2], "chances": [0.5, 0.6]}, None, "sum"),
        ({"family": "zipf", "a": 1.5}, None, "State a continuous family"),
        ({"family": "normal", "mean": 0.5, "sd": 0.2}, {"family": "binomial", "n": 2, "p": "x"}, "no distribution"),
        ({"values": [1, 2]}, {"hit": "x / 2", "miss": "x / 2"}, "no distribution where x is 2"),
        ({"values": [1, 2]}, {"family": "poisson", "mean": 3}, "does not read 'x'"),
        ({"values": [1, 2]}, {"mean": "x", "sd": 1}, "needs a family"),
    ],
)
def test_a_stated_belief_is_checked(prior, likelihood, message):
    with pytest.raises(ll.InputError, match=message):
        ll.Problem(prior={"x": prior}, likelihood=likelihood and {"y": likelihood}).policy()


@pytest.mark.parametrize("verb", ["learn", "forget"])
def test_what_needs_classes_is_refused_by_name(verb):
    with pytest.raises(ll.InputError, match=f"{verb} is not available where the state is a number"):
        getattr(ll.Problem(prior=RATE).policy(), verb)({"y": [1]})
