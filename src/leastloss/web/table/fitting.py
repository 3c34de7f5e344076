"""Starting a fit, watching it, and cancelling it."""

import pickle
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from leastloss.utils import InputError, Message
from leastloss.web.table.source import TableFile
from leastloss.web.table.worker import Stage, Task
from leastloss.web.work import Work

# With -P, no file in the current folder can pass for a module.
_COMMAND = [sys.executable, "-P", "-c", "from leastloss.web.table.worker import main; main()"]


class RunningFit:
    """A fit of some work. Only if it succeeds does it take the place of the one before."""

    def __init__(self, work: Work, file: TableFile) -> None:
        keys, self._work, self._started = work.keys(), work, time.monotonic()
        self.stage: Stage = (Message("Starting"), None)
        self.error: InputError | None = None
        self.is_cancelled = False
        self.revision = work.revision
        with work.folder.writing():
            results = Path(mkdtemp(prefix="fit-", dir=work.private("fit").parent))
        self._process = subprocess.Popen(_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        task = Task(keys, work.file_name, file.path, file.reading, results)
        self._watcher = threading.Thread(target=self._watch, args=[task], daemon=True)
        self._watcher.start()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def is_running(self, wait: float = 0) -> bool:
        """Return whether it is still under way, after waiting for up to so many seconds for it to end."""
        self._watcher.join(wait)
        return self._watcher.is_alive()

    def cancel(self) -> None:
        """End the fit now."""
        self.is_cancelled = self.is_running()
        self._process.kill()
        self._watcher.join()

    def _watch(self, task: Task) -> None:
        with suppress(OSError), self._process:
            ending = self._reports(task)
            self._process.kill()
        if not self.is_cancelled:
            self.error = ending
        if ending is None and not self.is_cancelled:
            try:
                self._work.remember(fit=task.results.name)
            except InputError as error:
                self.error = error
        for each in task.results.parent.glob("fit-*"):
            if each.name != self._work.settings.get("fit"):
                shutil.rmtree(each, ignore_errors=True)

    def _reports(self, task: Task) -> InputError | None:
        """Hand over the task, follow its stages, and return its error if it has one."""
        assert self._process.stdin and self._process.stdout
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            pickle.dump(task, self._process.stdin)
            self._process.stdin.flush()
            while isinstance(report := pickle.load(self._process.stdout), tuple):
                self.stage = report
            return report if isinstance(report, InputError) else None
        return InputError(
            "over_limit", "The fit stopped unexpectedly, perhaps for want of memory. The terminal may show why."
        )
