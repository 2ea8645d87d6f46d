"""A cache as a stream: of small rows themselves, or of locations at which a native op or Python reads the rows."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.batch import Batch
from tfgraph.columns.checks import no_problem
from tfgraph.columns.column import Column, size_of
from tfgraph.dataset.cache import arrays as cache_arrays
from tfgraph.dataset.cache.container import Manifest, damaged
from tfgraph.dataset.cache.file_format import Rows
from tfgraph.dataset.cache.fixed_rows import FixedRows
from tfgraph.dataset.cache.framed_rows import FramedRows
from tfgraph.errors import DataError
from tfgraph.graph.calling import Function
from tfgraph.graph_errors import python_errors
from tfgraph.native import ops
from tfgraph.order import permutation
from tfgraph.order.buffers import in_windows
from tfgraph.order.order import Epoch, Order
from tfgraph.sources.blocks import Block, BlockSize, Positions
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.source import Stream
from tfgraph.sources.tfrecord.locations import LOCATIONS_SPEC, NO_LOCATIONS, LocationBlock

# The rows of one sweep of a file take so much memory, with 24 bytes for finding each.
_SWEEP_BYTES = 2**26


@dataclass(frozen=True)
class _FixedBlock(Block):
    ids: np.ndarray
    rows: np.ndarray

    @property
    def sizes(self) -> np.ndarray:  # type: ignore[override]
        return np.broadcast_to(np.int64(self.rows.itemsize), len(self.ids))

    def take(self, rows: np.ndarray | slice) -> "_FixedBlock":
        return _FixedBlock(self.ids[rows], self.rows[rows])

    def followed_by(self, others: Sequence["_FixedBlock"]) -> "_FixedBlock":
        return _FixedBlock(
            *map(np.concatenate, zip(*((each.ids, each.rows) for each in (self, *others)), strict=True))
        )


def _by_text(batch: Batch) -> dict[str, Any]:
    return {str(key): column for key, column in batch.columns.items()}


class _FixedDecoder(Decoder):
    def __init__(self, manifest: Manifest, rows: FixedRows, spec: Batch) -> None:
        self._rows, self._spec, self._dtypes = rows, spec, manifest.dtypes

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return [tf.TensorSpec([], tf.int64), *(tf.TensorSpec([None], each) for each in self._dtypes)]

    @property
    def no_records(self) -> Block:
        return _FixedBlock(np.arange(0), np.zeros(0, (np.void, self._rows.mean_bytes)))

    def arrays(self, block: _FixedBlock) -> Sequence[np.ndarray]:
        return [np.array(len(block)), *self._rows.arrays(block.rows)]

    def columns(self, *tensors: tf.Tensor) -> dict[str, Any]:
        return _by_text(
            cache_arrays.from_arrays(self._spec, tensors[0], list(map(cache_arrays.Unpacked, tensors[1:])))
        )


class _FramedDecoder(Decoder):
    """Its columns are those of the stored batch, by their keys as text."""

    specs = (LOCATIONS_SPEC,)
    no_records = LocationBlock(NO_LOCATIONS)

    def __init__(self, manifest: Manifest, rows: FramedRows, spec: Batch, natively: bool) -> None:
        self._rows, self._spec, self.is_lazy = rows, spec, natively
        self._stored, self._wide = (
            list(map(tf.as_dtype, each)) for each in (manifest.dtypes, manifest.wide_dtypes)
        )

    def arrays(self, block: LocationBlock) -> Sequence[np.ndarray]:
        return [block.locations]

    def _refuse(self, *_: object) -> NoReturn:
        raise DataError(damaged(self._rows.path))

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
            with tf.control_dependencies([no_problem(error)]):
                found = cache_arrays.as_strings(data, tf.identity(moved), self._stored)
        return _by_text(cache_arrays.from_arrays(self._spec, size_of(tensors[0]), found))


def _read(rows: Callable[[], Any], wanted: np.ndarray) -> list[np.ndarray | bytes]:
    """The locations in the bytes, the bytes, and an error or none."""
    try:
        data, moved = rows().read(wanted)
        return [moved, data, b""]
    except DataError as error:
        return [wanted, b"", str(error).encode(errors="backslashreplace")]


def _gathered(numbers: Iterator[np.ndarray], most: int) -> Iterator[np.ndarray]:
    """Runs that grow to about that length, so that the first batches come soon."""
    some, count, wanted = list[np.ndarray](), 0, 0
    for each in numbers:
        some.append(each)
        if (count := count + len(each)) >= wanted:
            yield np.concatenate(some)
            some, count, wanted = [], 0, min(16 * count, most)
    if some:
        yield np.concatenate(some)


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
        if isinstance(rows, FixedRows):
            self.decoder = _FixedDecoder(manifest, rows, spec)
        else:
            self.decoder = _FramedDecoder(manifest, rows, spec, natively and self.is_local)
        self.tallies = {tag: np.array([row], np.float64) for tag, row in manifest.tallies.items()}

    def blocks(self, epoch: Epoch) -> Iterator[Block]:
        return self.at(epoch, lambda first, count: np.arange(first, first + count) + epoch.start)

    def at(self, epoch: Epoch, positions: Positions) -> Iterator[Block]:
        numbers = self._numbers(epoch, positions)
        if isinstance(rows := self._rows, FramedRows):
            return (LocationBlock(rows.index.locations(each)) for each in numbers)
        most = _SWEEP_BYTES // (rows.mean_bytes + 24) if self._order.permutes else 0
        return (_FixedBlock(each, rows.at(each)) for each in _gathered(numbers, most))

    def _numbers(self, epoch: Epoch, positions: Positions) -> Iterator[np.ndarray]:
        order, total, given = self._order, len(self._rows), 0
        key = order.key(epoch)
        for count in BlockSize(self._rows.mean_bytes, is_lazy=True).growing():
            if not len(wanted := (some := positions(given, count))[: np.searchsorted(some, total)]):
                return
            if order.buffer:
                start = int(wanted[0])
                found = in_windows(
                    key, total, order.buffer, self._group_rows, start, int(wanted[-1]) + 1 - start
                )
                # It gives whole windows, so the rest of them comes at no cost.
                wanted = positions(given, len(found)) - start
                numbers = found[wanted[: np.searchsorted(wanted, len(found))]]
            else:
                numbers = permutation.permuted(key, total, wanted) if order.permutes else wanted
            given += len(numbers)
            yield numbers

    def contents(self) -> object:
        return self._crc

    def as_batch(self, columns: Mapping[str, Column], ids: tf.Tensor) -> Batch:
        return Batch(size_of(ids), {int(key): column for key, column in columns.items()}, self._spec.bundles)

    def record_ids(self, key: int) -> Callable[[Block], int]:
        """From a block to the record id that its first row holds under `key`. The block's own ids number the rows."""

        def stored(ids: tf.Tensor, *tensors: tf.Tensor) -> tf.Tensor:
            return self.as_batch(self.decoder.columns(*tensors), ids).unbundled().columns[key].solid().values

        function = Function(stored, [tf.TensorSpec([None], tf.int64), *self.decoder.specs])

        def first(block: Block) -> int:
            with python_errors(), tf.device("CPU:0"):
                return int(function(block.ids, *self.decoder.arrays(block))[0][0])

        return first

    def lengths(self, keys: Sequence[int]) -> list[np.ndarray]:
        """Those of every row's list, for each of these columns."""
        assert isinstance(self._rows, FramedRows)
        firsts = cache_arrays.first_arrays(self._spec)
        parts = [each for _, each in self._rows.parts([firsts[key] for key in keys])]
        return [
            np.concatenate([np.zeros(0, np.uint8), *(part[n].values for part in parts)])
            for n in range(len(keys))
        ]
