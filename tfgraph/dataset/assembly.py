"""Puts a dataset together: blocks from a feed, then batches, then the stages on each batch."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import size_of
from tfgraph.compiler.stages import tally
from tfgraph.dataset import batching, device
from tfgraph.dataset.batching import Lot
from tfgraph.dataset.delivery import Delivery
from tfgraph.dataset.feed import Feed, RunStage
from tfgraph.dataset.options import Options
from tfgraph.dataset.remainder import Remainder
from tfgraph.dataset.tuning import Tuning
from tfgraph.graph.traced import no_autograph
from tfgraph.monitor.counting import Counter
from tfgraph.monitor.metrics import Tallies
from tfgraph.native.library import say_if_missing
from tfgraph.seeds import Seeds, Use
from tfgraph.sources.blocks import PLACES, BlockSize, cuts, record_sizes
from tfgraph.sources.source import Source
from tfgraph.stream import Stream, tuned
from tfgraph.tensors import Nest, Size

# A lot, the rows from one bound to another, and the index of that batch in the lot.
_Piece = tuple[Lot, tf.Tensor, tf.Tensor, tf.Tensor]

_NO_CHECKPOINT = (
    "tf.train.Checkpoint cannot hold a place in tables, text or tar files, since Python reads them. Resume with "
    "start_batch=, pass cache= or shuffle=True, or convert them to TFRecords with tg.convert."
)


class Assembly:
    """`progress` is told of the records that go into a cache."""

    def __init__(
        self,
        delivery: Delivery,
        source: Source,
        options: Options,
        progress: Callable[[int], None] | None = None,
    ) -> None:
        self.delivery, self.program, self.source, self.options = delivery, delivery.program, source, options
        self.tuning = Tuning(self.program, source, options)
        self.remainder = Remainder(options, "packed row" if self.program.packing else "record")
        self.counter = None
        if options.monitor is not None:
            self.counter = Counter(options.monitor, self.program.metrics, options.start_batch)
        self._gpu = None if options.device == "defer" else device.choose_gpu(options.device, delivery)
        say_if_missing()
        self.feed = Feed(self.program, source, options, self.tuning, progress)
        self._load: Callable[[Batch], Batch] | None = None

    @property
    def _counts_each_batch(self) -> bool:
        return bool(self.counter) and (self.tuning.counts_each_batch or self._load is not None)

    def build(self, run: RunStage | None = None) -> tf.data.Dataset:
        options, delivery, rows, kernels = (
            self.options,
            self.delivery,
            self.tuning.known_rows,
            self.tuning.kernels,
        )
        blocks, self._load = self.feed(run)
        lots = self._batches(blocks)
        if options.start_batch or options.epochs is None or self.program.is_random or self.remainder.carries:
            lots = self.feed.order.passes.resume(lots, self.remainder)
        if self.counter:
            lots = self._counted(lots, self.counter)
        if options.device == "defer":
            return self._finish(lots, partial(delivery.compact, slack=True, kernels=kernels))
        if (stack := self.tuning.stack()) > 1:
            on_host = self._finish_stacked(lots, stack)
        else:
            on_host = self._finish(lots, partial(delivery.on_host, rows=rows, kernels=kernels))
        if self._gpu is None:
            return on_host
        compact = self._finish(lots, partial(delivery.compact, kernels=kernels))
        return device.GpuDataset(on_host, compact, self._gpu, partial(delivery.on_device, rows=rows))

    def _batches(self, blocks: Stream) -> Stream:
        sizes = self.tuning.sizes
        if self.program.bucketing:
            return batching.by_bucket(blocks, self.program.bucketing, sizes, self.remainder)
        if self.program.packing:
            blocks = batching.packed(blocks, self.program)
        return batching.by_count(blocks, sizes[0], self.remainder)

    def _counted(self, lots: Stream, counter: Counter) -> Stream:
        """Counts what filters may have dropped and, where a lot shows it, what its batches hold."""
        whole = not self._counts_each_batch
        if not whole and not lots.spec.block.tallies:
            return lots

        def tallied(lot: Lot) -> tuple[Lot, Tallies]:
            observations = self.program.batch_observations if whole else []
            return lot, tally(observations, lot.block.batch.unbundled(), self.tuning.kernels, lot.bounds)

        def count(element: tuple[Lot, Tallies]) -> Lot:
            lot, tallies = element
            batches = size_of(lot.bounds) - 1 if whole else 0
            return lot._replace(bounds=counter.count(lot.bounds, lot.block.tallies, tallies, batches))

        return lots.map(tallied, parallel=1).map(count)

    def _measured(
        self, lot: Lot, start: tf.Tensor, stop: tf.Tensor, index: Size
    ) -> tuple[Batch, Seeds | None]:
        seeds = None
        if self.program.is_random:
            seeds = self.feed.order.seeds_for(lot.block.epoch.seed, Use.BATCH, lot.first + index)
        batch = lot.block.batch.between(start, stop)
        batch = self._load(batch) if self._load else batch.unbundled()
        batch = self.tuning.on_batches(batch, seeds, memory=self.feed.memory).batch
        if self.options.remainder == "pad":
            batch = self.program.with_empty_rows(batch, -batch.rows % self._full_rows(batch))
        return self.program.measure(batch, seeds, most_rows=max(self.tuning.sizes)).batch, seeds

    def _full_rows(self, batch: Batch) -> Size:
        if self.tuning.known_rows or not self.program.bucketing:
            return self.tuning.sizes[0]
        bucket = batching.buckets_of(self.program.bucketing, batch)[0]
        return tf.gather(tf.constant(self.tuning.sizes, tf.int64), bucket)

    def _finish(self, lots: Stream, deliver: Callable[[Batch, Seeds | None], Nest]) -> tf.data.Dataset:
        pieces = lots.pieces(lambda lot: (lot.bounds[:-1], lot.bounds[1:], tf.range(size_of(lot.bounds) - 1)))
        counter, ahead = self.counter, self.tuning.batches_ahead
        if counter is None or not self._counts_each_batch:
            return self._tuned(pieces.finish(lambda piece: deliver(*self._measured(*piece)), parallel=ahead))

        def tallied(piece: _Piece) -> tuple[Nest, Tallies]:
            measured = self._measured(*piece)
            return deliver(*measured), self.program.tally_measured(
                *measured, piece[2] - piece[1], self.tuning.kernels
            )

        count = no_autograph(lambda outputs, tallies: counter.count(outputs, {}, tallies, 1))
        return self._tuned(pieces.finish(tallied, parallel=ahead).map(count).prefetch(2))

    def _finish_stacked(self, lots: Stream, stack: int) -> tf.data.Dataset:
        size = self.tuning.sizes[0]

        def spans(lot: Lot) -> tuple[tf.Tensor, tf.Tensor]:
            start, end = lot.bounds[0], lot.bounds[-1]
            # A last, smaller batch is a stack of its own.
            full = start + (end - start) // size * size
            if self._load:
                # Records may be far larger than what is kept of them, and a stack reads all of its own at once.
                sizes = record_sizes(lot.block.batch.columns[PLACES].solid().values[start:full])
                starts = start + cuts(sizes, BlockSize(1, size), stack * size)[0]
            else:
                starts = tf.range(start, full, stack * size)
            bounds = tf.unique(tf.concat([starts, [full, end]], 0)).y
            return bounds[:-1], bounds[1:]

        def pad(piece: tuple[Lot, tf.Tensor, tf.Tensor]) -> Nest:
            lot, start, stop = piece
            rows = self.tuning.known_rows or tf.minimum(stop - start, size)
            batches = (stop - start + rows - 1) // rows
            outputs = self.delivery.on_host(*self._measured(lot, start, stop, 0), kernels=self.tuning.kernels)
            return tf.nest.map_structure(
                lambda each: tf.reshape(each, [batches, rows, *each.shape[1:]]), outputs
            )

        stacks = lots.pieces(spans).finish(pad, parallel=1)
        return self._tuned(stacks.unbatch().prefetch(self.tuning.block_rows // size))

    def _tuned(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        if self.feed.extent and (length := self.feed.extent.length) is not None:
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(length))
        if self.source.can_checkpoint or self.feed.cache or self.feed.order.permutes:
            return private_tf.delivered(tuned(dataset))
        return private_tf.delivered(tuned(dataset, saveable=False), _NO_CHECKPOINT)
