import pickle

import numpy as np
import pytest
from rich.cells import cell_len

from leastloss.report.formatting import WIDTH, as_json, paragraph
from leastloss.report.html import environment
from leastloss.storage.conversion import DamageError, Reader, Writer
from leastloss.storage.format2 import Note
from leastloss.utils import Message, current_language, joined, localised, speaking, suggestion


@pytest.mark.parametrize(
    ("variables", "language"),
    [
        ({"LANG": "ko_KR.UTF-8"}, "ko"),
        ({"LANG": "kok_IN"}, "en"),
        ({"LANG": "ko_KR.UTF-8", "LC_ALL": "C"}, "en"),
        ({"LANG": "ko_KR.UTF-8", "LEASTLOSS_LANG": "en"}, "en"),
        ({"LANG": "de_DE", "LEASTLOSS_LANG": "ko"}, "ko"),
        ({"LANGUAGE": "ko:en"}, "ko"),
    ],
)
def test_the_locale_decides_unless_a_language_is_named(monkeypatch, variables, language):
    for name in ("LEASTLOSS_LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"):
        monkeypatch.setenv(name, variables.get(name, ""))
    assert current_language() == language
    with speaking("ko"):
        assert current_language() == "ko"


@pytest.mark.parametrize(
    ("words", "particles"),
    [
        ("나이 2 0.5 1,204 12% age spam_score ID x 금액(원)_수 default", "는 가 를 와 로 라고"),
        ("소득 3 100 0 금액(원) loan income credit check BMI_M rating 소득(세후)", "은 이 을 과 으로 이라고"),
        ("170cm 5m 2L mg/dL km $300 ２ 10,000,000,000,000 -4 1.25 rate score bad CRP HbA1c", "는 가 를 와 로 라고"),
        ("60kg 5g ㎏ ₩500 1만원 ３ 10 1,000 6 2.50 good group name stock LOAN p_연체율_3", "은 이 을 과 으로 이라고"),
        ("7 8 연체율 eGFR HDL R problem.toml \u1103\u1161\u11af", "은 이 을 과 로 이라고"),
        ("대출 1 0.17 ill sample URL", "은 이 을 과 로 이라고"),
    ],
)
def test_a_particle_fits_the_users_word(words, particles):
    korean = {"{a}": "{a!r}은(는) {a}이(가) <b>{a}</b>을(를) [{a}]과(와) {a}(으)로 {a}(이)라고"}
    for word in words.split():
        forms = (f"'{word}'", word, f"<b>{word}</b>", f"[{word}]", word, word)
        expected = " ".join(form + particle for form, particle in zip(forms, particles.split(), strict=True))
        assert Message("{a}", a=word).translated(korean.get) == expected


def test_quotes_lists_and_remarks_are_not_read_aloud():
    korean = {"{a} {b:list} {c}": '{a!r}을(를) {b:list}은(는) "{c}"(으)로'}
    message = Message("{a} {b:list} {c}", a="소득 (세후)", b=["소득", "it's 나이"], c="승인")
    assert message.translated(korean.get) == """'소득 (세후)'을 '소득', "it's 나이"는 "승인"으로"""
    with speaking("ko"):
        assert localised(suggestion("x", list("가나다라마바사아자"))).endswith("'아' 외 1개 중에서 고르세요.")


def test_a_users_own_brackets_are_not_taken_for_a_particle():
    assert Message("{a}{b}", a="소득", b="은(는)").translated({}.get) == "소득은(는)"


def test_lines_wrap_by_display_width():
    lines = paragraph("사후확률이 가장 큰 상태 " * 30)
    assert WIDTH - 12 < max(map(cell_len, lines)) <= WIDTH


def test_a_message_is_english_in_json_and_keeps_its_template_in_a_file():
    message = joined([Message("{n:# row} of {names:list}.", n=np.float64(2), names=["a"]), None, "{text}"])
    assert type(message.arguments["part0"].arguments["n"]) is float
    assert as_json(message) == "\"2 rows of 'a'. {text}\""
    korean = {"{n:# row} of {names:list}.": "{names:list}의 {n:# 행}."}
    for again in (pickle.loads(pickle.dumps(message)), Reader({}).live(Writer().record(("plain", message)))[1]):
        assert again.translated(korean.get) == "'a'의 2행. {text}"


@pytest.mark.parametrize("template", ["{a:>999999999}", "{b}", "{a.__class__}", "{a:d}", "{"])
def test_a_note_that_no_release_writes_is_damage(template):
    with pytest.raises(DamageError):
        Reader({}).live(Note(template, {"a": "text"}))


def test_a_pages_sentence_keeps_its_tags_and_escapes_its_arguments():
    page = environment().from_string('{{ tr("It is <b>{name}</b>.", name=name) }}')
    assert page.render(name="<i>\n") == "It is <b>&lt;i&gt;\\n</b>."
