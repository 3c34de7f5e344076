"""Policy files of format 2 must open, whole, in every later release. The files here are never written again.

`tools/policy_samples.py` fitted each on simulated rows. Beside it are its decisions on `cases.csv`.
"""

import json
import zipfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import leastloss as ll

HERE = Path(__file__).parent
VERSIONS = json.loads((HERE / "versions.json").read_text())


@pytest.mark.parametrize("name", VERSIONS)
def test_it_decides_as_it_did_and_keeps_its_version_and_evaluation(name):
    policy = ll.Policy.load(HERE / f"{name}.policy")
    found = policy.decide(HERE / "cases.csv").drop("note").with_columns(pl.selectors.enum().cast(pl.String))
    assert_frame_equal(found, pl.read_csv(HERE / f"{name}.csv"), check_dtypes=False, rel_tol=1e-6, abs_tol=1e-9)
    with zipfile.ZipFile(HERE / f"{name}.policy") as archive:
        saved = json.loads(archive.read("policy.json"))
    assert (saved["format"], policy.version) == (2, VERSIONS[name])
    if not name.startswith("stated"):
        assert saved["evaluation"]["loss"] == policy.evaluation.loss
        assert "per row" in str(policy.evaluation)
