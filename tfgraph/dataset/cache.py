"""Stores records as the first steps leave them."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column
from tfgraph.compiler.program import Program
from tfgraph.compiler.stages import Stage
from tfgraph.dataset import cache_file
from tfgraph.dataset.cache_arrays import to_arrays
from tfgraph.dataset.cache_reader import CacheReader
from tfgraph.dataset.options import Options
from tfgraph.dataset.order import Order
from tfgraph.errors import DataError, quote
from tfgraph.graph.traced import to_graph_function
from tfgraph.graph_errors import python_errors
from tfgraph.monitor.meters import Tallies
from tfgraph.sources.blocks import BlockSize
from tfgraph.sources.source import Request, Source
from tfgraph.stream import tuned

_log = logging.getLogger("tfgraph")


@cache
def _temporary() -> tempfile.TemporaryDirectory[str]:
    """Python removes it when the process ends."""
    return tempfile.TemporaryDirectory(prefix="tfgraph-cache-", ignore_cleanup_errors=True)


class Cache:
    """Holds what `stage`, the first part of the program's, makes of one shard of the source."""

    def __init__(self, program: Program, stage: Stage, source: Source, options: Options) -> None:
        self._program, self._stage, self._source = program, stage, source
        self._once = Options(batch_size=1, num_shards=options.num_shards, shard_index=options.shard_index)
        self._fingerprint = source.fingerprint()
        self._spec, steps = self._trace()
        shard = options.num_shards, options.shard_index
        data = program.plan.schema, program.features, self._fingerprint, source.faults.skipping, source.limits
        key = hashlib.sha256(repr((cache_file.FORMAT_VERSION, steps, shard, data)).encode()).hexdigest()[:32]
        self._folder = (
            _temporary().name if isinstance(options.cache, bool) else os.fspath(options.cache or ".")
        )
        self.path = storage.join(storage.resolve(self._folder), f"{key}.tfgraph-cache")

    def _stored(self, batch: Batch) -> tuple[Batch, Tallies]:
        batch, tallies, _kept = self._stage(batch, None)
        return batch.solid().bundled(), tallies

    def _run(self, columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor) -> tuple[Batch, Tallies]:
        return self._stored(self._program.start(columns, ids))

    def _trace(self) -> tuple[Batch, str]:
        """The layout of what is stored, and a hash of the graph that makes it."""
        traced, (spec, tallies) = self._program.trace(self._stored)
        return spec, f"{to_graph_function(traced, 'steps').function_def.signature.name} {sorted(tallies)}"

    def open(self, native: bool, progress: Callable[[int], None] | None = None) -> CacheReader:
        """Fills the cache first, if it is missing or damaged."""
        found = cache_file.read(self.path)
        if found is None:
            if tf.io.gfile.exists(self.path):
                _log.warning("The cache %s is damaged, and is being rebuilt.", quote(self.path))
            self._fill(progress)
            found = cache_file.read(self.path)
        if found is None:
            raise storage.unwritable(self._folder, OSError("the cache does not read back as it was written"))
        for record_id, message in found[0].faults:
            self._source.faults.report(record_id, message)
        return CacheReader(*found, self._spec, native)

    def _pieces(self, source: Source) -> tf.data.Dataset:
        """Gives a count of rows, tallies, and arrays with their bounds."""
        size, program = BlockSize(source.typical_record_bytes), self._program
        request = Request(
            program.features, program.plan.schema, self._run, Order(self._once), size, self._stage.most_rows
        )
        blocks = source.blocks(request)
        return tuned(
            blocks.finish(
                lambda block: (block.batch.rows, block.tallies, *to_arrays(block.batch)), parallel=1
            )
        )

    def _fill(self, progress: Callable[[int], None] | None) -> None:
        # Its faults must be those of this pass alone.
        source = self._source.with_own_faults()
        pieces, meters = self._pieces(source), {each.tag: each for each in self._program.meters}
        totals: dict[str, np.ndarray] = {}

        def arrays() -> Iterator[cache_file.Part]:
            with python_errors():
                for rows, tallies, *found in pieces.as_numpy_iterator():
                    for tag, counts in tallies.items():
                        totals[tag] = meters[tag].combine(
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
            cache_file.write(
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


def _array(values: np.ndarray | bytes, bounds: np.ndarray) -> cache_file.Array:
    return cache_file.Array(np.frombuffer(values, np.uint8) if isinstance(values, bytes) else values, bounds)
