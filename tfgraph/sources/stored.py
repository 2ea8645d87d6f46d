"""For sources whose records stay strings until their order is settled, since strings move cheaply."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfgraph import seeds
from tfgraph.sources.blocks import Block, Epoch, cuts, join_reads, record_sizes
from tfgraph.sources.formats import Format
from tfgraph.sources.source import Request
from tfgraph.stream import Stream, either, loosened
from tfgraph.tensors import Seed


class Stored(NamedTuple):
    """A block that is not yet parsed."""

    records: tf.Tensor
    ids: tf.Tensor
    number: tf.Tensor
    epoch: Epoch
    last: tf.Tensor


def stored_blocks(request: Request, read: Callable[[Seed | None], tf.data.Dataset]) -> Stream:
    """Gives Stored blocks. `read` takes an epoch's seed, and gives its records and ids before any shuffle."""
    order, size = request.order, request.size

    def arranged(blocks: tf.data.Dataset, seed: Seed | None) -> tf.data.Dataset:
        if order.turn:
            blocks = order.shuffled(blocks, size, seed)
        elif size.has_large_records:
            # tf.data moves single records without a copy. Ending blocks where batches end saves two copies.
            blocks = join_reads(blocks.unbatch().batch(size.read_rows), size)
        return blocks.unbatch().batch(request.group_rows) if request.group_rows else blocks

    def numbered(seed: Seed | None, epoch: Callable[[], Epoch]) -> Stream:
        blocks = Stream.of(arranged(read(seed), seed)).numbered()
        return blocks.map(lambda each: Stored(each[1][0], each[1][1], each[0], epoch(), tf.constant(False)))

    def blocks_of(epoch: Epoch) -> Stream:
        stream = numbered(epoch.seed, lambda: epoch)
        records, ids = (tf.zeros([0, *spec.shape[1:]], spec.dtype) for spec in stream.spec[:2])
        return stream.ending_with(Stored(records, ids, tf.zeros([], tf.int64), epoch, tf.constant(True)))

    if request.service:
        # The dispatcher deals out the elements of the first dataset, which must be the files.
        stream = numbered(None, lambda: Epoch(tf.zeros([], tf.int64), seeds.of_clock()))
    else:
        stream = order.epochs().flat_map(blocks_of)
    if request.group_rows:
        return stream
    return stream.pieces(lambda each: cuts(record_sizes(each.records), size, request.most_rows)).map(_piece)


def _piece(element: tuple[Stored, tf.Tensor, tf.Tensor]) -> Stored:
    stored, start, stop = element
    return stored._replace(records=stored.records[start:stop], ids=stored.ids[start:stop])


class Parser:
    """From Stored to Block: a format's columns, and then the request's stage. It is traced once."""

    def __init__(self, form: Format, request: Request) -> None:
        def flat(records: tf.Tensor, ids: tf.Tensor, seed: Seed, number: tf.Tensor) -> list[tf.Tensor]:
            self._result = request.stage(form.columns(records), ids, seed, number)
            return tf.nest.flatten(self._result)

        numbers = (tf.TensorSpec(shape, tf.int64) for shape in ([None], [2], []))
        self.traced = tf.function(flat, autograph=False).get_concrete_function(form.spec, *numbers)

    def __call__(self, stored: Stored, idle: tf.Tensor | bool = False) -> Block:
        """An empty block for no records or where `idle` holds, so that a user's Map never runs for nothing."""
        shape = Block(*self._result, stored.epoch, stored.last)

        def parsed() -> Block:
            parts = self.traced(stored.records, stored.ids, stored.epoch.seed, stored.number)
            batch, tallies = tf.nest.pack_sequence_as(self._result, parts)
            return shape._replace(batch=batch, tallies=tallies)

        block = either(tf.equal(tf.size(stored.ids), 0) | idle, shape.emptied, parsed)
        batch, tallies = tf.nest.map_structure(loosened, block[:2])
        return shape._replace(batch=batch, tallies=tallies)
