"""Decides how much work a dataset does at a time, so that users need no knobs."""

import math
from dataclasses import replace

import tensorflow as tf

from tfgraph.columns.batch import FEWEST_BUNDLED
from tfgraph.columns.densify import Kernels
from tfgraph.compiler.program import Program
from tfgraph.compiler.stages import Stage
from tfgraph.dataset.options import Options
from tfgraph.errors import SchemaError
from tfgraph.native.library import has_native_ops
from tfgraph.notices import warn
from tfgraph.sources.blocks import USUAL_ROWS
from tfgraph.sources.source import Source

# What a seeded Map sees where records are regrouped after it. It shapes the batches, so it must stay.
_GROUP_ROWS = 128
# Small batches are padded together, up to this size, and then handed out one by one.
_STACK_BYTES = 2**20
# That doubles the ops to trace for each output, which with many outputs delays the first batch by seconds.
_MOST_STACKED_OUTPUTS = 128


def batch_rows(program: Program, options: Options) -> list[int]:
    """One number, or one for each bucket."""
    # A batch of records in their own order may need the widest bucket.
    widths = list(program.bucket_edges if program.bucketing else program.bucket_edges[-1:])
    if options.batch_size is not None:
        return [options.batch_size] * max(len(widths), 1)
    assert options.tokens_per_batch is not None
    if not widths:
        found = [value.feature.shape[0] for value in program.delivered_widths]
        if not found or None in found:
            raise SchemaError(
                "tokens_per_batch needs known widths on the first variable axis: Buckets, Pack or FixedLength. "
                "Or give batch_size."
            )
        widths = [max(width or 1 for width in found)]
    multiple = options.rows_multiple_of
    if options.tokens_per_batch < widths[-1] * multiple:
        rows = "one row" if multiple == 1 else f"rows_multiple_of={multiple} rows"
        raise SchemaError(
            f"tokens_per_batch is {options.tokens_per_batch}, less than {rows} of {widths[-1]}. Raise it."
        )
    if options.batch_shards > 1 and any(options.tokens_per_batch % (width * multiple) for width in widths):
        warn(
            f"tokens_per_batch is rounded down for each shard, so this run could not resume on another number of "
            f"shards. Make it a multiple of {math.lcm(*widths) * multiple}."
        )
    return [options.tokens_per_batch // width // multiple * multiple for width in widths]


class Tuning:
    def __init__(self, program: Program, source: Source, options: Options) -> None:
        self._program, self.sizes = program, batch_rows(program, options)
        # A service gets the graph, and has only stock ops.
        self.kernels = Kernels.NATIVE if options.service is None and has_native_ops() else Kernels.CPU
        all_full = options.remainder is not None
        self.known_rows = self.sizes[0] if all_full and len(set(self.sizes)) == 1 else None
        regroups = bool(program.bucketing or program.packing)
        # The rows that a seeded Map sees at once, where it cannot see the final batches.
        self.global_sizes = [each * options.batch_shards for each in self.sizes]
        self.group_rows = _GROUP_ROWS if regroups else self.global_sizes[0]
        self.size = source.block_size(program.features, 1 if regroups else self.sizes[0])
        self.on_blocks, self.on_batches = self._split(
            regroups or (source.faults.skipping and options.cache is None), options.cache is not None
        )
        usual = replace(self.size, most_rows=min(self.on_blocks.most_rows or USUAL_ROWS, USUAL_ROWS))
        self.batches_in_a_block = max(usual.rows // max(self.sizes), 1)
        # Large batches are few in flight, so that their memory is reused while it is still in the cache.
        self.batches_ahead = min(max(self.batches_in_a_block // 2, 1), 4)
        # Whether a batch is only some rows of a few columns, with no step left to run on it.
        has_steps = program.delivered_widths or self.on_batches.tasks or program.device.tasks
        self.only_slices = not has_steps and len(program.outputs) < FEWEST_BUNDLED
        # Whether a monitor needs what only a whole batch shows.
        self.counts_each_batch = any(
            value not in self.on_blocks.results
            for each in program.batch_observations
            for value in each.values
        )

    def _split(self, all_on_blocks: bool, is_cached: bool) -> tuple[Stage, Stage]:
        """A Map sees the final batches, unless records may still be dropped, regrouped or cached after it."""
        records, marked = self._program.records, self._program.plan.cache_step
        last = max(records.last_row_change, marked if is_cached and marked is not None else -1)
        return records.split_keeping_pairs(
            lambda task: not all_on_blocks and not task.traits.per_row and task.node.step > last
        )

    def stack(self) -> int:
        """How many batches can be padded as one. Nothing that a batch decides may show in the result."""
        program, size = self._program, self.sizes[0]
        ports = program.outputs.values()
        # A string's shape says nothing of its bytes.
        static = all(
            not port.is_ragged and port.spec.shape[1:].is_fully_defined() and port.spec.dtype != tf.string
            for port in ports
        )
        by_row = all(task.traits.per_row for task in self.on_batches.tasks + program.device.tasks)
        static_widths = all(None not in value.feature.shape for value in program.delivered_widths)
        if (
            not (0 < len(ports) <= _MOST_STACKED_OUTPUTS and static and by_row and static_widths)
            or program.bucketing
        ):
            return 1
        row_bytes = sum(math.prod(port.spec.shape[1:]) * port.spec.dtype.size for port in ports)
        return min(_STACK_BYTES // max(row_bytes * size, 1), max(self.size.rows // size, 1))


def most_rows_for(*stages: Stage) -> int | None:
    """What a user's code makes of a narrow row may be far larger than that."""
    has_code = any(not task.traits.pure for each in stages for task in each.tasks)
    return min(filter(None, [*(each.most_rows for each in stages), USUAL_ROWS * has_code]), default=None)
