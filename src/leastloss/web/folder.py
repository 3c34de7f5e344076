"""The folder that the workbench works in. Every path that it reads or writes comes from here."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from leastloss.io.write import AnyPath
from leastloss.utils import InputError

PRIVATE = ".leastloss"
"""The subfolder for what the workbench keeps of each piece of work, besides its problem file."""
_LONGEST_STEM = 60
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)$", re.I)  # Windows opens these in any folder


class Folder:
    """A folder whose files are only ever read or added to. A link that leads out of it counts as no file."""

    def __init__(self, root: AnyPath) -> None:
        self.root = Path(os.path.realpath(root))
        with self.writing():
            self.root.mkdir(parents=True, exist_ok=True)

    def path(self, *names: str) -> Path:
        """Return the path of a file, which need not exist, given its name after those of any subfolders."""
        is_plain = all(name not in ("", ".", "..") and not re.search(r"[/\\\0]", name) for name in names)
        path = self.root.joinpath(*names)
        if not is_plain or not Path(os.path.realpath(path)).is_relative_to(self.root):
            raise InputError("unknown_name", "{name!r} is not in the workbench's folder. Copy it there.").format(
                name="/".join(names)
            )
        return path

    def file(self, name: str) -> Path:
        """Return the path of a file that is in the folder, and refuse any other name."""
        if not os.path.isfile(path := self.path(name)):  # noqa: PTH113 (Path raises on a name that is too long)
            raise InputError("missing", "The folder has no file {name!r}. Put it back, or choose another.").format(
                name=name
            )
        return path

    def files(self) -> list[Path]:
        """Return the files that are not hidden, the newest first."""
        shown = (each for each in self.root.iterdir() if each.name.isprintable() and not each.name.startswith("."))
        inside = [each for each in shown if Path(os.path.realpath(each)).is_relative_to(self.root) and each.is_file()]
        return sorted(inside, key=lambda each: -each.stat().st_mtime)

    def claim(self, wanted: str) -> Path:
        """Make an empty file with a name like this one that no file has, such as loans-2.csv, and return its path."""
        stem, suffix = safe_name(wanted)
        for number in count(1):
            path = self.root / f"{stem}{f'-{number}' * (number > 1)}{suffix}"
            with self.writing():
                try:
                    path.touch(exist_ok=False)
                except FileExistsError:
                    continue
            break
        return path

    def add(self, wanted: str, contents: bytes) -> Path:
        """Return a file with these contents: the one with this name if it has them, or else a new one."""
        named = "".join(safe_name(wanted))
        for path in self.files():
            if path.name == named and path.stat().st_size == len(contents) and path.read_bytes() == contents:
                return path
        with self.writing():
            (path := self.claim(wanted)).write_bytes(contents)
        return path

    def shortened(self, text: str) -> str:
        """Return a message with the folder's files called by their names alone."""
        return text.replace(f"{self.root}{os.sep}", "")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Turn a failure to write in this context into an error that says what to do."""
        try:
            yield
        except OSError as error:
            raise InputError(
                "unwritable", "The folder {folder} cannot be written: {reason}. Check its permissions and free space."
            ).format(folder=self.root, reason=error.strerror) from None


def safe_name(wanted: str) -> tuple[str, str]:
    """Return a stem and its suffixes that any system takes for a plain file, and no command for an option."""
    name = re.sub(r"[^\w.()-]+", "_", unicodedata.normalize("NFC", re.split(r"[/\\]", wanted)[-1]))
    match = re.fullmatch(r"(.*?)((?:\.[A-Za-z][A-Za-z0-9]{0,7}){0,2})", name)
    assert match is not None
    stem = match[1].strip("._-")[:_LONGEST_STEM] or "untitled"
    return stem + "_" * bool(_DEVICES.match(stem)), match[2]
