import json
import re
import tomllib
from pathlib import Path

import pytest

import leastloss as ll
from leastloss.utils.language import speaking
from leastloss.web.beliefs.controls import controls_of
from leastloss.web.beliefs.examples import EXAMPLES
from leastloss.web.beliefs.picture import picture_of
from leastloss.web.folder import Folder
from leastloss.web.work import Work

SHIPPED = Path(__file__).parents[2] / "examples"
GRADES = EXAMPLES["credit_grades"].text()
MISS = EXAMPLES["costly_miss"].text()


def policy_in(text):
    return ll.Problem.from_keys(tomllib.loads(text), "problem.toml").policy()


@pytest.fixture
def opened(bench, client):
    """Starts work from a text, and gives it with `post`, which changes the control at a path."""

    def opened(text):
        work = Work.create(Folder(bench.folder), "problem", text, "beliefs")

        def post(path, value, dragged=False):
            name = json.dumps(path, ensure_ascii=False)
            fields = {name: value, "edited": name, "dragged": name * dragged}
            return client.post(f"{work.address}/controls", json=fields, headers={"x-revision": work.revision}).json()

        return work, post

    return opened


def test_every_stated_example_is_offered():
    texts = {path.stem: path.read_text("utf-8") for path in SHIPPED.glob("*.toml")}
    assert set(EXAMPLES) == {name for name, text in texts.items() if "state" not in tomllib.loads(text)}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_has_sliders_and_a_picture_that_its_korean_copy_shares(name):
    example, paths = EXAMPLES[name], {}
    for language in ("en", "ko"):
        with speaking(language):
            text, observed = example.text(), example.form()
        picture = picture_of(policy_in(text), observed, {})
        assert (picture.outcome.errors, picture.outcome.lacking, picture.notes) == ({}, [], [])
        assert len(picture.outcome.entries) == len(observed)
        assert any(len(each.stops) > 50 for each in controls_of(tomllib.loads(text)))
        paths[language] = sorted(stroke.path for stroke in picture.drawings[0].strokes if "errs" not in stroke.style)
    assert not re.search("nan|inf", "".join(paths["en"]))
    assert len(paths["en"]) == len(paths["ko"]) > 0
    assert paths["en"] == paths["ko"] or (SHIPPED / "ko" / f"{name}.toml").exists()  # a twin has its own numbers


def test_the_picture_has_the_boundary_and_the_frequencies_of_the_textbook():
    picture = picture_of(policy_in(MISS), {}, {})
    # The boundary is at 1 + log(0.9 / (20 × 0.1)) / 2, and Φ(0.60075) = 0.72600, Φ(-1.39925) = 0.08087.
    assert [mark.low for mark in picture.drawings[0].marks] == pytest.approx([0.600746], abs=1e-6)
    counts = [count for group in picture.frequencies.groups for count in group.counts]
    assert counts == pytest.approx([653.4, 8.087, 246.6, 91.913], abs=0.01)
    assert [group.wholes for group in picture.frequencies.groups] == [[653, 8], [247, 92]]
    assert [stroke.style for stroke in picture.drawings[0].strokes if "errs" in stroke.style] == [
        "area errs s0",
        "area errs s1",
    ]


def test_an_axis_stays_while_the_curves_fit_it():
    views = {f"view:{key}": view for key, view in picture_of(policy_in(MISS), {}, {}).drawings[0].views.items()}
    near, far = (
        picture_of(policy_in(MISS.replace("mean = 2", f"mean = {mean}")), {}, views).drawings[0].x for mean in (1.5, 9)
    )
    assert (f"{near.low!r} {near.high!r}", far.high > 11) == (views["view:of:marker"], True)


def test_a_change_keeps_comments_and_the_keys_that_have_no_control(opened):
    text = f'# Mine\n{GRADES}\n[rules.never]  # why\nwhen = "age < 18"\naction = "decline"\n'
    work, post = opened(text)
    assert post(["loss", "approve", "high"], "12")["errors"] == {}
    assert work.text == text.replace("high = 10", "high = 12")


def test_a_dragged_chance_moves_the_others_in_proportion_and_typed_ones_stay(opened):
    work, post = opened(GRADES)
    post(["prior", "medium"], "0.65", dragged=True)
    assert work.keys()["prior"] == {"low": 0.3, "medium": 0.65, "high": 0.05}
    for state, chance in (("low", "20%"), ("medium", "0.7")):
        post(["prior", state], chance)
    assert work.keys()["prior"] == {"low": "20%", "medium": 0.7, "high": 0.1}


def test_a_default_is_written_once_it_is_changed_and_a_covariance_stays_symmetric(opened):
    work, post = opened(EXAMPLES["two_features"].text())
    assert post(["likelihood", "features", "b", "cov", 0, 1], "-0.3")["errors"] == {}
    assert (work.keys()["likelihood"]["features"]["b"]["cov"], "loss" in work.keys()) == ([[1, -0.3], [-0.3, 2]], False)  # noqa: SIM118
    post(["loss", "a", "b"], "4")
    assert work.keys()["loss"] == {"a": {"a": 0, "b": 4}, "b": {"a": 1, "b": 0}}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["prior", "infected"], "1.5"),
        (["prior", "healthy"], ""),
        (["likelihood", "marker", "infected", "sd"], "-1"),
        (["likelihood", "marker", "healthy", "mean"], "<b>"),
        (["loss", "positive", "healthy"], "2 *"),
    ],
)
def test_an_error_stays_beside_its_field_while_another_is_changed(opened, path, value):
    work, post = opened(MISS)
    for reply in (post(path, value), post(["loss", "negative", "infected"], "30")):
        assert (list(map(json.loads, reply["errors"])), reply["revision"] is None) == ([path], False)
    assert (work.keys()["loss"]["negative"]["infected"], value in work.text) == (30, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "[prior",
        "",
        'state = "y"',
        "prior = 3\nlikelihood = [1]\nloss = [[1]]\ntests = 2\nrequire = [1]",
        "[prior]\na = nan\nb = 1e300\n[likelihood.x]\na = { cov = [1, [2]], mean = [], columns = 3, family = 1 }",
        "[prior.n]\nvalues = []\n[choose]\nk = 1\n[loss]\na = [1, 2]",
    ],
)
def test_the_page_of_a_faulty_file_opens_with_its_error(opened, client, text):
    page = client.get(opened(text)[0].address)
    errors = json.loads(re.search("data-errors='(.*?)'", page.text)[1])
    assert (page.status_code, len(errors), "went wrong" in page.text) == (200, 1, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "extra",
    [
        "[review]\ncost = 0.1\naccuracy = 0.9",
        '[rules.high]\nwhen = "marker > 3"\naction = "positive"',
        '[likelihood.n]\nhealthy = { family = "poisson", mean = 300 }\ninfected = { family = "poisson", mean = 350 }',
        '[likelihood.t]\nhealthy = { family = "gamma", a = 0.5 }\ninfected = { family = "uniform", scale = 2 }',
        'other = "amount / 9"',
        '[tests.lab]\nreveals = ["marker"]\ncost = 0.1\nonce = true',
    ],
)
def test_problems_beyond_the_examples_are_drawn(opened, client, extra):
    work, post = opened(f"{MISS}{extra}\n")
    replies = [post(["prior", "healthy"], "1"), post(["prior", "healthy"], "0.8")]
    replies += [client.post(f"{work.address}/{part}", json={}).json() for part in ("plan", "comparison")]
    assert [reply["errors"] for reply in replies] == [{}] * 4
    assert all("<path" in reply["parts"]["picture"] and "nan" not in reply["parts"]["picture"] for reply in replies[:2])


def test_what_is_being_typed_as_observed_is_replaced_only_if_its_fields_change(opened, client):
    work, _ = opened(MISS)
    shown = re.search(r'"fields": "(\w+)"', client.get(work.address).text)[1]
    for text, is_replaced in ((MISS.replace("20", "30"), False), (MISS.replace("marker", "level"), True)):
        fields, headers = {"text": text, "view:fields": shown}, {"x-revision": work.revision}
        assert (
            "observations" in client.post(f"{work.address}/text", json=fields, headers=headers).json()["parts"]
        ) == is_replaced


def test_a_problem_file_of_the_users_is_copied_and_never_written(bench, client):
    (bench.folder / "mine.toml").write_text(MISS, "utf-8")
    assert [client.post("/beliefs", json={"file": "mine.toml"}).json()["go"] for _ in "ab"] == ["/beliefs/mine-2"] * 2
    assert client.get("/beliefs/mine").status_code == 404
