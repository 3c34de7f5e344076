"""The score, and the headers that carry it."""

import email
import email.policy
import math

import numpy as np
import pytest

import leastloss as ll
from leastloss.explain.verdict import SpamTerms, Verdict
from leastloss.io.mail.stamp import with_headers, without_headers
from leastloss.policy.case import read_case

TWO = {"deliver": {"ham": 0, "spam": 1}, "junk": {"ham": 9, "spam": 0}}
THREE = {"deliver": {"ham": 0, "spam": 1}, "quarantine": 0.2, "delete": {"ham": 10, "spam": 0}}


def verdict(prior, states=(), actions=(), given=(), **keys):
    """The verdict of a policy whose only observation says nothing."""
    prior = {"ham": 1 - prior, "spam": prior} if isinstance(prior, float) else prior
    policy = ll.Problem(prior=prior, likelihood={"x": {state: {"u": 1} for state in prior}}, **keys).policy()
    return Verdict.of(policy, read_case(policy, policy._case_parser, given), SpamTerms.of(policy, states, actions))


@pytest.mark.parametrize(("loss", "actions", "tipping"), [(TWO, (), 0.9), (THREE, (), 0.2), (THREE, ["delete"], 0.98)])
def test_the_score_is_five_where_the_losses_tip_and_gains_a_point_as_the_odds_double(loss, actions, tipping):
    for chance in (1e-6, 0.1, tipping - 1e-7, tipping + 1e-7, 0.5, 0.99, 1 - 1e-6):
        exact = 5 + math.log2(chance / (1 - chance) * (1 - tipping) / tipping)
        found = verdict(chance, actions=actions, loss=loss)
        assert (found.score, found.is_spam) == (math.floor(10 * exact) / 10, chance > tipping)


@pytest.mark.parametrize("keys", [{}, {"review": {"cost": 0.1, "accuracy": 0.99}}, {"risk_tolerance": 3}])
def test_the_score_is_on_the_side_of_the_action(keys):
    found = [verdict(float(chance), loss=THREE, **keys) for chance in np.linspace(0, 1, 11)]
    assert [float(f"{each.score:.1f}") >= 5 for each in found] == [each.answer.action != "deliver" for each in found]
    assert [each.score for each in found] == sorted(each.score for each in found)


@pytest.mark.parametrize(("chance", "action", "score"), [(0.999, "deliver", -99.9), (0.001, "delete", 99.9)])
def test_a_rule_settles_the_score(chance, action, score):
    found = verdict(chance, given={"x": "u"}, loss=THREE, rules={"listed": {"when": "x = 'u'", "action": action}})
    assert (found.score, found.header) == (score, f"{action}; p_spam={chance:.6f}; rule=listed")


def test_among_several_states_those_of_spam_must_be_named():
    prior = {"ham": 0.2, "spam": 0.1, "fraud": 0.7}
    with pytest.raises(ll.InputError, match="--spam-state"):
        verdict(prior)
    assert [verdict(prior, states).is_spam for states in (["spam"], ["spam", "fraud"])] == [False, True]
    assert verdict(prior, ["spam"]).header == "fraud; p_spam=0.100000; p_fraud=0.700000; p_ham=0.200000"


def test_korean_names_make_a_header_of_ascii():
    found = verdict({"정상": 0.1, "스팸": 0.9}, loss={"배달": {"정상": 0, "스팸": 1}, "격리": 0.2})
    stamped = found.stamped(b"Subject: a\n\nb\n")
    headers = email.message_from_bytes(stamped, policy=email.policy.default)
    assert stamped.isascii()
    assert stamped.startswith(b"X-Leastloss: =?utf-8?q?=EA=B2=A9=EB=A6=AC=3B")
    assert headers["X-Leastloss"] == "격리; p_스팸=0.900000"
    assert headers["X-Spam-Status"] == "Yes, score=10.1 required=5.0 tests=LEASTLOSS_UACA9UB9AC"


@pytest.mark.parametrize(
    ("message", "stamped"),
    [
        (b"", b"V: 1\n"),
        (b"A: \xff", b"V: 1\nA: \xff"),
        (b"\nV: body\n", b"V: 1\n\nV: body\n"),
        (b"From a\nA: b\r\n\r\nV: body", b"From a\nV: 1\r\nA: b\r\n\r\nV: body"),
        (b"From a", b"From a\nV: 1\n"),
        (b" ; p=0\nA: b\n", b" ; p=0\nV: 1\nA: b\n"),
        (b"v : 0\n\t0\r\n 0\nA: b\n V: c\nV-Score: 0\nVia: d\nV:0", b"V: 1\nA: b\n V: c\nVia: d\n"),
        (b"A: b\nno header\nV: 0\n\r\nV: 0\n\nV: body", b"V: 1\nA: b\nno header\n\r\n\nV: body"),
        (b"\xef\xbb\xbfV: 0\nA: b\n", b"\xef\xbb\xbfV: 1\nA: b\n"),
    ],
)
def test_a_header_replaces_its_forgeries_and_nothing_else(message, stamped):
    assert with_headers(without_headers(message, "V"), {"V": "1"}) == stamped


def test_a_name_cannot_start_another_header():
    assert email.message_from_bytes(with_headers(b"\n", {"V": "a\r\nB: c\n\nd"})).keys() == ["V"]
