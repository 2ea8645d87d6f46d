"""Checks that a FLAC, MP3 or Ogg file is whole. libsndfile would give a short clip for many that are not.

Each check gives the bytes for libsndfile to read, and how many frames they must hold if it knows that.
"""

import re
import struct
import zlib
from functools import lru_cache

from tfgraph.decoding.clip_rules import DAMAGED
from tfgraph.decoding.file_kinds import kind_of

_REWRITE = "write it anew, as with: ffmpeg -i IN OUT.flac"
IF_WHOLE = f"Replace it if it is cut short or damaged, and otherwise {_REWRITE}"

_FLAC_LENGTH, _FLAC_LENGTH_BITS = slice(21, 26), 36

_MP3_START = re.compile(rb"\xff(?=[\xfb\xfa\xf3\xf2\xe3\xe2])")
# For layer III, in kbit/s: of MPEG 1, and of the later versions.
_MP3_BIT_RATES = (
    (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
)
# Other bytes seldom look like so many frames in a row.
_MP3_RUN = 3

# The magic with a version, flags, the samples so far, the stream's number, the page's, a checksum and a count of parts.
_OGG_PAGE, _OGG_CHECKSUM, _OGG_LAST = struct.Struct("<5sBqII4sB"), slice(22, 26), 4
_MIRRORED = bytes(int(f"{each:08b}"[::-1], 2) for each in range(256))


class BadStream(Exception):
    """Its words follow "holds FLAC audio that"."""


def found_in(data: bytes) -> tuple[str, bytes]:
    """The kind, if it is one of these, and the bytes without the tags before them."""
    start = 0
    while data.startswith(b"ID3", start) and len(head := data[start : start + 10]) == 10:
        has_footer = head[5] >> 4 & 1
        start += 10 * (1 + has_footer) + sum(each << 7 * at for at, each in enumerate(head[:5:-1]))
    data = data[start:]
    kind = kind_of(data)
    name = kind.name if kind else ""
    # A tag may be longer than it says, and some files have only zeros in its place.
    if not kind and (start or _MP3_START.match(data.lstrip(b"\0"))):
        name = "MP3"
    return name if name in CHECKS else "", data


def _flac(data: bytes) -> tuple[bytes, int | None]:
    """libsndfile stops at the stated length, so that is blanked. A file that was written to a pipe states none."""
    # The magic with the head of the first block, which is too long to lie in the sound by chance.
    if len(re.findall(rb"fLaC[\0\x80]\0\0\x22", data)) > 1:
        raise BadStream("is joined from several files. Store each by itself.")
    others, frames = divmod(int.from_bytes(data[_FLAC_LENGTH]), 2**_FLAC_LENGTH_BITS)
    blank = (others << _FLAC_LENGTH_BITS).to_bytes(5)
    end = -128 if data[-128:].startswith(b"TAG") else None
    return data[: _FLAC_LENGTH.start] + blank + data[_FLAC_LENGTH.stop : end], frames or None


@lru_cache(1024)
def _mp3_frame(head: bytes) -> tuple[int, int, bool]:
    """From its first four bytes: its size, or 0 if it is no frame; its rate; and whether it has one channel."""
    if len(head) < 4 or not _MP3_START.match(head):
        return 0, 0, False
    halvings = {3: 0, 2: 1, 0: 2}[head[1] >> 3 & 3]
    bit_rate = 1000 * _MP3_BIT_RATES[halvings > 0][head[2] >> 4]
    rate = (44100, 48000, 32000, 0)[head[2] >> 2 & 3] >> halvings
    size = _mp3_samples(rate) // 8 * bit_rate // rate + (head[2] >> 1 & 1) if rate and bit_rate else 0
    return size, rate, head[3] >> 6 == 3


def _mp3_samples(rate: int) -> int:
    """In each frame."""
    return 1152 if rate >= 32000 else 576


def _mp3_run(data: bytes, start: int) -> tuple[int, int]:
    """How many frames of one form follow each other from there, and where they claim to end."""
    count, form = 0, _mp3_frame(data[start : start + 4])[1:]
    while (frame := _mp3_frame(data[start : start + 4]))[0] and frame[1:] == form:
        count, start = count + 1, start + frame[0]
    return count, start


def _next_mp3_run(data: bytes, start: int) -> int | None:
    starts = (each.start() for each in _MP3_START.finditer(data, start))
    return next((each for each in starts if _mp3_run(data, each)[0] >= _MP3_RUN), None)


def _mp3(data: bytes) -> tuple[bytes, int | None]:
    start = 0 if _mp3_frame(data[:4])[0] else _next_mp3_run(data, 0)
    if start is None:
        raise BadStream(f"has no frames of layer III with a stated bit rate. {IF_WHOLE}")
    data = data[start:]
    count, end = _mp3_run(data, 0)
    if end > len(data) or (0 < len(data) - end < 4 and data[end] == 0xFF):
        raise BadStream(f"ends within a frame. {IF_WHOLE}")
    if _next_mp3_run(data, end) is not None:
        raise BadStream(f"is damaged after {count} frames, or joined from several files. {IF_WHOLE}")
    size, rate, is_mono = _mp3_frame(data[:4])
    # The first frame may hold a count of the others, after what would describe its channels.
    at = 4 + ((32, 17), (17, 9))[rate < 32000][is_mono]
    if data.startswith((b"Xing", b"Info"), at):
        count -= 1
        claimed = int.from_bytes(data[at + 8 : at + 12]) if int.from_bytes(data[at + 4 : at + 8]) & 1 else 0
        if claimed == count:
            return data, None
        if claimed:
            raise BadStream(f"claims {claimed} MP3 frames, but has {count}. {IF_WHOLE}")
        start, size = size, _mp3_frame(data[size : size + 4])[0]
        data, end = data[start:], end - start
    # Without a count, libsndfile takes all frames to be as large as the first, and stops where that would end them.
    return data[:end].ljust((count + 1) * (size + 1), b"\0"), count * _mp3_samples(rate)


def _ogg_checksum(page: bytes) -> bytes:
    """It is zlib's with the bits in the other order, and with none inverted."""
    blanked = page[: _OGG_CHECKSUM.start] + bytes(4) + page[_OGG_CHECKSUM.stop :]
    mirrored = zlib.crc32(blanked.translate(_MIRRORED), 2**32 - 1) ^ (2**32 - 1)
    return mirrored.to_bytes(4).translate(_MIRRORED)


def _ogg(data: bytes) -> tuple[bytes, int | None]:
    at, flags, last, reached = 0, 0, None, 0
    while not flags & _OGG_LAST:
        if at == len(data):
            raise BadStream(f"lacks its last page. {IF_WHOLE}")
        body = at + _OGG_PAGE.size
        _, flags, samples, stream, number, checksum, parts = _OGG_PAGE.unpack(data[at:body].ljust(body - at))
        end = body + parts + sum(data[body : body + parts])
        if end > len(data) or checksum != _ogg_checksum(data[at:end]):
            raise BadStream(f"has a broken page at byte {at}. {DAMAGED}")
        if last and stream != last[0]:
            break
        # A page on which no packet ends says -1.
        if (last and number != last[1] + 1) or -1 != samples < reached:
            raise BadStream(f"has a page out of order at byte {at}. {DAMAGED}")
        at, last, reached = end, (stream, number), max(samples, reached)
    if data.startswith(b"OggS", at):
        raise BadStream(
            f"has several streams, of which only the first would be read. To join them, {_REWRITE}"
        )
    if not data.startswith((b"\1vorbis", b"OpusHead"), _OGG_PAGE.size + 1):
        raise BadStream(f"is neither Vorbis nor Opus. To convert it, {_REWRITE}")
    return data[:at], None


CHECKS = {"FLAC": _flac, "MP3": _mp3, "Ogg": _ogg}
