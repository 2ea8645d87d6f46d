"""Reads a TFRecord file in Python, and sees the damage that TensorFlow's reader passes over or crashes on."""

import itertools
from collections.abc import Iterator

from tfgraph import storage
from tfgraph.errors import quote
from tfgraph.limits import Limits
from tfgraph.sources.faults import DAMAGE_FIX, Fault
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.streams import READ_ERRORS, opened
from tfgraph.sources.tfrecord.frames import FRAME_BYTES, HEADER_BYTES, checksum, length_in


class Oversize(Fault):
    """A record over the limit that a plain file really holds. The next one can still be read."""


class Forged(Fault):
    """A length that TensorFlow's reader must never see, since it would try to allocate it."""


def records(data_file: DataFile, limits: Limits, offset: int = 0, first: int = 0) -> Iterator[bytes | Fault]:
    """From the record `first` on, whose frame starts at `offset`. Any fault but an Oversize ends them."""
    index = first
    try:
        with opened(data_file.path, data_file.compression) as file:
            file.seek(offset)
            for index in itertools.count(first):
                if not (header := file.read(HEADER_BYTES)):
                    return
                if len(header) < HEADER_BYTES:
                    raise EOFError("it is cut short, inside a header")
                if (length := length_in(header)) is None:
                    raise OSError("a length does not match its checksum")
                offset += length + FRAME_BYTES
                is_past_the_end = not data_file.compression and offset > data_file.size
                if length > limits.record_bytes:
                    where, over = f"{quote(data_file.name)}, record {index}", limits.exceeded("record_bytes")
                    if data_file.compression or is_past_the_end:
                        yield Forged(f"{where}, claims {length} bytes, {over}")
                        return
                    yield Oversize(f"{where}: it has {length} bytes, {over}")
                    file.seek(offset)
                    continue
                if is_past_the_end:
                    raise EOFError("it is cut short")
                record, stored = file.read(length), file.read(4)
                if len(stored) < 4:
                    raise EOFError("it is cut short")
                if checksum(record) != int.from_bytes(stored, "little"):
                    raise OSError("a record does not match its checksum")
                yield record
    except READ_ERRORS as error:
        yield Fault(
            f"{quote(data_file.name)} is unreadable from record {index} on: {storage.reason(error)}. {DAMAGE_FIX}"
        )
