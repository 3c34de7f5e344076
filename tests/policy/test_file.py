import json
import zipfile

import pandas as pd
import pytest

import leastloss as ll


@pytest.fixture
def path(loan_policy, tmp_path):
    loan_policy.save(tmp_path / "loans.policy")
    return tmp_path / "loans.policy"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["policy.json"])
    change(index)
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in (members | {"policy.json": json.dumps(index)}).items():
            archive.writestr(name, contents)


def test_saving_and_loading_change_nothing(loan_policy, path, make_loans):
    loaded, rows, before = ll.Policy.load(path), make_loans(200, seed=1), path.read_bytes()
    pd.testing.assert_frame_equal(loaded.decide(rows), loan_policy.decide(rows), check_exact=True)
    assert loaded.evaluation == loan_policy.evaluation
    loaded.save(path)
    assert path.read_bytes() == before


def test_damage_anywhere_is_refused_or_harmless(loan_policy, path, make_loans):
    whole, rows, refused = path.read_bytes(), make_loans(5), 0
    for at in range(0, len(whole), 23):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                loaded = ll.Policy.load(path)
            except ll.InputError:
                refused += 1
            else:
                assert loaded.decide(rows).equals(loan_policy.decide(rows))
    assert refused > len(whole) / 23


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.update(format=99), "format 99.*Upgrade"),
        (lambda index: index["columns"].pop(), "damaged"),
        (lambda index: index["columns"][-1]["categories"].append("extra"), "damaged"),
        (lambda index: index["model"]["parts"][0]["shape"].update(pairs=[[0, 77]]), "damaged"),
        (lambda index: index["model"]["parts"][0]["tables"].reverse(), "damaged"),
    ],
)
def test_contents_that_do_not_fit_are_refused(path, change, message):
    rewrite(path, change)
    with pytest.raises(ll.InputError, match=message):
        ll.Policy.load(path)
