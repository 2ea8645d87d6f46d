"""Stores a pipeline's outputs, or a model's, in the order of the records."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from typing import Any, Protocol

import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.column import Column
from tfgraph.errors import one_of
from tfgraph.executors.batches import Batching
from tfgraph.executors.cutting import Cut, cutting
from tfgraph.executors.tasks import RESULT_BYTES
from tfgraph.graph_errors import python_errors
from tfgraph.schema import fixed_elements
from tfgraph.sources.blocks import USUAL_ROWS
from tfgraph.sources.source import Source
from tfgraph.sources.tfrecord.serialize import Serializer
from tfgraph.sources.tfrecord.units import note_units
from tfgraph.tensors import AnyTensor
from tfgraph.times import units_of
from tfgraph.writing import output
from tfgraph.writing.job import Job
from tfgraph.writing.output import Written


class _Encoder(Protocol):
    def __call__(self, columns: Mapping[str, Column], rows: int) -> Any:
        """Some rows, as the shards take them."""

    def merge(self, later: Any) -> None:
        """Takes over what a worker's has seen."""

    def finish(self) -> None:
        """After the last row."""


class _Shards(Protocol):
    def begin(self, path: str) -> None: ...

    def add(self, encoded: Any) -> int:
        """Gives the bytes that this added to the shard."""

    def end(self) -> None: ...

    def finish(self) -> None:
        """After the last shard's end."""

    def close(self) -> None:
        """Also after a failure."""


class _RecordShards:
    _writer: tf.io.TFRecordWriter | None = None

    def begin(self, path: str) -> None:
        self._writer = tf.io.TFRecordWriter(path)

    def add(self, records: list[bytes]) -> int:
        assert self._writer is not None
        for record in records:
            self._writer.write(record)
        return sum(map(len, records))

    def end(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()

    finish = close = end


def _encoder_and_shards(format: str, job: Job) -> tuple[_Encoder, _Shards]:
    if format == "tfrecord":
        return Serializer(job.features, job.sequence_keys, "Cast it to float32"), _RecordShards()
    # pyarrow takes long to import, and only tables need it.
    from tfgraph.writing.parquet import ParquetShards, TableEncoder

    return TableEncoder(job.features), ParquetShards()


def _encoded(
    job: Job, encoder: _Encoder, batches: Iterable[Mapping[str, AnyTensor]]
) -> Iterator[tuple[int, Any]]:
    return ((rows, encoder(columns, rows)) for rows, columns in job.results(batches))


def _batching(job: Job, source: Source, format: str, batch_size: int) -> Batching:
    def summary(batches: Iterable[Mapping[str, AnyTensor]]) -> object:
        encoder = _encoder_and_shards(format, job)[0]
        return list(_encoded(job, encoder, batches)), encoder

    return Batching(job.program, source, batch_size, summary, any_batches=job.model is None)


def _row_bytes(job: Job, source: Source) -> float:
    """A guess. What has no fixed size is taken to be as large as a stored record."""
    fixed = [each for each in job.features.values() if None not in each.shape and each.dtype != tf.string]
    size = sum(fixed_elements(each.shape) * each.dtype.size for each in fixed)
    return max(size + source.typical_record_bytes * (len(fixed) < len(job.features)), 1)


def write(
    job: Job,
    source: Source,
    folder: str,
    format: str,
    batch_size: int,
    overwrite: bool,
    progress: Callable[[int], None] | None,
    executor: Executor | None,
    portable: Any,
) -> Written:
    """The pickle of `portable` gives a worker the job. Workers write no file, so a task may safely run twice."""
    one_of("write: format", format, ("tfrecord", "parquet"))
    (encoder, shards), row_bytes = _encoder_and_shards(format, job), _row_bytes(job, source)

    def by_workers(cut: Cut) -> Iterator[tuple[int, Any]]:
        make = partial(_batching, portable, source, format, batch_size)
        most_rows = min(int(RESULT_BYTES / row_bytes) + 1, USUAL_ROWS)
        for batches, later in _batching(job, source, format, batch_size).over(cut, make, most_rows):
            encoder.merge(later)
            yield from batches

    records = size = 0
    with (
        cutting(executor, source, row_bytes / source.typical_record_bytes) as cut,
        output.replacing_shards(folder, overwrite, source) as draft,
        closing(shards),
    ):
        output.refuse_missed(job.missed_in(source, (cut or source).keys_beyond_sample), "Select")
        # The names hold the count of shards, which shows only at the end.
        paths = [storage.join(draft, "0")]
        shards.begin(paths[0])
        with python_errors():
            for rows, encoded in (
                by_workers(cut) if cut else _encoded(job, encoder, job.batches(source, batch_size))
            ):
                if size >= output.SHARD_BYTES:
                    shards.end()
                    paths, size = [*paths, storage.join(draft, str(len(paths)))], 0
                    shards.begin(paths[-1])
                size, records = size + shards.add(encoded), records + rows
                if progress:
                    progress(rows)
        if not records:
            shards.add(encoder(job.nothing(), 0))
        shards.end()
        shards.finish()
        encoder.finish()
        if format == "tfrecord":
            note_units(draft, units_of(job.features))
        names = output.shard_names(len(paths), format)
        for path, name in zip(paths, names, strict=True):
            tf.io.gfile.rename(path, storage.join(draft, name))
    return Written([str(storage.join(folder, name)) for name in names], records)
