"""Drift is a change of a share that is both beyond chance and large."""

import numpy as np
import pandas as pd
import pytest

import leastloss as ll
from leastloss.batch.drift import describe_shift, find_shifts
from leastloss.batch.sample import BatchSample
from leastloss.io.read import read_table
from leastloss.tables import UNSEEN, Column

DEBT = Column("debt", "number", quantiles=tuple(np.linspace(1, 100, 100)))
PURPOSE = Column("purpose", "category", categories=("car", "home", "study"), shares=(0.5, 0.25, 0.25))


def shifts(column, values, trained=5000):
    cells = column.read(read_table({column.name: values})).values[None]
    return find_shifts(
        [column], BatchSample(cells, np.ones(len(values)), len(values), np.zeros(1, bool)), trained, True
    )


@pytest.mark.parametrize(
    ("column", "values", "numbers", "words"),
    [
        (DEBT, [None, None, 25.0, 75.0], (np.nan, 0.5, 0), "50% blank, against 0% in training"),
        (DEBT, [25.0, 50.0], (50, 1, 0.5), "100% are at most 50, against 50% in training"),
        (DEBT, [0.0, 0.0, 0.0, 50.0], (1, 0.75, 0), "75% are below the least value seen, against 0% in training"),
        (PURPOSE, ["home"], (1, 1, 0.25), "100% are 'home', against 25% in training"),
        (PURPOSE, ["car", "boat"], (UNSEEN, 0.5, 0), "50% are unseen categories, against 0% in training"),
    ],
)
def test_a_shift_has_its_values_and_both_shares(column, values, numbers, words):
    (shift,) = shifts(column, values * 200)
    assert (shift.cell, shift.share, shift.training_share) == pytest.approx(numbers, nan_ok=True)
    assert describe_shift(shift) == words


@pytest.mark.parametrize(
    ("before", "now", "rows", "has_drifted"),
    [(0.21, 0.305, 2000, True), (0.0, 0.03, 1000, True), (0.21, 0.23, 5000, False), (0.21, 0.4, 20, False)],
)
def test_a_change_must_be_both_large_and_beyond_chance(before, now, rows, has_drifted):
    values = np.where(np.arange(rows) < now * rows, np.nan, np.arange(rows) * 37 % 100 + 1)
    column = Column("debt", "number", quantiles=DEBT.quantiles, blank_share=before)
    assert bool(shifts(column, values.tolist())) == has_drifted


@pytest.mark.slow
def test_rows_drawn_as_training_was_have_no_drift():
    def rows(count, rng):
        income = np.where(rng.random(count) < 0.05, np.nan, rng.lognormal(size=count))
        cells = {"income": income, "calls": rng.poisson(0.3, count), "town": rng.zipf(1.3, count).astype(str) + "x1"}
        return pd.DataFrame(cells | {"y": rng.choice(["a", "b"], count)})

    for seed in range(10):
        rng = np.random.default_rng(seed)
        policy = ll.Problem("y", model="naive", calibrate=False).fit(rows(300, rng), evaluate=False)
        assert [policy.summarise(rows(count, rng)).unlike_training for count in (3, 40, 3000)] == [{}] * 3


def test_texts_that_training_cannot_speak_to_are_drift_and_are_noted():
    texts = [f"claim your free cash prize {i}" for i in range(60)] + [f"lunch after the meeting {i}" for i in range(60)]
    problem = ll.Problem("y", model="naive", columns={"text": "text"})
    policy = problem.fit({"text": texts, "y": ["spam"] * 60 + ["ham"] * 60}, evaluate=False)
    foreign = "ქართული ენა ძალიან ლამაზია"
    summary = policy.summarise({"text": [foreign] * 30 + texts[::2]})
    assert summary.unlike_training == {"text": "33% are texts unlike any seen, against 0% in training"}
    assert policy.ask({"text": foreign}).notes == ("text is unlike any text in training: no evidence.",)


def test_the_sample_of_many_blocks_gives_each_its_share():
    def block(value, rows):
        kept = min(rows, 5000)
        return BatchSample(np.full((1, kept), value), np.ones(kept), rows, np.zeros(1, bool))

    total = block(0.0, 90_000) + block(1.0, 1000) + block(1.0, 9000)
    assert (total.rows, total.cells.size, total.cells.mean()) == pytest.approx((100_000, 5000, 0.1), rel=0.01)
