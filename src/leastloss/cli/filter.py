"""The `filter` command. `__main__.py` sees to it that no failure loses the message."""

import sys
from typing import Annotated

from typer import Option

from leastloss.api import Policy
from leastloss.cli.options import PolicyFile
from leastloss.explain.answer import ask
from leastloss.explain.verdict import SpamTerms, Verdict, header_text
from leastloss.io.mail.stamp import OURS, with_headers, without_headers
from leastloss.policy.mail import message_case

SpamState = Annotated[
    list[str] | None, Option(metavar="STATE", help='A state that is spam, if not just "spam". May be repeated.')
]
SpamAction = Annotated[
    list[str] | None,
    Option(metavar="ACTION", help="An action that flags spam; else all but the best for wanted mail. May be repeated."),
]


def filter(
    policy: PolicyFile,
    spam_headers: Annotated[
        bool, Option("--spam-headers", help="Also replace X-Spam-Flag, X-Spam-Status and X-Spam-Level.")
    ] = False,
    spam_state: SpamState = None,
    spam_action: SpamAction = None,
) -> None:
    """Copy one mail message from standard input, with its verdict in a header.

    On any failure it is copied unchanged, and the exit status is 75: try later.
    """
    loaded, message = Policy.load(policy), sys.stdin.buffer.read()
    loaded.problem.check_has_no_numbers("filter")
    is_named = spam_headers or spam_state or spam_action
    terms = SpamTerms.of(loaded, spam_state or (), spam_action or ()) if is_named else None
    case = message_case(loaded, loaded._case_parser, message)
    if terms and (spam_headers or spam_action):
        stamped = Verdict.of(loaded, case, terms).stamped(message)
    else:
        header = header_text(loaded, ask(loaded, case), terms.states if terms else None)
        stamped = with_headers(without_headers(message, OURS), {OURS: header})
    sys.stdout.buffer.write(stamped)
