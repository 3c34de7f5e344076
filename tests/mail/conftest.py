"""Simulated mail, policies that read it, and the programs that carry it."""

import os
import random
import shutil
from functools import cache

import pytest

import leastloss as ll

LOSS = {"deliver": {"ham": 0, "spam": 1}, "quarantine": 0.2, "delete": {"ham": 10, "spam": 0}}
WORDS = {
    "ham": ["meeting", "report", "lunch", "agenda", "patch", "review", "회의", "보고서"],
    "spam": ["winner", "prize", "loan", "casino", "pills", "free", "대출", "무료"],
}


@pytest.fixture(scope="session")
def letter():
    """Gives a message, of which a share of the words are those of spam."""

    def letter(number, share=0.5):
        rng = random.Random(number)
        words = [rng.choice(WORDS["spam" if rng.random() < share else "ham"]) for _ in range(7)]
        return (
            f"Received: from relay{number % 7}.example.org by mx.example.com\nFrom: user{number % 5}@example.org\n"
            f"To: kim@example.com\nSubject: {' '.join(words[:2])}\nMessage-ID: <{number},a@example.org>\n"
            f"Content-Type: text/plain; charset=utf-8\n\n{' '.join(words[2:])}\n"
        ).encode()

    return letter


@pytest.fixture(scope="session")
def mail(letter):
    return {"ham": [letter(n, 0.1) for n in range(80)], "spam": [letter(n, 0.9) for n in range(80, 140)]}


@pytest.fixture(scope="session")
def problem():
    return lambda **keys: ll.Problem("label", **{"id": "message_id", "model": "naive", "loss": LOSS} | keys)


@pytest.fixture(scope="session")
def fitted(mail, problem):
    return cache(lambda model="naive": problem(model=model).fit(mail, evaluate=False))


@pytest.fixture
def saved(fitted, tmp_path):
    fitted().save(tmp_path / "mail.policy")
    return tmp_path / "mail.policy"


@pytest.fixture(scope="session")
def program():
    def program(name):
        if not (path := shutil.which(name)):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"No {name} on PATH.")
        return path

    return program
