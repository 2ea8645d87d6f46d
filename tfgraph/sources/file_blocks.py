"""The files of a source as blocks of records and ids.

These datasets never raise. Where a file cannot be read, they give a marker: a blank record with the id
~id, which asks Python to read that file from the record `id` on, and so to find the error.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import TypeVar

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import positions_of, size_of
from tfgraph.columns.deferred import byte_lengths
from tfgraph.errors import DataError
from tfgraph.graph.traced import plain
from tfgraph.sources import blocks
from tfgraph.sources.formats import Format, Record
from tfgraph.sources.reader import ID_BITS, Reader, place_of, record_id_of
from tfgraph.sources.shards import FRAME_BYTES
from tfgraph.sources.source import Request
from tfgraph.stream import cores

_READ_BUFFER = 2**18
# When shuffling, this many files take turns. It shapes the order, so it must stay.
_OPEN_FILES = 4

_Item = TypeVar("_Item")
_Ids = TypeVar("_Ids", int, tf.Tensor)
_Arrays = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Share:
    """One shard's part of a source: some files, and of their records those at `offset` in every `stride`."""

    files: tuple[int, ...]
    stride: int = 1
    offset: int = 0

    @classmethod
    def of(cls, reader: Reader, num_shards: int, shard_index: int) -> "Share":
        """Whole files where they divide evenly. Otherwise every shard reads all files, and keeps its records."""
        sizes = [shard.size for shard in reader.shards]
        loads, owners = [0] * num_shards, {}
        for file in sorted(range(len(sizes)), key=lambda file: -sizes[file]):
            owners[file] = loads.index(min(loads))
            loads[owners[file]] += sizes[file]
        if min(loads) >= 0.8 * max(loads):
            return cls(tuple(file for file in sorted(owners) if owners[file] == shard_index))
        return cls(tuple(sorted(owners)), num_shards, shard_index)

    def owns(self, ids: _Ids) -> tf.Tensor:
        """Each file starts one shard further on, which evens out small ones."""
        return (ids // (1 << ID_BITS) + ids % (1 << ID_BITS)) % self.stride == self.offset


@dataclass(frozen=True)
class FileBlocks:
    reader: Reader
    form: Format
    share: Share
    request: Request

    @property
    def _turn(self) -> int | None:
        turn = self.request.order.turn
        return turn and turn * self.share.stride

    def read(self, files: tf.Tensor) -> tf.data.Dataset:
        """`files` are numbers. They come one by one, or when shuffling take turns."""
        if self.reader.has_tar:
            signature = self.form.spec, tf.TensorSpec([None], tf.int64)
            found = tf.data.Dataset.from_generator(self._in_python, args=(files,), output_signature=signature)
        elif self._turn and not self.request.service and len(self.share.files) > 1:
            # One thread reads as fast as three parse. Any number of them gives the same order.
            threads = min(cores() // 3, _OPEN_FILES)
            parallel = {"num_parallel_calls": threads, "deterministic": True} if threads > 1 else {}
            found = tf.data.Dataset.from_tensor_slices(files).interleave(
                self._in_graph, _OPEN_FILES, **parallel
            )
        else:
            # A service worker must not take files ahead of its need, either.
            found = tf.data.Dataset.from_tensor_slices(files).flat_map(self._in_graph)
        return found if self.share.stride == 1 else found.map(self._own)

    def rest(self, first: int) -> list[tuple[int, Record]]:
        """This shard's records that a marker stands for. A fault is raised or skipped."""
        found = self.reader.rest(first, self.form.read(self.reader, place_of(first)[0]))
        return [each for each in found if self.share.owns(each[0])]

    @plain
    def _own(self, records: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        kept = positions_of(self.share.owns(ids) | (ids < 0))
        return tf.gather(records, kept), tf.gather(ids, kept)

    def arrays(self, pairs: list[tuple[int, Record]]) -> _Arrays:
        return self.form.array([each[1] for each in pairs]), np.array([each[0] for each in pairs], np.int64)

    def _unchecked(self, file: tf.Tensor) -> tf.data.Dataset:
        """Blocks of a TFRecord file's records, up to the first read that fails."""
        shards, size = self.reader.shards, self.request.size
        path, compression = (
            tf.gather([getattr(each, name) for each in shards], file) for name in ("path", "compression")
        )
        records = tf.data.TFRecordDataset(path, compression, _READ_BUFFER)
        safe = [self.reader.safe_records.get(n, -1) if each.container else 0 for n, each in enumerate(shards)]
        if max(safe) >= 0:
            records = records.take(tf.gather(tf.constant(safe, tf.int64), file))
        found = records.batch(self._turn or size.read_rows).ignore_errors()
        if not self._turn:
            found = blocks.join_reads(found, size)
        if size.has_large_records:
            # Reading is then the slowest stage, and must not wait for the small functions that follow it.
            found = found.prefetch(1)
        # ignore_errors tries a file that it cannot open for ever. This gives one element if it opens.
        opens = tf.data.Dataset.zip(
            tf.data.Dataset.range(1), tf.data.FixedLengthRecordDataset(path, 1, buffer_size=1)
        )
        return opens.ignore_errors().flat_map(plain(lambda *_: found))

    @plain
    def _in_graph(self, file: tf.Tensor) -> tf.data.Dataset:
        stated_size = tf.gather(
            tf.constant([each.stated_size for each in self.reader.shards], tf.int64), file
        )

        def number(state: tuple[tf.Tensor, tf.Tensor], block: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], ...]:
            count, size = state
            first, length = file * (1 << ID_BITS) + count, size_of(block)
            size += tf.reduce_sum(byte_lengths(block)) + FRAME_BYTES * length
            # An empty block ends the file. By then, the sizes must add up.
            in_doubt = tf.equal(length, 0) & (tf.not_equal(size % 2**32, stated_size) | tf.equal(count, 0))
            numbered = tf.cond(
                in_doubt, lambda: self._missed(first), lambda: (block, tf.range(first, first + length))
            )
            records, ids = (tf.ensure_shape(each, [None]) for each in numbered)
            return (count + length, size), (tf.size(ids) > 0, records, ids)

        zero = tf.zeros([], tf.int64)
        found = self._unchecked(file).concatenate(tf.data.Dataset.from_tensors(tf.zeros([0], tf.string)))
        # Functions that only hand on their arguments are not run, which saves two changes of thread.
        kept = found.scan((zero, zero), plain(number)).filter(plain(lambda wanted, *_: wanted))
        return kept.map(plain(lambda _, records, ids: (records, ids)))

    def _missed(self, first: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """What TensorFlow's reader left of a file. It comes before any shuffle, as if nothing had been left."""
        if self.request.service:
            return tf.constant([b""]), (-1 - first)[None]

        def missed(first: np.int64) -> _Arrays:
            try:
                return self.arrays(self.rest(int(first)))
            except DataError:
                return self.arrays([(~int(first), self.form.blank)])

        return tuple(tf.numpy_function(missed, [first], [tf.string, tf.int64], stateful=False))

    def _numbered(self, file: int) -> Iterator[tuple[int, Record]]:
        last = record_id_of(file, 0) - 1
        try:
            for last, record in self.reader.good(file, self.form.read(self.reader, file)):
                yield last, record
        except DataError:
            yield ~(last + 1), self.form.blank

    def _joined(self, pairs: Iterator[tuple[int, Record]]) -> Iterator[_Arrays]:
        block, size, rows = [], 0, self._turn or self.request.size.rows
        for pair in pairs:
            block.append(pair)
            size += len(pair[1]) if isinstance(pair[1], bytes) else sum(map(len, pair[1]))
            if len(block) == rows or (size >= blocks.BLOCK_BYTES and not self._turn):
                yield self.arrays(block)
                block, size = [], 0
        if block:
            yield self.arrays(block)

    def _in_python(self, files: np.ndarray) -> Iterator[_Arrays]:
        readers = map(self._numbered, files.tolist())
        if self._turn:
            yield from _in_turns(map(self._joined, readers))
        else:
            yield from self._joined(pair for each in readers for pair in each)


def _in_turns(waiting: Iterator[Iterator[_Item]]) -> Iterator[_Item]:
    """The order of `Dataset.interleave`: when a file ends, the next takes its place from the next round on."""
    places: list[Iterator[_Item] | None] = [None] * _OPEN_FILES
    for place in cycle(range(_OPEN_FILES)):
        current = places[place] = places[place] or next(waiting, None)
        if current is None:
            if not any(places):
                return
        elif (item := next(current, None)) is None:
            places[place] = None
        else:
            yield item
