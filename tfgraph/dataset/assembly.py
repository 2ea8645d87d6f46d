"""Puts a dataset together: blocks from the source or the cache, then batches, then the stages on each batch."""

from collections.abc import Callable, Mapping
from functools import partial

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, size_of
from tfgraph.compiler.stages import Stage, tally
from tfgraph.dataset import batching, device, service
from tfgraph.dataset.batching import Chunk
from tfgraph.dataset.cache import Cache
from tfgraph.dataset.delivery import Delivery
from tfgraph.dataset.options import Options
from tfgraph.dataset.order import Order
from tfgraph.dataset.remainder import Remainder
from tfgraph.dataset.tuning import Tuning
from tfgraph.graph.traced import plain
from tfgraph.monitor.counting import Counter
from tfgraph.monitor.meters import Tallies
from tfgraph.seeds import Seeds, Use
from tfgraph.sources.source import Request, Source
from tfgraph.stream import Stream, tuned
from tfgraph.tensors import Nest, Seed, Size

# A chunk, the rows from one bound to another, and the index of that batch in the chunk.
_Piece = tuple[Chunk, tf.Tensor, tf.Tensor, tf.Tensor]

_NO_CHECKPOINT = (
    "tf.train.Checkpoint cannot hold a place in tar files, since Python reads them. Resume with start_batch=, "
    "pass cache=, or convert them to TFRecords with tg.convert."
)


class Assembly:
    def __init__(self, delivery: Delivery, source: Source, options: Options) -> None:
        self.delivery, self.program, self.source, self.options = delivery, delivery.program, source, options
        self.tuning = Tuning(self.program, source, options)
        self.order = Order(options, self.program.is_random)
        self.remainder = Remainder(options, "packed row" if self.program.packing else "record")
        self.counter = None
        if options.monitor is not None:
            self.counter = Counter(options.monitor, self.program.meters, options.start_batch)

    def build(self, progress: Callable[[int], None] | None = None) -> tf.data.Dataset:
        """`progress` is told of the records that go into a cache."""
        options, delivery, rows = self.options, self.delivery, self.tuning.known_rows
        gpu = None if options.device == "defer" else device.choose_gpu(options.device, delivery)
        chunks = self._batches(
            self._source_blocks() if options.cache is None else self._cached_blocks(progress)
        )
        if options.start_batch or options.epochs is None or self.program.is_random or self.remainder.carries:
            chunks = self.order.passes.resume(chunks, self.remainder)
        if self.counter:
            chunks = self._counted(chunks, self.counter)
        if options.device == "defer":
            return self._finish(chunks, partial(delivery.compact, slack=True))
        if (stack := self.tuning.stack()) > 1:
            on_host = self._finish_stacked(chunks, stack)
        else:
            on_host = self._finish(chunks, partial(delivery.on_host, rows=rows))
        if gpu is None:
            return on_host
        return device.GpuDataset(
            on_host, self._finish(chunks, delivery.compact), gpu, partial(delivery.on_device, rows=rows)
        )

    def _on_block(self, stage: Stage, batch: Batch, seed: Seed, number: tf.Tensor) -> tuple[Batch, Tallies]:
        """Runs `stage`, and leaves the batch in the form that is cheapest to regroup."""
        seeds = self.order.seeds_for(seed, Use.GROUP, number) if stage.is_random else None
        batch, tallies, _ = stage(batch.unbundled(), seeds)
        # The records that wait for a Pack must not hold on to what was cut off.
        return batch.solid() if self.program.packing else batch.bundled(), tallies

    def _source_blocks(self) -> Stream:
        stage, address = self.tuning.on_blocks, self.options.service

        def run(
            columns: Mapping[str, Column], ids: tf.Tensor, seed: Seed, number: tf.Tensor
        ) -> tuple[Batch, Tallies]:
            return self._on_block(stage, self.program.start(columns, ids), seed, number)

        blocks = self.source.blocks(
            Request(
                features=self.program.features,
                schema=self.program.plan.schema,
                stage=run,
                order=self.order,
                size=self.tuning.size,
                most_rows=stage.most_rows,
                group_rows=self.tuning.group_rows if stage.draws_by_group else None,
                service=None if address is None else partial(service.distribute, address),
            )
        )
        return blocks if address is None else service.repeat(blocks, self.options.epochs)

    def _cached_blocks(self, progress: Callable[[int], None] | None) -> Stream:
        stored, rest = self.program.split_at_impure(self.tuning.on_blocks)
        reader = Cache(self.program, stored, self.source, self.options).open(progress)
        group = self.tuning.group_rows
        rows = group if rest.draws_by_group else self.tuning.size.rows_within(rest.most_rows)
        return reader.blocks(self.order, self.options.shuffle, group, rows, partial(self._on_block, rest))

    def _batches(self, blocks: Stream) -> Stream:
        sizes = self.tuning.sizes
        if self.program.bucketing:
            return batching.by_bucket(blocks, self.program.bucketing, sizes, self.remainder)
        if self.program.packing:
            blocks = batching.packed(blocks, self.program)
        return batching.by_count(blocks, sizes[0], self.remainder)

    def _counted(self, chunks: Stream, counter: Counter) -> Stream:
        """Counts what filters may have dropped and, where a chunk shows it, what its batches hold."""
        whole = not self.tuning.counts_each_batch
        if not whole and not chunks.spec.block.tallies:
            return chunks

        def tallied(chunk: Chunk) -> tuple[Chunk, Tallies]:
            observations = self.program.batch_observations if whole else []
            return chunk, tally(observations, chunk.block.batch.unbundled(), chunk.bounds)

        def count(element: tuple[Chunk, Tallies]) -> Chunk:
            chunk, tallies = element
            batches = size_of(chunk.bounds) - 1 if whole else 0
            return chunk._replace(bounds=counter.count(chunk.bounds, chunk.block.tallies, tallies, batches))

        return chunks.map(tallied, parallel=1).map(count)

    def _sealed(
        self, chunk: Chunk, start: tf.Tensor, stop: tf.Tensor, index: Size
    ) -> tuple[Batch, Seeds | None]:
        seeds = None
        if self.program.is_random:
            seeds = self.order.seeds_for(chunk.block.epoch.seed, Use.BATCH, chunk.first + index)
        batch = self.tuning.on_batches(chunk.block.batch.between(start, stop).unbundled(), seeds).batch
        if self.options.remainder == "pad":
            batch = self.program.with_empty_rows(batch, -batch.rows % self._full_rows(batch))
        return self.program.seal(batch, seeds, most_rows=max(self.tuning.sizes)).batch, seeds

    def _full_rows(self, batch: Batch) -> Size:
        if self.tuning.known_rows or not self.program.bucketing:
            return self.tuning.sizes[0]
        bucket = batching.buckets_of(self.program.bucketing, batch)[0]
        return tf.gather(tf.constant(self.tuning.sizes, tf.int64), bucket)

    def _finish(self, chunks: Stream, deliver: Callable[[Batch, Seeds | None], Nest]) -> tf.data.Dataset:
        pieces = chunks.pieces(
            lambda chunk: (chunk.bounds[:-1], chunk.bounds[1:], tf.range(size_of(chunk.bounds) - 1))
        )
        counter, ahead = self.counter, self.tuning.batches_ahead
        if counter is None or not self.tuning.counts_each_batch:
            return self._tuned(pieces.finish(lambda piece: deliver(*self._sealed(*piece)), parallel=ahead))

        def tallied(piece: _Piece) -> tuple[Nest, Tallies]:
            sealed = self._sealed(*piece)
            return deliver(*sealed), self.program.tally_sealed(*sealed, piece[2] - piece[1])

        count = plain(lambda outputs, tallies: counter.count(outputs, {}, tallies, 1))
        return self._tuned(pieces.finish(tallied, parallel=ahead).map(count).prefetch(2))

    def _finish_stacked(self, chunks: Stream, stack: int) -> tf.data.Dataset:
        size = self.tuning.sizes[0]

        def spans(chunk: Chunk) -> tuple[tf.Tensor, tf.Tensor]:
            start, end = chunk.bounds[0], chunk.bounds[-1]
            # A last, smaller batch is a stack of its own.
            full = start + (end - start) // size * size
            bounds = tf.unique(tf.concat([tf.range(start, full, stack * size), [full, end]], 0)).y
            return bounds[:-1], bounds[1:]

        def pad(piece: tuple[Chunk, tf.Tensor, tf.Tensor]) -> Nest:
            chunk, start, stop = piece
            rows = self.tuning.known_rows or tf.minimum(stop - start, size)
            batches = (stop - start + rows - 1) // rows
            outputs = self.delivery.on_host(*self._sealed(chunk, start, stop, 0))
            return tf.nest.map_structure(
                lambda each: tf.reshape(each, [batches, rows, *each.shape[1:]]), outputs
            )

        stacks = chunks.pieces(spans).finish(pad, parallel=1)
        return self._tuned(stacks.unbatch().prefetch(self.tuning.block_rows // size))

    def _tuned(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        if self.source.can_checkpoint or self.options.cache is not None:
            return tuned(dataset)
        return private_tf.refusing_checkpoints(tuned(dataset, saveable=False), _NO_CHECKPOINT)
