import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.datasets import sampling
from leastloss.datasets.quantities import read_quantities
from leastloss.problem.spec import ProblemSpec
from leastloss.training.fit import NumberPolicyTrainer
from leastloss.training.holdout import first_folds


def trainer(data, **keys):
    problem = ProblemSpec("y", **keys | {"columns": {"y": "number", **keys.get("columns", {})}})
    dataset = read_quantities(problem, data, ll.Reading(), problem.model_spec)
    return NumberPolicyTrainer.for_problem(problem, dataset, problem.model_spec)


@pytest.fixture(scope="module")
def visits():
    """Ten rows of each customer, whose own level `z` gives away to a model that has seen the customer."""
    rng, customers = np.random.default_rng(0), np.arange(2000) // 10
    x, (z, levels) = rng.normal(size=2000), rng.normal(size=(2, 200))[:, customers]
    return pd.DataFrame(
        {"customer_id": customers, "x": x, "z": z, "y": 100 + 5 * x + 10 * levels + rng.normal(size=2000)}
    )


@pytest.mark.parametrize("keys", [{}, {"group": "customer_id"}])
def test_a_belief_is_as_wide_as_a_new_customer_needs(visits, keys):
    own = trainer(visits, **keys)
    fold = first_folds(own, keys).weights[0]
    assert (pd.Series(fold).groupby(visits.customer_id).nunique() == 1).all()
    model = own.fit_on(own.sample.weights_without(fold))
    low, high = model.belief(own.sample.weighted(fold).features).quantiles([0.1, 0.9])
    assert np.mean(high - low) == pytest.approx(2 * 1.28 * 10, rel=0.15)


def test_a_file_is_sampled_and_its_amounts_and_blanks_are_read(visits, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 500)
    written = visits[["x"]].assign(y=[f"${20 * value:,.2f}" if row >= 4 else "" for row, value in enumerate(visits.y)])
    written.to_csv(path := tmp_path / "visits.csv", index=False)
    own = trainer(path)
    assert (own.dataset.row_count, own.dataset.notation.unit) == (1996, "$")
    assert own.dataset.notes[0].startswith("Left out 4 rows without a state")
    assert 400 < len(own.sample) < 600
    assert "of the 1,996 rows" in own.sampling_note
    total = own.dataset.blocks.map_reduce(lambda rows: rows.values.sum())
    assert total == pytest.approx(20 * visits.y[4:].sum())
    assert own.fit().typical_mean == pytest.approx(total / 1996, rel=0.02)


def test_a_stated_time_gives_the_latest_level():
    rng, weeks = np.random.default_rng(0), np.arange(600) // 3
    rows = pd.DataFrame({"when": weeks, "x": rng.normal(size=600), "y": 10 * (weeks > 100) + rng.normal(size=600)})
    model = (own := trainer(rows, time="when")).fit()
    without_time = own.sample.features.only(np.array([False, True]))
    assert model.belief(without_time).mean().mean() == pytest.approx(10, abs=0.5)


def test_scores_name_the_forecast(visits):
    assert [column.name for column in trainer(visits, scores={"y": "x"}).fit().columns] == ["x"]
    with pytest.raises(ll.InputError, match="needs one column"):
        trainer(visits, scores={"y": "x", "other": "z"})


def test_a_state_that_is_no_number_is_refused():
    with pytest.raises(ll.InputError, match="row 2, column 'y': 'many' is not a finite number"):
        trainer(pd.DataFrame({"x": [1, 2, 3], "y": ["1", "many", "3"]}))


def test_near_twins_do_not_make_the_belief_too_narrow():
    def measured(cases, times, seed):
        rng = np.random.default_rng(seed)
        x = np.repeat(rng.normal(size=(cases, 8)), times, axis=0)
        y = x[:, 0] + np.repeat(rng.normal(size=cases), times)
        return x + rng.normal(0, 0.01, x.shape), y + rng.normal(0, 0.02, len(y))

    x, y = measured(3000, 1, 1)
    low, high = ll.BayesRegressor().fit(*measured(250, 6, 0)).predict_quantiles(x, [0.1, 0.9]).T
    assert 0.74 < ((low <= y) & (y <= high)).mean() < 0.88
