"""Feeds epochs from a cache. Python finds the places of the rows, and a native op or Python reads them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, size_of, splits_of
from tfgraph.dataset.cache import arrays as cache_arrays
from tfgraph.dataset.cache.file_format import Manifest, Rows
from tfgraph.dataset.order import Order
from tfgraph.errors import DataError
from tfgraph.monitor.metrics import Tallies
from tfgraph.native import ops
from tfgraph.sources import blocks
from tfgraph.sources.blocks import PLACES, Block, BlockSize, Epoch, cuts
from tfgraph.sources.faults import OTHER_RECORDS
from tfgraph.sources.tfrecord.locations import ID, LENGTH
from tfgraph.stream import Stream, loosened, stepped
from tfgraph.tensors import Seed

_PLACES_SPEC = tf.TensorSpec([None, 4], tf.int64)
_STRING_SPEC = tf.TensorSpec([], tf.string)


class _Span(NamedTuple):
    """Some of an epoch's stream, from the position `start` on. An empty one ends the epoch."""

    start: tf.Tensor
    places: tf.Tensor
    # What Python was asked for: the rows' bytes, or some of their lengths.
    extras: tuple[tf.Tensor, ...]
    epoch: Epoch


class CacheReader:
    def __init__(self, manifest: Manifest, rows: Rows, spec: Batch, native: bool) -> None:
        self.rows, self._spec, self._tallies = rows, spec, manifest.tallies
        self._stored, self._wide = (
            list(map(tf.as_dtype, each)) for each in (manifest.dtypes, manifest.wide_dtypes)
        )
        self._crc = manifest.crc
        self.is_local = not storage.is_remote(rows.path)
        self.reads_natively = native and self.is_local

    def _spans(
        self,
        order: Order,
        rows: int,
        add: Callable[[np.ndarray], Sequence[np.ndarray | bytes]],
        specs: Sequence[tf.TensorSpec],
        most_bytes: float = np.inf,
    ) -> Stream:
        """`add` takes places. It gives them, and extras of those `specs`."""

        def step(key: np.int64, position: np.int64, crc: np.int64) -> list[np.ndarray | bytes] | None:
            if crc != self._crc:
                raise DataError(OTHER_RECORDS)
            wanted, places = rows, None
            while places is None or places[:, LENGTH].sum() > most_bytes:
                numbers = order.permuted(int(key), len(self.rows), int(position), wanted)
                if places is not None and len(numbers) == len(places):
                    break
                wanted, places = len(numbers) // 2, self.rows.places(numbers)
            if not len(places):
                return None
            return [*map(np.array, (key, position + len(places), crc, position)), *add(places)]

        def spans_of(epoch: Epoch) -> Stream:
            start = *order.beginning(epoch), tf.constant(self._crc, tf.int64)
            found = stepped(step, start, (tf.TensorSpec([], tf.int64), _PLACES_SPEC, *specs))
            spans = Stream.of(found).map_inline(lambda each: _Span(each[0], each[1], each[2:], epoch))
            position, places, *extras = (
                tf.zeros([size or 0 for size in each.shape], each.dtype) for each in found.element_spec
            )
            return spans.ending_with(_Span(position, places, tuple(extras), epoch))

        return order.epochs().flat_map(spans_of)

    def _read(self, places: np.ndarray) -> list[np.ndarray | bytes]:
        """The places in the bytes, the bytes, and an error or none."""
        try:
            data, places = self.rows.read(places) if len(places) else (b"", places)
            return [places, data, b""]
        except DataError as error:
            return [places, b"", str(error).encode(errors="backslashreplace")]

    def _refuse(self, *_: object) -> NoReturn:
        raise DataError(self.rows.damaged)

    def _batch(
        self, places: tf.Tensor, data: tf.Tensor | None = None, error: tf.Tensor | None = None
    ) -> Batch:
        """Of places in the file, or else in the `data` that Python has read."""
        arrays: Sequence[cache_arrays.Unpacked | cache_arrays.Shares]
        if data is None:
            fetched = ops.fetch(places, [self.rows.path], 2**62, self._refuse)
            arrays = cache_arrays.unpacked(fetched, self._stored, self._wide)
        else:
            with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.equal(error, b""), data=[error])]):
                arrays = cache_arrays.shares(data, tf.identity(places), self._stored)
        return cache_arrays.from_arrays(self._spec, size_of(places), arrays)

    def load(self, places: tf.Tensor) -> Batch:
        """The rows at some of the places that `placed_blocks` gave."""
        if self.reads_natively:
            return self._batch(places)
        found = tf.numpy_function(self._read, [places], [tf.int64, tf.string, tf.string], stateful=False)
        return self._batch(*map(tf.ensure_shape, found, ([None, 4], [], [])))

    def _block(self, span: _Span, batch: Batch, tallies: Tallies) -> Block:
        # What was counted before a filter is known only as a whole, so it comes with the epoch's end.
        last = tf.equal(tf.size(span.places), 0)
        totals = {tag: loosened(tf.constant([row], tf.float64)) for tag, row in self._tallies.items()}
        ending = Block(batch, totals, span.epoch, last).tallied_if(last)
        return ending._replace(tallies=ending.tallies | tallies)

    def placed_blocks(self, order: Order, unit: int, lengths_of: Iterable[int] = ()) -> Stream:
        """Blocks of PLACES. The columns `lengths_of` come too, with the lengths of their lists and no values."""
        keys, arrays = list(lengths_of), cache_arrays.first_arrays(self._spec)
        parts = [each for _, each in self.rows.parts([arrays[key] for key in keys])] if keys else []
        tables = [
            np.concatenate([np.zeros(0, np.uint8), *(part[n].values for part in parts)])
            for n in range(len(keys))
        ]

        def with_lengths(places: np.ndarray) -> list[np.ndarray]:
            return [places, *(table[places[:, ID]].astype(np.int64) for table in tables)]

        def block(span: _Span) -> Block:
            columns = {PLACES: Column(span.places)}
            for key, splits in zip(keys, map(splits_of, span.extras), strict=True):
                columns[key] = Column(tf.zeros([splits[-1], 0], tf.bool), (splits,))
            return self._block(span, Batch(size_of(span.places), columns), {})

        specs = [tf.TensorSpec([None], tf.int64)] * len(keys)
        return self._spans(order, BlockSize(1, unit).place_rows, with_lengths, specs).map(block)

    def blocks(
        self,
        order: Order,
        unit: int,
        most_rows: int | None,
        group_rows: int | None,
        stage: Callable[[Batch, Seed, tf.Tensor], tuple[Batch, Tallies]],
    ) -> Stream:
        """Blocks on which `stage` has run. The last three arguments are as in a Request."""
        size = BlockSize(self.rows.mean_bytes, unit)
        if self.reads_natively:
            spans = self._spans(order, size.place_rows, lambda places: [places], ())
        else:
            spans = self._spans(order, 4 * size.rows, self._read, [_STRING_SPEC] * 2, blocks.BLOCK_BYTES)

        def bounds(span: _Span) -> tuple[tf.Tensor, tf.Tensor]:
            if not group_rows:
                return cuts(span.places[:, LENGTH], size, size.rows_within(most_rows))
            starts = tf.range(0, tf.maximum(size_of(span.places), 1), group_rows)
            return starts, starts + group_rows

        def block(piece: tuple[_Span, tf.Tensor, tf.Tensor]) -> Block:
            span, start, stop = piece
            batch = self._batch(span.places[start:stop], *span.extras)
            return self._block(
                span, *stage(batch, span.epoch.seed, (span.start + start) // (group_rows or 1))
            )

        return spans.pieces(bounds).map(block, parallel=1)
