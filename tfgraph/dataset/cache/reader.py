"""A cache as a stream of locations, at which a native op or Python reads its rows."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, size_of
from tfgraph.dataset.cache import arrays as cache_arrays
from tfgraph.dataset.cache.file_format import Manifest, Rows
from tfgraph.errors import DataError
from tfgraph.native import ops
from tfgraph.order import permutation
from tfgraph.order.buffers import in_windows
from tfgraph.order.order import Epoch, Order
from tfgraph.sources.blocks import Block, BlockSize
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.source import Stream
from tfgraph.sources.tfrecord.locations import LOCATIONS_SPEC, NO_LOCATIONS, LocationBlock


class CacheDecoder(Decoder):
    """Its columns are those of the stored batch, by their keys as text."""

    specs = (LOCATIONS_SPEC,)
    no_records = LocationBlock(NO_LOCATIONS)

    def __init__(self, manifest: Manifest, rows: Rows, spec: Batch, natively: bool) -> None:
        self._rows, self._spec, self.is_lazy = rows, spec, natively
        self._stored, self._wide = (
            list(map(tf.as_dtype, each)) for each in (manifest.dtypes, manifest.wide_dtypes)
        )

    def arrays(self, block: LocationBlock) -> Sequence[np.ndarray]:
        return [block.locations]

    def _refuse(self, *_: object) -> NoReturn:
        raise DataError(self._rows.damaged)

    def columns(self, *tensors: tf.Tensor) -> dict[str, Any]:
        found: Sequence[cache_arrays.Unpacked | cache_arrays.Strings]
        if self.is_lazy:
            fetched = ops.fetch(tensors[0], [self._rows.path], self._refuse)
            found = cache_arrays.unpacked(fetched, self._stored, self._wide)
        else:
            # TensorFlow keeps such a function for ever, so it must not keep the index.
            read = partial(_read, weakref.ref(self._rows))
            made = tf.numpy_function(read, tensors, [tf.int64, tf.string, tf.string], stateful=False)
            moved, data, error = map(tf.ensure_shape, made, ([None, 4], [], []))
            with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.equal(error, b""), data=[error])]):
                found = cache_arrays.as_strings(data, tf.identity(moved), self._stored)
        batch = cache_arrays.from_arrays(self._spec, size_of(tensors[0]), found)
        return {str(key): column for key, column in batch.columns.items()}


def _read(rows: Callable[[], Any], wanted: np.ndarray) -> list[np.ndarray | bytes]:
    """The locations in the bytes, the bytes, and an error or none."""
    try:
        data, moved = rows().read(wanted)
        return [moved, data, b""]
    except DataError as error:
        return [wanted, b"", str(error).encode(errors="backslashreplace")]


class CacheStream(Stream):
    """The windows of a shuffle hold whole groups of `group_rows`."""

    def __init__(
        self, manifest: Manifest, rows: Rows, spec: Batch, order: Order, group_rows: int, natively: bool
    ) -> None:
        self._rows, self._spec, self._order, self._group_rows, self._crc = (
            rows,
            spec,
            order,
            group_rows,
            manifest.crc,
        )
        self.is_local, self.count = not storage.is_remote(rows.path), len(rows)
        self.decoder = CacheDecoder(manifest, rows, spec, natively and self.is_local)
        self.tallies = {tag: np.array([row], np.float64) for tag, row in manifest.tallies.items()}

    def blocks(self, epoch: Epoch) -> Iterator[Block]:
        order, total, start = self._order, len(self._rows), epoch.start
        key, counts = order.key(epoch), BlockSize(self._rows.mean_bytes, is_lazy=True).growing()
        while start < total:
            if order.buffer:
                numbers = in_windows(key, total, order.buffer, self._group_rows, start, next(counts))
            else:
                numbers = np.arange(start, min(start + next(counts), total))
                numbers = permutation.permuted(key, total, numbers) if order.permutes else numbers
            start += len(numbers)
            yield LocationBlock(self._rows.index.locations(numbers))

    def contents(self) -> object:
        return self._crc

    def as_batch(self, columns: Mapping[str, Column], ids: tf.Tensor) -> Batch:
        return Batch(size_of(ids), {int(key): column for key, column in columns.items()}, self._spec.bundles)

    def lengths(self, keys: Sequence[int]) -> list[np.ndarray]:
        """Those of every row's list, for each of these columns."""
        firsts = cache_arrays.first_arrays(self._spec)
        parts = [each for _, each in self._rows.parts([firsts[key] for key in keys])]
        return [
            np.concatenate([np.zeros(0, np.uint8), *(part[n].values for part in parts)])
            for n in range(len(keys))
        ]
