"""Assembles the tuned dataset: records in blocks, grouping, then one piece for each batch."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfgraph.errors import SchemaError
from tfgraph.graph.traced import plain
from tfgraph.lower import tally
from tfgraph.lower.column import size_of
from tfgraph.lower.parse import check_parsable
from tfgraph.lower.stages import Sealed, run_records, seal
from tfgraph.lower.widths import static_widths
from tfgraph.plan import nodes
from tfgraph.plan.program import is_sealed
from tfgraph.plan.rules.code import port_spec
from tfgraph.runtime import device, group, observe, seeds
from tfgraph.runtime.cache import Cache
from tfgraph.runtime.feed import Feed
from tfgraph.runtime.group import Chunk
from tfgraph.runtime.options import Options, bucket_edges
from tfgraph.runtime.stream import Stream, tuned
from tfgraph.runtime.view import View, with_rows
from tfgraph.sources.source import Source

# A block costs about a millisecond of dispatch, whatever its size.
_BLOCK_ROWS = 4096
_BLOCK_BYTES = 2**24
# What these make may be far larger than the records.
_ROWS_FOR_MAPS, _ROWS_FOR_IMAGES = 512, 32
# Planning costs each record time in proportion to the window.
_PACK_WINDOW = 1024
_UNKNOWN_RECORD_BYTES = 8192
# A cache's parts are small, so that a shuffled window draws on many places.
_PART_ROWS = 1024
# Small batches are padded together, up to this size, and then handed out one by one.
_STACK_BYTES = 2**20


class Assembly:
    def __init__(self, view: View, source: Source | tf.data.Dataset, options: Options) -> None:
        self.view, self.program, self.options, self.source = view, view.program, options, source
        if not isinstance(source, Source | tf.data.Dataset):
            raise SchemaError(
                f"dataset takes tg.read(files) or a dataset of serialized records, not {source!r}."
            )
        self.reader = source._reader if isinstance(source, Source) else None
        if options.cache is not None and self.reader is None:
            raise SchemaError("cache= needs a Source, to know when its files change. Pass tg.read(files).")
        if options.service is not None and (options.cache is not None or options.start_batch):
            raise SchemaError(
                "service= has no fixed order and no local pass, so it takes neither start_batch= nor cache=. Drop one."
            )
        check_parsable(self.program)
        self.sizes = options.rows_per_batch(self.program)
        self.stop = self._first_task_on_batches()
        record_bytes = self.reader.mean_record_bytes if self.reader else _UNKNOWN_RECORD_BYTES
        self.best_rows = max(1, min(_BLOCK_ROWS, int(_BLOCK_BYTES / record_bytes)))
        if any(
            isinstance(task.op, nodes.Unpack) and task.op.encoding == "image" for task in self.program.host
        ):
            self.best_rows = min(self.best_rows, _ROWS_FOR_IMAGES)
        self.block_rows = self._block_rows()
        self.known_rows = self.sizes[0] if options.drop_remainder and len(set(self.sizes)) == 1 else None

    def _first_task_on_batches(self) -> int:
        """A Map sees the final batches, unless records may still be dropped or regrouped after it."""
        host = self.program.host
        if self.program.grouping or (self.reader and self.reader.skipping and self.options.cache is None):
            return len(host)
        maps = (
            i
            for i, task in enumerate(host)
            if isinstance(task.op, nodes.Apply) and i > self.program.last_filter
        )
        return next(maps, len(host))

    def _block_rows(self) -> int:
        early = [task.op for task in self.program.host[: self.stop]]
        maps = [op.code for op in early if isinstance(op, nodes.Apply)]
        rows = min(self.best_rows, _ROWS_FOR_MAPS) if maps else self.best_rows
        if self.program.grouping:
            packs = isinstance(self.program.grouping.op, nodes.PackRows)
            return max(min(rows, _PACK_WINDOW) if packs else rows, 16)
        # A seed serves one block, so it is new for each batch only if blocks are batches.
        return self.sizes[0] * (1 if any(code.seeded for code in maps) else max(rows // self.sizes[0], 1))

    def build(self, progress: Callable[[int], None] | None = None) -> tf.data.Dataset:
        """`progress` is told of the records that go into a cache."""
        options = self.options
        if options.device not in (None, "defer", "auto"):
            device.find(options.device)
        if options.monitor is not None:
            observe.register(options.monitor, self.program)
        chunks = self._group(self._blocks(progress))
        if options.start_batch or options.epochs is None or self._has_seeded_map():
            chunks = group.number(chunks, options.start_batch, options.epochs is None)
        if options.monitor is not None and (self.program.counted_early or not self._counts_each_batch()):
            chunks = self._count_chunks(chunks)
        if options.device == "defer":
            return self._finish(chunks, self.view.compact)
        gpu = device.choose_gpu(
            options.device, self.view, lambda: self._finish(chunks, self.view.compact).element_spec
        )
        if gpu:
            return device.finish_on_gpu(
                self._finish(chunks, self.view.compact), self.view, gpu, self.known_rows
            )
        if (stack := self._stack()) > 1:
            return self._finish_stacked(chunks, stack)
        return self._finish(chunks, lambda sealed: with_rows(self.view.on_host(sealed), self.known_rows))

    def _blocks(self, progress: Callable[[int], None] | None) -> Stream:
        if self.reader is not None and self.options.cache is not None:
            cache = Cache(self.program, self.reader, self.options, min(self.best_rows, _PART_ROWS))
            return cache.blocks(cache.open(progress), self.stop, self.block_rows)
        feed = Feed(self.program, self.stop, self.block_rows, self.options)
        return feed.from_files(self.reader) if self.reader else feed.from_dataset(self.source)

    def _group(self, blocks: Stream) -> Stream:
        task, drop = self.program.grouping, self.options.drop_remainder
        if task and isinstance(task.op, nodes.Densify):
            return group.bucket(blocks, task, bucket_edges(self.program), self.sizes, drop)
        if task:
            blocks = group.pack_rows(blocks, task, min(_PACK_WINDOW, max(2 * self.best_rows, 32)))
        return group.refill(blocks, self.sizes[0], drop)

    def _has_seeded_map(self) -> bool:
        tasks = (*self.program.host[self.stop :], *self.program.observed_device)
        return any(isinstance(task.op, nodes.Apply) and task.op.code.seeded for task in tasks)

    def _counts_each_batch(self) -> bool:
        """Otherwise one pass and one call into Python count a whole chunk."""
        program = self.program
        padded = [
            (task, position)
            for task in filter(is_sealed, program.observed_device)
            for position in task.inputs
        ]
        return (
            self.stop < len(program.host)
            or any(None in static_widths(*each) for each in padded)
            or program.observes_late
        )

    def _count_chunks(self, chunks: Stream) -> Stream:
        whole, monitor = not self._counts_each_batch(), self.options.monitor
        assert monitor is not None
        meters: list[Any] = []

        def count(chunk: Chunk) -> tuple[Chunk, list[Any]]:
            tallies = tally.count(self.program, chunk.block.batch, chunk.bounds) if whole else {}
            meters[:] = tallies
            return chunk, list(tallies.values())

        def send(counted: tuple[Chunk, list[Any]]) -> Chunk:
            chunk, rows = counted
            early = observe.early_tallies(self.program, chunk.block.tallies)
            batches = size_of(chunk.bounds) - 1 if whole else 0
            tallies = dict(zip(meters, rows, strict=True))
            with tf.control_dependencies(
                [observe.send(monitor, early, tallies, self.options.start_batch, batches)]
            ):
                return chunk._replace(bounds=tf.identity(chunk.bounds))

        return chunks.map(count, parallel=1).map(send)

    def _sealed(self, chunk: Chunk, start: Any, stop: Any, index: Any) -> Sealed:
        seed = (
            seeds.derive(chunk.block.seed, seeds.BATCHES, chunk.first + index)
            if self._has_seeded_map()
            else None
        )
        batch = run_records(self.program, chunk.block.batch.between(start, stop), seed, self.stop).batch
        return seal(self.program, batch, seed, max(self.sizes))

    def _finish(self, chunks: Stream, deliver: Callable[[Sealed], Any]) -> tf.data.Dataset:
        pieces = chunks.pieces(
            lambda chunk: (chunk.bounds[:-1], chunk.bounds[1:], tf.range(size_of(chunk.bounds) - 1))
        )
        # Large batches are few in flight, so that their memory is reused while it is still in the cache.
        monitor, ahead = self.options.monitor, min(max(self.block_rows // max(self.sizes) // 2, 1), 4)
        if monitor is None or not self._counts_each_batch():
            return self._tuned(pieces.finish(lambda piece: deliver(self._sealed(*piece)), parallel=ahead))
        meters: list[Any] = []

        def count(piece: Any) -> tuple[Any, tuple[Any, ...]]:
            sealed = self._sealed(*piece)
            tallies = observe.batch_tallies(self.program, sealed)
            meters[:] = tallies
            return deliver(sealed), tuple(tallies.values())

        def send(batch: Any, rows: tuple[Any, ...]) -> Any:
            tallies = dict(zip(meters, rows, strict=True))
            return observe.after(observe.send(monitor, {}, tallies, self.options.start_batch, 1), batch)

        return self._tuned(pieces.finish(count, parallel=ahead).map(plain(send)).prefetch(2))

    def _tuned(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        """A checkpoint cannot hold the place of the Python that reads tar shards."""
        return tuned(
            dataset, saveable=not (self.reader and self.reader.has_tar) or self.options.cache is not None
        )

    def _stack(self) -> int:
        """How many batches can be padded as one. Nothing that a batch decides may show in the result."""
        program, size = self.program, self.sizes[0]
        specs = [port_spec(port) for port in program.outputs.values()]
        padded = [(task, position) for task in filter(is_sealed, program.device) for position in task.inputs]
        if (
            not specs
            or self.stop < len(program.host)
            or bucket_edges(program)
            or (self.options.monitor is not None and self._counts_each_batch())
            or any(isinstance(task.op, nodes.Apply) for task in program.device)
            or any(None in static_widths(*each) for each in padded)
            or not all(
                isinstance(spec, tf.TensorSpec) and spec.shape[1:].is_fully_defined() for spec in specs
            )
        ):
            return 1
        row_bytes = sum(math.prod(spec.shape[1:]) * spec.dtype.size for spec in specs)
        return min(_STACK_BYTES // max(row_bytes * size, 1), max(self.block_rows // size, 1))

    def _finish_stacked(self, chunks: Stream, stack: int) -> tf.data.Dataset:
        size = self.sizes[0]

        def spans(chunk: Chunk) -> tuple[Any, Any]:
            start, end = chunk.bounds[0], chunk.bounds[-1]
            # A last, smaller batch is a stack of its own.
            full = start + (end - start) // size * size
            bounds = tf.unique(tf.concat([tf.range(start, full, stack * size), [full, end]], 0)).y
            return bounds[:-1], bounds[1:]

        def pad(piece: Any) -> Any:
            chunk, start, stop = piece
            rows = self.known_rows or tf.minimum(stop - start, size)
            outputs = self.view.on_host(self._sealed(chunk, start, stop, 0))
            return tf.nest.map_structure(
                lambda each: tf.reshape(each, [(stop - start) // rows, rows, *each.shape[1:]]), outputs
            )

        return self._tuned(
            chunks.pieces(spans).finish(pad, parallel=1).unbatch().prefetch(self.block_rows // size)
        )
