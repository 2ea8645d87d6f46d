"""Reads a TFRecord file in Python, and sees the damage that TensorFlow's reader passes over or crashes on."""

from collections.abc import Iterator
from contextlib import closing

from tfgraph import private_tf, storage
from tfgraph.errors import quote
from tfgraph.limits import Limits
from tfgraph.sources.faults import DAMAGE_FIX, Fault
from tfgraph.sources.shards import FRAME_BYTES, HEADER_BYTES, Shard, is_record_header
from tfgraph.sources.streams import READ_ERRORS, opened


class Oversize(Fault):
    """A length that TensorFlow's reader must never see, since it would try to allocate it."""


def records(shard: Shard, limits: Limits) -> Iterator[bytes | Fault]:
    """Each length is checked here before TensorFlow reads that record and verifies its checksums."""
    index = 0
    try:
        with (
            opened(shard.path, shard.compression) as file,
            closing(private_tf.record_iterator(shard.path, shard.compression)) as checked,
        ):
            position = 0
            while header := file.read(HEADER_BYTES):
                if len(header) < HEADER_BYTES:
                    raise EOFError("it is cut short, inside a header")
                length = int.from_bytes(header[:8], "little")
                if length > limits.record_bytes:
                    if not is_record_header(header):
                        raise OSError("a length does not match its checksum")
                    over = limits.exceeded("record_bytes")
                    yield Oversize(f"{quote(shard.name)}, record {index}, claims {length} bytes, {over}")
                    return
                position += length + FRAME_BYTES
                file.seek(position - 1)
                if not file.read(1):
                    raise EOFError("it is cut short" if is_record_header(header) else "a length is corrupt")
                if (record := next(checked, None)) is None:
                    raise EOFError("it is cut short")
                yield record
                index += 1
    except READ_ERRORS as error:
        yield Fault(
            f"{quote(shard.name)} is unreadable from record {index} on: {storage.reason(error)}. {DAMAGE_FIX}"
        )
