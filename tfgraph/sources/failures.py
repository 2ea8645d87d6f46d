"""Parses blocks, and catches those on which that fails.

tf.data cannot catch an error, only drop its element. So each block goes through twice, once as a witness
that does no work and cannot fail. A witness that arrives alone belongs to a block that failed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import size_of
from tfgraph.sources.blocks import Block
from tfgraph.sources.stored import Parser, Stored
from tfgraph.stream import Stream, either

_Pair = tuple[tf.Tensor, tf.Tensor]


class _Tried(NamedTuple):
    wanted: tf.Tensor
    failed: tf.Tensor
    stored: Stored  # Without records, unless it failed.
    block: Block


def try_blocks(blocks: Stream, parser: Parser) -> Stream:
    """For `recover`. This part holds no Python, so it can run on a service's workers."""

    def run(piece: tuple[tuple[tf.Tensor, Stored], tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor, Stored, Block]:
        (number, stored), witness = piece
        # A marker needs Python as a failure does.
        records = checked(
            stored.records, witness | (tf.reduce_min(stored.ids) >= 0), "A file may be damaged."
        )
        return number, witness, stored, parser(stored._replace(records=records), idle=witness)

    def pair(state: _Pair, element: tuple[tf.Tensor, tf.Tensor, Stored, Block]) -> tuple[_Pair, _Tried]:
        (expected, answered), (number, witness, stored, block) = state, element
        # Whatever else ignore_errors drops, such as a block that found no memory, leaves a gap.
        lost = "A block of records was lost to an error in TensorFlow's reader. Run tfgraph inspect --verify."
        failed = checked(witness & ~answered, tf.equal(number, expected), lost)
        end = tf.cast(failed, tf.int64) * size_of(stored.ids)
        stored = stored._replace(records=stored.records[:end], ids=stored.ids[:end])
        return (number + tf.cast(witness, tf.int64), ~witness), _Tried(
            failed | ~witness, failed, stored, block
        )

    twice = blocks.numbered().pieces(lambda _: (tf.constant([False, True]),))
    survivors = twice.map(run, parallel=2).apply(lambda each: each.ignore_errors())
    return survivors.scan((tf.zeros([], tf.int64), tf.constant(False)), pair).filter(lambda each: each.wanted)


def recover(
    tried: Stream, parser: Parser, sift: Callable[..., tuple[np.ndarray, np.ndarray, bytes]]
) -> Stream:
    """Gives Blocks. `sift` is Python that takes what `parser.traced` does, as `BadRecords` is."""

    def again(stored: Stored) -> Block:
        dtypes = [stored.records.dtype, tf.int64, tf.string]
        records, ids, error = tf.numpy_function(sift, stored.arguments, dtypes, stateful=False)
        error = tf.ensure_shape(error, [])
        with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.equal(error, b""), data=[error])]):
            records, ids = tf.ensure_shape(records, stored.records.shape), tf.ensure_shape(ids, [None])
        return parser(stored._replace(records=records, ids=ids))

    return tried.map(lambda each: either(each.failed, lambda: again(each.stored), lambda: each.block))
