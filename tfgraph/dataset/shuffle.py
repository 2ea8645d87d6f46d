"""Shuffles in two cheap moves, since `Dataset.shuffle` pays for a lock and a call on every record.

Small groups of records pass through a shuffle buffer, which spreads them as far as it would single records.
Then a window as large as the buffer is permuted, which takes the groups apart. Every size here follows from
the buffer's alone, and shapes the order, so it must stay.
"""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfgraph import seeds
from tfgraph.columns.column import positions_of, size_of, with_zeros
from tfgraph.graph.traced import no_autograph
from tfgraph.seeds import Use
from tfgraph.sources.blocks import BlockSize, cuts, join_reads, record_sizes
from tfgraph.stream import Stream
from tfgraph.tensors import Seed

_LARGEST_GROUP = 32
# The fewest groups in a window, so that a batch draws on about as many groups as it has records.
_GROUPS_IN_A_WINDOW = 512
_GROUPS_IN_A_TURN = 128
# The id of the places that fill up a file's last groups.
_HOLE = tf.int64.min

# Records, their ids and, once it is drawn, the order in which to take them.
_Window = tuple[tf.Tensor, ...]


@dataclass(frozen=True)
class Shuffle:
    buffer: int

    @property
    def _group(self) -> int:
        return max(1, min(_LARGEST_GROUP, self.buffer // _GROUPS_IN_A_WINDOW))

    @property
    def turn(self) -> int:
        return self._group * _GROUPS_IN_A_TURN

    def in_whole_groups(self, places: np.ndarray) -> np.ndarray:
        """A turn as it is filled up below, so that several can come as one."""
        holes = -len(places) % self._group
        return np.concatenate([places, np.full((holes, 4), _HOLE)]) if holes else places

    def __call__(self, turns: tf.data.Dataset, size: BlockSize, seed: Seed | None) -> tf.data.Dataset:
        """Takes and gives blocks of records and ids. Without a seed, the clock stands in."""
        group = self._group
        if group == 1:
            return join_reads(_buffered(turns.unbatch(), self.buffer, seed).batch(size.read_rows), size)

        def grouped(records: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, ...]:
            holes = -size_of(ids) % group
            return tuple(
                tf.reshape(with_zeros(each, holes, _HOLE), [-1, group, *each.shape[1:]])
                for each in (records, ids)
            )

        def ordered(element: tuple[tf.Tensor, _Window]) -> _Window:
            number, window = element
            records, ids = (tf.reshape(each, [-1, *each.shape[2:]]) for each in window)
            real = positions_of(tf.not_equal(ids, _HOLE))
            own = seeds.derive(seeds.of_clock() if seed is None else seed, Use.WINDOWS, number)
            return records, ids, tf.gather(real, seeds.permutation(own, size_of(real)))

        def bounds(window: _Window) -> tuple[tf.Tensor, tf.Tensor]:
            return cuts(tf.gather(record_sizes(window[0]), window[2]), size, size.rows)

        def block(piece: tuple[_Window, tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
            (records, ids, order), start, stop = piece
            return tf.gather(records, order[start:stop]), tf.gather(ids, order[start:stop])

        groups = -(-self.buffer // group)
        windows = _buffered(turns.map(no_autograph(grouped)).unbatch(), groups, seed).batch(groups)
        return Stream.of(windows).numbered().map(ordered).pieces(bounds).finish(block)


def _buffered(elements: tf.data.Dataset, buffer: int, seed: Seed | None) -> tf.data.Dataset:
    """`Dataset.shuffle` would mix in the seed of `tf.random.set_seed`. To this op, two zeros are no seed."""
    first, second = (0, 0) if seed is None else tf.unstack(seeds.derive(seed, Use.BUFFER) + 1, 2)
    specs = tf.nest.flatten(elements.element_spec)
    shuffled = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(elements),
        buffer_size=buffer,
        seed=first,
        seed2=second,
        reshuffle_each_iteration=seed is None,
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
    )
    return tf.data.experimental.from_variant(shuffled, elements.element_spec)
