"""The one route without Python: the workers of a tf.data service read the files, and run the stage.

They send each block's ids along. The client ticks those off, and reads for itself whatever has not come by the end.
"""

import logging
import math
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast
from urllib.parse import urlsplit

import numpy as np
import tensorflow as tf

from tfgraph import seeds, storage
from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column, positions_of, size_of, with_zeros
from tfgraph.columns.deferred import byte_lengths
from tfgraph.compiler.opening import FOLDER
from tfgraph.dataset import data_ops
from tfgraph.errors import DataError, SchemaError, quote
from tfgraph.graph.defs import python_ops
from tfgraph.graph.traced import no_autograph
from tfgraph.order.ids import ID_BITS, INDEX_MASK
from tfgraph.order.order import Epoch
from tfgraph.sources.blocks import Block, ObjectBlock, recut
from tfgraph.sources.dataset_source import DatasetSource
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.versions import FileVersion
from tfgraph.sources.mixture import Mixture
from tfgraph.sources.reader import Wanted
from tfgraph.sources.running import BlockStage, Runner
from tfgraph.sources.source import Request, Source
from tfgraph.sources.split import SplitSource
from tfgraph.sources.tfrecord.frames import FRAME_BYTES
from tfgraph.sources.tfrecord.reader import TFRecordReader
from tfgraph.sources.tfrecord.source import RecordSource
from tfgraph.tensors import Nest

CANNOT_RUN = "Service workers cannot run"

_PATIENCE_SECONDS = 10
# As long as a dispatcher waits by default before it takes a worker for missing.
_SILENCE_SECONDS = 600
# The end of an epoch waits for a tick or two.
_TICKS_A_SECOND = 10
_RAN, _FAILED, _TICK, _END = range(4)
_READ_BUFFER, _MOST_ROWS, _BLOCKS_AT_ONCE = 2**18, 1024, 4
# A file's last record is followed by a blank one, whose id is ~(the next id). This is added to that unless the
# records are surely all.
_UNSURE = 1 << 62

_log = logging.getLogger("tfgraph")


class Arrival(NamedTuple):
    """What the stage made of a block, or None. With no shuffle, its records are of one file, and follow its last."""

    tensors: list[tf.Tensor] | None
    file: int
    completed: Sequence[int] = ()  # The files of which nothing more will come.


@dataclass
class _Tally:
    """Which of a file's records have come."""

    seen: np.ndarray
    missing: float = math.inf


class Workers:
    def __init__(self, address: str, source: Source, request: Request, stage: BlockStage) -> None:
        whole = source.whole if isinstance(source, SplitSource) else source
        self._address, self._source, self._request = address, _checked(whole, request), request
        if FOLDER.key in request.features:
            raise SchemaError("Give Open a root= on a disk that the workers share, or leave service= out.")
        if isinstance(source, SplitSource):
            source.refuse_if_empty()
            request, stage = source.widened(request), _on_one_side(source, request, stage)
        own = self._source
        self._decoder = own.stock_decoder(request) if isinstance(own, RecordSource) else own.decoder(request)
        self.runner = Runner(self._decoder, stage, source)
        if python_ops(self.runner.function.traced):
            raise SchemaError(
                f"{CANNOT_RUN} Python, which a ByExampleF, BySampleF or Map here needs. "
                "Use ByKeyValue, ByPredicate and TensorFlow ops, or leave service= out."
            )
        self._rows = min(request.size.rows, _MOST_ROWS)
        self._reading = own.reading(request.order, Wanted({}, self._rows))
        # By file: a version that the client has read to its end, and how many records that had.
        self._counts: dict[int, tuple[FileVersion, int]] = {}
        blocks = self._blocks().interleave(
            self._tried, _BLOCKS_AT_ONCE, 1, _BLOCKS_AT_ONCE, deterministic=True
        )
        self._job = distribute(address, blocks)

    def _blocks(self) -> tf.data.Dataset:
        """Records and their ids."""
        buffer = self._request.order.buffer
        if isinstance(self._source, DatasetSource):
            found = self._source.records.enumerate().map(
                no_autograph(lambda number, record: (record, number))
            )
            return (found.shuffle(buffer) if buffer else found).batch(self._rows)
        files = np.array(self._reading.shard.files, np.int64)
        # The dispatcher deals out the files. Shuffling them in the graph would send them all to one worker.
        files = np.random.default_rng().permutation(files) if buffer else files
        found = tf.data.Dataset.from_tensor_slices(files).flat_map(self._of_file)
        return found.unbatch().shuffle(buffer).batch(self._rows) if buffer else found

    @no_autograph
    def _of_file(self, file: tf.Tensor) -> tf.data.Dataset:
        known = [cast(DataFile, each.last_seen) for each in self._source.readers]
        path, compression = (
            tf.gather([getattr(each, name) for each in known], file) for name in ("path", "compression")
        )
        stated_size, shard = (
            tf.gather(np.array([each.stated_size for each in known], np.int64), file),
            self._reading.shard,
        )

        def numbered(state: tuple[tf.Tensor, tf.Tensor], records: tf.Tensor) -> Nest:
            count, size = (
                state[0] + size_of(records),
                state[1] + tf.reduce_sum(byte_lengths(records) + FRAME_BYTES),
            )
            ids = tf.range(state[0], count) + file * (1 << ID_BITS)
            own = positions_of(tf.equal((tf.range(state[0], count) + file) % shard.stride, shard.offset))
            # TensorFlow's reader ends in silence at some cuts, so the sizes must add up to what the file states.
            is_unsure = tf.cast(tf.not_equal(size % 2**32, stated_size), tf.int64)
            end = tf.fill(
                [tf.cast(tf.equal(size_of(records), 0), tf.int32)],
                -1 - file * (1 << ID_BITS) - count - is_unsure * _UNSURE,
            )
            ids = tf.concat([tf.gather(ids, own), end], 0)
            return (count, size), (with_zeros(tf.gather(records, own), size_of(end)), ids)

        # `ignore_errors` would try for ever to open a file that does not open. This gives one element if it does.
        opens = tf.data.Dataset.zip(
            tf.data.Dataset.range(1), tf.data.FixedLengthRecordDataset(path, 1, buffer_size=1)
        )
        records = tf.data.TFRecordDataset(path, compression, _READ_BUFFER).batch(self._rows * shard.stride)
        found = opens.ignore_errors().flat_map(no_autograph(lambda *_: records.ignore_errors()))
        found = found.concatenate(tf.data.Dataset.from_tensors(tf.zeros([0], tf.string)))
        return found.scan((tf.zeros([], tf.int64),) * 2, no_autograph(numbered))

    @no_autograph
    def _tried(self, records: tf.Tensor, ids: tf.Tensor) -> tf.data.Dataset:
        """One element: what the stage makes of the block or, if that fails, the records for the client to look at."""
        function = self.runner.function

        def ran(records: tf.Tensor, ids: tf.Tensor) -> Nest:
            real = positions_of(ids >= 0)
            own = checked(
                tf.gather(records, real), byte_lengths(records) <= self._source.limits.record_bytes, ""
            )
            return (
                _RAN,
                ids,
                records[:0],
                *function.traced(tf.gather(ids, real), seeds.of_clock(), ids[0], own),
            )

        block = tf.data.Dataset.from_tensors((records, ids)).filter(
            no_autograph(lambda _, ids: tf.size(ids) > 0)
        )
        failed = block.map(
            no_autograph(lambda records, ids: (_FAILED, ids, records, *_blanks(function.spec)))
        )
        return block.map(no_autograph(ran)).ignore_errors().concatenate(failed).take(1)

    def epoch(self) -> Iterator[Arrival]:
        """It is one job of the service."""
        reading, tallies, count = self._reading, dict[int, _Tally](), 0
        is_own, versions = isinstance(self._source, DatasetSource), reading.versions()
        waiting = set(reading.shard.files)
        for kind, ids, records, *tensors in _watched(self._job, self._address):
            ids, count = np.asarray(ids), count + len(ids)
            found = tensors if (ids >= 0).any() else None
            if int(kind) == _FAILED and found:
                found = self._run_here(ObjectBlock.of(ids, records.numpy()).where(ids >= 0))
            completed = [] if is_own else self._tick_off(ids, tallies, waiting, versions)
            yield Arrival(found, int(ids[0] if ids[0] >= 0 else ~ids[0] % _UNSURE) >> ID_BITS, completed)
        if isinstance(self._source, DatasetSource) and count != self._source.records.cardinality():
            raise DataError(_LOST)
        for file in () if is_own else sorted(waiting):
            yield from self._recovered(file, tallies.get(file), versions[file])

    def _run_here(self, block: Block) -> list[tf.Tensor] | None:
        is_over = block.sizes > self._source.limits.record_bytes
        for record_id, size in zip(block.ids[is_over].tolist(), block.sizes[is_over].tolist(), strict=True):
            over = self._source.limits.exceeded("record_bytes")
            self._source.faults.report(
                record_id, f"{self._source.describe(record_id)}: it has {size} bytes, {over}"
            )
        return self.runner(block.where(~is_over), Epoch(seeds.of_number(time.time_ns())), 0)

    def _tick_off(
        self,
        ids: np.ndarray,
        tallies: dict[int, _Tally],
        waiting: set[int],
        versions: Mapping[int, FileVersion],
    ) -> list[int]:
        """Gives the files that these ids complete."""
        files, shard, completed = np.where(ids < 0, ~ids % _UNSURE, ids) >> ID_BITS, self._reading.shard, []
        for file in np.unique(files).tolist():
            own, tally = ids[files == file], tallies.setdefault(file, _Tally(np.zeros(0, bool)))
            indexes = own[own >= 0] & INDEX_MASK
            if (needed := int(indexes.max(initial=-1)) + 1) > len(tally.seen):
                tally.seen = np.pad(tally.seen, (0, 2 * needed - len(tally.seen)))
            if file not in waiting or tally.seen[indexes].any():
                raise DataError(_LOST)
            tally.seen[indexes], tally.missing = True, tally.missing - len(indexes)
            for end in (~own[own < 0]).tolist():
                if end < _UNSURE or self._counts.get(file) == (versions[file], end & INDEX_MASK):
                    owned = len(range((shard.offset - file) % shard.stride, end & INDEX_MASK, shard.stride))
                    tally.missing = owned - int(tally.seen.sum())
            if not tally.missing:
                completed.append(file)
                waiting.remove(file)
                del tallies[file]
        return completed

    def _recovered(self, file: int, tally: _Tally | None, version: FileVersion) -> Iterator[Arrival]:
        """Reading a file here names its damage, and gives the records that a worker has lost."""
        seen, total, lost = np.append(tally.seen if tally else [], False).astype(bool), 0, 0
        for block in recut(self._reading.whole_file(file, version), self._request.size):
            total += len(block)
            block = self._reading.owned(block)
            if len(block := block.where(~seen[np.minimum(block.ids & INDEX_MASK, len(seen) - 1)])):
                lost += len(block)
                yield Arrival(self._run_here(block), file)
        if lost:
            name = self._source.readers[file].name
            _log.warning(
                "The service did not give %d records of %s, so the client has read them.", lost, name
            )
        self._counts[file] = version, total
        yield Arrival(None, file, [file])


_LOST = (
    "The service did not give each record of this epoch once. It loses some when a worker dies, even if that is "
    "started again. Check the workers, and run the epoch again."
)


def _checked(source: Source, request: Request) -> RecordSource | DatasetSource:
    if isinstance(source, DatasetSource):
        if source.records.cardinality() < 0 or request.order.num_shards > 1:
            raise SchemaError(
                "service= can take a tf.data dataset only whole, and if its length is known. Otherwise records that a "
                "worker loses would go unnoticed. Pass tg.read(files), or apply tf.data.experimental.service."
                "distribute to your dataset and leave service= out."
            )
        return source
    if isinstance(source, RecordSource) and all(isinstance(each, TFRecordReader) for each in source.readers):
        for path in (each.path for each in source.data_files if storage.store_of(each.path)):
            raise SchemaError(
                f"Service workers read with TensorFlow, which cannot reach {quote(path)}. Copy the files to a disk "
                "that the workers share, or leave service= out."
            )
        return source
    what = (
        "keep the shares of a mixture. Write it"
        if isinstance(source, Mixture)
        else "make windows. Write them"
    )
    if isinstance(source, FileSource):
        has_tar = any(each.container == "tar" for each in source.data_files)
        what = (
            f"read {'tar shards' if has_tar else 'tables, text, photos, clips or data in memory'}. Write them"
        )
    raise SchemaError(f"Service workers cannot {what} as TFRecords with tg.convert or `tfgraph convert`.")


def _on_one_side(source: SplitSource, request: Request, stage: BlockStage) -> BlockStage:
    def filtered(columns: Mapping[str, Column], ids: tf.Tensor, *others: tf.Tensor) -> Nest:
        kept = positions_of(source.holds(columns, ids, source.widened(request).features))
        return stage(
            {key: columns[key].take(kept) for key in request.features}, tf.gather(ids, kept), *others
        )

    return filtered


def _blanks(specs: Nest) -> list[tf.Tensor]:
    return [tf.zeros([size or 0 for size in each.shape], each.dtype) for each in tf.nest.flatten(specs)]


def distribute(address: str, blocks: tf.data.Dataset) -> tf.data.Dataset:
    _check_reachable(address)
    options = tf.data.Options()
    options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    try:
        # The other mode gives every worker all the data.
        return blocks.with_options(options).apply(
            tf.data.experimental.service.distribute("distributed_epoch", address)
        )
    except tf.errors.OpError as error:
        raise SchemaError(
            f"The service at {quote(address)} refused the dataset: {storage.reason(error)}"
        ) from None


def _watched(job: tf.data.Dataset, address: str) -> Iterator[tuple[tf.Tensor, ...]]:
    """Fails where TensorFlow would wait for ever, as it does for a dead worker.

    Ticks come between the job's elements. Only those that are taken count, so a client may pause for any time.
    """

    def marks(kind: int, dataset: tf.data.Dataset) -> tf.data.Dataset:
        return dataset.map(no_autograph(lambda _: (kind, *_blanks(job.element_spec[1:]))))

    def job_or_ticks(is_job: tf.Tensor) -> tf.data.Dataset:
        ticks = data_ops.numbers().then(tf.raw_ops.TakeDataset, count=is_job - 1)
        # No Python sleeps here, since a thread that is in it when the process ends would never be joined.
        slowed = ticks.then(tf.raw_ops.SleepDataset, sleep_microseconds=10**6 // _TICKS_A_SECOND)
        ticking = marks(
            _TICK, tf.data.experimental.from_variant(slowed.variant, tf.TensorSpec(None, tf.int64))
        )
        # A count of -1 takes all.
        return job.concatenate(marks(_END, tf.data.Dataset.range(1))).take(-is_job).concatenate(ticking)

    silent = 0
    with tf.device("CPU:0"):
        both = iter(
            tf.data.Dataset.range(2).interleave(no_autograph(job_or_ticks), 2, 1, 2, deterministic=False)
        )
    while (kind := int((element := next(both))[0])) != _END:
        if kind != _TICK:
            yield element
        if (silent := silent + 1 if kind == _TICK else 0) > _SILENCE_SECONDS * _TICKS_A_SECOND:
            raise DataError(
                f"The service at {quote(address)} has sent nothing for {_SILENCE_SECONDS} seconds, as when a worker "
                "has died and is not started again. Check the workers, and run again."
            )


def _check_reachable(address: str) -> None:
    """TensorFlow would wait an hour for a dispatcher that is not there."""
    try:
        parts = urlsplit(address if "://" in address else f"grpc://{address}")
        host, port = parts.hostname, parts.port
    except (TypeError, ValueError):
        host = port = None
    if not host or not port:
        raise SchemaError(f'service= takes a dispatcher\'s address, "grpc://host:port", not {address!r}.')
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            socket.create_connection((host, port), _PATIENCE_SECONDS).close()
            return
        except OSError as error:
            if time.monotonic() > deadline:
                raise SchemaError(
                    f"No dispatcher answers at {quote(address)}: {error}. Start it, or correct the address."
                ) from None
            time.sleep(0.2)
