"""A pass is one iteration over a dataset. This keeps count of them, and spends `start_batch`."""

import warnings
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import size_of
from tfgraph.dataset.batching import Chunk
from tfgraph.dataset.options import Options
from tfgraph.graph.traced import plain
from tfgraph.stream import Stream, call_if

# The epochs that an endless pass is taken to have.
_ENDLESS = 2**40


class _Progress(NamedTuple):
    """Counts batches, from the start of the iteration."""

    to_skip: tf.Tensor  # -1 until the first chunk shows which pass this is.
    seen: tf.Tensor
    before_epoch: tf.Tensor
    ended: tf.Tensor


class Passes:
    """`varies` says whether one epoch can differ from another."""

    def __init__(self, options: Options, varies: bool) -> None:
        self._start_batch, self._endless = options.start_batch, options.epochs is None
        self._length = _ENDLESS if options.epochs is None else options.epochs
        self._begun: tf.Tensor | None = None
        if not options.repeatable and self._length and (varies or options.start_batch):
            # Unlike a variable, a table is not mirrored by tf.distribute. Unlike Python, it can be serialized.
            with tf.device("CPU:0"):
                self._begun = tf.raw_ops.AnonymousMutableHashTable(key_dtype=tf.int64, value_dtype=tf.int64)
        # How many batches a pass has shows only at its end, so the first iteration may need several.
        self._may_overrun = self._begun is not None and bool(options.start_batch) and not self._endless

    def _begin(self, number: tf.Tensor | None = None) -> tf.Tensor:
        """Notes that the pass `number`, by default the next one, has begun. Gives its number."""
        key = tf.zeros([], tf.int64)
        begun = tf.reshape(
            tf.raw_ops.LookupTableFindV2(table_handle=self._begun, keys=key, default_value=key), []
        )
        number = begun if number is None else number
        count = tf.maximum(begun, number + 1)
        with tf.control_dependencies(
            [tf.raw_ops.LookupTableInsertV2(table_handle=self._begun, keys=key, values=count)]
        ):
            return tf.identity(number)

    def epochs(self) -> tf.data.Dataset:
        """The numbers of an iteration's epochs. They go on where the last iteration's left off."""
        if self._begun is None:
            return tf.data.Dataset.range(self._length)

        def numbers(number: tf.Tensor) -> tf.data.Dataset:
            length = tf.where(
                tf.equal(number, 0) & self._may_overrun, _ENDLESS, tf.constant(self._length, tf.int64)
            )
            return tf.data.Dataset.range(number * self._length, number * self._length + length)

        return tf.data.Dataset.range(1).map(plain(lambda _: self._begin())).flat_map(plain(numbers))

    def resume(self, chunks: Stream) -> Stream:
        """Numbers the batches of each epoch, and passes over the first `start_batch` before they are padded."""

        def step(before: _Progress, chunk: Chunk) -> tuple[_Progress, tuple[tf.Tensor, Chunk]]:
            block, seen = chunk.block, before.seen
            is_first = tf.cast(tf.equal(block.epoch.number, 0), tf.int64)
            to_skip = tf.where(before.to_skip < 0, is_first * self._start_batch, before.to_skip)
            after = seen + size_of(chunk.bounds) - 1
            if self._endless:
                after = checked(
                    after,
                    ~block.last | (after > before.before_epoch),
                    "An epoch gave no batch, so epochs=None would never end. Check the files, the filters, "
                    "drop_remainder and the shard.",
                )
            first = tf.clip_by_value(to_skip, seen, after)
            # Tallies of records that a resumed run has already seen must not count again.
            block = block.tallied_if((after > to_skip) | (seen >= to_skip))
            now = _Progress(to_skip, after, tf.where(block.last, after, before.before_epoch), before.ended)
            if self._may_overrun:
                now = self._end_with_pass(now, chunk)
            return now, (
                ~before.ended,
                Chunk(block, chunk.bounds[first - seen :], first - before.before_epoch),
            )

        zero = tf.zeros([], tf.int64)
        numbered = chunks.scan(_Progress(zero - 1, zero, zero, tf.constant(False)), step)
        if self._may_overrun:
            numbered = numbered.take_while(lambda each: each[0])
        return numbered.map(lambda each: each[1])

    def _end_with_pass(self, now: _Progress, chunk: Chunk) -> _Progress:
        """The iteration ends with the pass in which the skip is spent, as a restored iterator would."""
        number = chunk.block.epoch.number
        in_use = self._begin(tf.where(now.ended, tf.zeros_like(number), number // self._length))
        at_end = chunk.block.last & tf.equal(number + 1, (in_use + 1) * self._length) & ~now.ended
        ends = at_end & ((now.seen >= now.to_skip) | tf.equal(now.seen, 0))
        message = (
            f"start_batch={self._start_batch} is the end of a pass, so this iteration is empty and the next "
            "one starts the next pass. To resume a run of several epochs, give epochs= and repeatable=True."
        )
        is_empty = ends & tf.equal(now.seen, now.to_skip) & (now.seen > 0)
        with tf.control_dependencies([call_if(is_empty, lambda: warnings.warn(message, stacklevel=1))]):
            return now._replace(ended=now.ended | ends)
