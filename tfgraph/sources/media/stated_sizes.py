"""Compares a photo's size with the one that its annotations were made for."""

import re
import struct

import tensorflow as tf

from tfgraph.decoding import exif
from tfgraph.decoding.chunks import MOST_CHUNKS
from tfgraph.sources.faults import OR_SKIP_RECORD
from tfgraph.sources.files.whole_files import Unread

# A JPEG's marker with the length of its segment. Stray bytes before it are stepped over, as decoders do.
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_FRAMES, _SCAN = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}, 0xDA


def _stored_size(data: bytes) -> tuple[int, ...] | None:
    """The width and the height in the header of a JPEG or PNG. An op for each file would wait for Python's lock."""
    if data.startswith(b"\x89PNG") and data[12:16] == b"IHDR" and len(data) >= 24:
        return struct.unpack_from(">II", data, 16)
    at = 2
    for _ in range(MOST_CHUNKS if data.startswith(b"\xff\xd8\xff") else 0):
        if not (found := _SEGMENT.search(data, at)) or found[1][0] == _SCAN:
            break
        if found[1][0] in _FRAMES and len(data) >= found.end() + 5:
            return struct.unpack_from(">HH", data, found.end() + 1)[::-1]
        at = found.start(2) + int.from_bytes(found[2], "big")
    return None


def of_stated_size(data: bytes, width: int, height: int) -> bytes | Unread:
    """A width of 0 states no size. What has no readable header is left to Decode."""
    if not width or (size := _stored_size(data)) in (None, (width, height)):
        return data
    assert size
    if size == (height, width):
        with tf.device("CPU:0"):
            if exif.orientation(tf.constant(data)) >= exif.TRANSPOSED:
                return data
    return Unread(
        f"is {size[0]} wide and {size[1]} high, but the annotation file says {width} and {height}, so its boxes would "
        "be misplaced. Use the photo that was labelled, or correct its `width`, `height` and boxes"
        f"{OR_SKIP_RECORD}."
    )
