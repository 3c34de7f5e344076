"""Compiling or loading a policy's kernels before its first real case."""

from contextlib import suppress

from leastloss.api import Policy
from leastloss.server.inputs import example_case
from leastloss.utils import InputError


def warm(policy: Policy) -> None:
    """Put some made-up cases through `ask` and `decide`. One that the policy refuses still loads what it reached."""
    case = example_case(policy)
    with suppress(InputError):
        policy.ask(case)
    with suppress(InputError):
        policy.decide([case])
