"""A piece of work: a problem file that the workbench made, with what it keeps beside it."""

import hashlib
import json
import re
import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

import tomlkit
from starlette.requests import Request

from leastloss.api import Problem
from leastloss.io.read import read_text
from leastloss.io.write import atomic_write
from leastloss.problem.limits import LARGEST_PROBLEM
from leastloss.problem.toml import read_keys
from leastloss.utils import InputError
from leastloss.web.folder import PRIVATE, Folder

Job = Literal["table", "beliefs"]
_SETTINGS = "settings.json"
_saving = threading.RLock()


@dataclass(frozen=True)
class Work:
    """The problem file `name`.toml, which is the only record of the problem. Nothing of it is held in memory."""

    folder: Folder
    name: str

    @classmethod
    def create(cls, folder: Folder, wanted: str, text: str, job: Job, **settings: Any) -> Self:
        """Return new work, whose problem file has this text and a name like the one `wanted` that no file has."""
        work = cls(folder, folder.claim(f"{wanted}.toml").name.removesuffix(".toml"))
        with folder.writing():
            # What is left of a problem file that the user has deleted says nothing of this one.
            shutil.rmtree(private := folder.path(PRIVATE, work.name), ignore_errors=True)
            private.mkdir(parents=True)
        work.save(text, work.revision)
        work.remember(job=job, **settings)
        return work

    @classmethod
    def open(cls, folder: Folder, name: str) -> Self:
        """Return the work with this name. A problem file of the user's own is none: `create` a copy of it."""
        folder.file(f"{name}.toml")
        if "job" not in (work := cls(folder, name)).settings:
            raise InputError("unknown_name", "The workbench has no work named {name!r}.").format(name=name)
        return work

    @classmethod
    def of(cls, request: Request) -> Self:
        """Return the work that a request's path names."""
        return cls.open(request.app.state.folder, request.path_params["name"])

    @classmethod
    def all_in(cls, folder: Folder, job: Job | None = None) -> list[Self]:
        """Return the work of one job or of any, the latest first."""
        found = []
        for path in folder.files():
            with suppress(InputError):
                found += [cls.open(folder, path.stem)] if path.suffix == ".toml" else []
        return [work for work in found if job in (None, work.job)]

    @property
    def job(self) -> Job:
        return "table" if self.settings.get("job") == "table" else "beliefs"

    @property
    def file_name(self) -> str:
        return f"{self.name}.toml"

    @property
    def address(self) -> str:
        """The address of its page."""
        return f"/{self.job}/{quote(self.name, safe='')}"

    @property
    def text(self) -> str:
        """The problem file as it now stands, whoever last wrote it."""
        return problem_text(self.folder.file(self.file_name))

    @property
    def revision(self) -> str:
        """A hash of the problem file, by which a page that shows an older one is kept from overwriting it."""
        return hashlib.sha256(self.folder.file(self.file_name).read_bytes()).hexdigest()[:16]

    def save(self, text: str, revision: str | None) -> str:
        """Replace the problem file of this revision, even with a faulty text, and return the new revision."""
        if len(contents := text.encode()) > LARGEST_PROBLEM:
            raise InputError("over_limit", "A problem file may hold {limit} MB at most. Shorten it.").format(
                limit=LARGEST_PROBLEM // 10**6
            )
        with _saving:
            if revision != self.revision:
                raise InputError(
                    "conflict", "{name} has been changed elsewhere, so this was not saved. Reload the page to see it."
                ).format(name=self.file_name)
            if contents != (path := self.folder.file(self.file_name)).read_bytes():
                with atomic_write(path) as file:
                    file.write(contents)
            return self.revision

    def keys(self) -> dict[str, Any]:
        """Return the keys of the problem file, unchecked. Refuse a file that is not TOML."""
        return read_keys(str(self.folder.file(self.file_name)))

    def document(self) -> tomlkit.TOMLDocument:
        """Return the problem file for editing, with its comments and layout. Refuse a file that is not TOML."""
        self.keys()
        return tomlkit.parse(self.text.replace("\u00a0", " "))

    def problem(self) -> Problem:
        """Return the problem, checked."""
        return Problem.from_keys(self.keys(), self.file_name)

    def private(self, name: str) -> Path:
        """Return the path of a file that the workbench keeps for this work, and may overwrite."""
        if (path := self.folder.path(PRIVATE, self.name, name)).is_symlink():
            raise InputError("unwritable", "{path} is a link. Remove it.").format(path=path)
        return path

    @property
    def settings(self) -> dict[str, Any]:
        """What the page needs that is no part of the problem, such as the name of its table."""
        with suppress(OSError, ValueError):
            if isinstance(settings := json.loads(self.private(_SETTINGS).read_bytes()), dict):
                return settings
        return {}

    def remember(self, **settings: Any) -> None:
        """Add to the settings, or change some."""
        with _saving, atomic_write(self.private(_SETTINGS)) as file:
            file.write(json.dumps(self.settings | settings, indent=1).encode())


def problem_text(path: Path) -> str:
    """Return the text of a problem file in any encoding, with plain line ends."""
    if not path.stat().st_size:
        return ""
    if (text := read_text(str(path), LARGEST_PROBLEM)) is None:
        read_keys(str(path))  # refuses it as too large
    return re.sub("\r\n?", "\n", text or "")


def shown_revision(request: Request) -> str | None:
    """Return the revision of the problem file that the page which made a request shows."""
    return request.headers.get("x-revision")
