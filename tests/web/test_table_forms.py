"""The forms of "From a table" change just what was typed in the problem file, and put each error beside its field."""

import tomllib

import pytest
import tomlkit

from leastloss.server.pages.replies import FieldError
from leastloss.web.folder import Folder
from leastloss.web.table import uploads
from leastloss.web.table.columns import ColumnsForm
from leastloss.web.table.costs import CostsForm, with_row, without_row
from leastloss.web.table.draft import Draft
from leastloss.web.work import Work

TEXT = """\
State = "risk"  # the truth
model = "naive"

[loss]  # in thousands
approve = { good = 0, bad = 5 }  # from finance
decline = 1

[rules.large]
when = "amount > 9"
action = "decline"
"""
RATES = {"bad": 0.3, "good": 0.7}


def edited(text, changes, rates=RATES, step=dict):
    form, document = CostsForm(tomllib.loads(text), rates), tomlkit.parse(text)
    form.write(document, step(form.fields | changes))
    return tomlkit.dumps(document)


def test_a_cell_changes_its_own_line_alone():
    assert edited(TEXT, {}) == TEXT
    assert edited(TEXT, {"cell.0.1": " 0.6 * amount"}) == TEXT.replace("bad = 5", 'bad = "0.6 * amount"')
    assert edited(TEXT, {"cell.1.1": ".5"}) == TEXT.replace("decline = 1", "decline = { good = 1, bad = 0.5 }")
    assert edited(TEXT, {"cell.1.0": "2", "cell.1.1": "2"}) == TEXT.replace("decline = 1", "decline = 2")


def test_actions_keep_their_order_and_their_comments():
    renamed = edited(TEXT, {"action.0": '승인 "A"', "sense": "gain"})
    assert [*tomllib.loads(renamed)["gain"].items()] == [('승인 "A"', {"good": 0, "bad": 5}), ("decline", 1)]
    assert "# from finance" in renamed and "# in thousands" in renamed and "[loss]" not in renamed
    added = edited(TEXT, {}, step=with_row)
    assert tomllib.loads(added)["loss"]["action 3"] == {"good": "", "bad": ""}
    assert [*tomllib.loads(edited(added, {}, step=lambda each: without_row(each, "0")))["loss"]] == [
        "decline",
        "action 3",
    ]
    with pytest.raises(FieldError) as refused:
        edited(TEXT, {"action.1": "Approve "})
    assert refused.value.name == "action.1"


def test_the_commonest_state_gets_the_rest_of_the_prior():
    stated = edited(TEXT, {"prior.1": "5%", "baseline": "approve", "review.cost": "0.1"})
    added = {"prior": {"bad": "5%", "good": 0.95}, "baseline": "approve", "review": {"cost": 0.1}}
    assert tomllib.loads(stated) == tomllib.loads(TEXT) | added
    assert tomllib.loads(edited(stated, {"prior.1": "", "baseline": "", "review.cost": ""})) == tomllib.loads(TEXT)
    three = edited('state = "y"', {"prior.0": "0.1"}, {"a": 0.2, "b": 0.5, "c": 0.3})
    assert tomllib.loads(three) == {"state": "y", "prior": {"a": 0.1, "c": 0.3, "b": 0.6}}


def test_a_number_is_chosen_by_unit_costs_by_a_formula_or_not_at_all():
    text = 'state = "d"\n[choose.n]\ntoo_low = 3\ntoo_high = 1\nmin = 0\n'
    assert edited(text, {"choose.too_low": "4"}, {}) == text.replace("3", "4")
    by_formula = {"choose.name": "m", "basis": "formula", "sense": "gain", "choose.0": "LEAST(m, d)", "choose.min": ""}
    assert tomllib.loads(edited(text, by_formula, {}))["choose"] == {"m": {"gain": "LEAST(m, d)"}}
    named = tomllib.loads(edited(text, {"shape": "named", "cell.0.0": "d", "cell.1.0": "7"}, {}))
    assert named == {"state": "d", "columns": {"d": "number"}, "loss": {"action 1": "d", "action 2": 7}}


@pytest.mark.parametrize(
    ("text", "rates", "there", "back"),
    [
        ("[gain]\nx = { a = 1, b = 2, c = 3 }\ny = 4", dict.fromkeys("abc", 1 / 3), "shape=number", "shape=named"),
        ('[columns]\nd = "number"\n[gain]\nx = "d"\ny = 4', {}, "shape=number", "shape=named"),
        ("[choose.n]\ntoo_low = 3\ntoo_high = 1\nmin = 0", {}, "shape=named", "shape=number"),
        ("[choose.n]\ntoo_low = 3\ntoo_high = 1", {}, "basis=formula", "basis=units"),
        ('[choose.n]\ngain = "n - d"', {}, "basis=units", "basis=formula"),
    ],
)
def test_costs_of_another_kind_come_back_after_a_reload(text, rates, there, back):
    def switched(text, change, last_typed):
        form, document = CostsForm(tomllib.loads(text), rates, last_typed), tomlkit.parse(text)
        form.write(document, given := form.fields | dict([change.split("=")]))
        return tomlkit.dumps(document), form.as_typed(given)

    away, last_typed = switched(text := f'state = "d"\n{text}\n', there, {})
    before, after = (CostsForm(tomllib.loads(each), rates) for each in (text, switched(away, back, last_typed)[0]))
    assert away != text and after.fields == before.fields


def test_a_role_passes_from_one_column_to_another():
    document = tomlkit.parse('state = "y"\nid = "b"\nignore = ["a", "gone"]\n[monotone]\nc = "bad"\n')
    form = ColumnsForm(document.unwrap(), ["a", "b", "c", "y"])
    form.write(document, form.fields | {"use.0": "id", "kind.2": "count"})
    wanted = {"state": "y", "id": "a", "ignore": ["gone"], "monotone": {"c": "bad"}, "columns": {"c": "count"}}
    assert tomllib.loads(tomlkit.dumps(document)) == wanted


@pytest.fixture
def drafted(tmp_path):
    folder = Folder(tmp_path)
    rows = "".join(f"{n % 12},{'abc'[n % 3]},{'good' if n % 4 else 'bad'},{n % 5},Kim{n % 25}\n" for n in range(40))
    folder.add("t.csv", f"amount,kind,risk,fee (won),who\n{rows}".encode())
    return lambda text: Draft.of(Work.create(folder, "t", text, "table", file="t.csv"))


def test_the_rule_is_read_back_before_any_fit(drafted):
    rule = drafted(TEXT).rule  # approving costs 5 p, and declining 1
    assert (rule.state, [(each.action, each.high) for each in rule.spans]) == (
        "bad",
        [("approve", pytest.approx(0.2)), ("decline", 1)],
    )


@pytest.mark.parametrize(
    ("old", "new", "fields"),
    [
        ("good = 0, bad = 5", 'good = "1 +", bad = "amont"', ["cell.0.0", "cell.0.1"]),
        ("bad = 5", 'bad = "2 * kind"', ["cell.0.1"]),
        (", bad = 5", "", ["cell.0.1"]),
        ("[loss]", "[prior]\nbad = 5\ngood = 0\n[loss]", ["prior.1"]),
        ("[loss]", "[review]\ncost = 1\naccuracy = 7\n[loss]", ["review.accuracy"]),
        ("[loss]", 'baseline = "1 +"\n[loss]', ["baseline"]),
        ("amount > 9", "amont > 9", ["text"]),
        ("[loss]", "[loss", ["text"]),
        ('"risk"', '"absent"', ["text"]),
    ],
)
def test_each_error_names_its_field(drafted, old, new, fields):
    draft = drafted(TEXT.replace(old, new))
    assert ([*draft.errors()], draft.rule) == (fields, None)


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("bad = 5", 'bad = "5 thousnd"', "Type an amount such as 30,000, or a formula such as 0.6 * amount."),
        ("bad = 5", 'bad = "2 * fee (won)"', 'put this name in double quotes: "fee (won)"'),
        ("[loss]", "[prior]\nbad = 5\ngood = 0\n[loss]", "such as 5% or 0.05."),
    ],
)
def test_a_slip_gets_advice_that_needs_no_sql(drafted, old, new, advice):
    (error,) = drafted(TEXT.replace(old, new)).errors().values()
    assert error.endswith(advice)


def test_names_that_would_be_evidence_are_pointed_out(drafted):
    (note,) = drafted(TEXT).notes
    assert note.startswith("'who' has 25 different values")
    for settled in ('id = "who"', 'ignore = ["who"]', 'columns = { who = "category" }'):
        assert drafted(f"{settled}\n{TEXT}").notes == []


def test_an_upload_is_limited_and_overwrites_nothing(bench, client, monkeypatch):
    def upload(name, contents):
        return client.post("/table/upload", params={"name": name}, content=contents).json()

    (bench.folder / "a.csv").write_text("mine")
    monkeypatch.setattr(uploads, "LARGEST_UPLOAD", 10)
    assert [upload("../a.csv", each)["values"]["file"] for each in (b"mine", b"other")] == ["a.csv", "a-2.csv"]
    for name, contents in (("b.csv", b"x" * 11), ("b.csv", iter([b"x" * 6] * 2)), ("b.py", b"x")):
        assert upload(name, contents)["errors"]
    kept = {each.name: each.read_text() for each in bench.folder.rglob("*") if each.is_file()}
    assert kept == {"a.csv": "mine", "a-2.csv": "other"}
    assert client.get("/table", params={"file": "../a.csv"}).status_code == 404
