"""Shuffles in two cheap moves, since `Dataset.shuffle` pays for a lock and a call on every record.

Small groups of records pass through `Dataset.shuffle`, which spreads them as far as it would single records.
Then a window as large as the buffer is permuted, which takes the groups apart.
"""

from typing import Any

import tensorflow as tf

from tfgraph.graph.traced import plain
from tfgraph.lower.column import positions_of, size_of
from tfgraph.runtime import seeds
from tfgraph.runtime.stream import Stream

_LARGEST_GROUP = 32
# The fewest groups in a window, so that a batch draws on about as many groups as it has records.
_GROUPS = 512
# The origin of the places that fill up a file's last group.
_HOLE = tf.int64.min


def shuffled(elements: tf.data.Dataset, buffer: int, seed: Any) -> tf.data.Dataset:
    own = None if seed is None else seeds.derive(seed, seeds.GROUPS)[0] + 1
    return elements.shuffle(buffer, own, reshuffle_each_iteration=False)


def shuffle_blocks(
    blocks: tf.data.Dataset, buffer: int, rows: int, seed: Any, records_per_file: float
) -> tf.data.Dataset:
    """Takes and gives blocks of records and origins."""
    group = max(1, min(_LARGEST_GROUP, buffer // _GROUPS, int(records_per_file) // 16, rows))
    groups = -(-buffer // group)

    def grouped(records: Any, origins: Any) -> tuple[Any, Any]:
        holes = [[0, -tf.size(records) % group]]
        padded = tf.pad(records, holes, constant_values=""), tf.pad(origins, holes, constant_values=_HOLE)
        return tf.reshape(padded[0], [-1, group]), tf.reshape(padded[1], [-1, group])

    def ordered(number: Any, window: tuple[Any, Any]) -> tuple[Any, Any, Any]:
        records, origins = (tf.reshape(each, [-1]) for each in window)
        real = positions_of(tf.not_equal(origins, _HOLE))
        return (
            records,
            origins,
            tf.gather(real, seeds.permutation(size_of(real), seeds.derive(seed, seeds.WINDOWS, number))),
        )

    def block(piece: Any) -> tuple[Any, Any]:
        (records, origins, order), start = piece
        chosen = order[start : start + rows]
        return tf.gather(records, chosen), tf.gather(origins, chosen)

    mixed = shuffled(blocks.map(plain(grouped)).unbatch(), groups, seed)
    # A window is a whole number of blocks, so that batches need no refilling.
    window = -(-max(buffer, rows) // rows) * rows
    windows = mixed.batch(-(-window // group)).enumerate().map(plain(ordered))
    pieces = Stream.of(windows).pieces(lambda each: (tf.range(0, size_of(each[2]), rows),))
    return pieces.finish(block)
