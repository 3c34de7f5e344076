"""A policy's version: a hash of all that its decisions rest on, and of nothing else."""

import hashlib
import json
from typing import Any

import msgspec

from leastloss.storage import format1
from leastloss.storage.archive import to_index
from leastloss.storage.conversion import Writer
from leastloss.training.fitted import FittedPolicy

_DIGITS = 16
_NOT_DECIDING = ("format", "digest", "notes")
"""The keys of `policy.json` that a policy's core has, though no decision depends on them."""
_EVALUATION_KEYS = ("baseline", "realised")
"""The keys of a problem that only evaluation reads."""


def version(policy: FittedPolicy) -> str:
    """Return a policy's version in hexadecimal digits. Saving and loading the policy do not change it."""
    writer = Writer()
    index = to_index(type(policy)._of(policy.core), writer)
    arrays = {
        name: hashlib.sha256(array.astype(f"<{array.dtype.kind}8", copy=False).tobytes()).hexdigest()
        for name, array in writer.members.values()
    }
    problem = policy.problem.to_keys()
    contents = {key: value for key, value in _plain(index, arrays).items() if key not in _NOT_DECIDING}
    contents["problem"] = {key: _plain(value, arrays) for key, value in problem.items() if key not in _EVALUATION_KEYS}
    contents["problem"] = {key: value for key, value in contents["problem"].items() if value not in ([], {})}
    contents["requirements"] = {name: _plain(each.price, arrays) for name, each in policy.requirements.items()}
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:_DIGITS]


def _plain(value: Any, arrays: dict[str, str]) -> Any:
    """Return a record as plain data, with each array's hash in place of its name, and every number as a float.

    A record's empty keys are left out, so that a later format which adds one gives an older policy the same version.
    """
    if isinstance(value, format1.Array):
        return [arrays[value.member], *value.shape]
    if isinstance(value, msgspec.Struct):
        keys = {key: _plain(item, arrays) for key, item in sorted(msgspec.structs.asdict(value).items())}
        return {key: item for key, item in keys.items() if item not in (None, [], {})}
    if isinstance(value, dict):
        return {str(key): _plain(item, arrays) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item, arrays) for item in value]
    if isinstance(value, int | float):
        return float(value)
    if value is None or isinstance(value, str):
        return value
    from joblib import hash as hash_of_pickle

    return hash_of_pickle(value)  # the user's own classifier, which has no record
