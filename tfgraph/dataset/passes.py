"""A pass is one iteration over a dataset. This keeps count of them, and spends `start_batch`."""

import uuid
import warnings
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.checks import checked
from tfgraph.columns.column import size_of
from tfgraph.dataset.batching import Lot
from tfgraph.dataset.extent import Start
from tfgraph.dataset.options import Options
from tfgraph.dataset.remainder import Remainder
from tfgraph.graph.traced import no_autograph
from tfgraph.stream import Stream, call_if

# The epochs that an endless pass is taken to have.
_ENDLESS = 2**40


class _Progress(NamedTuple):
    """Counts from the start of the iteration."""

    to_skip: tf.Tensor  # -1 until the first lot shows which pass this is.
    batches: tf.Tensor
    epochs: tf.Tensor
    # When the last epoch ended: the batches, and the records that were carried over.
    earlier_batches: tf.Tensor
    carried: tf.Tensor
    ended: tf.Tensor


class Passes:
    """`varies` says whether one epoch can differ from another. The first iteration begins at `start`."""

    def __init__(self, options: Options, varies: bool, start: Start) -> None:
        self._start = start
        self._start_batch, self._endless = options.start_batch, options.epochs is None
        self._length = _ENDLESS if options.epochs is None else options.epochs
        self._begun: tf.Tensor | None = None
        if not options.repeatable and self._length and (varies or options.start_batch):
            # Unlike a variable, a table is not mirrored by tf.distribute. Unlike Python, it can be serialized.
            # An anonymous one could not, which `Dataset.snapshot` needs.
            with tf.device("CPU:0"):
                self._begun = tf.raw_ops.MutableHashTableV2(
                    key_dtype=tf.int64, value_dtype=tf.int64, shared_name=f"passes_{uuid.uuid4().hex}"
                )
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
            return tf.data.Dataset.range(self._start.epoch, self._length)

        def numbers(number: tf.Tensor) -> tf.data.Dataset:
            length = tf.where(
                tf.equal(number, 0) & self._may_overrun, _ENDLESS, tf.constant(self._length, tf.int64)
            )
            first = tf.where(
                tf.equal(number, 0), tf.constant(self._start.epoch, tf.int64), number * self._length
            )
            return tf.data.Dataset.range(first, number * self._length + length)

        return (
            tf.data.Dataset.range(1)
            .map(no_autograph(lambda _: self._begin()))
            .flat_map(no_autograph(numbers))
        )

    def resume(self, lots: Stream, remainder: Remainder) -> Stream:
        """Numbers the batches of each epoch, and passes over the first `start_batch` before they are padded."""

        def step(before: _Progress, lot: Lot) -> tuple[_Progress, Lot | tuple[tf.Tensor, Lot]]:
            before = self._begun_with(before, lot.block.epoch.number)
            now, seen = self._advance(before, lot, remainder), before.batches
            first = tf.clip_by_value(now.to_skip, seen, now.batches)
            # Tallies of records that a resumed run has already seen must not count again.
            block = lot.block.tallied_if((now.batches > now.to_skip) | (seen >= now.to_skip))
            kept = Lot(block, lot.bounds[first - seen :], first - before.earlier_batches)
            return now, (before.ended, kept) if self._may_overrun else kept

        zero = tf.zeros([], tf.int64)
        numbered = lots.scan(_Progress(zero - 1, zero, zero, zero, zero, tf.constant(False)), step)
        if self._may_overrun:
            return numbered.take_while(lambda each: ~each[0]).map(lambda each: each[1])
        return numbered

    def _begun_with(self, before: _Progress, epoch: tf.Tensor) -> _Progress:
        """Only the first iteration skips, and it may have been placed past some of its batches already."""
        start, is_new = self._start, before.to_skip < 0
        is_first = tf.cast(is_new & tf.equal(epoch, start.epoch), tf.int64)
        return before._replace(
            to_skip=tf.maximum(before.to_skip, is_first * self._start_batch),
            batches=before.batches + is_first * start.batches,
            epochs=before.epochs + is_first * start.epoch,
            earlier_batches=before.earlier_batches + is_first * start.earlier_batches,
        )

    def _advance(self, before: _Progress, lot: Lot, remainder: Remainder) -> _Progress:
        last, number, to_skip = lot.block.last, lot.block.epoch.number, before.to_skip
        batches, epochs = before.batches + size_of(lot.bounds) - 1, before.epochs + tf.cast(last, tf.int64)
        carried = lot.left.rows if isinstance(lot.left, Batch) else before.carried
        was_empty = last & tf.equal(batches, before.earlier_batches) & tf.equal(carried, before.carried)
        ends, effects = before.ended, []
        if self._endless:
            message = (
                "An epoch gave no batch, so epochs=None would never end. Check the files, the filters, "
                "drop_remainder and the shard."
            )
            batches = checked(batches, ~was_empty, message)
        else:
            ends = last & tf.equal(epochs % max(self._length, 1), 0) & ~before.ended
        if self._may_overrun:
            # The iteration ends with the pass in which the skip is spent, as a restored iterator would.
            ends &= (batches >= to_skip) | was_empty
            effects.append(self._begin(number // self._length * tf.cast(~before.ended, tf.int64)))
            effects.append(
                call_if(ends & tf.equal(batches, to_skip) & (to_skip > 0), self._warn_of_empty_pass)
            )
        elif self._start_batch and not self._endless:
            effects.append(call_if(ends & (batches < to_skip), self._warn_of_late_start, batches))
        if isinstance(lot.left, Batch) and not self._endless:
            effects.append(remainder.leave(lot.left, ends))
        with tf.control_dependencies(effects):
            return _Progress(
                to_skip=to_skip,
                batches=tf.identity(batches),
                epochs=epochs,
                earlier_batches=tf.where(last, batches, before.earlier_batches),
                carried=tf.where(last, carried, before.carried),
                ended=before.ended | ends,
            )

    def _warn_of_empty_pass(self) -> None:
        warnings.warn(
            f"start_batch={self._start_batch} is the end of a pass, so this iteration is empty and the next "
            "one starts the next pass. To resume a longer run, give all its epochs= and repeatable=True.",
            stacklevel=1,
        )

    def _warn_of_late_start(self, batches: int) -> None:
        warnings.warn(
            f"start_batch={self._start_batch} is past the end of the stream's {batches} batches, so it is "
            "empty. Give the epochs= of the whole run.",
            stacklevel=1,
        )
