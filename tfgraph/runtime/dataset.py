"""Assembles the tuned dataset: records in blocks, grouping, then one piece for each batch."""

from collections.abc import Callable
from functools import cache
from typing import Any

import tensorflow as tf

from tfgraph.errors import SchemaError
from tfgraph.graph.traced import plain
from tfgraph.lower import tally
from tfgraph.lower.column import size_of
from tfgraph.lower.parse import check_parsable
from tfgraph.lower.stages import Sealed, run_records, seal
from tfgraph.plan import nodes
from tfgraph.runtime import device, group, observe, seeds
from tfgraph.runtime.cache import Cache
from tfgraph.runtime.feed import Feed
from tfgraph.runtime.group import Chunk
from tfgraph.runtime.options import Options, bucket_edges
from tfgraph.runtime.schedule import Schedule
from tfgraph.runtime.stream import Stream, tuned
from tfgraph.runtime.view import View, with_rows
from tfgraph.sources.source import Source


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
        self.schedule = Schedule(self.program, self.reader, options)

    def build(self, progress: Callable[[int], None] | None = None) -> tf.data.Dataset:
        """`progress` is told of the records that go into a cache."""
        options = self.options
        if options.device not in (None, "defer", "auto"):
            device.find(options.device)
        if options.monitor is not None:
            observe.register(options.monitor, self.program)
        chunks = self._group(self._blocks(progress))
        if options.start_batch or options.epochs is None or self.schedule.seeds_batches:
            chunks = group.number(chunks, options.start_batch, options.epochs is None)
        if options.monitor is not None and (self.program.counted_early or not self.schedule.needs_each_batch):
            chunks = self._count_chunks(chunks)
        if options.device == "defer":
            return self._finish(chunks, self.view.compact)
        compact = cache(lambda: self._finish(chunks, self.view.compact))
        if gpu := device.choose_gpu(options.device, self.view, lambda: compact().element_spec):
            return device.finish_on_gpu(compact(), self.view, gpu, self.schedule.known_rows)
        if (stack := self.schedule.stack()) > 1:
            return self._finish_stacked(chunks, stack)
        return self._finish(
            chunks, lambda sealed: with_rows(self.view.on_host(sealed), self.schedule.known_rows)
        )

    def _blocks(self, progress: Callable[[int], None] | None) -> Stream:
        if self.reader is not None and self.options.cache is not None:
            stored = Cache(self.program, self.reader, self.options, self.schedule.part_rows)
            return stored.blocks(stored.open(progress), self.schedule.stop, self.schedule.block_rows)
        feed = Feed(self.program, self.schedule.stop, self.schedule.block_rows, self.options)
        return feed.from_files(self.reader) if self.reader else feed.from_dataset(self.source)

    def _group(self, blocks: Stream) -> Stream:
        task, drop = self.program.grouping, self.options.drop_remainder
        if task and isinstance(task.op, nodes.Densify):
            return group.bucket(blocks, task, bucket_edges(self.program), self.schedule.sizes, drop)
        if task:
            blocks = group.pack_rows(blocks, task, self.schedule.pack_window)
        return group.refill(blocks, self.schedule.sizes[0], drop)

    def _count_chunks(self, chunks: Stream) -> Stream:
        whole, monitor = not self.schedule.needs_each_batch, self.options.monitor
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
            if self.schedule.seeds_batches
            else None
        )
        batch = run_records(
            self.program, chunk.block.batch.between(start, stop), seed, self.schedule.stop
        ).batch
        return seal(self.program, batch, seed, max(self.schedule.sizes))

    def _finish(self, chunks: Stream, deliver: Callable[[Sealed], Any]) -> tf.data.Dataset:
        pieces = chunks.pieces(
            lambda chunk: (chunk.bounds[:-1], chunk.bounds[1:], tf.range(size_of(chunk.bounds) - 1))
        )
        monitor, ahead = self.options.monitor, self.schedule.batches_ahead
        if monitor is None or not self.schedule.needs_each_batch:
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

    def _finish_stacked(self, chunks: Stream, stack: int) -> tf.data.Dataset:
        size = self.schedule.sizes[0]

        def spans(chunk: Chunk) -> tuple[Any, Any]:
            start, end = chunk.bounds[0], chunk.bounds[-1]
            # A last, smaller batch is a stack of its own.
            full = start + (end - start) // size * size
            bounds = tf.unique(tf.concat([tf.range(start, full, stack * size), [full, end]], 0)).y
            return bounds[:-1], bounds[1:]

        def pad(piece: Any) -> Any:
            chunk, start, stop = piece
            rows = self.schedule.known_rows or tf.minimum(stop - start, size)
            outputs = self.view.on_host(self._sealed(chunk, start, stop, 0))
            return tf.nest.map_structure(
                lambda each: tf.reshape(each, [(stop - start) // rows, rows, *each.shape[1:]]), outputs
            )

        return self._tuned(
            chunks.pieces(spans).finish(pad, parallel=1).unbatch().prefetch(self.schedule.block_rows // size)
        )
