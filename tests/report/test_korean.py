"""The terminal's summaries in Korean: no English is left, no line is too wide, and columns line up."""

import re
import shlex
import shutil
import tomllib
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from leastloss.models.registry import MODELS
from leastloss.report.formatting import WIDTH
from leastloss.utils import speaking

ROOT = Path(__file__).parents[2]
EXAMPLES = {path.stem: path for path in sorted((ROOT / "examples").glob("*.toml"))}
FOLDER = ROOT / "examples/data"
DATA = {
    "bakery": FOLDER / "bakery.csv",
    "credit": ROOT / "src/leastloss/data/german_credit.csv",
    "heart": FOLDER / "heart.csv",
    "reviews": FOLDER / "reviews.csv.gz",
    "sms": FOLDER / "sms.csv.gz",
}
"""The tables of the examples that learn, by the first word of their names."""
CASES = {
    "credit_grades": "late_payment=yes",
    "fallible_reviewer": "late_payment=yes",
    "height": "키=170",
    "rate": "sales=7",
    "repeat_may_copy": "mammogram=positive mammogram=positive",
    "screening": "mammogram=positive mammogram=negative",
    "search_at_sea": "search_of_second=miss",
    "small_study": "scan=neg scan=pos",
    "test_again": "mammogram=positive",
    "urn": "draw=red draw=red draw=white",
}
KEYWORDS = "ask decide estimate evaluate fit init review stop whole_model VALUE COLUMN"
"""Commands, and the names that the problem file, the decisions and the JSON have in every language."""
ABBREVIATIONS = "AUC KS PPV NPV ROC PSI JSON SQL CSV id ID P e exp asinh ln log"

LOSS = """state = "결과"
id = "번호"
[loss]
"승인" = { "정상" = 0, "연체" = 5 }
"거절" = { "정상" = 1, "연체" = 0 }
"""
PROBLEMS = {
    "분류": LOSS,
    "심사": "baseline = \"CASE WHEN 부채 > 0 THEN '거절' ELSE '승인' END\"\n"
    + LOSS
    + """[review]
cost = 0.2
capacity = 0.1
[prior]
"정상" = 0.8
"연체" = 0.2
[rules."과다부채"]
when = "부채 > 2"
action = "거절"
[rules."여행자금"]
when = "용도 = '여행' AND 금액 > 4500"
forbid = ["승인"]
""",
    "요건": LOSS
    + """[require."적발률"]
share = "거절"
state = "연체"
where = "금액 > 500"
at_least = 0.95
[require."한도"]
total = "승인"
of = "금액"
at_most = 50000
batch = 100
""",
    "검사": LOSS + '[tests."조회"]\nreveals = ["부채"]\ncost = 0.05\n[tests."서류"]\nreveals = ["소득"]\ncost = 0.02\n',
    "혼합": 'model = "mixture"\n' + LOSS,
    "누적": 'model = "naive"\n' + LOSS,
    "판매": 'state = "수요"\nid = "번호"\n[choose."재고"]\ntoo_low = 3\ntoo_high = 1\n',
    "등급": """state = "등급"
id = "번호"
[gain]
"우대" = { "상" = "금액 / 1000", "중" = 0, "하" = -4 }
"일반" = { "상" = 1, "중" = 1, "하" = -1 }
"거절" = 0
""",
    "수량": """state = "수요"
id = "번호"
[choose."재고"]
gain = "9 * LEAST(재고, 수요) - 4 * 재고"
min = 0
max = "금액"
step = 1
[require."창고"]
total = "재고"
at_most = 3000
batch = 100
""",
}


def korean_rows(count, seed):
    rng = np.random.default_rng(seed)
    debt, purpose = rng.normal(size=count).round(2), rng.choice(["자동차", "주택", "여행"], count)
    risk = 1.5 * debt + (purpose == "여행") - 1.5
    return pd.DataFrame(
        {
            "번호": np.arange(count) + 10_000 * seed,
            "부채": debt,
            "용도": purpose,
            "소득": np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(8 - debt / 4, 0.5).round()),
            "금액": rng.integers(1, 50, count) * 100,
            "결과": np.where(rng.logistic(size=count) < risk, "연체", "정상"),
            "등급": np.array(["상", "중", "하"])[np.digitize(debt + rng.normal(size=count), [-0.7, 0.7])],
            "수요": rng.poisson(np.exp(3.5 + debt / 4)),
        }
    )


def example_job(name):
    """Copies an example here, and gives the commands that show it, with the user's own text in them."""
    shutil.copy(EXAMPLES[name], "문제.toml")
    keys = tomllib.loads(EXAMPLES[name].read_text("utf-8"))
    own = f"{keys} {CASES.get(name, '')}"
    if name.startswith("mail"):
        data = shlex.join(f"{state}={FOLDER / state}.mbox.gz" for state in ("ham", "spam"))
        own += " body date headers recipients sender subject"
    elif "state" in keys and name.split("_")[0] in DATA:
        rows, data = pd.read_csv(DATA[name.split("_")[0]], nrows=300), "자료.csv"
        rows.to_csv(data, index=False)
        own += f" {list(rows)} " + rows.drop(columns="text", errors="ignore").to_csv()
    else:
        return ["show 문제.toml", f"ask 문제.toml {CASES.get(name, '')}"], own
    return [f"fit 문제.toml {data} -o 정책.policy", "show 정책.policy"], own


def korean_job(name):
    """Writes a problem and its tables with Korean names here, and gives the commands of a whole job."""
    Path("문제.toml").write_text(PROBLEMS[name], "utf-8")
    state = tomllib.loads(PROBLEMS[name])["state"]
    others = sorted({"결과", "등급", "수요"} - {state})
    for seed, (file, count) in enumerate({"과거": 600, "최근": 300}.items()):
        korean_rows(count, seed).drop(columns=others).to_csv(f"{file}.csv", index=False)
    commands = [
        "fit 문제.toml 과거.csv -o 정책.policy",
        "show 정책.policy",
        "evaluate 정책.policy 최근.csv --by 용도",
        "evaluate 정책.policy 최근.csv --by 소득",
        "decide 정책.policy 최근.csv -o 결정.csv",
    ]
    if name not in ("요건", "수량"):
        commands.append("ask 정책.policy 부채=0.5 용도=여행 금액=900")
    if name == "누적":
        commands.append("learn 정책.policy 최근.csv -o 새것.policy")
    if name == "분류":
        Path("수정.toml").write_text(LOSS.replace("= 5", "= 2"), "utf-8")
        commands += [
            "revise 정책.policy 수정.toml --on 최근.csv -o 새것.policy",
            "evaluate 새것.policy 최근.csv --against 정책.policy",
            "compare 문제.toml 과거.csv",
        ]
    return commands, PROBLEMS[name]


def english_in(text, own):
    """The words that are no option, key in brackets, name of a model or command, abbreviation or text of the user's."""
    text = re.sub(r"--[a-z-]+|\[[a-z_.]+\]|\b[0-9a-f]{16}\b|\de[-+]\d|\.(csv|toml|policy)\b", "", text)
    known = " ".join([own, ABBREVIATIONS, *MODELS, KEYWORDS])
    return set(re.findall("[A-Za-z_]+", text)) - set(re.findall("[A-Za-z_]+", known))


def width(text):
    """The columns that a terminal gives a text, by Unicode's own table."""
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


def stray_figures(text):
    """The figures in a table that share neither edge with a cell in another of its lines."""
    for block in text.split("\n\n"):
        lines = [line for line in block.splitlines() if "   " in line.strip()]
        cells = [
            (row, cell[0], width(line[: cell.start()]), width(line[: cell.end()]))
            for row, line in enumerate(lines)
            for cell in re.finditer(r"(?<=   )\S+( \S+)*", line)
        ]
        for row, cell, start, end in cells if len(lines) > 1 else ():
            is_aligned = any(other != row and (left == start or right == end) for other, _, left, right in cells)
            if re.fullmatch(r"[-+]?[\d.,]+%?", cell) and not is_aligned:
                yield cell


def assert_korean(run, commands, own):
    for command in commands:
        with speaking("ko"):
            status, out, err = run(*shlex.split(command))
        assert status == 0, err
        assert not english_in(out + err, own), out + err
        assert not re.search(r"은\(는\)|이\(가\)|을\(를\)|과\(와\)|\(으\)로|\(이\)", out + err)
        assert max(map(width, out.splitlines())) <= WIDTH, out
        assert not list(stray_figures(out)), out


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_is_shown_in_korean(run, name):
    assert_korean(run, *example_job(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_a_whole_job_is_in_korean(run, name):
    assert_korean(run, *korean_job(name))


def test_the_checks_find_english_and_columns_padded_by_length():
    assert english_in("승인의 loss는 bad일 때 5입니다. --json", "bad") == {"loss"}
    assert list(stray_figures("승인됨      5\nok        12")) == ["5", "12"]


@pytest.mark.parametrize("state", ["결과", "수요"])
def test_a_drafts_comments_are_korean_only_when_that_is_chosen_outright(run, monkeypatch, state):
    korean_rows(100, 0).to_csv("과거.csv", index=False)
    english = run("init", "과거.csv", "--state", state).out
    monkeypatch.delenv("LEASTLOSS_LANG")
    monkeypatch.setenv("LANGUAGE", "ko_KR")
    assert run("init", "과거.csv", "--state", state).out == english
    monkeypatch.setenv("LEASTLOSS_LANG", "ko")
    korean = run("init", "과거.csv", "--state", state).out
    assert tomllib.loads(korean) == tomllib.loads(english)

    setting = re.compile(r"^(?:# )?(\S+ = .*?|\[.*\])(?:   #|$)", re.M)
    assert setting.findall(korean) == setting.findall(english)
    assert not english_in(setting.sub("", korean), "amount")
    assert max(map(width, korean.splitlines())) <= WIDTH
