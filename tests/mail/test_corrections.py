"""Messages as input, and teaching by any copy of one."""

import email
import email.policy
import io
import mailbox
import sys
from pathlib import Path

import numpy as np
import pytest

import leastloss as ll
from leastloss.io.read import read_table

pytestmark = pytest.mark.filterwarnings("ignore:A refit is due")
FORMAT_1 = Path(__file__).with_name("format1.zip")
"""The released version fitted it on letters 0 to 11, of which 5 lacked its Message-ID."""
ENVELOPE = b"From kim@example.org Mon Jan  5 10:00:00 2026\n"
PATCH = b"From " + b"0a" * 20 + b" Mon Sep 17 00:00:00 2001\nFrom: Lee <lee@example.org>\nSubject: [PATCH] a\n\n+b\n"
COPIES = {
    "relayed": lambda m: b"Received: from a.example.net by b.example.net; Tue, 6 Jan 2026 10:00:00 +0000\n" + m,
    "by another way": lambda m: m.replace(b"from relay", b"from other"),
    "not yet relayed": lambda m: m.partition(b"\n")[2],
    "delivered": lambda m: ENVELOPE + b"Return-Path: <b@example.org>\nAuthentication-Results: mx; spf=pass\n" + m,
    "judged": lambda m: b"X-Leastloss: delete; p_spam=1\nX-Spam-Flag: YES\n" + m.replace(b"\n", b"\r\n") + b"\r\n",
}


@pytest.fixture
def beliefs(letter):
    probes = [letter(n, n / 10 % 1) for n in range(495, 505)]
    return lambda policy: pytest.approx(np.log(policy.decide(probes)["p_spam"].to_numpy()), abs=1e-9)


def same(beliefs, first, second):
    return beliefs(first).expected == beliefs(second)


@pytest.mark.slow
@pytest.mark.parametrize("has_id", [True, False])
@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_any_copy_teaches_corrects_and_forgets(fitted, letter, beliefs, copy, has_id):
    policy, first = fitted(), letter(500) if has_id else letter(500).replace(b"Message-ID", b"X-Number")
    taught = policy.learn({"spam": first})
    assert taught.learn({"spam": copy(first)}).last_change.known == 1
    corrected = taught.learn({"ham": copy(first)})
    assert (corrected.last_change.corrected, corrected.last_change.counts) == (1, {"ham": 81, "spam": 60})
    assert same(beliefs, corrected, policy.learn({"ham": first}))
    assert same(beliefs, corrected.forget(copy(first)), policy)
    assert not same(beliefs, corrected, policy)


def test_a_copy_corrects_a_fitted_message_as_a_refit_would(mail, problem, beliefs):
    wrong, *spam = mail["spam"]
    corrected = problem(calibrate=False).fit(mail, evaluate=False).learn({"ham": COPIES["relayed"](wrong)})
    refit = problem(calibrate=False).fit({"ham": [*mail["ham"], wrong], "spam": spam}, evaluate=False)
    assert same(beliefs, corrected, refit)


def test_a_repeated_message_id_is_another_message(fitted, letter, beliefs):
    honest, forged = letter(500, 0), letter(501, 1).replace(b"<501,", b"<500,")
    taught = fitted().learn({"ham": [honest, COPIES["relayed"](honest)], "spam": forged})
    assert (taught.last_change.learned, taught.last_change.known) == (2, 1)
    assert same(beliefs, taught.forget(forged), fitted().learn({"ham": honest}))
    assert same(beliefs, taught.forget([forged, honest]), fitted())


@pytest.mark.slow
def test_policies_merge_over_a_shared_message_id_but_not_a_shared_message(fitted, mail, problem):
    others = {state: [each + b"more\n" for each in messages] for state, messages in mail.items()}
    assert fitted().merge(problem().fit(others, evaluate=False)).last_change.counts == {"ham": 160, "spam": 120}
    with pytest.raises(ll.InputError, match="shares 140 rows"):
        fitted().merge(fitted())


@pytest.mark.slow
def test_to_a_policy_of_format_1_a_copy_is_another_message(letter, beliefs, fitted):
    taught, copy = ll.Policy.load(FORMAT_1).learn({"spam": letter(500)}), COPIES["relayed"](letter(500))
    assert same(beliefs, taught.learn({"spam": copy}).learn({"ham": copy}).forget(copy), taught)
    with pytest.raises(ll.InputError, match="earlier leastloss"):
        taught.merge(fitted())


def test_a_policy_of_format_1_forgets_what_it_learned(letter, tmp_path):
    ll.Policy.load(FORMAT_1).learn({"spam": letter(500)}).save(tmp_path / "p")
    learned = [letter(4, 0), b"X-Leastloss: deliver\n" + letter(5, 0).replace(b"Message-ID", b"X-Number"), letter(500)]
    assert ll.Policy.load(tmp_path / "p").forget(learned).last_change.counts == {"ham": 4, "spam": 6}


@pytest.mark.parametrize(
    "held",
    [
        bytes,
        bytearray,
        email.message_from_bytes,
        lambda data: email.message_from_bytes(data, policy=email.policy.default),
        lambda data: email.message_from_string(data.decode()),
        lambda data: ENVELOPE + data,
    ],
)
def test_a_message_is_read_alike_however_it_is_held(fitted, letter, tmp_path, held):
    data = letter(500).replace(b"Subject:", "Subject: 대출".encode() + b" long" * 30) + "무료\n\n".encode() + PATCH
    (tmp_path / "a.eml").write_bytes(data)
    expected = fitted().decide(tmp_path / "a.eml")
    assert fitted().decide(held(data)).equals(expected)
    assert fitted().ask(held(data)).posterior["spam"] == pytest.approx(expected["p_spam"].item(), rel=1e-9)
    assert fitted().learn({"ham": tmp_path / "a.eml"}).forget(held(data)).last_change.forgotten == 1


def test_a_mailbox_object_and_a_file_in_memory_are_read_whole(letter, tmp_path):
    box = mailbox.mbox(tmp_path / "box")
    for number in range(3):
        box.add(letter(number))
    box.flush()
    for data in (box, io.BytesIO((tmp_path / "box").read_bytes())):
        assert read_table(data).texts("body").equals(read_table(tmp_path / "box").texts("body"))
    box.close()


def test_an_inline_patch_starts_no_message_but_in_a_series_of_patches(letter, monkeypatch):
    for data, count in (
        (ENVELOPE + letter(1) + b"\n" + PATCH, 1),
        (2 * (ENVELOPE + letter(1) + PATCH), 2),
        (3 * PATCH, 3),
    ):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert len(read_table("-")) == count


def test_a_policy_that_is_not_for_mail_refuses_a_message(letter):
    policy = ll.Problem(prior={"a": 0.5, "b": 0.5}, likelihood={"x": {"a": {"u": 1}, "b": {"u": 1}}}).policy()
    with pytest.raises(ll.InputError, match="needs 'x', which a mail message lacks"):
        policy.ask(letter(1))


@pytest.mark.slow
def test_wanted_mail_is_not_condemned_by_headers_that_the_fit_never_saw(problem, letter, beliefs, tmp_path):
    def bare(number, share):
        return b"Message-ID: <%d@b>\n" % number + b"Content-Type" + letter(number, share).partition(b"Content-Type")[2]

    boxes = {"ham": [bare(n, 0.2) for n in range(400)], "spam": [bare(n, 0.8) for n in range(400, 450)]}
    policy, message = problem().fit(boxes, evaluate=False), letter(500, 0.5)
    taught = policy.learn({"spam": message}).learn({"ham": message})
    assert any("no evidence until a refit" in note and "'sender'" in note for note in taught.last_change.notes)
    taught.save(tmp_path / "taught.policy")
    taught = ll.Policy.load(tmp_path / "taught.policy")
    assert taught.ask(message).posterior["spam"] < policy.ask(message).posterior["spam"]
    assert same(beliefs, policy, taught.forget(message))


@pytest.mark.parametrize("calibrate", [pytest.param(True, marks=pytest.mark.slow), False])
@pytest.mark.parametrize("state", ["ham", "spam"])
def test_new_words_count_for_the_state_that_they_were_taught_as(problem, letter, tmp_path, state, calibrate):
    boxes = {"ham": [letter(n, 0.2) for n in range(300)], "spam": [letter(n, 0.8) for n in range(300, 330)]}
    problem(calibrate=calibrate).fit(boxes, evaluate=False).save(tmp_path / "mail.policy")
    policy, message = ll.Policy.load(tmp_path / "mail.policy"), "Message-ID: <z@z>\n\n내일 저녁에 뵙겠습니다\n".encode()
    assert policy.learn({state: message}).ask(message).posterior[state] > policy.ask(message).posterior[state]
