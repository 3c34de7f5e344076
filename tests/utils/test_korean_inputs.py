"""Errors and notes on a user's files, as a Korean user reads them."""

import errno
import os
import re

import numpy as np
import polars as pl
import pytest

import leastloss as ll
from leastloss.io.read import read_table
from leastloss.utils import Message, as_place, complaint, localised, speaking

ENGLISH = re.compile(r"[A-Za-z]{2,} [a-z]{2,}|\b(?:line|row|column|the|data|problem)\b")


def korean_error(action):
    """Return an error in Korean, once its English has been found not to follow the language."""
    with pytest.raises(ll.InputError) as in_english:
        action()
    with speaking("ko"):
        with pytest.raises(ll.InputError) as raised:
            action()
        assert raised.value.message == in_english.value.message
        return str(raised.value)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("risk_tolerance = 1만원", '2번째 줄 19번째 글자: 줄이 끝나야 할 자리.*"1만원"처럼 따옴표로'),
        ("승인 = 0", "키나 섹션으로 읽을 수 없는 줄"),
        ('id = "번호', "파일 끝: 따옴표가 닫히지 않았습니다"),
        ("[loss", "섹션 이름 뒤에 ']'"),
        ("[loss]\n[loss]", "섹션이 두 번"),
        ('state = "상태"', "이미 값이 있는 키"),
        ("ignore = [1 2]", "대괄호가 닫히지"),
        ("id = 번호", "값이 올바르지 않습니다"),
    ],
)
def test_tomllibs_complaints_are_korean(tmp_path, monkeypatch, line, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.toml").write_text(f'state = "결과"\n{line}', "utf-8")
    said = korean_error(lambda: ll.Problem.load("p.toml"))
    assert re.search(expected, said)
    assert not ENGLISH.search(said)


@pytest.mark.parametrize("code", [errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOSPC, errno.EROFS])
def test_the_systems_complaints_are_korean(code):
    said = complaint(OSError(code, os.strerror(code)))
    assert said == os.strerror(code)
    with speaking("ko"):
        assert not re.search("[a-z]", localised(said))


def test_an_unknown_complaint_stays_as_it_is():
    with speaking("ko"):
        assert localised(complaint(ValueError("Odd {x} (at line 3, column 1)"))) == "3번째 줄 1번째 글자: Odd {x}"


@pytest.mark.parametrize(
    ("place", "korean"),
    [
        ("a.xlsx, sheet '대출', row 1200", "a.xlsx '대출' 시트 1200번째 행"),
        ("standard input, line 3", "표준 입력 3번째 줄"),
        ("the problem, [loss] 승인.연체", "문제의 [loss] 승인.연체"),
        ("Sales, sheet metal, line 007.csv", "Sales, sheet metal, line 007.csv"),
    ],
)
def test_a_place_is_korean_and_a_files_name_is_kept(place, korean):
    assert as_place(place) == place
    with speaking("ko"):
        assert localised(Message("{place}", place=place)) == korean


def test_a_cell_is_cited_in_korean_even_from_a_sample():
    table = read_table({"소득": ["1,234", "5"]}, reading=ll.Reading(decimal=".")).excerpt(np.array([1]))
    with speaking("ko"):
        assert localised(table.place(0)) == "데이터 2번째 행"
    said = korean_error(lambda: ll.Problem("결과", weight="건수").fit({"결과": ["가", "나"], "건수": [1, -1]}))
    assert said.startswith("데이터 2번째 행, '건수' 열의 값 '-1': 가중치로 쓸 수 없습니다.")


def test_a_slip_of_one_letter_in_hangul_gets_a_suggestion():
    rows = {"결과": ["가", "나"], "소득": [1, 2]}
    assert korean_error(lambda: ll.Problem("결괴").fit(rows)).endswith("혹시 '결과'인가요?")


def test_an_error_within_a_message_does_not_follow_the_language():
    with speaking("ko"):
        message = Message("{error}", error=ll.InputError("bad_value", "Correct it."))
        assert (message, localised(message)) == ("Correct it.", "고쳐서 다시 시도하세요.")


@pytest.mark.slow
def test_a_policy_is_the_same_file_in_both_languages_and_keeps_its_notes(tmp_path):
    rng = np.random.default_rng(0)
    late = rng.random(400) < 0.3
    columns = {
        "체중": [f"{x:.1f}kg" for x in rng.normal(70, 9, 400) + 9 * late],
        "지역": rng.choice(["서울", "부산"], 400),
    }
    rows = pl.DataFrame(columns | {"결과": [None, *np.where(late, "연체", "정상")[1:].tolist()]})
    (tmp_path / "대출.csv").write_text("대출 현황\n" + rows.write_csv(), "cp949")
    loss = {"승인": {"정상": 0, "연체": "IF(지역 = '서을', 5만원, 3만원)"}, "거절": "1만원"}
    for language in ("en", "ko"):
        with speaking(language):
            ll.Problem("결과", loss=loss).fit(tmp_path / "대출.csv").save(tmp_path / f"{language}.policy")
    assert (tmp_path / "en.policy").read_bytes() == (tmp_path / "ko.policy").read_bytes()
    policy = ll.Policy.load(tmp_path / "en.policy")
    with speaking("ko"):
        said = " ".join(map(localised, (*policy.notes, *policy.evaluation.reading)))
        with pytest.raises(ll.InputError, match="체중 값 '많이'는 'kg' 단위의 올바른 숫자가 아닙니다"):
            policy.ask({"체중": "많이", "지역": "서울"})
    for part in ("cp949 인코딩", "열 이름은 2번째 줄에", "상태가 없는 1행", "3번째 줄", "'kg' 단위", "혹시 '서울'"):
        assert part in said
