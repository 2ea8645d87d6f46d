"""Blocks of records, and how they are kept small in bytes without a function call for each record.

Until they are parsed, records travel as a pair: a row of strings or a place for each, and their int64 ids.
"""

from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from tfgraph import private_tf, seeds
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import positions_of, size_of, splits_of, with_zeros
from tfgraph.columns.deferred import byte_lengths
from tfgraph.graph.traced import no_autograph
from tfgraph.monitor.metrics import Tallies
from tfgraph.sources.tfrecord.locations import LENGTH
from tfgraph.tensors import Nest, Seed

# A block costs about a millisecond of dispatch, whatever its size. No result depends on these.
BLOCK_ROWS = 4096
BLOCK_BYTES = 2**24
# Sizes are checked after this many records at the latest.
_LARGEST_READ = 32
# From this size on, copying a record costs more than a call to handle it.
_LARGE_RECORD_BYTES = 2**14
# Python hands over this many places at once, for records of about this many bytes at most.
_MOST_PLACES, _PLACED_BYTES = 2**15, 2**26

# The key of a batch's places, where its columns are still to be loaded. No value has this id.
PLACES = 10**9 + 1


class Epoch(NamedTuple):
    number: tf.Tensor  # Counted over all iterations.
    seed: Seed


class Block(NamedTuple):
    """Records on which a stage has run. An epoch ends with an empty block that is `last`."""

    batch: Batch
    tallies: Tallies
    epoch: Epoch
    last: tf.Tensor
    origin: tuple[tf.Tensor, ...] = ()  # From a service: the numbers of one Origin, or a receipt.

    def emptied(self) -> "Block":
        """It reads only the dtypes and static shapes of the batch and the tallies."""
        nothing = {tag: tf.zeros([0, each.shape[1]], each.dtype) for tag, each in self.tallies.items()}
        return self._replace(batch=self.batch.emptied(), tallies=nothing)

    def ending(self) -> "Block":
        """The block that ends one job of a service. It reads as little as `emptied` does."""
        return self.emptied()._replace(
            epoch=Epoch(tf.zeros([], tf.int64), seeds.fresh()), last=tf.constant(True)
        )

    def tallied_if(self, condition: tf.Tensor) -> "Block":
        """Without its tallies, unless `condition` holds."""
        times = tf.cast(condition, tf.int64)
        return self._replace(
            tallies={tag: each[: times * size_of(each)] for tag, each in self.tallies.items()}
        )


@dataclass(frozen=True)
class BlockSize:
    record_bytes: float  # What a record is expected to hold.
    unit: int = 1  # Blocks that hold a multiple of this many records need no copy to become batches.
    peers: int = 1  # How many sources are read side by side.

    @property
    def rows(self) -> int:
        """For records of the expected size. Those that are a little larger still fit."""
        return self.whole_units(min(BLOCK_ROWS, int(0.75 * BLOCK_BYTES / self.record_bytes)))

    @property
    def place_rows(self) -> int:
        """Whole blocks, and enough of them that the call into Python does not count."""
        return (
            max(min(_MOST_PLACES, int(_PLACED_BYTES / self.record_bytes)) // self.peers // self.rows, 1)
            * self.rows
        )

    def whole_units(self, rows: int) -> int:
        return max(rows // self.unit, 1) * self.unit

    def rows_within(self, most_rows: int | None) -> int:
        return min(self.rows, self.whole_units(most_rows or self.rows))

    @property
    def has_large_records(self) -> bool:
        return self.record_bytes >= _LARGE_RECORD_BYTES

    @property
    def read_rows(self) -> int:
        """The records between two checks of the size."""
        most = min(_LARGEST_READ, max(self.rows // (4 if self.has_large_records else 16), 1))
        return next(n for n in range(most, 0, -1) if not self.has_large_records or self.rows % n == 0)


def join_reads(reads: tf.data.Dataset, size: BlockSize) -> tf.data.Dataset:
    """Joins reads of up to `size.read_rows` records to blocks, which end early where records are large.

    `batch` can only count elements. So a read that is too large for one slot of a block is followed by empty
    slots, in proportion to its bytes. The strings are moved and not copied, unless a block has such holes.
    """
    rows, slots = size.read_rows, -(-size.rows // size.read_rows)
    slot_bytes = int(2 * max(BLOCK_BYTES, size.rows * size.record_bytes)) // slots

    def spread(*parts: tf.Tensor) -> tuple[tf.Tensor, ...]:
        count = size_of(parts[0])
        taken = tf.minimum(tf.reduce_sum(record_sizes(parts[0])) // slot_bytes + 1, slots)
        holes = taken * rows - count
        shaped = [tf.reshape(with_zeros(each, holes), [-1, rows, *each.shape[1:]]) for each in parts]
        return tf.pad(count[None], [[0, taken - 1]]), *shaped

    def joined(counts: tf.Tensor, *parts: tf.Tensor) -> Nest:
        flat = tuple(tf.reshape(each, [-1, *each.shape[2:]]) for each in parts)

        def without_holes() -> tuple[tf.Tensor, ...]:
            real = positions_of(tf.reshape(tf.sequence_mask(counts, rows), [-1]))
            return tuple(tf.gather(each, real) for each in flat)

        whole = tf.compat.v1.cond(tf.reduce_min(counts) < rows, without_holes, lambda: flat, strict=True)
        return tf.nest.pack_sequence_as(reads.element_spec, whole)

    return private_tf.map_inline(reads, no_autograph(spread)).unbatch().batch(slots).map(no_autograph(joined))


def record_sizes(records: tf.Tensor) -> tf.Tensor:
    if records.dtype != tf.string:
        # A marker has a negative length.
        return tf.maximum(records[:, LENGTH], 0)
    sizes = byte_lengths(records)
    return sizes if records.shape.rank == 1 else tf.reduce_sum(sizes, axis=1)


def cuts(sizes: tf.Tensor, size: BlockSize, most_rows: int | None) -> tuple[tf.Tensor, tf.Tensor]:
    """The starts and stops of blocks within BLOCK_BYTES and `most_rows`, in whole units. There is at least one."""
    starts = tf.range(0, tf.maximum(size_of(sizes), 1), size.unit)
    pieces = tf.gather(splits_of(sizes), starts) // BLOCK_BYTES
    if most_rows:
        pieces += starts // size.whole_units(most_rows)
    starts = tf.gather(starts, positions_of(pieces > tf.concat([[-1], pieces[:-1]], 0)))
    return starts, tf.concat([starts[1:], size_of(sizes)[None]], 0)
