"""The files of a source as blocks of records and ids.

These datasets never raise. Where a file cannot be read, they give a marker: a blank record with the id
~id, which asks Python to read that file from the record `id` on, and so to find the error. Reading
again cannot show that a file changed, so that has an id of its own.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import TypeVar

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import positions_of, size_of
from tfgraph.columns.deferred import byte_lengths
from tfgraph.errors import DataError
from tfgraph.graph.traced import no_autograph
from tfgraph.sources import blocks
from tfgraph.sources.blocks import Epoch
from tfgraph.sources.files.versions import FileVersion
from tfgraph.sources.formats import Format, Numbered, Record, size_in_bytes
from tfgraph.sources.origins import END
from tfgraph.sources.reader import ID_BITS, ChangeError, Reader, change_id, place_of, record_id_of
from tfgraph.sources.share import Share
from tfgraph.sources.source import Request
from tfgraph.sources.tfrecord.frames import FRAME_BYTES
from tfgraph.sources.watch import Watch
from tfgraph.stream import cores
from tfgraph.tensors import Seed

_READ_BUFFER = 2**18
_READS_AHEAD = 4
# When shuffling, this many files take turns. It shapes the order, so it must stay.
OPEN_FILES = 4

_Item = TypeVar("_Item")
_Arrays = tuple[np.ndarray, np.ndarray]
_Tensors = tuple[tf.Tensor, tf.Tensor]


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

    def read(self, epoch: Epoch | None) -> tf.data.Dataset:
        """The files come one by one, or when shuffling take turns."""
        seed = None if epoch is None else epoch.seed
        files = self.request.order.files(np.array(self.share.files, np.int64), seed)
        if self.reader.has_tar:
            signature = self.form.spec, tf.TensorSpec([None], tf.int64)
            found = tf.data.Dataset.from_generator(self._in_python, args=(files,), output_signature=signature)
        elif self.request.service:
            # A service worker must not take files ahead of its need.
            found = tf.data.Dataset.from_tensor_slices(files).flat_map(self._on_worker)
        else:
            found = self._watched(files, seed)
            if self.request.size.has_large_records and not self._turn:
                # This keeps the later stages busy while the next file opens.
                found = found.prefetch(_READS_AHEAD)
        return found if self.share.stride == 1 else found.map(self._own)

    def resolved(self, block: Numbered) -> Numbered:
        return [pair for each in block for pair in ([each] if each[0] >= 0 else self._rest(~each[0]))]

    def _rest(self, first: int) -> Numbered:
        """This shard's records that a marker stands for. A fault is raised or skipped."""
        file = place_of(first)[0]
        if first == change_id(file):
            self.reader.report_change(file)
            return []
        found = self.reader.rest(first, self.form.read(self.reader, file))
        return [each for each in found if self.share.owns(each[0])]

    @no_autograph
    def _own(self, records: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        kept = positions_of(self.share.owns(ids) | (ids < 0) | (ids >= END))
        return tf.gather(records, kept), tf.gather(ids, kept)

    def _watched(self, files: tf.Tensor, seed: Seed | None) -> tf.data.Dataset:
        """TFRecord files, which TensorFlow reads and Python checks for changes."""
        watch = Watch(self.reader)
        # With only constants to wait for, the call would be folded, and made once for all epochs.
        versions = tf.numpy_function(
            lambda _: watch.versions(self.share.files), [seed], tf.int64, stateful=False
        )
        versions = tf.ensure_shape(versions, [len(self.reader.data_files), len(FileVersion._fields)])

        @no_autograph
        def read(file: tf.Tensor, saved: tf.Tensor) -> tf.data.Dataset:
            given = [file, tf.gather(versions, file), saved]
            answers = tf.numpy_function(watch.opening, given, [tf.bool, tf.string, tf.int64], stateful=False)
            readable, compression, safe = (tf.ensure_shape(each, []) for each in answers)
            found = self._unchecked(file, compression, safe, self.reader.has_unsafe_records)
            found = found.take(tf.where(readable, tf.constant(-1, tf.int64), 0))

            def ending(count: tf.Tensor, size: tf.Tensor) -> _Tensors:
                missed, dtypes = partial(self._missed, watch), [tf.string, tf.int64]
                return tuple(tf.numpy_function(missed, [*given, count, size], dtypes, stateful=False))

            return self._numbered_in_graph(file, found, ending)

        # A checkpoint holds the elements of the files that are open, and so their versions.
        each = tf.data.Dataset.from_tensor_slices((files, tf.gather(versions, files)))
        if not self._turn or len(self.share.files) <= 1:
            return each.flat_map(read)
        # One thread reads as fast as three parse. Any number of them gives the same order.
        threads = min(cores() // 3, OPEN_FILES)
        parallel = {"num_parallel_calls": threads, "deterministic": True} if threads > 1 else {}
        return each.interleave(read, OPEN_FILES, **parallel)

    def _missed(
        self,
        watch: Watch,
        number: np.int64,
        noted: np.ndarray,
        saved: np.ndarray,
        count: np.int64,
        size: np.int64,
    ) -> _Arrays:
        """What TensorFlow's reader left of a file. It comes before any shuffle, as if nothing had been left."""
        file = int(number)
        first = record_id_of(file, int(count))
        try:
            if watch.has_changed(file, noted, saved):
                self.reader.report_change(file)
            elif not watch.adds_up(file, int(count), int(size)):
                return self.form.arrays(self._rest(first))
        except DataError as error:
            return self.form.arrays([self._marker(first, error)])
        return self.form.arrays([])

    def _marker(self, first: int, error: DataError) -> tuple[int, Record]:
        return ~(change_id(place_of(first)[0]) if isinstance(error, ChangeError) else first), self.form.blank

    @no_autograph
    def _on_worker(self, file: tf.Tensor) -> tf.data.Dataset:
        """A service's workers have no Python, so they hold a file to what was known of it beforehand."""
        data_files = list(map(self.reader.last_seen, range(len(self.reader.data_files))))
        safe = [
            self.reader.safe_records(n) if each.container == "tfrecord" else 0
            for n, each in enumerate(data_files)
        ]
        compression = tf.gather([each.compression for each in data_files], file)
        stated_size = tf.gather(tf.constant([each.stated_size for each in data_files], tf.int64), file)
        found = self._unchecked(
            file, compression, tf.gather(tf.constant(safe, tf.int64), file), max(safe) >= 0
        )
        # This gives one element if the file opens.
        opens = tf.data.Dataset.zip(
            tf.data.Dataset.range(1), tf.data.FixedLengthRecordDataset(self._path(file), 1, buffer_size=1)
        )

        def ending(count: tf.Tensor, size: tf.Tensor) -> _Tensors:
            markers = tf.cast(tf.not_equal(size % 2**32, stated_size) | tf.equal(count, 0), tf.int32)[None]
            following = file * (1 << ID_BITS) + count
            ids = tf.fill(markers, -1 - following)
            sent = self.share.owned(file, count) + size_of(ids)
            ids = tf.concat([ids, [END + (following if self.request.tracks_origins else sent)]], 0)
            return tf.fill(tf.shape(ids), b""), ids

        return self._numbered_in_graph(
            file, opens.ignore_errors().flat_map(no_autograph(lambda *_: found)), ending
        )

    def _path(self, file: tf.Tensor) -> tf.Tensor:
        return tf.gather([each.path for each in self.reader.data_files], file)

    def _unchecked(
        self, file: tf.Tensor, compression: tf.Tensor, safe: tf.Tensor, limited: bool
    ) -> tf.data.Dataset:
        """Blocks of a TFRecord file's records, up to the first read that fails, and if `limited` to `safe`.

        The file must be known to open, since ignore_errors would try it for ever.
        """
        size = self.request.size
        records = tf.data.TFRecordDataset(self._path(file), compression, _READ_BUFFER)
        if limited:
            records = records.take(safe)
        found = records.batch(self._turn or size.read_rows).ignore_errors()
        if size.has_large_records:
            # Reading is then the slowest stage, and must wait for nothing. The reads are joined later.
            return found.prefetch(1 if self._turn else 2)
        return found if self._turn else blocks.join_reads(found, size)

    def _numbered_in_graph(
        self, file: tf.Tensor, found: tf.data.Dataset, ending: Callable[[tf.Tensor, tf.Tensor], _Tensors]
    ) -> tf.data.Dataset:
        """Gives a file's blocks their ids. `ending` makes a last block, from the count and size of all."""

        def number(state: _Tensors, block: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], ...]:
            count, size = state
            first, length = file * (1 << ID_BITS) + count, size_of(block)
            size += tf.reduce_sum(byte_lengths(block)) + FRAME_BYTES * length
            # An empty block ends the file.
            numbered = tf.cond(
                tf.equal(length, 0),
                lambda: ending(count, size),
                lambda: (block, tf.range(first, first + length)),
            )
            records, ids = (tf.ensure_shape(each, [None]) for each in numbered)
            return (count + length, size), (tf.size(ids) > 0, records, ids)

        zero = tf.zeros([], tf.int64)
        found = found.concatenate(tf.data.Dataset.from_tensors(tf.zeros([0], tf.string)))
        # Functions that only hand on their arguments are not run, which saves two changes of thread.
        kept = found.scan((zero, zero), no_autograph(number)).filter(no_autograph(lambda wanted, *_: wanted))
        return kept.map(no_autograph(lambda _, records, ids: (records, ids)))

    def _numbered(self, file: int, noted: FileVersion) -> Iterator[tuple[int, Record]]:
        last = record_id_of(file, 0) - 1
        try:
            if self.reader.has_changed(file, noted):
                self.reader.report_change(file)
                return
            for last, record in self.reader.good(file, self.form.read(self.reader, file)):
                yield last, record
        except DataError as error:
            yield self._marker(last + 1, error)

    def _joined(self, pairs: Iterator[tuple[int, Record]]) -> Iterator[_Arrays]:
        block, size, rows = [], 0, self._turn or self.request.size.rows
        for pair in pairs:
            block.append(pair)
            size += size_in_bytes(pair[1])
            if len(block) == rows or (size >= blocks.BLOCK_BYTES and not self._turn):
                yield self.form.arrays(block)
                block, size = [], 0
        if block:
            yield self.form.arrays(block)

    def _in_python(self, files: np.ndarray) -> Iterator[_Arrays]:
        versions = Watch(self.reader).versions(files.tolist()).tolist()
        readers = (self._numbered(file, FileVersion(*versions[file])) for file in files.tolist())
        if self._turn:
            yield from in_turns(map(self._joined, readers))
        else:
            yield from self._joined(pair for each in readers for pair in each)


def in_turns(waiting: Iterator[Iterator[_Item]]) -> Iterator[_Item]:
    """The order of `Dataset.interleave`: when a file ends, the next takes its place from the next round on."""
    places: list[Iterator[_Item] | None] = [None] * OPEN_FILES
    for place in cycle(range(OPEN_FILES)):
        current = places[place] = places[place] or next(waiting, None)
        if current is None:
            if not any(places):
                return
        elif (item := next(current, None)) is None:
            places[place] = None
        else:
            yield item
