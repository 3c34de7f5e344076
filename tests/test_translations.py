"""Every template in the source has a sound Korean translation. `make messages` lists those that lack one."""

import re
from pathlib import Path
from runpy import run_path
from string import Formatter

import pytest

from leastloss.utils.language import catalogue

KOREAN = catalogue("ko")


def fields(template):
    """The name of each field, and whether it is shown as a list."""
    try:
        return {
            (name, spec == "list") for _, name, spec, _ in Formatter().parse(template) if name and name.isidentifier()
        }
    except ValueError:  # a template with no arguments may hold a lone brace
        return set()


def test_the_catalogues_translate_exactly_the_templates_of_the_source():
    tool = run_path(Path(__file__).parents[1] / "tools" / "catalogues.py")
    wanted = {template for templates in tool["templates"]().values() for template in templates}
    assert len(wanted) > 1000
    assert sorted(template for template in wanted if not KOREAN.get(template)) == []
    assert sorted(KOREAN.keys() - wanted) == []


@pytest.mark.parametrize("parts", [fields, lambda text: sorted(re.findall(r"</?[a-z]+\b[^>]*>|--[a-z][a-z-]+", text))])
def test_a_translation_keeps_the_fields_tags_and_options(parts):
    assert [korean for english, korean in KOREAN.items() if parts(english) != parts(korean)] == []


def test_no_sentence_is_left_in_english():
    sentences = [korean for english, korean in KOREAN.items() if re.search(r"(?<![{\w])[a-z]+ [a-z]+ [a-z]+", english)]
    assert [each for each in sentences if not re.search("[가-힣]", each)] == []


def test_a_particle_after_a_field_is_left_to_suit_the_field():
    fixed = re.compile(r"\{[^{}#%]*\}(?:</\w+>|['\"’”\]`])*(?:[은는이가을를과와]|으?로)(?![(가-힣])")
    assert [korean for korean in KOREAN.values() if fixed.search(korean)] == []
