"""Ordinary inputs on which well-known tools go wrong, taken through a whole policy."""

import numpy as np
import pandas as pd
import pytest

import leastloss as ll


def stated(prior, **keys):
    return ll.Problem(prior=prior, **keys).policy()


def test_two_thousand_weak_columns_do_not_underflow():
    likelihood = {"A": {"y": 0.1, "n": 0.9}, "B": {"y": 0.1001, "n": 0.8999}}
    seen = {f"c{i}": ["y"] for i in range(2000)}
    policy = stated({"A": 0.5, "B": 0.5}, likelihood=dict.fromkeys(seen, likelihood))
    assert policy.decide(seen)["p_B"][0] == pytest.approx(0.8807, abs=1e-4)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("offset", [0, -100])
def test_a_miss_costs_4_and_a_false_alarm_1_in_any_order_and_below_0(order, offset):
    act, wait = [("ill", offset), ("well", offset + 1)], [("ill", offset + 4), ("well", offset)]
    loss = dict([("act", dict(act[::order])), ("wait", dict(wait[::-order]))][::order])
    answer = stated({"well": 0.7, "ill": 0.3}, loss=loss).ask()
    assert answer.action == "act"
    assert answer.expected_loss == pytest.approx({"act": offset + 0.7, "wait": offset + 1.2})


@pytest.mark.parametrize("model", ["scorecard", "naive", "best"])
def test_blocks_of_cells_and_of_text_without_information_count_the_prior_once(model):
    rows = pd.DataFrame({"x": np.arange(400) // 10 % 5, "s": (["A"] * 9 + ["B"]) * 40})
    rows["words"] = [f"this is text number {i // 10 % 4}" for i in rows.index]
    policy = ll.Problem("s", model=model, calibrate=False, columns={"words": "text"}).fit(rows, evaluate=False)
    assert policy.decide(rows).p_A.to_numpy() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("model", ["scorecard", "naive", "mixture"])
def test_a_test_not_yet_ordered_is_unknown_and_not_its_commonest_result(model):
    rows = {"scan": ["clear"] * 70 + ["shadow"] * 30, "s": ["well"] * 68 + ["ill"] * 32}
    loss = {"treat": {"ill": 0, "well": 1}, "discharge": {"ill": 5, "well": 0}}
    problem = ll.Problem("s", model=model, loss=loss, tests={"scan": {"reveals": "scan", "cost": 0.1}})
    decided = problem.fit(rows, evaluate=False).decide({"scan": [None, "clear"]})
    assert decided["action"].to_list() == ["treat", "discharge"]
    assert decided["p_ill"][0] == pytest.approx(0.32)


def test_one_row_at_a_time_after_a_wide_first_batch_is_one_fit():
    rows = pd.DataFrame({"x": [-1e9, 1e9, 0, 2, 10, 12, 30], "s": list("ABAABBC")})
    problem = ll.Problem("s", model="naive", calibrate=False)
    policy = problem.fit(rows[:2], evaluate=False)
    for row in range(2, len(rows)):
        policy = policy.learn(rows[row : row + 1])
    pd.testing.assert_frame_equal(policy.decide(rows), problem.fit(rows, evaluate=False).decide(rows), rtol=1e-9)


def test_ids_states_and_categories_stay_text_from_file_to_file(tmp_path):
    lines = ["007,NA,1.5,yes", "#1,KR,NA,NA", "1e3,NA,?,yes", "NA,KR,2.5,NA"]
    (path := tmp_path / "t.csv").write_text("\n".join(["id,land,x,s", *lines * 5]))
    policy = ll.Problem("s", id="id", model="naive").fit(path, evaluate=False)
    assert {column.name: column.categories for column in policy.columns} == {"land": ("KR", "NA"), "x": ()}
    policy.write_decisions(path, tmp_path / "out.csv")
    written = [line.split(",")[:2] for line in (tmp_path / "out.csv").read_text().splitlines()[1:5]]
    assert written == [["007", "yes"], ["#1", "NA"], ["1e3", "yes"], ["NA", "NA"]]
