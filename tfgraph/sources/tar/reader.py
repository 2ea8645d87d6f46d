"""Reads a tar shard. Each record is a dict of its members."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column, positions_of, splits_of
from tfgraph.errors import DataError, quote
from tfgraph.limits import Limits
from tfgraph.schema import SCHEMA_FIX, Feature
from tfgraph.sources import blocks
from tfgraph.sources.blocks import Block, ObjectBlock
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import DAMAGE_FIX, BadRecord
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.streams import READ_ERRORS, Inflated, opened
from tfgraph.sources.files.versions import END_BYTES, digest
from tfgraph.sources.reader import Reader, Wanted
from tfgraph.sources.tar import index as tar
from tfgraph.sources.tfrecord.parse import from_flat


def _size_of(sample: tar.Sample) -> int:
    return sum(map(len, sample.values()))


class TarReader(Reader):
    kind = "tar"
    data_file: DataFile

    def __init__(self, data_file: DataFile, limits: Limits) -> None:
        super().__init__(data_file)
        self._limits = limits
        self._headers: tar.TarIndex | None = None

    def headers(self) -> tar.TarIndex:
        if self._headers is None:
            self._headers = tar.make_index(self.data_file, self._limits)
        return self._headers

    def blocks(self, first_id: int, wanted: Wanted) -> Iterator[Block | BadRecord]:
        yield from self._joined(enumerate(self._samples(), first_id), wanted.rows)
        if damage := self.headers().damage:
            raise DataError(damage)

    def _samples(self) -> Iterator[tar.Sample | str]:
        index = self.headers()
        with opened(self.data_file.path) as stored:
            # A remote file's status may not show a change, and its start is fetched in any case.
            start = stored.read(END_BYTES)
            if digest(start) != self.data_file.version.start_digest:
                raise self.outdated()
            file = (
                Inflated(stored, self.data_file.compression, start) if self.data_file.compression else stored
            )
            yield from tar.samples(file, self.data_file, index, self._limits)

    def index(self, checks: bool) -> tuple[int, str | None]:
        self.require_seekable()
        return len(self.headers().by_record[0]), self.headers().damage

    def blocks_at(self, first_id: int, indexes: np.ndarray, wanted: Wanted) -> Iterator[Block | BadRecord]:
        def samples() -> Iterator[tuple[int, tar.Sample | str]]:
            with open(self.data_file.path, "rb", buffering=0) as file:
                for index in indexes.tolist():
                    yield (
                        first_id + index,
                        tar.sample_at(file, index, self.data_file, self.headers(), self._limits),
                    )

        return self._joined(samples(), wanted.rows)

    def _joined(
        self, samples: Iterator[tuple[int, tar.Sample | str]], rows: int
    ) -> Iterator[Block | BadRecord]:
        """Text in the place of a sample says what is wrong with it."""
        good: dict[int, tar.Sample] = {}
        size, failure = 0, None

        def block() -> Block:
            return ObjectBlock.of(np.array(list(good), np.int64), list(good.values()), _size_of)

        try:
            for record_id, sample in samples:
                if not isinstance(sample, str):
                    good[record_id], size = sample, size + _size_of(sample)
                if isinstance(sample, str) or len(good) >= min(rows, 1024) or size >= blocks.BLOCK_BYTES / 4:
                    yield block()
                    good, size = {}, 0
                if isinstance(sample, str):
                    yield BadRecord(record_id, sample)
        except READ_ERRORS as error:
            failure = DataError(f"Cannot read {self.name}: {storage.reason(error)}. {DAMAGE_FIX}")
        yield block()
        if failure:
            raise failure


@dataclass(frozen=True)
class MemberDecoder(Decoder):
    """For features that are strings. A block crosses as a matrix of members, and one that says which are present."""

    features: Mapping[str, Feature]
    no_records = ObjectBlock.of(np.zeros(0, np.int64), [])

    @property
    def specs(self) -> Sequence[tf.TensorSpec]:
        return [tf.TensorSpec([len(self.features), None], dtype) for dtype in (tf.string, tf.bool)]

    def arrays(self, block: ObjectBlock) -> Sequence[np.ndarray]:
        members = [sample.get(key, b"") for key in self.features for sample in block.items]
        present = [key in sample for key in self.features for sample in block.items]
        shape = len(self.features), len(block)
        return np.fromiter(members, object, len(members)).reshape(shape), np.array(present, bool).reshape(
            shape
        )

    def columns(self, *tensors: tf.Tensor) -> dict[str, Column]:
        columns = {}
        for (key, feature), members, present in zip(
            self.features.items(), *map(tf.unstack, tensors), strict=True
        ):
            if feature.shape or feature.optional:
                flat = Column(
                    tf.gather(members, positions_of(present)), (splits_of(tf.cast(present, tf.int64)),)
                )
                columns[key] = from_flat(flat, feature, key)
            else:
                message = f"{quote(key)} is missing, but the schema requires it. {SCHEMA_FIX}"
                columns[key] = Column(checked(members, present, message))
        return columns
