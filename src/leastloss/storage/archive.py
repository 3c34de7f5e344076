"""The policy file: a zip of `policy.json` and the arrays that it names. It holds no code and no rows."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np

from leastloss.formulas.amounts import with_quoted_columns
from leastloss.io.write import AnyPath, atomic_write
from leastloss.models.ensemble import CalibratedEnsemble
from leastloss.models.quantity.model import QuantityModel
from leastloss.policy.mail import knows_messages
from leastloss.problem.spec import ProblemSpec
from leastloss.problem.toml import read_keys
from leastloss.storage import format1, format2
from leastloss.storage.conversion import DamageError, Reader, Writer, attributes
from leastloss.storage.validate import is_sound
from leastloss.training.fitted import FittedNumberPolicy, FittedPolicy
from leastloss.training.stated import stated_policy
from leastloss.utils import InputError, Message, complaint

MOST_BYTES = 2**30
"""The most bytes that a policy file may unpack to."""
MOST_INDEX_BYTES = 2**28
"""The most bytes of `policy.json`. It is lower, as text takes several times its size once it is read."""
_INDEX = "policy.json"
_SCHEMAS: dict[int, type[format1.Index]] = {format1.FORMAT: format1.Index, format2.FORMAT: format2.Index}
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)
"""The errors that `zipfile` raises for an archive that is cut short or altered."""


class _Header(msgspec.Struct):
    """The one key that `policy.json` has in every format. If it is absent, the schema refuses the file."""

    format: int = format2.FORMAT


@contextmanager
def locked(path: AnyPath) -> Iterator[None]:
    """Hold a policy file's lock, so that whoever else would write the file waits. The lock's own file stays, empty."""
    from filelock import FileLock

    lock = FileLock(_lock_path(path), is_singleton=True)
    try:
        lock.acquire()
    except OSError as error:
        raise InputError("unwritable", "{path} cannot be locked: {reason}. Check its folder and permissions.").format(
            path=path, reason=complaint(error)
        ) from None
    try:
        yield
    finally:
        lock.release()


def _lock_path(path: AnyPath) -> Path:
    target = Path(os.path.realpath(path))
    return target.with_name(f".{target.name}.lock")


def save(policy: FittedPolicy, path: AnyPath) -> None:
    """Write a policy file atomically. Equal policies give equal bytes, as members carry no time."""
    if isinstance(policy.model, CalibratedEnsemble) and policy.problem.model_spec.is_external:
        raise InputError(
            "unsupported",
            "A policy whose model is {model} cannot be saved: a policy file holds no pickle. Save that "
            'classifier yourself, add its probabilities to the table as columns, and fit with model = "scores".',
        ).format(model=policy.model.name)
    writer = Writer()
    members, text = writer.members, msgspec.json.format(msgspec.json.encode(to_index(policy, writer)), indent=1)
    msgspec.json.decode(text, type=format2.Index)  # a fault of ours must show now, and not as damage later
    if excess := _excess(len(text), len(text) + sum(8 * array.size for _, array in members.values())):
        raise InputError(
            "over_limit",
            "The policy would take {excess}. Take the id out of the problem, so that it keeps no digest of each "
            "row; or fit it on fewer texts or categories.",
        ).format(excess=excess)
    is_shared = os.path.exists(_lock_path(path))  # noqa: PTH110 (Path.exists raises on a name that is too long)
    lock = locked(path) if is_shared else nullcontext()
    with lock, atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX), text, zipfile.ZIP_DEFLATED, compresslevel=1)
        for name, array in members.values():
            contents = array.astype(f"<{array.dtype.kind}8", copy=False).tobytes()
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED, compresslevel=1)


def _excess(index_bytes: int, all_bytes: int) -> Message | None:
    """Return a phrase that names the limit which these sizes exceed, or None if they exceed neither."""
    if all_bytes > MOST_BYTES:
        return Message("over {limit:,} bytes", limit=MOST_BYTES)
    return Message("over {limit:,} bytes of text", limit=MOST_INDEX_BYTES) if index_bytes > MOST_INDEX_BYTES else None


def load(path: AnyPath, problem_class: type[ProblemSpec]) -> FittedPolicy:
    """Return the policy in a policy file, or that of a problem file which states its likelihoods."""
    source = os.fspath(path)
    if is_problem_file(source):
        return stated_policy(problem_class.from_keys(read_keys(source), source))
    try:
        members = _members(source)
        text = members.pop(_INDEX)
        index = msgspec.json.decode(text, type=_SCHEMAS[msgspec.json.decode(text, type=_Header).format])
        problem = problem_class.from_keys(_problem_keys(index), source)
        policy = _from_index(index, Reader(members), problem)
        if not is_sound(policy):
            raise DamageError
    except (DamageError, msgspec.DecodeError, UnicodeError, RecursionError):
        raise InputError(
            "malformed_file",
            "{source} is damaged, or is not a policy file. Copy it again, or make one with leastloss fit.",
        ).format(source=source) from None
    return policy


def _problem_keys(index: format1.Index) -> dict[str, Any]:
    """Return the keys of a file's problem. In format 1 a formula's 만원 was a column's name, and never an amount."""

    def requoted(entry: Any) -> Any:
        if isinstance(entry, dict):
            return {name: requoted(each) for name, each in entry.items()}
        return with_quoted_columns(entry, index.formula_kinds) if isinstance(entry, str) else entry

    keys = cast(dict[str, Any], index.problem)
    with_formulas = () if isinstance(index, format2.Index) else ("loss", "gain", "baseline")
    return keys | {name: requoted(keys[name]) for name in with_formulas if name in keys}


def is_problem_file(path: str) -> bool:
    """Return whether a file is a problem file: by its name, or by lines of keys where a zip would have binary data."""
    if Path(path).suffix.lower() == ".toml":
        return True
    try:
        with Path(path).open("rb") as file:
            start = file.read(4096)
    except (OSError, ValueError):
        return False
    return b"\0" not in start and re.search(rb"(?im)^\s*(\[prior[].]|(state|prior)\s*=)", start) is not None


def _members(source: str) -> dict[str, bytes]:
    """Return the archive's members by name. No more is unpacked than their headers declare."""
    try:
        with zipfile.ZipFile(source) as archive:
            index = archive.getinfo(_INDEX)
            members = {_INDEX: _read(archive, index)} if index.file_size <= MOST_INDEX_BYTES else {}
            if members:
                _check_format(members[_INDEX], source)
            if excess := _excess(index.file_size, sum(member.file_size for member in archive.infolist())):
                raise InputError(
                    "over_limit", "{source} unpacks to {excess}, which no policy does. Fit it again."
                ).format(source=source, excess=excess)
            return members | {each.filename: _read(archive, each) for each in archive.infolist() if each is not index}
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError("unreadable_file", "{source} cannot be read: {reason}. Name a file that fit wrote.").format(
            source=source, reason=complaint(error)
        ) from None
    except _ZIP_FAULTS:
        raise DamageError from None


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Return the bytes of a member, up to the size that its header declares."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise DamageError  # of other methods, zipfile cannot bound the output
    with archive.open(member) as file:
        return file.read(member.file_size)


def _check_format(index: bytes, source: str) -> None:
    """Refuse a newer format before anything else is made of it, so that it is never called damaged."""
    if (version := msgspec.json.decode(index, type=_Header).format) > format2.FORMAT:
        raise InputError(
            "needs_upgrade",
            "{source} has format {version}, which is newer than the format {newest} of this leastloss. "
            "Upgrade leastloss.",
        ).format(source=source, version=version, newest=format2.FORMAT)
    if version < 1:
        raise DamageError


def to_index(policy: FittedPolicy, writer: Writer) -> format2.Index:
    """Return the record of `policy.json` for a policy, whose arrays the writer collects."""
    model = None
    if isinstance(ensemble := policy.model, CalibratedEnsemble):
        parts, stages = writer.record((ensemble.parts, ensemble.stages))
        model = format2.Model(parts, stages, ensemble.relaxes_damping, ensemble.corrects_verification)
    ready: dict[str, Any] = {"problem": policy.problem.to_keys(), "counts": policy.counts.tolist(), "model": model}
    ready["number_model"] = None
    if isinstance(number_model := cast(object, policy.model), QuantityModel):
        parts = (writer.record(getattr(number_model, name)) for name in attributes(format2.QuantityModel))
        ready["number_model"] = format2.QuantityModel(*parts)
    keys = attributes(format2.Index).items()
    converted = {key: writer.record(getattr(policy, name)) for key, name in keys if key not in ("format", *ready)}
    return format2.Index(format2.FORMAT, **ready, **converted)


def _from_index(index: format1.Index, reader: Reader, problem: ProblemSpec) -> FittedPolicy:
    """Return the policy that a record of `policy.json` describes. It is not yet validated."""
    keys = attributes(type(index)).items()
    live = {name: reader.live(getattr(index, key)) for key, name in keys if key not in ("format", "problem", "model")}
    live.setdefault("keeps_route", knows_messages(problem))
    if (evaluation := live["evaluation"]) and not evaluation.withheld:  # format 1 has the giveaways' names alone
        withheld = tuple(
            Message("Check column {name!r}: it alone gives the state away.", name=name) for name in evaluation.giveaways
        )
        live["evaluation"] = replace(evaluation.unproven(), withheld=withheld) if withheld else evaluation
    if (number_model := live.pop("number_model", None)) is not None:
        if index.model is not None:
            raise DamageError
        held = {name: reader.live(getattr(number_model, name)) for name in attributes(format2.QuantityModel)}
        live.update(problem=problem, counts=np.array(index.counts))
        return FittedNumberPolicy(**live, model=QuantityModel(problem.model, live["columns"], **held))
    if index.model is None:
        kept = {
            name: live[name] for name in ("review_price", "tie_share", "requirements", "evaluation") if name in live
        }
        return replace(stated_policy(problem, np.array(index.counts)), **kept)
    parts, stages = reader.live((index.model.parts, index.model.stages))
    model = CalibratedEnsemble(problem.model, live["columns"], len(index.states), parts, stages, index.model.eases)
    if isinstance(index.model, format2.Model):
        model = replace(model, corrects_verification=index.model.corrects_verification)
    live.update(problem=problem, model=model, counts=np.array(index.counts))
    return FittedPolicy(**live)
