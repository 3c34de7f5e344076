"""Korean particles, whose form depends on the last sound of the word before them."""

import re
import unicodedata

_FORMS = {
    "은(는)": ("은", "는"),
    "이(가)": ("이", "가"),
    "을(를)": ("을", "를"),
    "과(와)": ("과", "와"),
    "(으)로": ("으로", "로"),
    "(이)": ("이", ""),
}
"""Each particle as a translation writes it, with its form after a consonant and its form after a vowel."""
_PARTICLE = re.compile("|".join(map(re.escape, _FORMS)))
_SYLLABLES, _FINALS, _RIEUL = range(0xAC00, 0xD7A4), 28, 8
_ENDINGS = {
    r"%$": "트",
    r"[$€][\d,.]+$|(?<![A-Za-z])(?:[ckm]m|[dm][lL])$|\d ?[mlL]$": "터",  # 달러, 유로, 미터 and 리터
    r"[₩¥][\d,.]+$|(?<![A-Za-z])(?:[kmμ]|mc)g$|\d ?g$": "램",  # 원, 엔 and 그램
    r"\.\d*0$|(?<![\d,])0$": "영",
    r"[1-9](,?0){12,15}$": "조",
    r"[036]$": "삼",  # also 십, 백, 천, 만 and 억
    r"[178]$": "일",
    r"[2459]$": "이",
    r"(?i)(?<![a-z])[lr]$|(?-i:(?<![A-Z])[A-Z]{0,2}[LR]$)": "엘",
    r"(?<![A-Za-z])[A-Z]{1,3}(?<![MN])$|(?i:(?<![a-z])[^mn]$)": "비",  # an abbreviation, read by its letters
    r"(?i)le?$": "빌",
    r"(?i)([mn]|ng|[aeiou][mn]e)$": "론",
    r"(?i)(?<![aeiou])[aeiou](ck|[bcpt])$|oo[kt]$|good$|group$": "딧",
}
"""For the end of a word that is not in Hangul, a syllable that ends as it does when read aloud. The first fits."""


def with_particle(before: str, after: str) -> str:
    """Return `after`, with the particle at its start, if it has one, in the form that suits the text before it."""
    if not (particle := _PARTICLE.match(after)):
        return after
    final = _final_consonant(before)
    takes_short_form = final == 0 or (final == _RIEUL and particle[0] == "(으)로")
    return _FORMS[particle[0]][takes_short_form] + after[particle.end() :]


def _final_consonant(text: str) -> int:
    """Return the index of the consonant that a text ends with when it is read aloud, or 0 for a vowel.

    Quotes and a remark in brackets are not read. English is a guess from its spelling.
    """
    word = re.sub(r"(?<=\w) ?\([^()]*\)\W*$", "", unicodedata.normalize("NFKC", text[-80:]))
    word = re.sub(r"[^\w%]+$|_+$", "", word)
    if not word or ord(word[-1]) not in _SYLLABLES:
        word = next((sound for ending, sound in _ENDINGS.items() if re.search(ending, word)), "스")
    return (ord(word[-1]) - _SYLLABLES.start) % _FINALS
