"""The backend for Apache Spark. Executors run the usual code on Arrow batches, and Spark does all the scheduling.

Work has no effect but its result, and Spark takes one result from each task, so a retry changes nothing.
"""

import os
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl

from leastloss.batch import decisions
from leastloss.batch.mismatch import check_stream
from leastloss.io.arrow import OpaqueCells
from leastloss.io.frames import frame_chunk
from leastloss.io.stream import Block, Stream
from leastloss.policy.constraints import BatchLimits
from leastloss.policy.core import PolicyBase
from leastloss.policy.reading import preparation, read_rows
from leastloss.tables import Reading, Table
from leastloss.utils import Blocks, InputError, Message, add, key

if TYPE_CHECKING:
    from pyarrow import RecordBatch
    from pyspark.sql import DataFrame

Item = TypeVar("Item")
Result = TypeVar("Result")
Batches = Iterable["RecordBatch"]
"""The Arrow batches of one partition."""

_HEAD_ROWS = 1000
_BLOCK_BYTES = 2**24
_PARTITION_BITS = 33  # as in Spark's own row ids
_PICKLES = "part int, pickled binary"
_READABLE = re.compile(
    r"(?:tiny|small|big)?int|float|double|boolean|void|date|(?:decimal|string|(?:var)?char|time|interval (?!y|mo)).*"
)
"""Spark's names of the types that hold one number, date, duration or text."""


@dataclass(frozen=True)
class Partitions(Blocks[Item]):
    """Blocks that Spark's executors go through, a partition at a time."""

    frame: "DataFrame"
    read: Callable[[Batches], Iterable[Item]]
    """The function that makes blocks of a partition's batches."""

    def map(self, work: Callable[[Item], Result]) -> "Partitions[Result]":
        read = self.read
        return Partitions(self.frame, lambda batches: map(work, read(batches)))

    def map_reduce(self, work: Callable[[Item], Result]) -> Result:
        """Return the sum of the work's results over all blocks.

        Each partition adds its own results, and one last task adds theirs in order. The driver gets the total.
        """
        sums = self.frame.mapInArrow(partial(_summed, self.map(work).read), _PICKLES)
        total = sums.repartition(1).sortWithinPartitions("part").mapInArrow(partial(_summed, _unpickled), _PICKLES)
        ((_, pickled),) = total.collect()
        result: Result = _raise_if_error(pickle.loads(pickled))
        return result

    @contextmanager
    def cached(self) -> Iterator["Partitions[Item]"]:
        from pyspark import StorageLevel

        read = self.read
        stored = self.frame.mapInArrow(lambda batches: map(_pickled, read(batches)), _PICKLES)
        with ExitStack() as stack:
            blocks = self
            # Serverless clusters forbid this, each with an error of its own. Then every pass works the blocks out anew.
            with suppress(Exception):
                blocks = Partitions(stored.persist(StorageLevel.DISK_ONLY), _unpickled)
                stack.callback(stored.unpersist)
            yield blocks


def stream(data: "DataFrame", reading: Reading) -> Stream:
    """Return a Spark frame as a `Stream`, whose head is its first rows and whose blocks stay on the executors."""
    frame, names = _numbered(data), data.columns
    head = _table(frame.limit(_HEAD_ROWS).toArrow(), names, reading, Message("the Spark frame"))
    if not len(head):
        return Stream.whole(head)
    return Stream(Partitions(frame, lambda batches: (b for b, _ in _blocks(names, reading, batches))), head, False)


def decide(
    policy: PolicyBase, data: "DataFrame", extras: decisions.Extras, reading: Reading, accepted: Sequence[str]
) -> Any:
    """Return a Spark frame with a decision for each row. It is lazy, as Spark's own steps are.

    The first rows are decided now, so that a wrong name fails now. One pass over the columns that the policy reads is
    made now too, to refuse a mismatch in any but the `accepted` ones. So are the passes that meet any totals.
    """
    from pyspark.sql.types import DoubleType, LongType, StringType, StructField, StructType

    head = read_rows(policy, stream(data, reading).head, reading)
    sample, _ = decisions.decide_block(policy, Block(0, head), extras, BatchLimits())
    wanted = {key(name) for name in (*policy.input_names, *extras.keep)}
    used = [j for j, name in enumerate(data.columns) if key(name) in wanted] or [0]
    names, first_output = [data.columns[j] for j in used], sample.columns.index("action")
    positions = {key(name): i for i, name in enumerate(names)}
    copied = {j: positions[key(name)] for j, name in enumerate(sample.columns[:first_output]) if j or policy.problem.id}
    numeric: dict[pl.DataType, Any] = {pl.Float64(): DoubleType(), pl.Int64(): LongType()}
    types = [
        data.schema[used[copied[j]]].dataType if j in copied else numeric.get(dtype, StringType())
        for j, dtype in enumerate(sample.dtypes)
    ]
    schema = StructType([StructField(f"c{j}", each) for j, each in enumerate(types)])
    inputs = pinned(policy, _numbered(data).select([f"c{j}" for j in used]))
    rows = stream(inputs.toDF(*names), reading).map(preparation(policy))
    check_stream(policy, rows, accepted)
    work = partial(_decided, policy.core, names, reading, extras, copied, decisions.batch_limits(policy, rows))
    return inputs.mapInArrow(work, schema).toDF(*sample.columns)


def pinned(policy: PolicyBase, frame: "DataFrame") -> "DataFrame":
    """Return the frame with its rows held in one order, if the policy has totals.

    Meeting those settles some rows by their places, and after a shuffle each pass may get the rows in another order.
    """
    return frame.localCheckpoint() if policy.problem.totals else frame


def _numbered(frame: "DataFrame") -> "DataFrame":
    """Return a frame with its columns named c0, c1 and so on, as Spark reads dots and backticks in a name as syntax.

    Spark cannot hand over some of the types that cannot be read. Each becomes a struct whose one field names the type.
    """
    from pyspark.sql.functions import lit, struct

    types = {f"c{j}": field.dataType.simpleString() for j, field in enumerate(frame.schema)}
    stand_ins = {name: struct(lit(True).alias(kind)) for name, kind in types.items() if not _READABLE.fullmatch(kind)}
    numbered = frame.toDF(*types)
    return numbered.withColumns(stand_ins) if stand_ins else numbered


def _table(arrow: Any, names: Sequence[str], reading: Reading, source: str) -> Table:
    """Return an Arrow table as a `Table` with these column names, which must differ."""
    if len(set(names)) < len(names):
        raise InputError("duplicate", "Two columns of {source} have the same name. Rename or drop one of them.").format(
            source=source
        )
    columns = (OpaqueCells.of(each.type[0].name, len(each)) if each.type.num_fields else each for each in arrow.columns)
    return Table([frame_chunk(source, dict(zip(names, columns, strict=True)), (), reading)])


def _blocks(names: Sequence[str], reading: Reading, batches: Batches) -> Iterator[tuple[Block, Any]]:
    """Yield a partition's rows in blocks, each with its Arrow table."""
    part, done = _partition(), 0
    for arrow in _joined(batches):
        source = Message("the Spark frame, partition {part}", part=part)
        source = Message("{source} past its first {rows:,} rows", source=source, rows=done) if done else source
        yield Block((part << _PARTITION_BITS) + done, _table(arrow, names, reading, source)), arrow
        done += len(arrow)


def _joined(batches: Batches) -> Iterator[Any]:
    """Yield batches joined into Arrow tables of about a block's size."""
    import pyarrow

    waiting: list[RecordBatch] = []
    for batch in filter(len, batches):
        waiting.append(batch)
        if sum(each.nbytes for each in waiting) >= _BLOCK_BYTES:
            yield pyarrow.Table.from_batches(waiting).combine_chunks()
            waiting.clear()
    if waiting:
        yield pyarrow.Table.from_batches(waiting).combine_chunks()


def _partition() -> int:
    """Return the index of this task's partition, and keep its kernels to the cores that Spark has given it."""
    from pyspark import TaskContext

    task = TaskContext.get()
    assert task is not None
    os.environ.setdefault("LEASTLOSS_THREADS", str(max(int(task.cpus()), 1)))
    return int(task.partitionId())


def _decided(
    policy: PolicyBase,
    names: Sequence[str],
    reading: Reading,
    extras: decisions.Extras,
    copied: dict[int, int],
    limits: decisions.Limits,
    batches: Batches,
) -> Iterator["RecordBatch"]:
    """Yield the decisions for one partition, as Arrow batches.

    `copied` has the index of the input column for each output column that is handed on as it came.
    """
    import pyarrow

    def to_arrow(cells: pl.Series) -> Any:
        return cells.to_arrow() if cells.dtype.is_numeric() else cells.cast(pl.String).to_arrow().cast(pyarrow.string())

    for block, arrow in _blocks(names, reading, batches):
        prepared = Block(block.first, preparation(policy)(block.table))
        frame, _ = decisions.decide_block(policy, prepared, extras, limits)
        columns = [arrow.column(copied[j]) if j in copied else to_arrow(series) for j, series in enumerate(frame)]
        yield from pyarrow.table(columns, [f"c{j}" for j in range(len(columns))]).to_batches()


def _summed(read: Callable[[Batches], Iterable[Any]], batches: Batches) -> Iterator[Any]:
    """Yield the sum of a partition's results, pickled, or nothing if it has none.

    Bad input goes back as a result: as a failure, Spark would retry it and bury its message.
    """
    try:
        results = iter(read(batches))
        for first in results:
            yield _pickled(reduce(add, results, first))
    except InputError as error:
        yield _pickled(error)


def _pickled(value: object) -> "RecordBatch":
    """Return a batch of one row, which holds this partition's index and the pickled value."""
    import pyarrow

    part, pickled = pyarrow.array([_partition()], pyarrow.int32()), pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return pyarrow.record_batch([part, pyarrow.array([pickled], pyarrow.binary())], ["part", "pickled"])


def _unpickled(batches: Batches) -> Iterator[Any]:
    """Return an iterator of the values in pickled batches, which raises any that is an `InputError`."""
    _partition()
    return (_raise_if_error(pickle.loads(cell.as_buffer())) for batch in batches for cell in batch.column("pickled"))


def _raise_if_error(result: Any) -> Any:
    if isinstance(result, InputError):
        raise result
    return result
