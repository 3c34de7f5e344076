"""The help, the report and the plots in Korean."""

import html
import os
import re
import warnings
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from rich.cells import cell_len
from typer.main import get_command

import leastloss as ll
from leastloss.cli import app
from leastloss.report.figures import panels, regions
from leastloss.utils import current_language, speaking

EXAMPLES = Path(__file__).parents[2] / "examples"
LOSS = {"승인": {"정상": 0, "부도": 5}, "거절": {"정상": 1, "부도": 0}}
NAMES = {"loan": "번호", "debt": "부채", "purpose": "목적", "income": "소득", "risk": "상환"}
KEPT = {"leastloss", "asinh", "scorecard", "naive", "gaussian"}
"""The names of the program, of a function and of the models, which are the same in any language."""


def english_in(page):
    """Return the words in lower case that a reader of a page sees, outside code."""
    text = html.unescape(re.sub("<[^>]*>", " ", re.sub(r"<(style|pre|code)\b.*?</\1>", "", page, flags=re.S)))
    return set(re.findall("[A-Za-z][a-z]+", text)) - KEPT


@pytest.fixture
def loans(make_loans):
    rows = make_loans(600)[list(NAMES)].rename(columns=NAMES)
    return rows.replace({"good": "정상", "bad": "부도", "car": "자동차", "home": "주택", "trip": "여행"})


def korean_report(policy, path, evaluation=None):
    with speaking("ko"):
        ll.write_report(policy, path / "report.html", evaluation)
    return (path / "report.html").read_text("utf-8")


def test_korean_help_has_no_english_sentence_and_fits_the_terminal(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    group = get_command(app)
    monkeypatch.setattr("typer.main.get_command", lambda _: group)  # built once, for speed
    for command in [[], *([name] for name in group.commands)]:
        status, out, _ = run(*command, "-h", "--lang", "ko")
        assert (status, out[:4]) == (0, "사용법:")
        assert re.findall(r"[a-z]{2,} [a-z]{2,} [a-z]{2,}|[A-Z][a-z]+ [a-z]+", out) == []
        assert max(map(cell_len, out.splitlines())) <= 80


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("--lang ko fit", "'PROBLEM' 인수가 빠졌습니다."),
        ("init a.csv --lang=ko", "'--state' 옵션이 빠졌습니다."),
        ("--lang ko fti", "'fti' 명령은 없습니다. 비슷한 명령: 'fit'"),
        ("fit --lang ko --ouput x", "--ouput 옵션은 없습니다. 비슷한 옵션: --output"),
        ("--lang ko fit a b -o", "'-o' 옵션에는 값이 필요합니다."),
        ("--lang ko demo x", "필요 없는 인수가 있습니다: x"),
        ("--lang ko decide a b --reasons x", "'--reasons'의 값은 정수여야 합니다."),
        ("--lang ko merge a -o b", "정책이 하나뿐입니다."),
    ],
)
def test_mistakes_follow_the_option(run, command, message):
    status, _, err = run(*command.split())
    assert (status, f"오류: {message}" in err) == (2, True)
    assert current_language() == "en"


def test_the_option_outranks_the_variable_and_ends_at_two_dashes(run, monkeypatch):
    monkeypatch.setenv("LEASTLOSS_LANG", "ko")
    assert "사용법" in run("fit").err
    assert "Missing argument" in run("fit", "--lang", "en").err
    assert os.environ["LEASTLOSS_LANG"] == "ko"
    assert "--lang=en" in run("show", "--", "--lang=en").err
    assert "'fr'" in run("--lang", "fr", "demo").err


@pytest.mark.slow
@pytest.mark.parametrize("model", ["scorecard", "naive", "gaussian"])
def test_a_korean_report_of_classes_has_no_english(loans, tmp_path, model):
    keys = {"state": "상환", "id": "번호", "loss": LOSS}
    champion = ll.Problem(**keys, model="naive").fit(loans[:100])
    policy = ll.Problem(**keys, model=model, review={"cost": 0.2} if model == "naive" else None).fit(loans[:400])
    page = korean_report(policy, tmp_path, policy.evaluate(loans[400:], by="목적", against=champion))
    assert '<html lang="ko">' in page
    assert english_in(page) <= {"review"}  # the action's name, as the decisions have it


@pytest.mark.slow
def test_a_korean_report_of_a_number_has_no_english(loans, tmp_path):
    problem = ll.Problem(state="부채", id="번호", choose={"한도": {"too_low": 3, "too_high": 1}})
    assert english_in(korean_report(problem.fit(loans), tmp_path)) == set()


@pytest.mark.slow
def test_a_name_in_a_title_is_escaped_once(tmp_path):
    likelihood = {
        "값": {"가&<나>": {"family": "normal", "mean": 1, "sd": 1}, "다": {"family": "normal", "mean": 0, "sd": 1}}
    }
    policy = ll.Problem(state="상태", prior={"가&<나>": 0.3, "다": 0.7}, likelihood=likelihood).fit(None)
    evaluation = policy.evaluate({"값": [i / 10 for i in range(-20, 20)], "상태": ["다"] * 25 + ["가&<나>"] * 15})
    page = korean_report(policy, tmp_path, evaluation)
    assert 'aria-label="가&amp;&lt;나&gt;의 확률"' in page
    assert ("&amp;amp;" in page, "<나>" in page, english_in(page)) == (False, False, set())


def test_a_korean_plot_has_every_glyph_and_no_english(tmp_path, monkeypatch):
    texts = []

    def draw(figure, *_):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            figure.draw_without_rendering()
        texts.extend(each.get_text() for each in figure.findobj(lambda each: hasattr(each, "get_text")))

    monkeypatch.setattr(panels, "save_figure", draw)
    with speaking("ko"):
        ll.plot(ll.Policy.load(EXAMPLES / "height.toml"), tmp_path / "plot.png", cut=170)
    assert ("사전확률 × 우도" in texts, english_in(" ".join(texts))) == (True, set())


def test_the_labels_of_near_boundaries_do_not_overlap():
    with regions.style():
        axes = (figure := Figure(figsize=(6, 4))).subplots()
        regions._draw_marks(axes, [(x, f"{x:.3f}", "-") for x in (0.1, 0.11, 0.13, 0.9, 0.99)], 0, 1)
        figure.draw_without_rendering()
        boxes = [each.get_window_extent() for each in axes.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 5
    assert max(box.x1 for box in boxes) <= axes.bbox.x1
