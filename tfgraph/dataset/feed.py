"""Where a dataset's blocks come from, and whether their records are read before or after batching.

Places are far cheaper to shuffle, regroup and pass over than records. So where nothing has to look at the
records first, blocks hold only places, and one call reads, parses and pads each batch.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.densify import Kernels
from tfgraph.compiler.memory import Memory
from tfgraph.compiler.program import Program
from tfgraph.compiler.stages import Outcome, Stage
from tfgraph.dataset import service
from tfgraph.dataset.cache.filling import Cache
from tfgraph.dataset.cache.reader import CacheReader
from tfgraph.dataset.extent import Extent
from tfgraph.dataset.joining import joined, split_at_join
from tfgraph.dataset.options import Options
from tfgraph.dataset.order import Order
from tfgraph.dataset.tuning import Tuning
from tfgraph.monitor.metrics import Tallies
from tfgraph.seeds import Seeds, Use
from tfgraph.sources.blocks import PLACES
from tfgraph.sources.source import Request, Source
from tfgraph.stream import Stream
from tfgraph.tensors import Seed

RunStage: TypeAlias = Callable[[Stage, Batch, Seeds | None], Outcome]


class Fed(NamedTuple):
    blocks: Stream
    # Given if the blocks hold only places. It takes a batch of those, and gives what the blocks would have held.
    load: Callable[[Batch], Batch] | None = None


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
        self._program, self._source, self._options, self._tuning = program, source, options, tuning
        self._stage, records = tuning.on_blocks, None
        self.memory = Memory(is_divided=options.service is not None)
        self.cache: CacheReader | None = None
        if options.cache is not None:
            stored, self._stage = program.split_at_cache(self._stage)
            self.cache = Cache(program, stored, source, options).open(
                tuning.kernels is Kernels.NATIVE, progress
            )
            records = len(self.cache.rows)
        elif options.shuffle is True:
            records = source.indexed_count(options.num_shards, options.shard_index)
        may_skip = source.faults.skipping and self.cache is None
        # Whether the records of each batch follow from their positions alone.
        self._by_position = not (
            may_skip or program.bucketing or program.packing or self._stage.last_row_change >= 0
        )
        self.extent = (
            Extent(records, tuning.sizes[0], options) if records is not None and self._by_position else None
        )
        # The source runs the first of these, on any of its records. The second needs them all in order.
        self._stage, self._joined = split_at_join(self._stage)
        self.order = Order(options, program.is_random, self.extent, tuning.group_rows)

    def __call__(self, run: RunStage | None = None) -> Fed:
        """`run` stands in for `run_stage`."""
        fed = self.before_joining(run or self.run_stage)
        on_block = partial(self._on_block, self.run_stage)
        return fed._replace(
            blocks=joined(fed.blocks, self._joined, on_block, self._tuning.group_rows, self.order.shard_index)
        )

    def before_joining(self, run: RunStage) -> Fed:
        on_block, load = partial(self._on_block, run, self._stage), partial(self._load, run)
        # A monitor counts a whole block in one call into Python. For each batch, that call would cost too much.
        may_wait = self._by_position and self._options.monitor is None and not self._stage.is_random
        group_rows = self._tuning.group_rows if self._stage.draws_by_group else None
        if self.cache is not None:
            if placed_blocks := self._placed_in_cache(self.cache, may_wait):
                return Fed(placed_blocks, partial(load, self.cache.load))
            return Fed(
                self.cache.blocks(
                    self.order, self._tuning.size.unit, self._stage.most_rows, group_rows, on_block
                )
            )
        program, address = self._program, self._options.service
        if address is not None:
            program.require_no_python(service.CANNOT_RUN)
        request = Request(
            features=program.features,
            schema=program.plan.schema,
            stage=lambda columns, ids, seed, number: on_block(program.start(columns, ids), seed, number),
            order=self.order,
            size=self._tuning.size,
            most_rows=self._stage.most_rows,
            group_rows=group_rows,
            can_fail=self._stage.can_fail,
            draws_from_ids=program.reads_ids,
            takes_dictionaries=True,
            service=None if address is None else partial(service.distribute, address),
        )
        # The source can name the record on which a step fails only if it runs that step.
        if may_wait and not self._stage.can_fail and (placed := self._source.places(request)):
            return Fed(placed.blocks, partial(load, lambda places: program.start(*placed.load(places))))
        blocks = self._source.blocks(request)
        return Fed(blocks if address is None else service.repeat(blocks, self._options.epochs))

    def run_stage(self, stage: Stage, batch: Batch, seeds: Seeds | None) -> Outcome:
        return stage(batch.unbundled(), seeds, kernels=self._tuning.kernels, memory=self.memory)

    def _on_block(
        self, run: RunStage, stage: Stage, batch: Batch, seed: Seed, number: tf.Tensor
    ) -> tuple[Batch, Tallies]:
        """Runs the stage, and leaves the batch in the form that is cheapest to regroup."""
        seeds = self.order.seeds_for(seed, Use.GROUP, number) if stage.is_random else None
        batch, tallies, _ = run(stage, batch, seeds)
        # The records that wait for a Pack must not hold on to what was cut off.
        return batch.solid() if self._program.packing else batch.bundled(), tallies

    def _load(self, run: RunStage, read: Callable[[tf.Tensor], Batch], placed: Batch) -> Batch:
        places = placed.columns[PLACES].solid()
        batch = run(self._stage, read(places.values), None).batch
        return self._program.in_rows(batch, places.splits[0]) if self._program.packing else batch

    def _placed_in_cache(self, cache: CacheReader, may_wait: bool) -> Stream | None:
        unit, grouping = self._tuning.size.unit, self._program.bucketing or self._program.packing
        if may_wait and cache.reads_natively:
            return cache.placed_blocks(self.order, unit)
        # To resume, records are grouped by their lengths alone, and only those of later batches are read.
        if (
            self._options.start_batch
            and grouping
            and not (self._stage.tasks or self._joined.tasks)
            and cache.is_local
        ):
            lists = grouping.inputs.values()
            if all(value.feature.shape[:1] == (None,) for value in lists):
                return cache.placed_blocks(self.order, unit, [value.id for value in lists])
        return None
