"""The forms in which stored records travel, and how each becomes columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.checks import checked, largest
from tfgraph.columns.column import Column, positions_of, size_of, splits_of
from tfgraph.columns.deferred import AnyColumn, byte_lengths
from tfgraph.errors import DataError, quote
from tfgraph.limits import Limits
from tfgraph.schema import SCHEMA_FIX, STORED_DTYPES, Feature, Schema, fixed_elements, stored_list_names
from tfgraph.sources.faults import Fault
from tfgraph.sources.reader import Reader
from tfgraph.sources.tar import index as tar
from tfgraph.sources.tfrecord.examples import open_record, values_of
from tfgraph.sources.tfrecord.parse import from_flat, parse
from tfgraph.stream import either

# One record in Python: a string, a row of them, or its place.
Record: TypeAlias = bytes | Sequence[bytes] | Sequence[int]
# Records, each after its id.
Numbered: TypeAlias = list[tuple[int, Record]]


def size_in_bytes(record: Record) -> int:
    return (
        len(record)
        if isinstance(record, bytes)
        else sum(len(each) for each in record if isinstance(each, bytes))
    )


@dataclass(frozen=True)
class Format(ABC):
    features: Mapping[str, Feature]

    dtype = tf.string

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """That of one record."""

    @property
    def spec(self) -> tf.TensorSpec:
        return tf.TensorSpec([None, *self.shape], self.dtype)

    def arrays(self, block: Numbered) -> tuple[np.ndarray, np.ndarray]:
        """The records and their ids."""
        records = np.array([each[1] for each in block], self.dtype.as_numpy_dtype).reshape(-1, *self.shape)
        return records, np.array([each[0] for each in block], np.int64)

    @property
    def blank(self) -> Record:
        return np.full(self.shape, b"", object).tolist()

    def read(self, reader: Reader, file: int) -> Iterator[Record | Fault]:
        return reader.records(file)

    def of_sample(self, sample: tar.Sample) -> Record:
        return tar.as_example(sample)

    @property
    def payload_specs(self) -> tuple[tf.TensorSpec, ...]:
        """Those of the tensors that travel beside a block's records."""
        return ()

    @abstractmethod
    def columns(self, records: tf.Tensor, *payload: tf.Tensor) -> dict[str, Column]: ...

    def mend(self, record: Record) -> Record:
        """The same values in a form that `columns` takes, if it refuses this one."""
        return record

    def diagnose(self, record: Record) -> str | None:
        """What the errors of `columns` leave out."""
        return None


@dataclass(frozen=True)
class Examples(Format):
    """Serialized `tf.train.Example` or `SequenceExample` records."""

    schema: Schema
    # Given for files. Their errors are explained by `diagnose`, so the faster parser will do.
    limits: Limits | None = None

    shape = ()

    def within_limit(self, records: tf.Tensor) -> tf.Tensor:
        if self.limits is not None:
            longest = largest(byte_lengths(records))
            message = "it has ", longest, f" bytes, {self.limits.exceeded('record_bytes')}"
            records = checked(records, longest <= self.limits.record_bytes, *message)
        return records

    def columns(self, records: tf.Tensor, *_: tf.Tensor) -> dict[str, Column]:
        return parse(self.within_limit(records), self.features, self.schema, worded=self.limits is None)

    def _stored(self, example: tf.train.SequenceExample) -> Iterator[tuple[str, tf.train.Feature]]:
        """Each wanted key with its tf.train.Feature, or with each of its steps."""
        lists = example.feature_lists.feature_list
        for key in self.features:
            if key in self.schema.sequence_keys:
                names = [name for name in stored_list_names(key, self.schema) if name in lists]
                yield from ((key, step) for name in names for step in lists[name].feature)
            else:
                yield key, example.context.feature.get(key, tf.train.Feature())

    def mend(self, record: Record) -> Record:
        """An empty list of another type means "no values", but TensorFlow's parser refuses it."""
        assert isinstance(record, bytes)
        try:
            example = open_record(record)
        except DataError:
            return record
        kinds = {dtype: kind for kind, dtype in STORED_DTYPES.items()}
        for key, feature in self._stored(example):
            if not values_of(feature)[1]:
                getattr(feature, kinds[self.features[key].dtype]).SetInParent()
        return example.SerializeToString()

    def diagnose(self, record: Record) -> str | None:
        assert isinstance(record, bytes)
        try:
            example = open_record(record)
        except DataError as error:
            return str(error)
        for key, stored in self._stored(example):
            feature, (kind, values) = self.features[key], values_of(stored)
            if values and kind and STORED_DTYPES[kind] != feature.dtype:
                return (
                    f"{quote(key)} holds {STORED_DTYPES[kind].name}, but the schema has {feature.dtype.name}. "
                    "Declare the stored type and add a Cast, or infer from all records with sample=None."
                )
            fixed = None not in feature.shape and key not in self.schema.sequence_keys
            if fixed and len(values) != fixed_elements(feature.shape) and (values or not feature.optional):
                return (
                    f"{quote(key)} has {len(values)} values, but the shape {feature.shape} needs "
                    f"{fixed_elements(feature.shape)}. {SCHEMA_FIX}"
                )
        return None


class Members(Format):
    """A tar sample as a row: a byte for each feature that says whether it is present, then the features."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (1 + len(self.features),)

    def read(self, reader: Reader, file: int) -> Iterator[Record | Fault]:
        return (each if isinstance(each, Fault) else self.of_sample(each) for each in reader.samples(file))

    def of_sample(self, sample: tar.Sample) -> Record:
        return [
            bytes(key in sample for key in self.features),
            *(sample.get(key, b"") for key in self.features),
        ]

    def columns(self, records: tf.Tensor, *_: tf.Tensor) -> dict[str, Column]:
        flags, *members = tf.unstack(records, axis=1)
        counts = tf.cast(tf.io.decode_raw(flags, tf.uint8, fixed_length=len(members) + 1), tf.int64)
        columns = {}
        for place, (key, feature) in enumerate(self.features.items()):
            count = counts[:, place]
            if feature.shape or feature.optional:
                flat = Column(tf.gather(members[place], positions_of(count > 0)), (splits_of(count),))
                columns[key] = from_flat(flat, feature, key)
            else:
                message = f"{quote(key)} is missing, but the schema requires it. {SCHEMA_FIX}"
                columns[key] = Column(checked(members[place], count > 0, message))
        return columns


class Positions(Format):
    """A record is its position in a block that is in columns already. Those are its payload."""

    dtype, shape = tf.int64, ()

    @abstractmethod
    def whole(self, payload: Iterator[tf.Tensor], rows: tf.Tensor) -> Mapping[str, AnyColumn]:
        """The block's columns. The payload's first tensor, `rows`, is taken already."""

    def columns(self, records: tf.Tensor, *payload: tf.Tensor) -> dict[str, Column]:
        rows, columns = payload[0], self.whole(iter(payload[1:]), payload[0])
        if not columns:
            return {}
        # Only the search for a bad record asks for some of the rows.
        batch = Batch(rows, dict(enumerate(columns.values()))).bundled()
        taken = either(
            tf.equal(size_of(records), rows), lambda: batch, lambda: batch.take(records)
        ).unbundled()
        return {key: taken.columns[n] for n, key in enumerate(columns)}  # type: ignore[misc]
