"""Examples as columns: from their bytes, or from their locations, at which a native op reads them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, ClassVar, NoReturn

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.errors import DataError
from tfgraph.native import ops
from tfgraph.native import parse as native
from tfgraph.order.ids import ID_BITS
from tfgraph.schema import Feature, Schema
from tfgraph.sources.blocks import Block, ObjectBlock
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import BadRecord
from tfgraph.sources.running import failure_of
from tfgraph.sources.tar.index import as_example
from tfgraph.sources.tfrecord.examples import diagnosis, mended
from tfgraph.sources.tfrecord.framed import FramedBlock, in_one_array
from tfgraph.sources.tfrecord.locations import ID, LOCATIONS_SPEC, NO_LOCATIONS, LocationBlock
from tfgraph.sources.tfrecord.parse import check_parsable, from_flat, parse
from tfgraph.sources.tfrecord.reader import TFRecordReader
from tfgraph.sources.tfrecord.serialize import fill
from tfgraph.times import converted


@dataclass(frozen=True, eq=False)
class ExampleDecoder(Decoder):
    """For serialized `tf.train.Example` or `SequenceExample` records."""

    features: Mapping[str, Feature]
    schema: Schema
    describe: Callable[[int], str]
    # By key: the unit in which a time is stored, if its feature wants another.
    stored_units: Mapping[str, str] = field(default_factory=dict)

    specs: ClassVar[Sequence[tf.TensorSpec]] = (tf.TensorSpec([None], tf.string),)
    no_records: ClassVar[Block] = ObjectBlock.of(np.zeros(0, np.int64), [])

    def arrays(self, block: ObjectBlock) -> Sequence[np.ndarray]:
        return [_serialized(block).items]

    def columns(self, *tensors: tf.Tensor) -> dict[str, Column]:
        columns = self._parsed(*tensors)
        for key in self.stored_units.keys() & columns.keys():
            columns[key] = converted(columns[key], self.stored_units[key], self.features[key], key)
        return columns

    def _parsed(self, *tensors: tf.Tensor) -> dict[str, Column]:
        return self._on_stock_ops(tensors[0])

    def _on_stock_ops(self, records: tf.Tensor) -> dict[str, Column]:
        # `examine` explains its errors, so the faster form of the parser will do.
        return parse(records, self.features, self.schema, worded=False)

    def examine(self, block: ObjectBlock) -> tuple[Block, dict[int, BadRecord]]:
        records = [mended(each, self.features, self.schema) for each in _serialized(block).items]
        return ObjectBlock.of(block.ids, records), self._suspects(
            zip(block.ids.tolist(), records, strict=True)
        )

    def _suspects(self, records: Iterable[tuple[int, bytes]]) -> dict[int, BadRecord]:
        return {
            record_id: BadRecord(record_id, f"{self.describe(record_id)}: {problem}")
            for record_id, record in records
            if (problem := diagnosis(record, self.features, self.schema))
        }


def _serialized(block: ObjectBlock) -> ObjectBlock:
    """The samples of a tar become Examples to mix with TFRecords, or to meet a schema of more than strings."""
    if isinstance(block, FramedBlock) or dict not in set(map(type, block.items)):
        return block
    return ObjectBlock.of(
        block.ids, [as_example(each) if isinstance(each, dict) else each for each in block.items]
    )


def _lists(column: Column) -> Iterator[np.ndarray]:
    with tf.device("CPU:0"):
        flat = column.flat()
    values, splits = flat.values.numpy(), flat.splits[0].numpy().tolist()
    present = [True] * (len(splits) - 1) if flat.present is None else flat.present.numpy().tolist()
    return (
        values[start : stop * held] for (start, stop), held in zip(pairwise(splits), present, strict=True)
    )


class NativeDecoder(ExampleDecoder):
    """The native parser leaves to TensorFlow's whatever it is unsure of."""

    specs: ClassVar[Sequence[tf.TensorSpec]] = tf.TensorSpec([None], tf.uint8), LOCATIONS_SPEC

    def arrays(self, block: ObjectBlock) -> Sequence[np.ndarray]:
        return in_one_array(_serialized(block))

    def _parsed(self, *tensors: tf.Tensor) -> dict[str, Column]:
        return self._natively(ops.Records(*tensors))

    def _natively(self, records: ops.Records) -> dict[str, Column]:
        check_parsable(self.features, self.schema)
        columns = {}
        for key, (values, splits, present) in native.parse(records, self.features, self._reencoded).items():
            feature = self.features[key]
            if splits is None:
                columns[key] = Column(
                    tf.reshape(values, [-1, *feature.shape]) if feature.shape else values, (), present
                )
            else:
                columns[key] = from_flat(Column(values, (splits,)), feature, key)
        return columns

    def _reencoded(self, asked: np.ndarray, given: Sequence[bytes | None]) -> list[bytes]:
        """For records that the native parser is unsure of: what TensorFlow's finds, in the ordinary encoding."""
        records, found = [each or b"" for each in given], dict[str, Column]()

        def failure(some: Sequence[bytes]) -> str | None:
            return failure_of(lambda: found.update(self._on_stock_ops(tf.constant(some, tf.string))))

        if failure(records):
            records = [mended(each, self.features, self.schema) for each in records]
            if cause := failure(records):
                for record_id, record in zip(asked[:, ID].tolist(), records, strict=True):
                    if own := cause if len(records) == 1 else failure([record]):
                        problem = diagnosis(record, self.features, self.schema) or own
                        raise DataError(f"{self.describe(record_id)}: {problem}")
                raise DataError(cause)
        examples = [tf.train.Example() for _ in records]
        for key, column in found.items():
            for example, values in zip(examples, _lists(column), strict=True):
                fill(example.features.feature[key], values)
        return [each.SerializeToString() for each in examples]


@dataclass(frozen=True, eq=False)
class LocationDecoder(NativeDecoder):
    readers: Mapping[int, TFRecordReader] = field(default_factory=dict)  # By the number of their file.

    specs = (LOCATIONS_SPEC,)
    no_records = LocationBlock(NO_LOCATIONS)

    @property
    def is_lazy(self) -> bool:  # type: ignore[override]
        return not self.stored_units

    def arrays(self, block: Any) -> Sequence[np.ndarray]:
        return [block.locations]

    def _parsed(self, *tensors: tf.Tensor) -> dict[str, Column]:
        paths = [
            each.data_file.path if (each := self.readers.get(n)) else "" for n in range(max(self.readers) + 1)
        ]
        return self._natively(ops.fetch(tensors[0], paths, self._refuse))

    def _record_at(self, location: list[int]) -> bytes | BadRecord:
        return self.readers[location[ID] >> ID_BITS].record_at(*location)

    def _refuse(self, failed: np.ndarray, _: object) -> NoReturn:
        found = self._record_at(failed[0].tolist())
        raise (
            DataError(found.message)
            if isinstance(found, BadRecord)
            else self.readers[failed[0, ID] >> ID_BITS].changed()
        )

    def examine(self, block: Any) -> tuple[Block, dict[int, BadRecord]]:
        found, damage = dict[int, bytes | BadRecord](), dict[int, BadRecord]()
        for location in sorted(block.locations.tolist()):
            # Damage ends a file, and finding its cause is slow.
            own = found[location[ID]] = damage.get(location[ID] >> ID_BITS) or self._record_at(location)
            if isinstance(own, BadRecord) and own.record_id != location[ID]:
                damage[location[ID] >> ID_BITS] = own
        lost = {record_id: each for record_id, each in found.items() if isinstance(each, BadRecord)}
        return block, lost | self._suspects(
            (key, each) for key, each in found.items() if isinstance(each, bytes)
        )
