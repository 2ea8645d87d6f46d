"""Finds how and where WAV files store their samples."""

from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.deferred import byte_lengths
from tfgraph.decoding import chunks
from tfgraph.decoding.chunks import Fields

PCM, FLOAT = 1, 3
_EXTENSIBLE = 0xFFFE
# Other formats that are found inside WAV, by their tags.
CODECS = {
    0x02: "ADPCM",
    0x06: "A-law",
    0x07: "mu-law",
    0x11: "IMA ADPCM",
    0x31: "GSM",
    0x50: "MPEG",
    0x55: "MP3",
    0xFF: "AAC",
    0x2000: "AC-3",
}
# A writer to a pipe cannot go back to fill in the size, so it claims about the most that 31 or 32 bits hold:
# less its header, or rounded down to frames or to a page. These are the ranges, with both ends.
_UNKNOWN_SIZES = [(2**31 - 2**17, 2**31), (2**32 - 2**17, 2**32 - 37), (2**32 - 1, 2**32 - 1)]


class Headers(NamedTuple):
    """What each file claims. Nothing is checked, and the rest means nothing where `found` is false."""

    found: tf.Tensor
    tag: tf.Tensor
    channels: tf.Tensor
    rate: tf.Tensor
    frame_bytes: tf.Tensor
    bits: tf.Tensor
    # Where the samples start, their bytes, and the bytes from there to the end of the file.
    start: tf.Tensor
    size: tf.Tensor
    rest: tf.Tensor


@chunks.always_traced([None])
def read_headers(strings: tf.Tensor) -> Headers:
    ends = byte_lengths(strings)
    format_at, data_at = chunks.in_riff(strings, b"fmt ", b"data")
    form, data = Fields.at(strings, format_at, 34), Fields.at(strings, data_at, 16)
    form_size, tag, channels, rate, frame_bytes, bits, inner_tag = form.numbers(
        (4, 4), (8, 2), (10, 2), (12, 4), (20, 2), (22, 2), (32, 2)
    )
    claimed, next_size = data.numbers((4, 4), (12, 4))
    extensible, start = tf.equal(tag, _EXTENSIBLE), data_at + 8
    rest = ends - start
    # A size of 0 is true where another chunk follows, and no samples.
    name = data.values[:, 8:12]
    chunk_follows = tf.reduce_all((name >= 32) & (name < 127), axis=1) & (next_size + 8 <= rest)
    least, most = zip(*_UNKNOWN_SIZES, strict=True)
    is_unknown = tf.reduce_any((claimed[:, None] >= least) & (claimed[:, None] <= most), axis=1)
    streamed = (is_unknown & (claimed > rest)) | (tf.equal(claimed, 0) & ~chunk_follows)
    return Headers(
        found=(rest >= 0)
        & (form_size >= 16)
        & (~extensible | (form_size >= 40))
        & (format_at + 8 + form_size <= ends),
        # The extensible header has the true tag at the start of a GUID.
        tag=tf.where(extensible, inner_tag, tag),
        channels=channels,
        rate=rate,
        frame_bytes=frame_bytes,
        bits=bits,
        start=start,
        size=tf.where(streamed, rest, claimed),
        rest=rest,
    )
