"""Decodes WAV, many clips at once. TensorFlow's own op reads only 16 bits, and takes each sample by itself."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.casts import cast
from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column, positions_of, size_of
from tfgraph.columns.deferred import byte_lengths, joined
from tfgraph.columns.shapes import from_boxes
from tfgraph.decoding.chunks import MOST_CHUNKS, Fields, part
from tfgraph.decoding.clip_rules import CONVERT, DAMAGED, Rule, checked_rules
from tfgraph.decoding.file_kinds import checked_kind
from tfgraph.decoding.wav_headers import CODECS, FLOAT, PCM, Headers, read_headers
from tfgraph.errors import quote
from tfgraph.graph_errors import NO_RECORD_IS_BAD
from tfgraph.limits import Limits
from tfgraph.schema import Feature

# The tag and the bytes of a sample, for each format that is read.
_FORMATS = [(PCM, 2), (PCM, 1), (PCM, 3), (PCM, 4), (FLOAT, 4), (FLOAT, 8)]

_USE_AUDIO = 'Decode it as "audio" with a sample_rate=, which'


class Clips(NamedTuple):
    """WAV files by their headers. Nothing here holds before the `rules` have passed."""

    headers: Headers
    frames: tf.Tensor
    formats: tf.Tensor  # Positions in _FORMATS.
    rules: list[Rule]

    @classmethod
    def of(cls, strings: tf.Tensor) -> "Clips":
        headers = read_headers(strings)
        # A sample of 12 or 20 bits lies in the top of its bytes, so it reads like one that fills them.
        layout = tf.stack([headers.tag, (headers.bits + 7) // 8], axis=1)
        matches = tf.reduce_all(tf.equal(layout[:, None], _FORMATS), axis=2)
        return cls(
            headers,
            headers.size // tf.maximum(headers.frame_bytes, 1),
            tf.argmax(matches, axis=1, output_type=tf.int32),
            _file_rules(headers, tf.reduce_any(matches, axis=1)),
        )

    def samples(self, data: tf.Tensor, index: tf.Tensor, key: str) -> tf.Tensor:
        """Those of the clip at `index`, whose bytes are `data`."""
        size = self.frames[index] * self.headers.frame_bytes[index]
        return _of_format(
            tf.strings.substr(data, self.headers.start[index], size)[None], self.formats[index], key
        )


def is_wav(strings: tf.Tensor) -> tf.Tensor:
    head = Fields.at(strings, 0, 12)
    return head.holds(0, b"RIFF") & head.holds(8, b"WAVE")


def ends_with_its_samples(strings: tf.Tensor, headers: Headers) -> Rule:
    """A recorder that is stopped by force leaves a size from some time before."""
    tail = part(strings, headers.start + headers.size, byte_lengths(strings))
    size = byte_lengths(tail)
    ok = (size < 8) | tf.strings.regex_full_match(tail, r"\x00*|\x00?(TAG|ID3|APETAGEX)\C*")
    # Another chunk may follow, with or without the byte that pads an odd one.
    head = Fields.at(tail, 0, 9)
    is_text = (head.values >= 32) & (head.values < 127)
    for at in 0, 1:
        ok |= tf.reduce_all(is_text[:, at : at + 4], axis=1) & (head.number(at + 4, 4) <= size)
    return ok, [
        *("holds a WAV that claims ", headers.size, " bytes of samples, but ", size, " more bytes follow. "),
        "Mend its header, as with: ffmpeg -ignore_length 1 -i IN OUT.wav",
    ]


def read(
    strings: tf.Tensor,
    item: Feature,
    key: str,
    limits: Limits,
    sample_rate: int | None = None,
    with_earlier: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> Column:
    """`with_earlier` adds to these clips' rates those of the clips before. If it is given, all must be equal."""
    fixes = {"audio": f"{_USE_AUDIO} reads that too."}
    strings = checked_kind(strings, is_wav(strings), key, "a WAV file", "audio", CONVERT, fixes)
    headers, frames, formats, rules = Clips.of(strings)
    rules = [*rules, *_declared_rules(headers, frames, item, limits, sample_rate)]
    # Every allocation is sized by the frames, so none comes before the checks.
    frames = checked_rules(frames, rules, key)
    if with_earlier:
        # A clip that is refused, and perhaps skipped, has no say in the rate.
        with tf.control_dependencies([frames]):
            frames = _checked_one_rate(frames, with_earlier(tf.identity(headers.rate)), key)
    bodies = tf.strings.substr(strings, headers.start, frames * headers.frame_bytes)
    values = tf.cond(
        tf.reduce_all(tf.equal(formats, 0)),
        lambda: _samples(bodies, *_FORMATS[0], key),
        lambda: _samples_by_runs(bodies, formats, key),
    )
    return from_boxes(values, tf.stack([frames, headers.channels][: len(item.shape)], axis=1), item.shape)


def _checked_one_rate(subject: tf.Tensor, rates: tf.Tensor, key: str) -> tf.Tensor:
    least, most = tf.reduce_min(rates), tf.reduce_max(rates)
    message = (
        *(f"{quote(key)} holds clips at ", least, " Hz and at ", most, " Hz, and "),
        f'"wav" does not resample. {_USE_AUDIO} does. Or state sample_rate= here, and read with on_error=skip to ',
        f"leave out the others. {NO_RECORD_IS_BAD}",
    )
    return checked(subject, most <= least, *message)


def _file_rules(headers: Headers, is_read: tf.Tensor) -> list[Rule]:
    tag, size, frame = headers.tag, headers.size, headers.frame_bytes
    unread = f"which Decode does not read. {CONVERT}"
    spare = size % tf.maximum(frame, 1)
    return [
        (
            headers.found,
            [f"holds a WAV without whole fmt and data chunks among its first {MOST_CHUNKS}. {DAMAGED}"],
        ),
        *(
            (ok, [f"holds {name} in a WAV, {unread}"])
            for ok, name in zip(
                tf.unstack(tf.not_equal(tag, [[each] for each in CODECS])), CODECS.values(), strict=True
            )
        ),
        (tf.equal(tag, PCM) | tf.equal(tag, FLOAT), ["holds the format ", tag, f" in a WAV, {unread}"]),
        (
            is_read,
            [
                "holds a WAV of ",
                headers.bits,
                f"-bit samples, not PCM of up to 32 or float of 32 or 64. {CONVERT}",
            ],
        ),
        (
            (frame > 0) & tf.equal(frame, headers.channels * ((headers.bits + 7) // 8)),
            [
                *("holds a WAV that claims ", headers.channels, " channels of ", headers.bits),
                *(" bits in frames of ", frame, f" bytes. {DAMAGED}"),
            ],
        ),
        (
            size <= headers.rest,
            ["holds a WAV that claims ", size, " bytes of samples, but has ", headers.rest, f". {DAMAGED}"],
        ),
        (
            # The size may count the byte that pads an odd chunk.
            spare <= (size - spare) % 2,
            ["holds a WAV whose ", size, " bytes of samples end within a frame of ", frame, f". {DAMAGED}"],
        ),
    ]


def _declared_rules(
    headers: Headers, frames: tf.Tensor, item: Feature, limits: Limits, sample_rate: int | None
) -> list[Rule]:
    length, channels = (*item.shape, 1)[:2]
    size = frames * headers.channels * tf.float32.size
    rules: list[Rule] = [
        (
            size <= limits.record_bytes,
            [
                *("holds a WAV that decodes to ", size),
                f" bytes, {limits.exceeded('record_bytes')} This limit goes to compile.",
            ],
        )
    ]
    if sample_rate is not None:
        message = [
            *("holds a WAV at ", headers.rate, f" Hz, but the steps state sample_rate={sample_rate}. "),
            f"{_USE_AUDIO} resamples it.",
        ]
        rules.append((tf.equal(headers.rate, sample_rate), message))
    if channels is not None:
        message = [
            *(
                "holds a WAV with a channel count of ",
                headers.channels,
                f", but Decode states {item.shape}. ",
            ),
            *(f"Pass shape=({length}, ", headers.channels, f"), or shape=({length}, None) for any count. "),
            f"Or {_USE_AUDIO} mixes the channels down.",
        ]
        rules.append((tf.equal(headers.channels, channels), message))
    if length is not None:
        message = [
            *("holds a WAV of ", frames, f" frames, but Decode states {item.shape}. "),
            "Make the first axis None, and add a Truncate or a Pad.",
        ]
        rules.append((tf.equal(frames, length), message))
    return rules


def _samples(bodies: tf.Tensor, tag: int, width: int, key: str) -> tf.Tensor:
    """The float32 samples of clips of one format, end to end. PCM is scaled so that its least value is -1."""
    if tag == FLOAT:
        return cast(joined(bodies, tf.float32 if width == 4 else tf.float64), tf.float32, key)
    if width == 1:
        # Only this width is unsigned.
        return tf.cast(joined(bodies, tf.uint8), tf.float32) * 2.0**-7 - 1
    if width == 2:
        # This casts and scales in one pass. The wider end of the range sets the scale, to exactly 2**-15.
        numbers = tf.bitcast(joined(bodies, tf.int16), tf.qint16)
        return tf.raw_ops.Dequantize(input=numbers, min_range=-1.0, max_range=0.5, mode="SCALED")
    if width == 3:
        numbers = tf.bitcast(
            tf.pad(tf.reshape(joined(bodies, tf.uint8), [-1, 3]), [[0, 0], [1, 0]]), tf.int32
        )
    else:
        numbers = joined(bodies, tf.int32)
    return tf.cast(numbers, tf.float32) * 2.0**-31


def _of_format(bodies: tf.Tensor, position: tf.Tensor, key: str) -> tf.Tensor:
    return tf.switch_case(position, [partial(_samples, bodies, *each, key) for each in _FORMATS])


def _samples_by_runs(bodies: tf.Tensor, formats: tf.Tensor, key: str) -> tf.Tensor:
    """Neighbours of one format are decoded together."""
    changes = positions_of(tf.not_equal(formats[1:], formats[:-1])) + 1
    bounds = tf.concat([tf.zeros([1], tf.int64), changes, [size_of(bodies)]], 0)
    count = tf.size(changes) + 1

    def step(run: tf.Tensor, parts: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        samples = _of_format(bodies[bounds[run] : bounds[run + 1]], formats[bounds[run]], key)
        return run + 1, parts.write(run, samples)

    parts = tf.TensorArray(tf.float32, count, infer_shape=False, element_shape=[None])
    return tf.while_loop(lambda run, _: run < count, step, (0, parts))[1].concat()
