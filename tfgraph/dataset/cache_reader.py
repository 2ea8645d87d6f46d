"""Feeds epochs from a cache.

To shuffle, it takes segments of records in a random order, and permutes each window of that stream. Both are
counted in records, so the order does not depend on how the file is cut into parts.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph import seeds
from tfgraph.columns.batch import Batch
from tfgraph.dataset import cache_file
from tfgraph.dataset.cache_arrays import from_arrays
from tfgraph.dataset.order import Order
from tfgraph.monitor.meters import Tallies
from tfgraph.seeds import Use
from tfgraph.sources import blocks
from tfgraph.sources.blocks import Block, Epoch
from tfgraph.stream import Stream, loosened
from tfgraph.tensors import Seed

# These two shape the order, so they must stay. A window of four buffers mixes as well as one shuffle buffer.
SEGMENT_ROWS = 1024
_BUFFERS_IN_A_WINDOW = 4


class _Span(NamedTuple):
    """Whole windows of an epoch's stream: `rows` records, from the position `start` on."""

    start: tf.Tensor
    rows: tf.Tensor
    parts: tf.Tensor
    offset: tf.Tensor  # The records of the first part that come before it.
    epoch: Epoch
    data: tf.Tensor


class CacheReader:
    def __init__(self, path: str, manifest: cache_file.Manifest, spec: Batch) -> None:
        self._parts, self._spec, self._tallies = cache_file.Parts(path, manifest), spec, manifest.tallies
        self._rows = np.array([part[0] for part in manifest.parts], np.int64)
        row_bytes = (manifest.array_bytes().sum(axis=1) / self._rows).max(initial=1)
        self._best_rows = int(min(2 * blocks.BLOCK_ROWS, blocks.BLOCK_BYTES / row_bytes))

    def _spans(self, epoch: Epoch, order: Order, span: int) -> Stream:
        total = int(self._rows.sum())
        parts = tf.range(len(self._rows), dtype=tf.int64)
        if order.turn:
            places = seeds.permutation(order.derive(epoch.seed, Use.FILES), -(-total // SEGMENT_ROWS))
            segments = (self._rows.cumsum() - self._rows) // SEGMENT_ROWS
            parts = tf.cast(
                tf.argsort(tf.gather(tf.math.invert_permutation(places), segments), stable=True), tf.int64
            )
        rows = tf.gather(self._rows, parts)
        ends, starts = tf.cumsum(rows), tf.range(0, total, span, dtype=tf.int64)
        stops = tf.minimum(starts + span, total)
        firsts, lasts = tf.searchsorted(ends, starts, side="right"), tf.searchsorted(ends, stops)
        offsets = starts - tf.gather(ends - rows, firsts)

        def read(element: tuple[tf.Tensor, ...]) -> Stream:
            start, stop, offset, first, last = element
            numbers = parts[first : last + 1]
            return Stream.of(self._parts.read(numbers)).map(
                lambda data: _Span(start, stop - start, numbers, offset, epoch, data)
            )

        spans = Stream.of(
            tf.data.Dataset.from_tensor_slices((starts, stops, offsets, firsts, lasts))
        ).flat_map(read)
        zero = tf.zeros([], tf.int64)
        return spans.ending_with(
            _Span(zero, zero, tf.zeros([0], tf.int64), zero, epoch, tf.zeros([0], tf.string))
        )

    def blocks(
        self,
        order: Order,
        shuffle: int,
        group_rows: int,
        block_rows: int,
        stage: Callable[[Batch, Seed, tf.Tensor], tuple[Batch, Tallies]],
    ) -> Stream:
        """Blocks of `block_rows`, on which `stage` has run. Windows hold whole groups of `group_rows`."""
        window = max(-(-_BUFFERS_IN_A_WINDOW * shuffle // group_rows), 1) * group_rows
        span = max(self._best_rows // window, 1) * window
        block_rows = min(block_rows, max(self._best_rows // group_rows, 1) * group_rows)

        def unpack(each: _Span) -> tuple[_Span, Batch, tf.Tensor]:
            stored = from_arrays(self._spec, *self._parts.arrays(each.parts, each.data))
            seed = order.derive(each.epoch.seed, Use.WINDOWS)
            places = (
                seeds.permutation(seed, each.rows, window, each.start) if shuffle else tf.zeros([0], tf.int64)
            )
            return each._replace(data=()), stored, places + each.offset

        def block(piece: tuple[tuple[_Span, Batch, tf.Tensor], tf.Tensor]) -> Block:
            (each, stored, places), start = piece
            stop, last = tf.minimum(start + block_rows, each.rows), tf.equal(each.rows, 0)
            batch = (
                stored.take(places[start:stop])
                if shuffle
                else stored.between(each.offset + start, each.offset + stop)
            )
            batch, tallies = stage(batch, each.epoch.seed, (each.start + start) // block_rows)
            # What was counted before a filter is known only as a whole, so it comes with the epoch's end.
            totals = {tag: loosened(tf.constant([row], tf.float64)) for tag, row in self._tallies.items()}
            ending = Block(batch, totals, each.epoch, last).tallied_if(last)
            return ending._replace(tallies=ending.tallies | tallies)

        spans = order.epochs().flat_map(lambda epoch: self._spans(epoch, order, span))
        unpacked = spans.map(unpack).apply(lambda each: each.prefetch(1))
        pieces = unpacked.pieces(lambda each: (tf.range(0, tf.maximum(each[0].rows, 1), block_rows),))
        return pieces.map(block, parallel=1)
