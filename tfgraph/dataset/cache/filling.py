"""Stores records as the first steps leave them."""

import atexit
import hashlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column
from tfgraph.compiler.memory import Memory
from tfgraph.compiler.program import Program
from tfgraph.compiler.stages import Stage
from tfgraph.dataset.cache import file_format
from tfgraph.dataset.cache.arrays import to_arrays
from tfgraph.dataset.cache.key import steps_key
from tfgraph.dataset.cache.reader import CacheReader
from tfgraph.dataset.joining import joined, split_at_join
from tfgraph.dataset.options import Options
from tfgraph.dataset.order import Order
from tfgraph.errors import DataError, quote
from tfgraph.exits import TemporaryFolder, in_this_process
from tfgraph.graph_errors import python_errors
from tfgraph.monitor.metrics import Tallies
from tfgraph.notices import warn
from tfgraph.sources.blocks import BlockSize
from tfgraph.sources.source import Request, Source
from tfgraph.stream import tuned

_log = logging.getLogger("tfgraph")


@cache
def _temporary(process: int) -> TemporaryFolder:
    """A forked child has one of its own, since it may outlive its parent."""
    return TemporaryFolder("tfgraph-cache-")


def _stored(stage: Stage, batch: Batch, *_: tf.Tensor, memory: Memory | None = None) -> tuple[Batch, Tallies]:
    batch, tallies, _kept = stage(batch.unbundled(), None, memory=memory)
    return batch.solid().bundled(), tallies


class Cache:
    """Holds what `stage`, the first part of the program's, makes of one shard of the source."""

    def __init__(self, program: Program, stage: Stage, source: Source, options: Options) -> None:
        self._program, self._stage, self._source = program, stage, source
        self._once = Options(batch_size=1, num_shards=options.num_shards, shard_index=options.shard_index)
        self._fingerprint = source.fingerprint()
        traced, (self._spec, tallies) = program.trace(partial(_stored, stage))
        steps, lasts = steps_key(traced)
        shard = options.num_shards, options.shard_index
        data = program.plan.schema, program.features, self._fingerprint, source.faults.skipping, source.limits
        key = hashlib.sha256(
            repr((file_format.FORMAT_VERSION, steps, sorted(tallies), shard, data)).encode()
        ).hexdigest()[:32]
        self._folder = (
            _temporary(os.getpid()).path
            if isinstance(options.cache, bool)
            else os.fspath(options.cache or ".")
        )
        self.path = storage.join(storage.resolve(self._folder), f"{key}.tfgraph-cache")
        if not lasts and not isinstance(options.cache, bool):
            warn(
                "A step before Cache() runs your Python, or reads files or state that cannot be compared, so a "
                "later run could not tell whether it has changed. The cache serves this dataset only. To keep the "
                "result, store it with prep.write."
            )
            atexit.register(in_this_process(storage.remove, self.path))

    def open(self, native: bool, progress: Callable[[int], None] | None = None) -> CacheReader:
        """Fills the cache first, if it is missing or damaged."""
        found = file_format.read(self.path)
        if found is None:
            if tf.io.gfile.exists(self.path):
                _log.warning("The cache %s is damaged, and is being rebuilt.", quote(self.path))
            self._fill(progress)
            found = file_format.read(self.path)
        if found is None:
            raise storage.unwritable(self._folder, OSError("the cache does not read back as it was written"))
        for record_id, message in found[0].faults:
            self._source.faults.report(record_id, message)
        return CacheReader(*found, self._spec, native)

    def _pieces(self, source: Source) -> tf.data.Dataset:
        """Gives a count of rows, tallies, and arrays with their bounds."""
        size, program = BlockSize(source.typical_record_bytes), self._program
        first, rest = split_at_join(self._stage)
        stored = partial(_stored, memory=Memory())

        def run(columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor) -> tuple[Batch, Tallies]:
            return stored(first, program.start(columns, ids))

        request = Request(
            program.features,
            program.plan.schema,
            run,
            Order(self._once),
            size,
            first.most_rows,
            draws_from_ids=program.reads_ids,
            takes_dictionaries=True,
        )
        blocks = joined(source.blocks(request), rest, stored, 1, self._once.shard_index)
        return tuned(
            blocks.finish(
                lambda block: (block.batch.rows, block.tallies, *to_arrays(block.batch)), parallel=1
            )
        )

    def _fill(self, progress: Callable[[int], None] | None) -> None:
        # Its faults must be those of this pass alone.
        source = self._source.with_own_faults()
        pieces, metrics = self._pieces(source), {each.tag: each for each in self._program.metrics}
        totals: dict[str, np.ndarray] = {}

        def arrays() -> Iterator[file_format.Part]:
            with python_errors():
                for rows, tallies, *found in pieces.as_numpy_iterator():
                    for tag, counts in tallies.items():
                        totals[tag] = metrics[tag].combine(
                            np.vstack([totals[tag], counts]) if tag in totals else counts
                        )
                    if rows:
                        yield int(rows), [_array(*each) for each in found]
                    if progress:
                        progress(int(rows))
            if source.fingerprint() != self._fingerprint:
                raise DataError(
                    "The files changed while the cache was being filled. Run again when they are complete."
                )

        try:
            tf.io.gfile.makedirs(storage.split(self.path)[0])
            file_format.write(
                self.path,
                arrays(),
                [tf.uint8 if spec.dtype == tf.string else spec.dtype for spec, _ in pieces.element_spec[2:]],
                lambda: (
                    sorted(source.faults.found.items()),
                    {tag: each.tolist() for tag, each in totals.items()},
                ),
            )
        except (tf.errors.OpError, OSError) as error:
            raise storage.unwritable(self._folder, error) from None


def _array(values: np.ndarray | bytes, bounds: np.ndarray) -> file_format.Array:
    return file_format.Array(np.frombuffer(values, np.uint8) if isinstance(values, bytes) else values, bounds)
