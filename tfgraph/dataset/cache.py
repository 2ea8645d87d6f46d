"""Stores records as the first steps leave them."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column
from tfgraph.compiler.program import Program
from tfgraph.compiler.stages import Stage
from tfgraph.dataset import cache_file
from tfgraph.dataset.cache_arrays import to_arrays
from tfgraph.dataset.cache_reader import SEGMENT_ROWS, CacheReader
from tfgraph.dataset.options import Options
from tfgraph.dataset.order import Order
from tfgraph.errors import DataError, quote
from tfgraph.graph.traced import to_graph_function
from tfgraph.graph_errors import python_errors
from tfgraph.monitor.meters import Tallies
from tfgraph.sources.blocks import Block, BlockSize
from tfgraph.sources.source import Request, Source
from tfgraph.stream import tuned

_log = logging.getLogger("tfgraph")
# A part ends with its segment, or once it holds this much.
_PART_BYTES = 2**22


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
        self._folder = os.fspath(options.cache or ".")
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

    def open(self, progress: Callable[[int], None] | None = None) -> CacheReader:
        """Fills the cache first, if it is missing or damaged."""
        manifest = cache_file.open_manifest(self.path)
        if manifest is None:
            if tf.io.gfile.exists(self.path):
                _log.warning("The cache %s is damaged, and is being rebuilt.", quote(self.path))
            self._fill(progress)
            manifest = cache_file.open_manifest(self.path)
        if manifest is None:
            raise storage.unwritable(self._folder, OSError("the cache does not read back as it was written"))
        for record_id, message in manifest.faults:
            self._source.faults.report(record_id, message)
        return CacheReader(self.path, manifest, self._spec)

    def _pieces(self, source: Source) -> tf.data.Dataset:
        """Gives a count of rows, tallies and arrays. No piece crosses the end of a segment."""
        size, program = BlockSize(source.typical_record_bytes), self._program
        request = Request(
            program.features, program.plan.schema, self._run, Order(self._once), size, self._stage.most_rows
        )

        def cut(stored: tf.Tensor, block: Block) -> tuple[tf.Tensor, tuple[Block, tf.Tensor]]:
            rows = block.batch.rows
            ends = tf.range(tf.minimum(SEGMENT_ROWS - stored % SEGMENT_ROWS, rows), rows, SEGMENT_ROWS)
            return stored + rows, (block, tf.concat([[0], ends, rows[None]], 0))

        def flat(piece: tuple[tuple[Block, tf.Tensor], tf.Tensor, tf.Tensor]) -> tuple[object, ...]:
            (block, _), start, stop = piece
            tallies = block.tallied_if(tf.equal(start, 0)).tallies
            return stop - start, tallies, *to_arrays(block.batch.between(start, stop))

        blocks = source.blocks(request).scan(tf.zeros([], tf.int64), cut)
        return tuned(blocks.pieces(lambda each: (each[1][:-1], each[1][1:])).finish(flat, parallel=1))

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
                        yield (
                            int(rows),
                            [
                                np.frombuffer(each, np.uint8) if isinstance(each, bytes) else each
                                for each in found
                            ],
                        )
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
                _parts(arrays()),
                [spec.dtype for spec in pieces.element_spec[2:]],
                lambda: (
                    sorted(source.faults.found.items()),
                    {tag: each.tolist() for tag, each in totals.items()},
                ),
            )
        except (tf.errors.OpError, OSError) as error:
            raise storage.unwritable(self._folder, error) from None


def _parts(pieces: Iterator[cache_file.Part]) -> Iterator[cache_file.Part]:
    """Joins the pieces of a segment, since each part costs a read."""
    waiting: list[cache_file.Part] = []
    stored = size = 0

    def joined() -> cache_file.Part:
        counts, arrays = zip(*waiting, strict=True)
        return sum(counts), list(map(np.concatenate, zip(*arrays, strict=True)))

    for rows, arrays in pieces:
        waiting.append((rows, arrays))
        stored, size = stored + rows, size + sum(each.nbytes for each in arrays)
        if stored % SEGMENT_ROWS == 0 or size >= _PART_BYTES:
            yield joined()
            waiting, size = [], 0
    if waiting:
        yield joined()
