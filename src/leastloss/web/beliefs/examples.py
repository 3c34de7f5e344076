"""The worked examples that state their likelihoods, by topic."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from leastloss.utils import Message, current_language, localised

_PACKAGE = Path(__file__).parents[2]
_FOLDER = next(each for each in (_PACKAGE / "examples", _PACKAGE.parents[1] / "examples", _PACKAGE) if each.is_dir())
"""A wheel has them in the package, and a checkout at its root."""


class Example(NamedTuple):
    """One problem file that ships with the package."""

    name: str
    title: Message
    question: Message
    observed: Mapping[str, str] = {}
    """What its case's form starts with."""

    def text(self) -> str:
        """Return the problem file, with its names and its comment in the current language."""
        if (twin := _FOLDER / current_language() / f"{self.name}.toml").is_file():
            return twin.read_text("utf-8")
        text = (_FOLDER / f"{self.name}.toml").read_text("utf-8")
        if not _names(current_language()):
            return text

        def renamed(token: re.Match[str]) -> str:
            new = self._renamed(token[0])
            return new if new.isascii() or new.startswith('"') else f'"{new}"'

        body = re.sub(r'"[^"]*"|\w+', renamed, re.sub("(?m)^#.*\n", "", text))
        return f"# {localised(self.title)}. {localised(self.question)}\n{body}"

    def form(self) -> dict[str, str]:
        """Return what is `observed`, with the names that `text` has."""
        return {self._renamed(name): self._renamed(value) for name, value in self.observed.items()}

    def _renamed(self, text: str) -> str:
        names = _names(current_language())
        return re.sub(r"\w+", lambda word: names.get(f"{self.name}.{word[0]}") or names.get(word[0]) or word[0], text)


@cache
def _names(language: str) -> dict[str, str]:
    return dict(tomllib.loads((Path(__file__).parent / "names.toml").read_text("utf-8")).get(language, {}))


TOPICS = {
    Message("Curves, costs and boundaries"): [
        Example(
            "costly_miss",
            Message("A costly miss"),
            Message("Where does the cut-off go if a miss costs 20 false alarms?"),
        ),
        Example("height", Message("Man or woman, from height"), Message("Unequal spreads give two boundaries.")),
        Example("reject", Message("The option to reject"), Message("When is it better not to decide?")),
        Example("roc_curve", Message("Signal and noise"), Message("Every cut-off is a point on the ROC curve.")),
        Example(
            "advertising_words_equal",
            Message("Counting words"),
            Message("With equal priors, the best rule is maximum likelihood."),
        ),
        Example(
            "advertising_words",
            Message("Counting words, with less spam"),
            Message("Maximum likelihood ignores the prior."),
        ),
        Example("heavy_tails", Message("Heavy tails"), Message("A value far out on either side says almost nothing.")),
        Example("two_features", Message("Two features"), Message("Equal covariances give a straight boundary.")),
        Example("curved_boundary", Message("A curved boundary"), Message("Unequal covariances bend the boundary.")),
        Example("minimax", Message("Minimax"), Message("With no prior to trust, keep the worst case low.")),
        Example("neyman_pearson", Message("Neyman–Pearson"), Message("Catch the most, with false alarms held to 5%.")),
    ],
    Message("Bayes' rule"): [
        Example(
            "screening",
            Message("Screening for a rare disease"),
            Message("How many of those who test positive are ill?"),
            {"1:mammogram": "positive"},
        ),
        Example(
            "lie_detector",
            Message("A lie detector"),
            Message("It says that someone lies. Do they?"),
            {"1:detector": "lie"},
        ),
        Example(
            "spam_word",
            Message("One word of spam"),
            Message("How much does one word say about a message?"),
            {"1:대출": "present"},
        ),
        Example(
            "repeat_may_copy",
            Message("A repeat that may copy"),
            Message("Two results that are not independent count for less."),
            {"1:mammogram": "positive", "2:mammogram": "positive"},
        ),
        Example(
            "small_study",
            Message("A small study"),
            Message("How sure is a scan that was tried on 42 people?"),
            {"1:scan": "neg"},
        ),
        Example(
            "credit_grades",
            Message("Three grades of credit"),
            Message("The best action need not suit the likeliest state."),
            {"1:late_payment": "yes"},
        ),
        Example("lottery", Message("A lottery ticket"), Message("Is it worth its price?")),
        Example(
            "search_at_sea",
            Message("A search at sea"),
            Message("Where should the next search be, after one has failed?"),
        ),
    ],
    Message("Tests and plans"): [
        Example("wildcatter", Message("The oil wildcatter"), Message("Is a sounding worth buying before drilling?")),
        Example("wildcatter_core", Message("The wildcatter, with two tests"), Message("Which test should come first?")),
        Example(
            "test_thresholds",
            Message("Wait, test or treat"),
            Message("Between which chances of disease does a test pay?"),
        ),
        Example(
            "test_again",
            Message("A second mammogram"),
            Message("After one positive result, is another test worth its cost?"),
            {"1:mammogram": "positive"},
        ),
        Example(
            "screen_then_confirm",
            Message("Screen, then confirm"),
            Message("Neither test pays alone, but together they do."),
        ),
        Example("sequential_test", Message("A sequential test"), Message("Toss a coin for as long as it pays.")),
        Example("two_urns", Message("Two urns"), Message("How many balls should be drawn, at a fee for each?")),
        Example(
            "cautious_host",
            Message("A cautious host"),
            Message("What is a forecast worth to someone who dislikes risk?"),
        ),
        Example(
            "fallible_reviewer",
            Message("A fallible reviewer"),
            Message("What is a review worth if it is right 70% of the time?"),
            {"1:late_payment": "yes"},
        ),
    ],
    Message("Estimating and choosing a number"): [
        Example(
            "rate", Message("An unknown rate"), Message("Seven of 20 visitors buy. What is the rate?"), {"1:sales": "7"}
        ),
        Example(
            "mean_height",
            Message("An unknown mean"),
            Message("Each measurement narrows the belief."),
            {"1:height": "178", "2:height": "174"},
        ),
        Example(
            "urn",
            Message("Balls in an urn"),
            Message("How many of the five are red?"),
            {"1:draw": "red", "2:draw": "red", "3:draw": "white"},
        ),
        Example("newsvendor", Message("The newsvendor"), Message("How many papers should be stocked?")),
        Example(
            "newsvendor_counts",
            Message("The newsvendor, in whole papers"),
            Message("The same choice, where demand is a count."),
        ),
    ],
}
EXAMPLES = {each.name: each for examples in TOPICS.values() for each in examples}
