"""Stores records as the first steps leave them, and feeds later epochs from there."""

import hashlib
import logging
import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph import private_tf, storage
from tfgraph.errors import DataError, quote
from tfgraph.graph import defs
from tfgraph.graph.traced import to_graph_function, uses_resources
from tfgraph.lower import tally
from tfgraph.lower.batch import Batch
from tfgraph.lower.column import Column, splits_of
from tfgraph.lower.deferred import Deferred, byte_lengths, item_bytes
from tfgraph.lower.stages import run_records
from tfgraph.plan import nodes
from tfgraph.plan.program import Program, Task
from tfgraph.plan.user_code import UserCode
from tfgraph.runtime import cache_file, group, seeds
from tfgraph.runtime.attempt import Block
from tfgraph.runtime.feed import Feed, epochs_of
from tfgraph.runtime.options import Options
from tfgraph.runtime.rescue import python_errors
from tfgraph.runtime.stream import Stream, tuned
from tfgraph.schema import Feature
from tfgraph.sources.reader import Reader
from tfgraph.sources.shards import sniff

FORMAT_VERSION = 1

_log = logging.getLogger("tfgraph")
# A shuffled window holds this many buffers, in parts drawn from anywhere in the cache.
_WINDOW_BUFFERS = 3
_FEWEST_PARTS = 8


def _depends_on_more(task: Task) -> bool:
    """Whether its result can change while the files and the graph stay the same."""
    if isinstance(task.op, nodes.Test):
        probes = [leaf.probe for leaf in task.op.leaves.values() if isinstance(leaf, UserCode)]
        return any(uses_resources(probe) or any(map(_is_impure, defs.all_nodes(probe))) for probe in probes)
    return isinstance(task.op, nodes.Apply | nodes.AskPython | nodes.Observe)


def _is_impure(node: Any) -> bool:
    signature = private_tf.op_def(node.op)
    return node.op in defs.PYTHON_OPS or (
        signature is not None and signature.is_stateful and node.op != "Assert"
    )


def _to_arrays(batch: Batch) -> list[Any]:
    arrays = []
    for _, column in sorted(batch.columns.items()):
        arrays += [column.lengths(axis) for axis in range(len(column.splits))]
        values = tf.reshape(column.values, [-1])
        arrays += (
            [byte_lengths(values), tf.strings.reduce_join(values)] if values.dtype == tf.string else [values]
        )
        arrays += [] if column.present is None else [column.present]
    return arrays


def _from_arrays(spec: Batch, rows: Any, arrays: list[cache_file.Array]) -> Batch:
    columns, rest = {}, iter(arrays)
    for key, column in sorted(spec.columns.items()):
        lengths = [next(rest).numbers(tf.int64) for _ in column.splits]
        stored, dtype = next(rest), column.values.dtype
        # A plain list stays one narrow string for each record, which is the cheapest form to shuffle and pad.
        deferred = len(lengths) == 1 and dtype != tf.string and all(column.item_shape)
        if deferred:
            item = Feature(stored.dtype, column.item_shape)
            made = Column(_cut_up(stored.data, lengths[0] * item_bytes(item)))
        else:
            values = (
                _cut_up(next(rest).data, stored.numbers(tf.int64))
                if dtype == tf.string
                else stored.numbers(dtype)
            )
            splits = tuple(map(splits_of, lengths))
            made = Column(
                tf.reshape(values, [splits[-1][-1] if splits else rows, *column.item_shape]), splits
            )
        made = replace(made, present=None if column.present is None else next(rest).numbers(tf.bool))
        columns[key] = Deferred(made, raw=item, wide=dtype) if deferred else made
    return Batch(rows, columns)


def _cut_up(data: Any, sizes: Any) -> Any:
    return tf.ensure_shape(tf.strings.substr(data, tf.cumsum(sizes, exclusive=True), sizes), [None])


class Cache:
    def __init__(self, program: Program, reader: Reader, options: Options, part_rows: int) -> None:
        self._reader, self._options, self._part_rows = reader, options, part_rows
        self._stop = next(
            (i for i, task in enumerate(program.host) if _depends_on_more(task)), len(program.host)
        )
        once = Options(batch_size=1, num_shards=options.num_shards, shard_index=options.shard_index)
        self._feed = Feed(program, self._stop, part_rows, once, for_cache=True)
        self._work = self._feed.work(reader.limits)
        self._spec = self._work.result[0]
        self._files = self._file_states()
        steps = to_graph_function(self._work.traced, "steps").function_def.signature.name
        key = (FORMAT_VERSION, steps, program.plan.schema, self._files, once, reader.skipping, reader.limits)
        self._folder = os.fspath(options.cache or ".")
        self.path = posixpath.join(
            self._folder, f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.tfgraph-cache"
        )

    def _file_states(self) -> list[tuple[str, int, int]]:
        states = []
        for shard in self._reader.shards:
            now = sniff(shard.path)
            # The Source would misread such a file, and the cache would keep that under the file's new key.
            reformatted = (now.container, now.compression) != (shard.container, shard.compression)
            if reformatted or (shard.container == "tar" and now != shard):
                raise DataError(f"{quote(shard.path)} has changed since it was opened. Call tg.read again.")
            states.append(
                (now.path if "://" in now.path else os.path.abspath(now.path), now.size, now.modified)
            )
        return states

    def open(self, progress: Callable[[int], None] | None = None) -> cache_file.Parts:
        """Fills the cache first, if it is missing or damaged."""
        manifest = cache_file.open_manifest(self.path)
        if manifest is None:
            if tf.io.gfile.exists(self.path):
                _log.warning("The cache %s is damaged, and is being rebuilt.", quote(self.path))
            self._fill(progress)
            manifest = cache_file.open_manifest(self.path)
        if manifest is None:
            raise storage.unwritable(self._folder, OSError("the cache does not read back as it was written"))
        for origin, message in manifest.faults:
            self._reader.report(origin, message)
        return cache_file.Parts(self.path, manifest)

    def _fill(self, progress: Callable[[int], None] | None) -> None:
        # A reader of its own, whose faults are those of this pass alone.
        reader = self._reader.with_no_faults()
        chunks = group.refill(self._feed.from_files(reader), self._part_rows, False)
        pieces = chunks.pieces(lambda chunk: (chunk.bounds[:-1], chunk.bounds[1:]))

        def flatten(piece: Any) -> tuple[Any, ...]:
            batch = piece[0].block.batch.between(*piece[1:])
            return batch.rows, *_to_arrays(batch)

        dataset = tuned(pieces.finish(flatten, parallel=1))

        def parts() -> Iterator[Any]:
            with python_errors():
                for rows, *arrays in dataset.as_numpy_iterator():
                    yield (
                        int(rows),
                        [
                            np.frombuffer(each, np.uint8) if isinstance(each, bytes) else each
                            for each in arrays
                        ],
                    )
                    if progress:
                        progress(int(rows))
            if self._file_states() != self._files:
                raise DataError(
                    "The files changed while the cache was being filled. Run again when they are complete."
                )

        try:
            tf.io.gfile.makedirs(self._folder)
            wide = [spec.dtype for spec in dataset.element_spec[1:]]
            cache_file.write(self.path, parts(), wide, lambda: sorted(reader.faults.items()))
        except (tf.errors.OpError, OSError) as error:
            raise storage.unwritable(self._folder, error) from None

    def blocks(self, parts: cache_file.Parts, stop: int, rows: int) -> Stream:
        """As `Feed` gives them: with the host tasks before `stop` done."""
        shuffle, program = self._options.shuffle, self._feed.program
        window = max(-(-_WINDOW_BUFFERS * shuffle // self._part_rows), _FEWEST_PARTS)

        def epoch(seed: Any) -> Stream:
            order = (
                seeds.permutation(parts.count, seeds.derive(seed, seeds.FILES))
                if shuffle
                else tf.range(parts.count, dtype=tf.int64)
            )
            windows = Stream.of(parts.windows(order, window)).numbered()
            numbered = windows.map(
                lambda each: (*each[1], seeds.derive(seed, seeds.WINDOWS, each[0]), tf.constant(False))
            )
            return numbered.ending_with(
                (tf.zeros([0], tf.int64), tf.zeros([0], tf.string), seed, tf.constant(True))
            )

        def unpack(element: Any) -> tuple[Batch, Any, Any, Any]:
            numbers, data, seed, last = element
            batch = _from_arrays(self._spec, *parts.arrays(numbers, data))
            return batch, seeds.permutation(batch.rows if shuffle else 0, seed), seed, last

        def block(piece: Any) -> Block:
            (stored, order, seed, last), start = piece
            seed = seeds.derive(seed, seeds.BLOCKS, start)
            batch = (
                stored.take(order[start : start + rows])
                if shuffle
                else stored.between(start, tf.minimum(start + rows, stored.rows))
            )
            done = run_records(program, batch, seed, self._stop, stop)
            return Block(done.batch, tally.count_early(program, done.counted), seed, last)

        windows = epochs_of(self._options).flat_map(epoch).map(unpack).apply(lambda each: each.prefetch(1))
        return windows.pieces(lambda each: (tf.range(0, tf.maximum(each[0].rows, 1), rows),)).map(
            block, parallel=1
        )
