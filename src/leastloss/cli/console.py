"""The commands' output. Results go to standard output; notes and progress go to standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from numba.core import event

from leastloss.jit.cache import can_cache
from leastloss.report.formatting import as_json, escape_controls
from leastloss.utils import Message, localised, progress, tr

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

BAD_INPUT = 2
SOME_ROWS_UNDECIDED = 3
NOT_SAVED = Message("The policy was not saved. To keep it, add -o FILE.")
COMPILING = Message("Compiling what this work needs, which may take half a minute. Later runs reuse the result.")
COMPILING_EACH_TIME = Message(
    "Compiling what this work needs, which may take half a minute. To do so only once, set NUMBA_CACHE_DIR to a "
    "folder that can be written."
)


def echo(text: str) -> None:
    """Print to standard output: as UTF-8 in a pipe or a file, and on a terminal as whatever it can show."""
    encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
    sys.stdout.buffer.write(f"{localised(text)}\n".encode(encoding, "backslashreplace"))
    sys.stdout.flush()


def echo_err(text: str) -> None:
    """Print one line to standard error, with its control characters escaped."""
    print(escape_controls(text), file=sys.stderr)


def echo_notes(notes: Iterable[str]) -> None:
    """Print each note to standard error."""
    for text in notes:
        echo_err(tr("Note: {note}", note=text))


class _Announcer(event.Listener):
    """A listener that prints one note when compiling starts.

    Numba sends this event for a kernel that is not in the cache, and for one kernel at a time.
    """

    has_spoken = False

    def on_start(self, _: Any) -> None:
        if not self.has_spoken:
            self.has_spoken = True
            echo_notes([COMPILING if can_cache() else COMPILING_EACH_TIME])

    def on_end(self, _: Any) -> None:
        """Do nothing, but be defined, as Numba requires."""


def announcing_compilation() -> AbstractContextManager[object]:
    """Return a context in which the first kernel to be compiled prints a note about the wait."""
    listening: AbstractContextManager[object] = event.install_listener("numba:compile", _Announcer())
    return listening


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show a bar for any work of several steps, on a terminal only. It is wiped when the work ends."""
    bar: Progress | None = None
    tasks: dict[str, TaskID] = {}

    def show(label: str, done: int, total: int | None) -> None:
        nonlocal bar
        if label not in tasks and done != total and total != 1 and sys.stderr.isatty():
            bar = bar or _new_bar()
            tasks[label] = bar.add_task(localised(label), total=total)
            bar.start()
        if bar is not None and label in tasks:
            bar.update(tasks[label], completed=done)
            if done == total:
                bar.remove_task(tasks.pop(label))
            if not tasks:
                bar.stop()

    try:
        with progress.listening(show):
            yield
    finally:
        if bar is not None:
            bar.stop()


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)


def print_summary(summary: Any, json: bool, as_text: Callable[[Any], str]) -> None:
    """Print a summary as JSON or as text, and its notes to standard error."""
    echo(as_json(summary) if json else as_text(summary))
    echo_notes(summary.notes)
