"""Runs the first part of a program on blocks, and catches the blocks on which it fails.

tf.data cannot catch an error, only drop its element. So each block goes through twice, once as a witness
that does no work and cannot fail. A witness that arrives alone belongs to a block that failed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfgraph.lower.batch import Batch
from tfgraph.lower.checks import checked
from tfgraph.runtime.stream import Stream, loosened


class Raw(NamedTuple):
    """A block of serialized records. An epoch ends with an empty one that is `last`."""

    records: Any
    origins: Any
    seed: Any
    last: Any


class Block(NamedTuple):
    batch: Batch
    tallies: tuple[Any, ...]  # For the histograms that a filter follows.
    seed: Any
    last: Any


def last_block(batch: Batch, tallies: tuple[Any, ...], seed: Any) -> Block:
    """The empty block that ends an epoch. It reads only the dtypes and static shapes of its arguments."""
    nothing = tuple(tf.zeros([0, each.shape[1]], each.dtype) for each in tallies)
    return Block(batch.emptied(), nothing, seed, tf.constant(True))


class Work:
    """`fn` takes records and a seed, and gives a Batch and tallies. It is traced once."""

    def __init__(self, fn: Callable[[Any, Any], tuple[Batch, tuple[Any, ...]]]) -> None:
        def flat(records: Any, seed: Any) -> list[Any]:
            self.result = fn(records, seed)
            return tf.nest.flatten(self.result)

        specs = tf.TensorSpec([None], tf.string), tf.TensorSpec([2], tf.int64)
        self.traced = tf.function(flat, autograph=False).get_concrete_function(*specs)

    def __call__(self, raw: Raw, skip: Any) -> Block:
        """An empty block where `skip` holds, so that a user's Map never runs for nothing."""

        def nothing() -> list[Any]:
            return tf.nest.flatten(last_block(*self.result, None)[:2])

        parts = tf.compat.v1.cond(skip, nothing, lambda: self.traced(raw.records, raw.seed), strict=True)
        batch, tallies = tf.nest.pack_sequence_as(self.result, list(map(loosened, parts)))
        return Block(batch, tallies, raw.seed, raw.last)


def attempt(blocks: Stream, work: Work) -> Stream:
    """Gives (wanted, failed, Raw, Block). Raw is empty unless the block failed."""

    def run(piece: tuple[tuple[Any, Raw], Any]) -> tuple[Any, Any, Raw, Block]:
        (number, raw), witness = piece
        # A marker needs Python as a failure does.
        records = checked(raw.records, witness | (tf.reduce_min(raw.origins) >= 0), "A file may be damaged.")
        block = work(raw._replace(records=records), witness | tf.equal(tf.size(records), 0))
        return number, witness, raw, block

    def pair(state: tuple[Any, Any], element: tuple[Any, Any, Raw, Block]) -> tuple[Any, Any]:
        (expected, answered), (number, witness, raw, block) = state, element
        # Whatever else ignore_errors drops, such as a block that found no memory, leaves a gap.
        lost = "A block of records was lost to an error in TensorFlow's reader. Run tfgraph inspect --verify."
        failed = checked(witness & ~answered, tf.equal(number, expected), lost)
        end = tf.where(failed, tf.size(raw.records), 0)
        raw = raw._replace(records=raw.records[:end], origins=raw.origins[:end])
        return (number + tf.cast(witness, tf.int64), ~witness), (failed | ~witness, failed, raw, block)

    twice = blocks.numbered().pieces(lambda _: (tf.constant([False, True]),))
    survivors = twice.map(run, parallel=2).apply(lambda each: each.ignore_errors())
    return survivors.scan((tf.zeros([], tf.int64), tf.constant(False)), pair).filter(lambda each: each[0])


def recover(attempted: Stream, work: Work, rescue: Callable[..., Any]) -> Stream:
    """Gives Blocks. `rescue` is Python, so with a service this part stays on the client."""

    def run(element: tuple[Any, Any, Raw, Block]) -> Block:
        _, failed, raw, block = element

        def again() -> list[Any]:
            good, error = tf.numpy_function(
                rescue, [raw.records, raw.origins, raw.seed], [tf.string] * 2, stateful=False
            )
            error = tf.ensure_shape(error, [])
            with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.equal(error, b""), data=[error])]):
                good = tf.ensure_shape(tf.identity(good), [None])
            return tf.nest.flatten(work(raw._replace(records=good), tf.equal(tf.size(good), 0)))

        parts = tf.cond(failed, again, lambda: tf.nest.flatten(block))
        return tf.nest.pack_sequence_as(block, parts)

    return attempted.map(run)
