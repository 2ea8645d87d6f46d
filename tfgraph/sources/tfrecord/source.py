"""Serialized Examples and tar samples as a Source."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import tensorflow as tf

from tfgraph.errors import DataError, SchemaError
from tfgraph.limits import Limits
from tfgraph.native.library import has_native_ops
from tfgraph.native.parse import can_parse
from tfgraph.order.order import ONLY_EPOCH, Order
from tfgraph.schema import Schema
from tfgraph.sources.blocks import BlockSize, ObjectBlock
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import Faults
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.reader import Reader, Wanted
from tfgraph.sources.reading import FileStream
from tfgraph.sources.source import Request, Stream
from tfgraph.sources.tar.reader import MemberDecoder
from tfgraph.sources.tfrecord.decoders import ExampleDecoder, LocationDecoder, NativeDecoder
from tfgraph.sources.tfrecord.examples import open_record
from tfgraph.sources.tfrecord.infer import infer
from tfgraph.sources.tfrecord.reader import TFRecordReader
from tfgraph.sources.tfrecord.units import RecordUnits
from tfgraph.times import units_of, with_units

# The first records stand for the size and the encoding of all, up to these many files, records and bytes.
_GLANCE_FILES, _GLANCE_RECORDS, _GLANCE_BYTES = 4, 64, 2**23
_ENCODINGS_SEEN = 16


def _is_unusual(record: object) -> bool:
    with suppress(DataError):
        return isinstance(record, bytes) and open_record(record).ByteSize() != len(record)
    return False


class RecordSource(FileSource):
    def __init__(
        self, readers: Sequence[Reader], schema: Schema, faults: Faults, limits: Limits, is_sampled: bool
    ) -> None:
        self.units = RecordUnits.of([each.data_file for each in readers if each.data_file], schema)
        super().__init__(readers, self.units.schema, faults, limits)
        self.may_miss_keys = is_sampled
        self.unreadable = {key: each for key, each in self.units.problems.items() if key in schema}
        sizes, self._has_usual_encoding = self._glance()
        self._record_bytes = max(sum(sizes) / max(len(sizes), 1), 1)

    def _glance(self) -> tuple[list[int], bool]:
        """The sizes of the first records, and whether the native parser would be sure of most."""
        sizes: list[int] = []
        unusual = 0
        for reader in self.readers[:_GLANCE_FILES]:
            with suppress(DataError):
                for block in (
                    each for each in reader.blocks(0, Wanted({}, 8)) if isinstance(each, ObjectBlock)
                ):
                    unusual += sum(map(_is_unusual, block.items[: max(_ENCODINGS_SEEN - len(sizes), 0)]))
                    sizes += block.sizes.tolist()
                    if len(sizes) >= _GLANCE_RECORDS or sum(sizes) >= _GLANCE_BYTES:
                        return sizes[:_GLANCE_RECORDS], unusual <= _ENCODINGS_SEEN // 4
        return sizes, unusual <= _ENCODINGS_SEEN // 4

    @property
    def typical_record_bytes(self) -> float:
        return self._record_bytes

    def stock_decoder(self, request: Request) -> ExampleDecoder:
        self.units.check(request.features)
        features = with_units(request.features, units_of(self.schema))
        stored = {key: self.units.stored.get(key, unit) for key, unit in units_of(features).items()}
        others = {key: unit for key, unit in stored.items() if unit != features[key].unit}
        return ExampleDecoder(features, request.schema, self.describe, stored_units=others)

    def decoder(self, request: Request) -> Decoder:
        stock, features = self.stock_decoder(request), request.features
        is_flat = features.keys().isdisjoint(request.schema.sequence_keys)
        strings = all(each.dtype == tf.string and len(each.shape) <= 1 for each in features.values())
        if is_flat and strings and {each.container for each in self.data_files} - {""} == {"tar"}:
            return MemberDecoder(features)
        # Mending is slow, so files in an unusual encoding go straight to TensorFlow's parser.
        if not (
            has_native_ops()
            and is_flat
            and self._has_usual_encoding
            and all(map(can_parse, features.values()))
        ):
            return stock
        seekable = {
            n: each
            for n, each in enumerate(self.readers)
            if isinstance(each, TFRecordReader) and each.data_file.is_seekable
        }
        if len(seekable) < len(self.readers):
            return NativeDecoder(stock.features, stock.schema, self.describe, stock.stored_units)
        return LocationDecoder(stock.features, stock.schema, self.describe, stock.stored_units, seekable)

    def stored_stream(self) -> Stream:
        """Its decoder's one array has the records, with all that they hold."""
        size, decoder = BlockSize(self._record_bytes), ExampleDecoder({}, self.schema, self.describe)
        return FileStream(decoder, self.reading(Order(), Wanted({}, size.rows)), Order(), self.buffer, size)

    def records(self) -> Iterator[tuple[int, bytes]]:
        """Each good record after its id. Faults are raised or skipped."""
        stream = self.stored_stream()
        for block in stream.blocks(ONLY_EPOCH):
            yield from zip(block.ids.tolist(), list(stream.decoder.arrays(block)[0]), strict=True)

    def keys_beyond_sample(self) -> set[str]:
        if self.may_miss_keys:
            with suppress(DataError, SchemaError):
                return set(infer(self.readers, None, self.faults, self.limits)) - set(self.schema)
        return set()

    def fingerprint(self) -> str | None:
        states = [*self.file_states(), *self.units.stored.items(), *units_of(self.schema).items()]
        return repr(states) if self.data_files else None
