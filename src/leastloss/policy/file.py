"""The policy file: a zip of `policy.json` and the arrays that it names. It holds no code and no rows."""

import io
import os
import re
import zipfile
import zlib
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np

from leastloss.errors import InputError
from leastloss.models.catalogue import PARTS
from leastloss.models.pool import Pool, Stage
from leastloss.policy.evaluation import Evaluation
from leastloss.policy.policy import Policy
from leastloss.policy.problem import Problem
from leastloss.tables.schema import Column
from leastloss.tables.table import Kind
from leastloss.tables.writing import replacing

FORMAT = 1
MOST_BYTES = 2**30
_INDEX = "policy.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    msgspec.MsgspecError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    RuntimeError,
)


@dataclass(frozen=True)
class _Header:
    format: int


@dataclass(frozen=True)
class _Model:
    parts: list[dict[str, Any]]
    stages: Any
    eases: bool


@dataclass(frozen=True)
class _Index(_Header):
    problem: dict[str, Any]
    states: tuple[str, ...]
    counts: tuple[float, ...]
    columns: tuple[Column, ...]
    model: _Model | None
    """None if the problem states it."""
    formula_kinds: dict[str, Kind]
    digest: str
    notes: tuple[str, ...]
    left_out: tuple[str, ...]
    decimal_comma: bool
    review_price: float
    evaluation: Evaluation | None


def save(policy: Policy, path: str | os.PathLike[str]) -> None:
    """Equal policies give equal bytes: members carry no time."""
    members: dict[str, bytes] = {}

    def stored(array: Any) -> dict[str, Any]:
        members[name := f"{len(members)}.{array.dtype.kind}8"] = array.astype(f"<{array.dtype.kind}8").tobytes()
        return {"member": name, "shape": array.shape}

    shared = {name: getattr(policy, name) for name in _Index.__annotations__}
    shared.update(problem=policy.problem.to_keys(), counts=policy.counts.tolist(), model=_packed(policy))
    index = _Index(FORMAT, **shared)
    text = msgspec.json.format(msgspec.json.encode(index, enc_hook=stored), indent=1)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, contents in {_INDEX: text, **members}.items():
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED, compresslevel=1)
    with replacing(path) as file:
        file.write(packed.getbuffer())


def _packed(policy: Policy) -> _Model | None:
    if not isinstance(pool := policy.model, Pool):
        return None
    if not isinstance(policy.problem.model, str):
        raise InputError(
            f"A policy whose model is {pool.name} cannot be saved: a policy file holds no pickle. Save that "
            'classifier yourself, add its probabilities to the table as columns, and fit with model = "scores".'
        )
    parts = [
        {"sort": part.sort} | {f.name: getattr(part, f.name) for f in fields(cast(Any, part))} for part in pool.parts
    ]
    return _Model(parts, pool.stages, pool.eases)


def load(path: str | os.PathLike[str]) -> Policy:
    source = os.fspath(path)
    try:
        if _is_problem_file(source):
            return Problem.load(source).policy()
        with zipfile.ZipFile(path) as archive:
            return _unpack(archive, source)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{source} cannot be read: {error.strerror}. Name a file that fit wrote.") from None
    except (OSError, *_DAMAGE):
        raise InputError(
            f"{source} is damaged, or is not a policy file. Copy it again, or make one with leastloss fit."
        ) from None


def _is_problem_file(path: str) -> bool:
    """By its name, or else by having lines of keys where a policy file has a zip's signature."""
    if Path(path).suffix.lower() == ".toml":
        return True
    with Path(path).open("rb") as file:
        start = file.read(4096)
    return b"\0" not in start and re.search(rb"(?im)^\s*(\[prior\]|state\s*=)", start) is not None


def _unpack(archive: zipfile.ZipFile, source: str) -> Policy:
    if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
        raise InputError(f"{source} unpacks to over {MOST_BYTES:,} bytes, which no policy does. Fit it again.")
    text = archive.read(_INDEX)
    if (found := msgspec.json.decode(text, type=_Header).format) != FORMAT:
        raise InputError(f"{source} has format {found}, and this leastloss reads format {FORMAT}. Upgrade leastloss.")

    def array(_: type, stored: dict[str, Any]) -> Any:
        dtype = {"f8": "<f8", "i8": "<i8"}[stored["member"][-2:]]
        values = np.frombuffer(archive.read(stored["member"]), dtype).reshape(stored["shape"]).astype(dtype[1:])
        if not np.isfinite(values).all():
            raise ValueError("an array is not finite")
        return values

    index = msgspec.json.decode(text, type=_Index)
    problem = Problem.from_keys(index.problem, source)
    if index.model is None:
        return replace(problem.policy(), review_price=index.review_price, evaluation=index.evaluation)
    parts = tuple(msgspec.convert(part, PARTS[part["sort"]], dec_hook=array) for part in index.model.parts)
    stages = msgspec.convert(index.model.stages, tuple[Stage, ...], dec_hook=array)
    model = Pool(problem.model, index.columns, len(index.states), parts, stages, index.model.eases)
    if not model.fits() or len(index.counts) != len(index.states) or min(index.counts) <= 0:
        raise ValueError("the parts do not fit each other")
    shared = {name: getattr(index, name) for name in _Index.__annotations__}
    shared.update(problem=problem, model=model, counts=np.array(index.counts))
    return Policy(**shared)
