"""The workbench speaks the browser's language, and names its own controls rather than the options of a command."""

import re
from string import Formatter

import pytest

from leastloss.utils import localised, speaking
from leastloss.utils.language import catalogue
from leastloss.web.table.preview import preview
from leastloss.web.wording import REWORDINGS


@pytest.mark.parametrize("phrase", REWORDINGS)
def test_each_remedy_to_reword_is_in_one_template_with_the_same_fields(phrase):
    (old,) = (template for template in catalogue("ko") if phrase in template)
    fields = [{name for _, name, _, _ in Formatter().parse(each) if name} for each in (old, REWORDINGS[phrase].text)]
    assert fields[0] == fields[1]


def test_a_table_that_cannot_be_read_names_no_option(bench, client):
    (bench.folder / "t.csv").write_bytes(b"a,b\n\xff\xfe\x81,2\n\x80\x81,3\n")
    for options in ({}, {"encoding": "utf-8"}, {"encoding": "klingon"}):
        page = client.get("/table", params={"file": "t.csv", **options}).text
        assert 'class="error"' in page and "--encoding" not in page


def test_the_browser_gets_its_language_unless_one_was_named(bench, client, monkeypatch):
    def language(accepted):
        return re.search('<html lang="(..)"', client.get("/", headers={"accept-language": accepted}).text)[1]

    assert language("ko-KR") == "en"
    monkeypatch.delenv("LEASTLOSS_LANG")
    bench.restart()
    assert [language("fr, ko-KR;q=0.9, en;q=0.8"), language("en-GB, ko")] == ["ko", "en"]
    client.get("/?lang=en")
    assert language("ko-KR") == "en"


def test_the_first_decisions_are_shown_in_korean(tmp_path):
    (path := tmp_path / "decisions.csv").write_text(
        "row,action,p_암,note,reason_1,reason_2\n"
        "1,검사,0.25,\"이름 is '{김}', unseen in training: no evidence; 키 is blank: no evidence\","
        "키 is blank (+0.93),\n"
        "2,,,\"키 is '큼', not a finite number\",,\n",
        "utf-8",
    )
    with speaking("ko"):
        headings, rows = preview(path)
        assert [*map(localised, headings)] == ["행", "행동", "암일 확률", "사유 1", "참고"]
        text = " ".join(localised(cell) for row in rows for cell in row)
    assert not re.search("[a-z]", text) and all(each in text for each in ("25.0%", "'{김}'", "(+0.93)", "'큼'"))
