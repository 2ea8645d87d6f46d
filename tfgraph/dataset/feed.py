"""Where a dataset's rows come from, and whether their records are read before or after batching.

Locations are far cheaper to shuffle, regroup and pass over than records. So where nothing has to look at the records
first, the feed is lazy: it gives only locations, and one call reads, parses and pads each batch.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, cast

import numpy as np
import tensorflow as tf

from tfgraph import seeds
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, splits_of
from tfgraph.columns.densify import Kernels
from tfgraph.compiler.memory import Memory
from tfgraph.compiler.op import Columns
from tfgraph.compiler.program import Program
from tfgraph.compiler.stages import Stage
from tfgraph.compiler.tasks import Task
from tfgraph.dataset import service
from tfgraph.dataset.batching import Measure
from tfgraph.dataset.cache.filling import Cache
from tfgraph.dataset.cache.reader import CacheStream
from tfgraph.dataset.computed import Layout
from tfgraph.dataset.global_batches import among_all
from tfgraph.dataset.joining import Fed, Joiner, as_fed, joiners_for, split_at_join, through
from tfgraph.dataset.options import Options
from tfgraph.dataset.tuning import Tuning, most_rows_for
from tfgraph.errors import SchemaError
from tfgraph.graph.calling import Function
from tfgraph.monitor.metrics import Tallies
from tfgraph.order.order import ONLY_EPOCH, Epoch
from tfgraph.order.runs import Runs
from tfgraph.seeds import Seeds, Use
from tfgraph.sources.blocks import Block, Rows, in_groups, picked, recut
from tfgraph.sources.running import Runner
from tfgraph.sources.source import Request, Source, Stream
from tfgraph.sources.tfrecord.locations import ID, LOCATIONS_SPEC
from tfgraph.tensors import Nest, Seed


class Feed:
    """Making it fills the cache, or builds the index. `progress` is told of the records that go into a cache."""

    def __init__(
        self,
        program: Program,
        source: Source,
        options: Options,
        tuning: Tuning,
        progress: Callable[[int], None] | None = None,
    ) -> None:
        self._program, self._options, self._tuning = program, options, tuning
        self.order = options.order
        self.memory, natively = (
            Memory(is_divided=options.service is not None),
            tuning.kernels is Kernels.NATIVE,
        )
        stage, size, self._cache = tuning.on_blocks, tuning.size, None
        # Whether a record on which a step fails is named, and can be skipped.
        self._finds_bad_records = options.cache is None
        if options.cache is not None:
            stored, stage = program.split_at_cache(stage)
            # A broken photo shows only after the cache, which must then hold each row's record id.
            if stage.reads_files and not (source.repeats or stored.joins):
                results = tuple(dict.fromkeys([*stored.results, program.plan.record_id]))
                stored, self._finds_bad_records = replace(stored, results=results), True
            manifest, rows, spec = Cache(program, stored, source, options).open(progress)
            self._cache = CacheStream(manifest, rows, spec, self.order, tuning.group_rows, natively)
            size = replace(size, record_bytes=rows.mean_bytes)
        may_skip = source.faults.skipping and self._finds_bad_records
        # Whether the records of each batch follow from their positions alone.
        self.is_by_position = not (
            may_skip or program.bucketing or program.packing or stage.last_row_change >= 0
        )
        # Whether it reads only this shard's rows of the global batches.
        self._is_sparse = self.is_by_position and options.batch_shards > 1
        if options.batch_shards > 1:
            self._require_one_stream(source)
        # Blocks run the first of these, on any of their records. The second needs them all in order.
        self._stage, joined = split_at_join(stage)
        self.size = size = replace(size, most_rows=most_rows_for(self._stage))
        request = Request(
            program.features,
            program.plan.schema,
            size,
            self.order,
            program.reads_ids,
            takes_dictionaries=True,
        )
        # Told of each block that is read.
        self.on_read: Callable[[Block], object] = len
        self._source, self.account = source, None if self._cache else source
        self._workers, self._joiners = None, list[Joiner]()
        if options.service is not None:
            self._workers = service.Workers(options.service, source, request, self._on_block)
            self.stream, self.is_lazy, self._runner = None, False, self._workers.runner
        else:
            self.stream = self._cache or source.stream(request)
            self.is_lazy = self._may_be_lazy(self.stream, joined)
            if self.is_lazy:
                self.size, self.spec = replace(size, is_lazy=True), LOCATIONS_SPEC
                return
            run = partial(Runner, self.stream.decoder, self._on_block, draws=request.draws)
            if self._cache and self._finds_bad_records:
                self._runner = run(source, id_of=self._cache.record_ids(program.plan.record_id.id))
            else:
                self._runner = run(self.account)
        self._layout = Layout(self._runner.function.spec[0], natively)
        self._joiners = joiners_for(
            self._layout, joined, self._run, tuning.group_rows, self.order.shard_index
        )
        self.spec = (self._joiners[-1].layout if self._joiners else self._layout).spec

    def _require_one_stream(self, source: Source) -> None:
        """Shards that form other global batches would lose some records, and repeat others."""
        options, start = self._options, 'With shard_by="batch", all shards must form the same batches'
        draws = not self.is_by_position and self._program.records.is_random
        if options.seed is None and (options.shuffle or draws):
            raise SchemaError(f"{start}. Pass each the same seed=.")
        if not source.can_resume():
            raise SchemaError(
                f"{start}, but this dataset's order is random. Fix that, and pass shuffle= here."
            )
        records = self._program.records
        for task in records.tasks if not self.is_by_position else ():
            if task.op.has_unseeded_draws:
                raise SchemaError(
                    f"{start}, but step {task.node.step + 1} draws without the seed. Give it seeded=True."
                )

    def _may_be_lazy(self, stream: Stream, joined: Stage) -> bool:
        options, stage, grouping = (
            self._options,
            self._stage,
            self._program.bucketing or self._program.packing,
        )
        # A monitor counts a whole block in one call into Python. For each batch, that call would cost too much.
        if self.is_by_position and options.monitor is None and not stage.is_random:
            # The record on which a step fails can be named only if Python runs that step.
            return stream.decoder.is_lazy and not (self._finds_bad_records and stage.can_fail)
        # Records are grouped by their lengths alone, and only those of later batches, or of this shard, are read.
        passes_over = options.start_batch or options.batch_shards > 1
        if not (self._cache and self._cache.is_local and passes_over and grouping):
            return False
        are_lists = all(value.feature.shape[:1] == (None,) for value in grouping.inputs.values())
        return are_lists and not (stage.tasks or joined.tasks)

    def can_resume(self) -> bool:
        return self._workers is None and self._source.can_resume()

    def _started(self, columns: Mapping[str, Column], ids: tf.Tensor) -> Batch:
        return self._cache.as_batch(columns, ids) if self._cache else self._program.start(columns, ids)

    def _on_block(self, columns: Mapping[str, Column], ids: tf.Tensor, seed: Seed, number: tf.Tensor) -> Nest:
        return self._run(self._stage, self._started(columns, ids), seed, number)

    def _run(self, stage: Stage, batch: Batch, seed: Seed, number: tf.Tensor) -> tuple[Batch, Tallies]:
        """Runs the stage, and leaves the batch in the form that is cheapest to regroup."""
        drawn = self.seeds_for(seed, Use.GROUP, number) if stage.is_random else None
        batch, tallies, _ = stage(batch.unbundled(), drawn, kernels=self._tuning.kernels, memory=self.memory)
        # The records that wait for a Pack must not hold on to what was cut off.
        return batch.solid() if self._program.packing else batch.bundled(), tallies

    def seeds_for(self, epoch_seed: Seed, use: Use, number: tf.Tensor) -> Seeds:
        """For the group or the batch with that `number` in its epoch. Shards must not draw the same noise."""
        # Where every shard runs the steps on all the records, they must all get the same.
        is_own = use is Use.BATCH or self._is_sparse
        shard = self._options.shard_index if is_own else self.order.shard_index
        return Seeds(epoch_seed, seeds.derive(epoch_seed, use, shard, number))

    def blocks(self, epoch: Epoch, own: Iterator[Block] | None = None) -> Iterator[Block]:
        """The stream's, or else those `own` ones, in the size that the stage needs."""
        assert self.stream is not None
        if not self._stage.draws_by_group:
            found = recut(own or self.stream.blocks(epoch), self.size)
        else:
            found = (
                in_groups(own, self._tuning.sizes[0])
                if own
                else self.stream.groups(epoch, self._tuning.group_rows)
            )
        for block in found:
            self.on_read(block)
            yield block

    def _fed(self, epoch: Epoch, own: Iterator[Block] | None = None) -> Iterator[Fed]:
        results: Iterator[list[tf.Tensor]]
        if self.is_lazy:
            return ((block, {}) for block in self.blocks(epoch, own))
        if self._workers:
            results = (each.tensors for each in self._workers.epoch() if each.tensors)
        else:
            results = self._runner.over(
                self.blocks(epoch, own), epoch, epoch.start // self._tuning.group_rows
            )
        return (as_fed(self._runner.function, self._layout, each) for each in results)

    def _sparse(self, epoch: Epoch, waiting: int) -> Iterator[Fed]:
        stream, options, sizes = cast(Stream, self.stream), self._options, list[int]()
        runs = Runs(
            self._tuning.sizes[0], options.num_shards, options.shard_index, epoch.start - waiting, epoch.start
        )

        def counted(block: Block) -> Block:
            sizes.append(len(block))
            return block

        own = (
            picked(map(counted, stream.blocks(epoch)), 0, runs)
            if stream.count is None
            else stream.at(epoch, runs)
        )
        return among_all(
            self._fed(epoch, own), runs, lambda: stream.count or sum(sizes), lambda: self._no_rows
        )

    @cached_property
    def _no_rows(self) -> Rows:
        decoder = cast(Stream, self.stream).decoder
        if self.is_lazy:
            return decoder.no_records
        empty = decoder.no_records
        return self._layout.rows(self._runner.function(empty.ids, ONLY_EPOCH.seed, 0, *decoder.arrays(empty)))

    def __call__(self, epoch: Epoch, waiting: int = 0) -> Iterator[Fed]:
        """An epoch's rows, in their order. So many rows of the last one are `waiting` to fill a batch."""
        fed = self._sparse(epoch, waiting) if self._is_sparse else self._fed(epoch)
        # What a monitor counted before a filter is known to a cache only as a whole.
        return chain(through(self._joiners, fed, epoch), [(None, self._cache.tallies)] if self._cache else [])

    def tensors(self, rows: Any) -> tuple[Sequence[tf.Tensor | np.ndarray], int]:
        """The rows in the form of `spec`, and where they begin in that."""
        return ([rows.locations], 0) if self.is_lazy else rows.tensors()

    def between(self, held: Any, start: tf.Tensor, stop: tf.Tensor) -> Batch:
        """In the graph: some rows of what has the form of `spec`."""
        if not self.is_lazy:
            views = self._tuning.kernels is Kernels.NATIVE and not self._tuning.on_batches.tasks
            return cast(Batch, held).between(start, stop, views).unbundled()
        assert self.stream is not None
        own = held[start:stop]
        batch = self._started(self.stream.decoder.columns(own), own[:, ID]).unbundled()
        return self._stage(batch, None, kernels=self._tuning.kernels, memory=self.memory).batch

    def measure(self, task: Task, fn: Callable[[Columns], tf.Tensor]) -> Measure:
        """Runs `fn` on the inputs of `task`, for whole blocks. It may look only at their lengths."""
        if not self.is_lazy:
            function = Function(lambda batch: fn(task.columns(batch.unbundled())), [self.spec])
            return lambda rows: np.asarray(function(*rows.tensors()[0])[0])
        assert self._cache is not None
        tables = self._cache.lengths([value.id for value in task.inputs.values()])

        def of_lengths(*lengths: tf.Tensor) -> tf.Tensor:
            lists = (
                Column(tf.zeros([splits[-1], 0], tf.bool), (splits,)) for splits in map(splits_of, lengths)
            )
            return fn(dict(zip(task.inputs, lists, strict=True)))

        function = Function(of_lengths, [tf.TensorSpec([None], tf.int64)] * len(tables))
        return lambda rows: np.asarray(function(*(each[rows.ids].astype(np.int64) for each in tables))[0])
