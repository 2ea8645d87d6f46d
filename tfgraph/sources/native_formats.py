"""Examples for the native parser, which leaves to TensorFlow's whatever it is unsure of."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import islice, pairwise
from typing import cast

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.errors import DataError
from tfgraph.native import ops, parse
from tfgraph.native.library import Advisor
from tfgraph.sources.bad_records import failure_of
from tfgraph.sources.formats import Examples, Format
from tfgraph.sources.reader import Reader
from tfgraph.sources.tfrecord.examples import open_record
from tfgraph.sources.tfrecord.locations import ID
from tfgraph.sources.tfrecord.parse import check_parsable, from_flat
from tfgraph.sources.tfrecord.serialize import fill

# This many records stand for the encoding of all.
_GLANCE = 16


def suits_native_parser(form: Examples, reader: Reader) -> bool:
    """Mending is slow, so files in an unusual encoding go straight to TensorFlow's parser."""

    def is_unusual(record: bytes) -> bool:
        try:
            return open_record(record).ByteSize() != len(record)
        except DataError:
            return False

    first = islice(reader.records(0) if reader.data_files[0].container == "tfrecord" else (), _GLANCE)
    return (
        form.features.keys().isdisjoint(form.schema.sequence_keys)
        and all(map(parse.can_parse, form.features.values()))
        and sum(isinstance(each, bytes) and is_unusual(each) for each in first) <= _GLANCE // 4
    )


@dataclass(frozen=True)
class _Mender:
    """Writes what TensorFlow's parser finds in some records again, in the ordinary encoding."""

    form: Examples
    # Given if nothing else will say which record an error is about.
    describe: Callable[[int], str] | None

    def __call__(self, places: np.ndarray, given: Sequence[bytes | None]) -> list[bytes]:
        records = [each or b"" for each in given]
        found: dict[str, Column] = {}

        def failure(some: Sequence[bytes]) -> str | None:
            return failure_of(lambda: found.update(self.form.columns(tf.constant(some, tf.string))))

        if failure(records):
            records = [cast(bytes, self.form.mend(each)) for each in records]
            if cause := failure(records):
                for record_id, record in zip(places[:, ID].tolist(), records, strict=True):
                    if own := failure([record]):
                        where = f"{self.describe(record_id)}: " if self.describe else ""
                        raise DataError(where + (self.form.diagnose(record) or own))
                raise DataError(cause)
        examples = [tf.train.Example() for _ in records]
        for key, column in found.items():
            for example, values in zip(examples, _lists(column), strict=True):
                fill(example.features.feature[key], values)
        return [each.SerializeToString() for each in examples]


def _lists(column: Column) -> Iterator[np.ndarray]:
    with tf.device("CPU:0"):
        flat = column.flat()
    values, splits = flat.values.numpy(), flat.splits[0].numpy().tolist()
    present = [True] * (len(splits) - 1) if flat.present is None else flat.present.numpy().tolist()
    return (
        values[start : stop * held] for (start, stop), held in zip(pairwise(splits), present, strict=True)
    )


def _columns(
    records: ops.Records, form: Examples, describe: Callable[[int], str] | None = None
) -> dict[str, Column]:
    check_parsable(form.features, form.schema)
    columns = {}
    for key, (values, splits, present) in parse.parse(
        records, form.features, _Mender(form, describe)
    ).items():
        feature = form.features[key]
        if splits is None:
            columns[key] = Column(
                tf.reshape(values, [-1, *feature.shape]) if feature.shape else values, (), present
            )
        else:
            columns[key] = from_flat(Column(values, (splits,)), feature, key)
    return columns


class NativeExamples(Examples):
    """As strings, which TensorFlow or Python has read."""

    def columns(self, records: tf.Tensor, *_: tf.Tensor) -> dict[str, Column]:
        stock = Examples(*(getattr(self, field.name) for field in fields(self)))
        return _columns(ops.Records.of(self.within_limit(records)), stock)


@dataclass(frozen=True)
class PlacedExamples(Format):
    """As their places, from which a native op reads them."""

    stock: Examples
    paths: Sequence[str]
    # Raises the error for a place that cannot be read.
    explain: Advisor
    parses_natively: bool
    # Given if nothing else will say which record an error is about.
    describe: Callable[[int], str] | None = None

    dtype, shape = tf.int64, (4,)

    def columns(self, records: tf.Tensor, *_: tf.Tensor) -> dict[str, Column]:
        assert self.stock.limits is not None
        fetched = ops.fetch(records, self.paths, self.stock.limits.record_bytes, self.explain)
        if not self.parses_natively:
            return self.stock.columns(ops.strings(fetched))
        return _columns(fetched, self.stock, self.describe)
