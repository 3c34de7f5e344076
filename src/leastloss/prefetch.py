"""Asking for memory ahead of its use. A kernel that works on each cell would otherwise wait for the next."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from leastloss.arrays import Floats
from leastloss.threads import kernel

_LINE = 8  # floats that are fetched together


@kernel
def prefetch(flat: Floats, start: int, count: int) -> None:
    """Only a hint: it changes no result, and may run past the array's end."""
    for offset in range(0, count, _LINE):
        _hint(flat, start + offset)


@intrinsic  # type: ignore[untyped-decorator]
def _hint(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, arguments[1:])
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *map(word, (0, 2, 1))]
        )

    return numba.void(array, numba.intp), emit
