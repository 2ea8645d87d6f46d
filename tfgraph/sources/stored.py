"""For sources whose records stay strings or places until their order is settled, since those move cheaply."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import tensorflow as tf

from tfgraph import seeds
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, size_of
from tfgraph.sources.blocks import PLACES, Block, BlockSize, Epoch, cuts, join_reads, record_sizes
from tfgraph.sources.formats import Format
from tfgraph.sources.orders import Order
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
    # Where records are positions in a block: that block's tensors.
    payload: tuple[tf.Tensor, ...] = ()
    origin: tuple[tf.Tensor, ...] = ()

    @property
    def arguments(self) -> list[tf.Tensor]:
        """Those of `Parser.traced`."""
        return [self.records, self.ids, self.epoch.seed, self.number, *self.payload]


Read: TypeAlias = Callable[[Epoch | None], tf.data.Dataset]


def _ordered(request: Request, read: Read) -> Stream:
    order, size = request.order, request.size

    def arranged(epoch: Epoch | None) -> tf.data.Dataset:
        blocks = read(epoch)
        if request.tracks_origins:
            # Each block must stay within one file.
            return blocks
        if order.turn:
            blocks = order.shuffled(blocks, size, None if epoch is None else epoch.seed)
        elif size.has_large_records and blocks.element_spec[0].dtype == tf.string:
            # tf.data moves single records without a copy. Ending blocks where batches end saves two copies.
            blocks = join_reads(blocks.unbatch().batch(size.read_rows), size)
        return blocks.unbatch().batch(request.group_rows) if request.group_rows else blocks

    if request.service:
        # The dispatcher deals out the elements of the first dataset, which must be the files.
        return _numbered(arranged(None), lambda: Epoch(tf.zeros([], tf.int64), seeds.of_clock()))
    return in_epochs(order, arranged)


def _numbered(blocks: tf.data.Dataset, epoch: Callable[[], Epoch]) -> Stream:
    return (
        Stream.of(blocks)
        .numbered()
        .map_inline(
            lambda each: Stored(each[1][0], each[1][1], each[0], epoch(), tf.constant(False), each[1][2:])
        )
    )


def in_epochs(order: Order, read: Read) -> Stream:
    """Gives Stored blocks. `read` gives an epoch's records, ids and any payload, in their final order."""

    def blocks_of(epoch: Epoch) -> Stream:
        stream = _numbered(read(epoch), lambda: epoch)
        nothing = tf.nest.map_structure(
            lambda spec: tf.zeros([size or 0 for size in spec.shape], spec.dtype), stream.spec
        )
        return stream.ending_with(nothing._replace(epoch=epoch, last=tf.constant(True)))

    return order.epochs().flat_map(blocks_of)


def stored_blocks(request: Request, read: Read) -> Stream:
    """Gives Stored blocks. `read` gives an epoch's records and ids before any shuffle buffer."""
    stream = _ordered(request, read)
    if request.group_rows:
        return stream
    return stream.pieces(lambda each: cuts(record_sizes(each.records), request.size, request.most_rows)).map(
        _piece
    )


def placed_blocks(order: Order, size: BlockSize, read: Read) -> Stream:
    """Gives Blocks of the places that `read` gives. They are small, so their records' bytes do not count."""

    def blocks_of(epoch: Epoch) -> Stream:
        def block(places: tf.Tensor, last: bool) -> Block:
            return Block(Batch(size_of(places), {PLACES: Column(places)}), {}, epoch, tf.constant(last))

        found = order.shuffled(read(epoch), size, epoch.seed) if order.turn else read(epoch)
        stream = Stream.of(found).map_inline(lambda each: block(each[0], False))
        return stream.ending_with(block(tf.zeros([0, 4], tf.int64), True))

    return order.epochs().flat_map(blocks_of)


def _piece(element: tuple[Stored, tf.Tensor, tf.Tensor]) -> Stored:
    stored, start, stop = element
    return stored._replace(records=stored.records[start:stop], ids=stored.ids[start:stop])


class Parser:
    """From Stored to Block: a format's columns, and then the request's stage. It is traced once."""

    def __init__(self, form: Format, request: Request) -> None:
        def flat(
            records: tf.Tensor, ids: tf.Tensor, seed: Seed, number: tf.Tensor, *payload: tf.Tensor
        ) -> list[tf.Tensor]:
            self._result = request.stage(form.columns(records, *payload), ids, seed, number)
            return tf.nest.flatten(self._result)

        numbers = (tf.TensorSpec(shape, tf.int64) for shape in ([None], [2], []))
        self.traced = tf.function(flat, autograph=False).get_concrete_function(
            form.spec, *numbers, *form.payload_specs
        )

    def __call__(self, stored: Stored, idle: tf.Tensor | bool = False) -> Block:
        """An empty block for no records or where `idle` holds, so that a user's Map never runs for nothing."""
        shape = Block(*self._result, stored.epoch, stored.last, stored.origin)

        def parsed() -> Block:
            parts = self.traced(*stored.arguments)
            batch, tallies = tf.nest.pack_sequence_as(self._result, parts)
            return shape._replace(batch=batch, tallies=tallies)

        block = either(tf.equal(tf.size(stored.ids), 0) | idle, shape.emptied, parsed)
        batch, tallies = tf.nest.map_structure(loosened, block[:2])
        return shape._replace(batch=batch, tallies=tallies)
