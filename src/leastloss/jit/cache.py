"""A disk cache of compiled kernels, in Numba's format and in the folder that it chooses.

Numba's own cache would not do. It watches only a kernel's own file, so after an upgrade a kernel would keep the
old code of one that it calls. It sets up the whole compiler, and SciPy, before it loads anything. And it raises
where no folder can be written, though one may hold the code, as in a read-only container.

This one rests on Numba's inner classes, which any release may change. So they are imported and used only where
a failure is caught, and the worst outcome is that kernels are compiled in every process.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np


class KernelCache:
    """A stand-in for the cache of a Numba dispatcher. Any failure to load or save is taken as a cache miss.

    A file's name stands for all that its code depends on, so processes that compile together cannot mix them up.
    Whatever else Numba asks of it goes to `null_cache`, the cache that does nothing, which the dispatcher had.
    """

    def __init__(self, function: Callable[..., Any], null_cache: Any = None) -> None:
        self._function, self._null_cache, self._sources = function, null_cache, _fingerprint(function.__module__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._null_cache, name)

    def load_overload(self, *args: Any, **kwargs: Any) -> Any:
        """Return the stored code for a signature and a target context, or None to have it compiled."""
        with suppress(Exception):
            signature, context = *args, *kwargs.values()
            for folder in self._folders():
                if stored := self._stored(self._file(folder, signature, context.codegen())):
                    import_module("numba.core.runtime.nrt").rtsys.initialize(context)
                    return self._format.rebuild(context, stored)
        return None

    def save_overload(self, *args: Any, **kwargs: Any) -> None:
        """Store the result of compiling for a signature, if it can be stored."""
        with suppress(Exception):
            signature, result = *args, *kwargs.values()
            if self.writable_folder and self._format.check_cachable(result):
                self._file(self.writable_folder, signature, result.codegen).save("code", self._format.reduce(result))

    @cached_property
    def writable_folder(self) -> str | None:
        """The folder in which Numba would keep this kernel, or None if there is none or Numba has changed."""
        with suppress(Exception):
            return str(_numba().CompileResultCacheImpl(self._function).locator.get_cache_path())
        return None

    def _folders(self) -> Iterator[str]:
        """Yield the folders in which the code may be: those that Numba would try, then the one that it can write."""
        caching, has_own = _numba(), bool(import_module("numba").config.CACHE_DIR)
        locators = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        for locator in [caching.UserProvidedCacheLocator] if has_own else locators:
            yield locator(self._function, inspect.getfile(self._function)).get_cache_path()
        yield from filter(None, [self.writable_folder])

    @cached_property
    def _format(self) -> Any:
        """Numba's serialiser for this kernel. It is given a locator that does not insist on writing."""
        locator = type("Locator", (_numba().InTreeCacheLocator,), {"ensure_cache_path": lambda _: None})
        return type("Format", (_numba().CompileResultCacheImpl,), {"_locator_classes": [locator]})(self._function)

    def _file(self, folder: str, signature: Any, codegen: Any) -> Any:
        facts = self._sources, signature, codegen.magic_tuple()
        name = f"{self._format.filename_base}.{hashlib.sha256(repr(facts).encode()).hexdigest()[:20]}"
        return _numba().IndexDataCacheFile(folder, name, None)

    @staticmethod
    def _stored(file: Any) -> Any:
        """Return the code in a file, or None. One that cannot be read must not hide a good one in the next folder."""
        with suppress(Exception):
            return file.load("code")
        return None


def can_cache() -> bool:
    """Return whether this package's kernels can be cached: Numba's format is there, and so is a writable folder."""
    return KernelCache(can_cache).writable_folder is not None


def _numba() -> Any:
    return import_module("numba.core.caching")


@cache
def _fingerprint(name: str) -> str:
    """Return a hash of the source and constants of a module, and of each whose code its kernels could inline.

    It is taken on import, as the files may be upgraded while this process runs.
    """
    digest, names = hashlib.sha256(), [name, "leastloss.jit.threads"]
    for module_name in names:
        module = sys.modules[module_name]
        digest.update(Path(str(module.__file__)).read_bytes())
        for value in list(vars(module).values()):
            if _is_constant(value):
                digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
            elif (home := _defining_module(value)).partition(".")[0] == name.partition(".")[0] and home not in names:
                names.append(home)
    return digest.hexdigest()


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | np.number) or (isinstance(value, np.ndarray) and value.dtype != object)


def _defining_module(value: Any) -> str:
    """Return the module name of a module, kernel, instruction or named tuple, and "" for anything else.

    A kernel can use nothing else, constants aside.
    """
    if isinstance(value, ModuleType):
        return "" if hasattr(value, "__path__") else value.__name__
    is_compiled = type(value).__module__.startswith("numba.")
    return str(value.__module__) if is_compiled or (isinstance(value, type) and issubclass(value, tuple)) else ""
