"""The log of decided cases: JSON Lines, as `monitor` reads them."""

import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from weakref import WeakKeyDictionary

import msgspec

from leastloss.api import Policy
from leastloss.io.write import AnyPath
from leastloss.server.inputs import inputs_of
from leastloss.utils import InputError, complaint, key

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_NAMES = WeakKeyDictionary[Policy, dict[str, str]]()
_encode_lines = msgspec.json.Encoder(enc_hook=str).encode_lines


class DecisionLog:
    """A file to which threads and processes may all add cases. Only its owner can read it, if it is made here.

    Each request's lines go in one write to the end of the file, which the system does not interleave with another.
    The file is opened anew each time, so it can be rotated by renaming it.
    """

    def __init__(self, path: AnyPath) -> None:
        self.path, self._is_cut_short = os.fspath(path), False
        if self.path == "-":
            raise InputError("bad_value", "The log must be a file, in which workers' lines stay whole. Name one.")
        try:
            self._append(b"")
        except OSError as error:
            raise InputError(
                "unwritable", "The log {path} cannot be written: {reason}. Check its folder and permissions."
            ).format(path=self.path, reason=complaint(error)) from None

    def write(self, policy: Policy, cases: Iterable[Mapping[str, object]], actions: Iterable[object]) -> None:
        """Add a line for each case that has an action, with the fields that the policy reads. It may raise OSError."""
        names, now = _names(policy), datetime.now(UTC).isoformat(timespec="milliseconds")
        lines = [
            {names[key(name)]: value for name, value in case.items() if key(name) in names}
            | {"decided_at": now, "decided_action": action, "policy_version": policy.version}
            for case, action in zip(cases, actions, strict=True)
            if action is not None
        ]
        self._append(_encode_lines(lines))

    def _append(self, data: bytes) -> None:
        data = b"\n" * self._is_cut_short + data  # so that a full disk spoils one line, and not the next too
        descriptor = os.open(self.path, _APPEND, 0o600)
        try:
            self._is_cut_short = os.write(descriptor, data) < len(data)
        finally:
            os.close(descriptor)
        if self._is_cut_short:
            raise OSError(f"Only part of a line was written to {self.path}.")


def _names(policy: Policy) -> dict[str, str]:
    """Return the names of the policy's inputs, by their keys."""
    if policy not in _NAMES:
        _NAMES[policy] = {name: each.column.name for name, each in inputs_of(policy).items()}
    return _NAMES[policy]
