"""Puts a dataset together. Python forms the batches, and the graph runs the stages that need a whole one."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph import private_tf
from tfgraph.columns.batch import Batch
from tfgraph.columns.checks import largest
from tfgraph.compiler.stages import tally
from tfgraph.dataset import device
from tfgraph.dataset.batch_dataset import ANY_LENGTH, BatchDataset
from tfgraph.dataset.batching import Batcher, Batches, ByBucket, ByCount, Measure, PackedRows, Packer
from tfgraph.dataset.data_ops import Node, dataset_function
from tfgraph.dataset.delivery import Delivery
from tfgraph.dataset.driver import Driver
from tfgraph.dataset.extent import Extent
from tfgraph.dataset.feed import Feed
from tfgraph.dataset.global_batches import own_runs
from tfgraph.dataset.options import Options
from tfgraph.dataset.service import CANNOT_RUN
from tfgraph.dataset.torch_batches import fresh_among
from tfgraph.dataset.tuning import Tuning
from tfgraph.graph.calling import Function
from tfgraph.monitor.counting import Counter
from tfgraph.monitor.metrics import Tallies
from tfgraph.native.library import say_if_missing
from tfgraph.order.order import Epoch
from tfgraph.seeds import Seeds, Use
from tfgraph.sources.source import Source
from tfgraph.tensors import Nest, Seed, Size
from tfgraph.threads import cores

_NUMBERS = tf.TensorSpec([None], tf.int64)
# A piece is the rows from a start to a stop, with the number of that batch in its epoch. The epoch's seed comes next.
_PIECE, _SEED = tf.TensorSpec([3], tf.int64), tf.TensorSpec([2], tf.int64)


class Assembly:
    """`progress` is told of the records that go into a cache."""

    def __init__(
        self,
        delivery: Delivery,
        source: Source,
        options: Options,
        progress: Callable[[int], None] | None = None,
    ) -> None:
        self._delivery, self._program, self._options = delivery, delivery.program, options
        if options.service is not None:
            self._program = self._program.without_python(CANNOT_RUN)
        self._tuning = tuning = Tuning(self._program, source, options)
        self._counter = None
        if options.monitor is not None:
            self._counter = Counter(options.monitor, self._program.metrics, options.start_batch)
        self._gpu = None if options.device == "defer" else device.choose_gpu(options.device, delivery)
        say_if_missing()
        self.feed = feed = Feed(self._program, source, options, tuning, progress)
        self._records = None if feed.stream is None else feed.stream.count
        is_known = self._records is not None and feed.is_by_position
        self._extent = Extent(self._records or 0, tuning.global_sizes[0], options) if is_known else None
        self._repeats = source.repeats
        # The rows as the graph gets them, and with a Pack the splits of its rows.
        self._held = (feed.spec, *[_NUMBERS] * bool(self._program.packing))
        # All that the graph gets for one piece.
        self._handed = [_PIECE, _SEED, *self._held]
        # Otherwise one pass, and one call from Python, count all the batches of a handover for a monitor.
        self._counts_each_batch = bool(self._counter) and (tuning.counts_each_batch or feed.is_lazy)
        # Handing a slice to another thread takes longer than making it.
        self._slices = tuning.only_slices and not feed.is_lazy
        is_single = options.device == "defer" or self._gpu or self._counts_each_batch or self._slices
        self._stack = 1 if is_single else tuning.stack()

    def build(self) -> tf.data.Dataset:
        delivery, rows, kernels = self._delivery, self._tuning.known_rows, self._tuning.kernels
        driver = Driver(self.feed, self._batcher(), self._hand, self._extent, self._options, self._counter)
        if self._options.device == "defer":
            return self._dataset(driver, partial(delivery.compact, slack=True, kernels=kernels))
        on_host = self._dataset(driver, partial(delivery.on_host, rows=rows, kernels=kernels))
        if self._gpu is None:
            return on_host
        compact = self._dataset(driver, partial(delivery.compact, kernels=kernels))
        return device.GpuDataset(
            on_host, compact, device.Copier(self._gpu, partial(delivery.on_device, rows=rows))
        )

    @cached_property
    def _buckets_of(self) -> Measure | None:
        task = self._program.bucketing
        return self.feed.measure(task, task.op.bucketing.buckets) if task and task.op.bucketing else None

    def _shard_sizes(self, rows: Any, starts: np.ndarray) -> np.ndarray:
        sizes = np.array(self._tuning.sizes)
        found: np.ndarray = (
            sizes[self._buckets_of(rows)[starts]] if self._buckets_of and np.ptp(sizes) else sizes[0]
        )
        return found

    def _batcher(self) -> Batcher:
        sizes, remainder, program = self._tuning.global_sizes, self._options.remainder, self._program
        if self._buckets_of:
            return ByBucket(sizes, remainder, self._buckets_of)
        if not (task := program.packing) or not (packing := task.op.packing):
            return ByCount(sizes[0], remainder)
        sizes_of = self.feed.measure(
            task, lambda inputs: tf.stack(list(packing.sizes(inputs).values()), axis=1)
        )
        plan = Function(
            lambda matrix: packing.rows(dict(zip(task.inputs, tf.unstack(matrix, axis=1), strict=True))),
            [tf.TensorSpec([None, len(task.inputs)], tf.int64)],
        )
        return Packer(
            sizes[0], remainder, packing.window, sizes_of, lambda each: list(map(np.asarray, plan(each)))
        )

    def _most_batches(self) -> int | None:
        """A bound on the length of an iteration, if one may be longer than an earlier one."""
        options, program = self._options, self._program
        draws = program.records.is_random or bool(program.unseeded_steps)
        # Packed rows, and the records that a mixture repeats, depend on the order.
        is_shuffled = bool(options.shuffle) or options.service is not None
        varies = not self.feed.is_by_position and (
            draws or (is_shuffled and bool(program.packing or self._repeats))
        )
        if (
            options.epochs is None
            or options.repeatable
            or not (varies or options.start_batch or options.remainder == "carry")
        ):
            return None
        if self._records is None or any(task.traits.rows == "more" for task in program.records.tasks):
            return ANY_LENGTH
        sizes = self._tuning.global_sizes
        return options.epochs * (self._records // min(sizes) + len(sizes))

    def _hand(self, batches: Batches, epoch: Epoch, first: int) -> list[object]:
        """The pieces, the seed, and the rows in the form of `_held`."""
        if self._options.batch_shards > 1:
            batches = own_runs(batches, self._options.shard_index, self._shard_sizes)
        rows, bounds = batches
        held, start = self.feed.tensors(rows.records if isinstance(rows, PackedRows) else rows)
        held, start = ([*held, rows.splits + start], 0) if isinstance(rows, PackedRows) else (held, start)
        if self._counter and not self._counts_each_batch:
            tallies = self._tally.result(self._tally(bounds + start, *held)) if self._tally.spec else {}
            self._counter.record(
                {}, {tag: np.asarray(each) for tag, each in tallies.items()}, len(bounds) - 1
            )
        if self._stack > 1:
            bounds = self._stacks(rows, bounds)
        pieces = np.stack([bounds[:-1] + start, bounds[1:] + start, first + np.arange(len(bounds) - 1)], 1)
        return [pieces, epoch.seed, *held]

    def _stacks(self, rows: Any, bounds: np.ndarray) -> np.ndarray:
        """The bounds of runs of batches that are padded as one. A smaller batch comes alone in any case."""
        runs = np.arange(len(bounds) - 1) // self._stack
        if self.feed.is_lazy and not isinstance(rows, PackedRows):
            # Records may be far larger than what is kept of them, and a stack reads all of its own at once.
            runs += np.append(0, rows.sizes.cumsum())[bounds[:-1]] // self._tuning.size.most_bytes
        return np.append(bounds[:-1][np.diff(runs, prepend=-1) > 0], bounds[-1])

    def _between(self, held: Sequence[Any], start: tf.Tensor, stop: tf.Tensor) -> Batch:
        if not self._program.packing:
            return self.feed.between(held[0], start, stop)
        splits = held[1][start : stop + 1]
        return self._program.in_rows(self.feed.between(held[0], splits[0], splits[-1]), splits - splits[0])

    @cached_property
    def _tally(self) -> Function:
        def tallies(bounds: tf.Tensor, *held: Any) -> Tallies:
            if self._program.packing:
                batch, bounds = self._between(held, bounds[0], bounds[-1]), bounds - bounds[0]
            else:
                batch = held[0].unbundled()
            return tally(self._program.batch_observations, batch, self._tuning.kernels, bounds)

        return Function(tallies, [_NUMBERS, *self._held])

    def _measured(self, batch: Batch, seed: Seed, number: tf.Tensor) -> tuple[Batch, Seeds | None]:
        drawn = self.feed.seeds_for(seed, Use.BATCH, number) if self._program.is_random else None
        batch = self._tuning.on_batches(batch, drawn, memory=self.feed.memory).batch
        if self._options.remainder == "pad":
            full = self._full_rows(batch)
            # A shard may have no row of the last global batch.
            batch = self._program.with_empty_rows(
                batch, (tf.maximum(batch.rows, 1) + full - 1) // full * full - batch.rows
            )
        return self._program.measure(batch, drawn, most_rows=max(self._tuning.sizes)).batch, drawn

    def _full_rows(self, batch: Batch) -> Size:
        task = self._program.bucketing
        if self._tuning.known_rows or not (task and task.op.bucketing):
            return self._tuning.sizes[0]
        bucket = largest(task.op.bucketing.buckets(task.columns(batch)))
        return tf.gather(tf.constant(self._tuning.sizes, tf.int64), bucket)

    def _dataset(self, driver: Driver, deliver: Callable[..., Nest]) -> BatchDataset:
        tuning, stack, counter, specs = (
            self._tuning,
            self._stack,
            self._counter if self._counts_each_batch else None,
            [],
        )

        def finish(piece: tf.Tensor, seed: Seed, *held: Any) -> tuple[list[tf.Tensor], Tallies]:
            start, stop, number = tf.unstack(piece)
            measured = self._measured(self._between(held, start, stop), seed, number)
            if stack > 1:
                rows = tuning.known_rows or tf.minimum(stop - start, tuning.sizes[0])
                outputs = deliver(*measured, rows=None)
                count = tf.maximum((stop - start + tuning.sizes[0] - 1) // tuning.sizes[0], 1)
                shapes = [[tuning.known_rows, *each.shape[1:]] for each in tf.nest.flatten(outputs)]
                specs.append(
                    tf.nest.pack_sequence_as(
                        outputs,
                        [
                            tf.TensorSpec(shape, each.dtype)
                            for shape, each in zip(shapes, tf.nest.flatten(outputs), strict=True)
                        ],
                    )
                )
                return [
                    tf.reshape(each, [count, rows, *each.shape[1:]]) for each in tf.nest.flatten(outputs)
                ], {}
            spec, tensors = private_tf.as_element(deliver(*measured))
            specs.append(spec)
            return tensors, self._program.tally_measured(
                *measured, stop - start, tuning.kernels
            ) if counter else {}

        function = dataset_function(finish, self._handed)
        count = counter and dataset_function(
            lambda outputs, tallies: counter.count(outputs, {}, tallies, 1), function.spec
        )

        def batches(pieces: Node) -> Node:
            calls = cores() * (1 if stack > 1 else tuning.batches_ahead)
            found = pieces.map(function, calls=0 if self._slices else calls)
            if stack > 1:
                return found.then(tf.raw_ops.UnbatchDataset).prefetch(max(tuning.batches_in_a_block, stack))
            return found.map(count).prefetch(2) if count else found

        dtypes = tuple(each.dtype for each in tf.nest.flatten(self._handed))
        return BatchDataset(
            driver,
            dtypes,
            batches,
            specs[0],
            self._extent.length if self._extent else None,
            self._most_batches(),
            fresh_among(function.traced.outputs),
        )
