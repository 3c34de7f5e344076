import inspect
import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import leastloss as ll
from leastloss.storage import format1, format2
from leastloss.storage.conversion import LIVE_CLASSES, attributes

TESTS = Path(__file__).parent.parent


@pytest.fixture
def path(loan_policy, tmp_path):
    loan_policy.save(tmp_path / "loans.policy")
    return tmp_path / "loans.policy"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, change):
    before = members(path)
    index = json.loads(before["policy.json"])
    change(index)
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in (before | {"policy.json": json.dumps(index)}).items():
            archive.writestr(name, contents)


def test_saving_and_loading_change_nothing(loan_policy, path, make_loans):
    loaded, rows, before = ll.Policy.load(path), make_loans(200, seed=1), path.read_bytes()
    pd.testing.assert_frame_equal(loaded.decide(rows), loan_policy.decide(rows), check_exact=True)
    assert loaded.evaluation == loan_policy.evaluation
    loaded.save(path)
    assert path.read_bytes() == before


@pytest.mark.slow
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


def only_keys_of(old, new):
    if isinstance(old, list):
        return [only_keys_of(*pair) for pair in zip(old, new, strict=True)]
    return {key: only_keys_of(old[key], new[key]) for key in old} if isinstance(old, dict) else new


@pytest.mark.parametrize("released", sorted(TESTS.glob("format_*/*.policy")), ids=lambda path: path.stem)
def test_a_released_file_is_saved_again_with_nothing_lost(released, tmp_path):
    ll.Policy.load(released).save(tmp_path / "again")
    old, new = members(released), members(tmp_path / "again")
    before, after = (json.loads(each.pop("policy.json")) for each in (old, new))
    assert (new, after["format"]) == (old, 2)
    assert only_keys_of(before, after) == before | {"format": 2}


@pytest.mark.parametrize(("number", "schema"), [(1, format1), (2, format2)])
def test_the_keys_of_a_released_format_have_not_changed(number, schema):
    """To save something more, add a format: see docs/policy-file.md."""
    records = [each for each in vars(schema).values() if type(each) is type(format1.Record)]
    keys = {record.__name__: " ".join(record.__struct_encode_fields__) for record in records}
    assert keys == json.loads((TESTS / "storage" / f"format_{number}_keys.json").read_text())


@pytest.mark.parametrize(("live", "record"), {b: a for a, b in LIVE_CLASSES.items()}.items(), ids=lambda c: c.__name__)
def test_every_live_field_is_saved(live, record):
    # A small segment would show a row, and only `evaluate` has a champion.
    unsaved = {"by", "segments", "against"} if live is ll.Evaluation else set()
    assert set(attributes(record).values()) == set(inspect.signature(live).parameters) - unsaved


def test_a_newer_file_is_called_newer_whatever_it_holds(path):
    rewrite(path, lambda index: (index.clear(), index.update(format=3, rules={"a": 1})))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("0.f4", b"1234", zipfile.ZIP_LZMA)
    with pytest.raises(ll.InputError, match="has format 3, which is newer than the format 2 of this leastloss"):
        ll.Policy.load(path)


@pytest.mark.parametrize("place", [lambda i: i, lambda i: i["problem"], lambda i: i["columns"][0]])
def test_a_key_that_its_format_lacks_is_never_passed_over(path, place):
    rewrite(path, lambda index: place(index).update(wishes={}))
    with pytest.raises(ll.InputError, match="damaged"):
        ll.Policy.load(path)
