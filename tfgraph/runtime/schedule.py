"""Decides how much work a dataset does at a time, so that users need no knobs."""

import math

import tensorflow as tf

from tfgraph.lower.widths import static_widths
from tfgraph.plan import nodes
from tfgraph.plan.program import Program, padded_inputs, uses_seed
from tfgraph.plan.rules.code import port_spec
from tfgraph.runtime.options import Options, bucket_edges
from tfgraph.sources.reader import Reader

# A block costs about a millisecond of dispatch, whatever its size.
_BLOCK_ROWS = 4096
_BLOCK_BYTES = 2**24
_UNKNOWN_RECORD_BYTES = 8192
# What these make may be far larger than the records.
_ROWS_FOR_MAPS, _ROWS_FOR_IMAGES = 512, 32
# Planning costs each record time in proportion to the window.
_PACK_WINDOW = 1024
# A cache's parts are small, so that a shuffled window draws on many places.
_PART_ROWS = 1024
# Small batches are padded together, up to this size, and then handed out one by one.
_STACK_BYTES = 2**20


def best_rows(program: Program, reader: Reader | None) -> int:
    """The records that are best parsed at once."""
    record_bytes = reader.mean_record_bytes if reader else _UNKNOWN_RECORD_BYTES
    images = any(isinstance(task.op, nodes.Unpack) and task.op.encoding == "image" for task in program.host)
    return max(1, min(_ROWS_FOR_IMAGES if images else _BLOCK_ROWS, int(_BLOCK_BYTES / record_bytes)))


class Schedule:
    def __init__(self, program: Program, reader: Reader | None, options: Options) -> None:
        self._program, self._best = program, best_rows(program, reader)
        self.sizes = options.rows_per_batch(program)
        self.known_rows = self.sizes[0] if options.drop_remainder and len(set(self.sizes)) == 1 else None
        # The host tasks before `stop` run on blocks, and the rest on batches.
        self.stop = self._first_task_on_batches(bool(reader and reader.skipping and options.cache is None))
        self.block_rows = self._block_rows()
        self.part_rows = min(self._best, _PART_ROWS)
        self.pack_window = min(_PACK_WINDOW, max(2 * self._best, 32))
        # Large batches are few in flight, so that their memory is reused while it is still in the cache.
        self.batches_ahead = min(max(self.block_rows // max(self.sizes) // 2, 1), 4)
        self.seeds_batches = uses_seed((*program.host[self.stop :], *program.observed_device))
        # Otherwise one pass, and one call into Python, count all the batches of a block for a monitor.
        self.needs_each_batch = (
            self.stop < len(program.host)
            or program.observes_late
            or any(None in static_widths(*each) for each in padded_inputs(program.observed_device))
        )

    def _first_task_on_batches(self, skipping: bool) -> int:
        """A Map sees the final batches, unless records may still be dropped or regrouped after it."""
        program = self._program
        later = () if program.grouping or skipping else range(program.last_filter + 1, len(program.host))
        return next(
            (index for index in later if isinstance(program.host[index].op, nodes.Apply)), len(program.host)
        )

    def _block_rows(self) -> int:
        early = self._program.host[: self.stop]
        has_map = any(isinstance(task.op, nodes.Apply) for task in early)
        rows = min(self._best, _ROWS_FOR_MAPS) if has_map else self._best
        if self._program.grouping:
            return max(min(rows, _PACK_WINDOW) if self._program.packing else rows, 16)
        # A seed serves one block, so it is new for each batch only if blocks are batches.
        return self.sizes[0] * (1 if uses_seed(early) else max(rows // self.sizes[0], 1))

    def stack(self) -> int:
        """How many batches can be padded as one. Nothing that a batch decides may show in the result."""
        program, size = self._program, self.sizes[0]
        specs = [port_spec(port) for port in program.outputs.values()]
        static = all(isinstance(spec, tf.TensorSpec) and spec.shape[1:].is_fully_defined() for spec in specs)
        has_map = any(isinstance(task.op, nodes.Apply) for task in program.device)
        if not specs or not static or has_map or self.needs_each_batch or bucket_edges(program):
            return 1
        row_bytes = sum(math.prod(spec.shape[1:]) * spec.dtype.size for spec in specs)
        return min(_STACK_BYTES // max(row_bytes * size, 1), max(self.block_rows // size, 1))
