"""Decodes WAV, many clips at once. TensorFlow's own op reads only 16 bits, and takes each sample by itself."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from tfgraph.columns.casts import cast
from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column, positions_of, size_of
from tfgraph.columns.deferred import joined
from tfgraph.columns.shapes import from_boxes
from tfgraph.decoding.chunks import MOST_CHUNKS, Fields
from tfgraph.decoding.file_kinds import checked_kind
from tfgraph.decoding.refusals import refused_unless
from tfgraph.decoding.wav_headers import CODECS, FLOAT, PCM, Headers, read_headers
from tfgraph.errors import quote
from tfgraph.graph_errors import NO_RECORD_IS_BAD
from tfgraph.limits import Limits
from tfgraph.schema import Feature

_CONVERT = "Convert it to PCM WAV, as with: ffmpeg -i IN -c:a pcm_s16le OUT.wav"
_DAMAGED = "The file is cut short or damaged; replace it."
# The tag and the bytes of a sample, for each format that is read.
_FORMATS = [(PCM, 2), (PCM, 1), (PCM, 3), (PCM, 4), (FLOAT, 4), (FLOAT, 8)]

# For each clip, whether it passes; and a message, whose tensors have an int64 for each clip.
_Rule = tuple[tf.Tensor, list[str | tf.Tensor]]


def read(
    strings: tf.Tensor,
    item: Feature,
    key: str,
    limits: Limits,
    sample_rate: int | None = None,
    with_earlier: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> Column:
    """`with_earlier` adds to these clips' rates those of the clips before. If it is given, all must be equal."""
    head = Fields.at(strings, 0, 12)
    strings = checked_kind(
        strings, head.holds(0, b"RIFF") & head.holds(8, b"WAVE"), key, "a WAV file", "audio", _CONVERT
    )
    headers = read_headers(strings)
    frames = headers.size // tf.maximum(headers.frame_bytes, 1)
    # A sample of 12 or 20 bits lies in the top of its bytes, so it reads like one that fills them.
    layout = tf.stack([headers.tag, (headers.bits + 7) // 8], axis=1)
    matches = tf.reduce_all(tf.equal(layout[:, None], _FORMATS), axis=2)
    rules = [
        *_file_rules(headers, tf.reduce_any(matches, axis=1)),
        *_declared_rules(headers, frames, item, limits, sample_rate),
    ]
    # Every allocation is sized by the frames, so none comes before the checks.
    frames = _checked_rules(frames, rules, key)
    if with_earlier:
        # A clip that is refused, and perhaps skipped, has no say in the rate.
        with tf.control_dependencies([frames]):
            frames = _checked_one_rate(frames, with_earlier(tf.identity(headers.rate)), key)
    bodies = tf.strings.substr(strings, headers.start, frames * headers.frame_bytes)
    formats = tf.argmax(matches, axis=1, output_type=tf.int32)
    values = tf.cond(
        tf.reduce_all(matches[:, 0]),
        lambda: _samples(bodies, *_FORMATS[0], key),
        lambda: _samples_by_runs(bodies, formats, key),
    )
    return from_boxes(values, tf.stack([frames, headers.channels][: len(item.shape)], axis=1), item.shape)


def _checked_one_rate(subject: tf.Tensor, rates: tf.Tensor, key: str) -> tf.Tensor:
    least, most = tf.reduce_min(rates), tf.reduce_max(rates)
    message = (
        *(f"{quote(key)} holds clips at ", least, " Hz and at ", most, " Hz, and Decode does not resample. "),
        *(
            "Give them one rate, as with: ffmpeg -i IN -ar ",
            least,
            " OUT.wav. Or state sample_rate=, and read ",
        ),
        f"with on_error=skip to leave out the others. {NO_RECORD_IS_BAD}",
    )
    return checked(subject, most <= least, *message)


def _file_rules(headers: Headers, is_read: tf.Tensor) -> list[_Rule]:
    tag, size, frame = headers.tag, headers.size, headers.frame_bytes
    unread = f"which Decode does not read. {_CONVERT}"
    spare = size % tf.maximum(frame, 1)
    return [
        (
            headers.found,
            [f"holds a WAV without whole fmt and data chunks among its first {MOST_CHUNKS}. {_DAMAGED}"],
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
                f"-bit samples, not PCM of up to 32 or float of 32 or 64. {_CONVERT}",
            ],
        ),
        (
            (frame > 0) & tf.equal(frame, headers.channels * ((headers.bits + 7) // 8)),
            [
                *("holds a WAV that claims ", headers.channels, " channels of ", headers.bits),
                *(" bits in frames of ", frame, f" bytes. {_DAMAGED}"),
            ],
        ),
        (
            size <= headers.rest,
            ["holds a WAV that claims ", size, " bytes of samples, but has ", headers.rest, f". {_DAMAGED}"],
        ),
        (
            # The size may count the byte that pads an odd chunk.
            spare <= (size - spare) % 2,
            ["holds a WAV whose ", size, " bytes of samples end within a frame of ", frame, f". {_DAMAGED}"],
        ),
    ]


def _declared_rules(
    headers: Headers, frames: tf.Tensor, item: Feature, limits: Limits, sample_rate: int | None
) -> list[_Rule]:
    length, channels = (*item.shape, 1)[:2]
    size = frames * headers.channels * tf.float32.size
    rules: list[_Rule] = [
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
            *("holds a WAV at ", headers.rate, f" Hz, but Decode states sample_rate={sample_rate}. "),
            f"Correct that, or resample the file, as with: ffmpeg -i IN -ar {sample_rate} OUT.wav",
        ]
        rules.append((tf.equal(headers.rate, sample_rate), message))
    if channels is not None:
        message = [
            *(
                "holds a WAV with a channel count of ",
                headers.channels,
                f", but Decode states {item.shape}. ",
            ),
            *(f"Pass shape=({length}, ", headers.channels, f"), or shape=({length}, None) for any count."),
        ]
        rules.append((tf.equal(headers.channels, channels), message))
    if length is not None:
        message = [
            *("holds a WAV of ", frames, f" frames, but Decode states {item.shape}. "),
            "Make the first axis None, and add a Truncate or a Pad.",
        ]
        rules.append((tf.equal(frames, length), message))
    return rules


def _checked_rules(subject: tf.Tensor, rules: list[_Rule], key: str) -> tf.Tensor:
    """The error is that of the first rule that the first bad clip breaks, since later rules rest on earlier ones."""
    broken = ~tf.stack([ok for ok, _ in rules], axis=1)

    def sentence() -> tf.Tensor:
        clip, rule = tf.unstack(tf.gather(tf.where(broken), 0))

        # One table of all the parts takes few ops, and tf.data optimizes each op whenever an iterator starts.
        parts = [part for _, message in rules for part in message]
        numbers = tf.stack([part for part in parts if not isinstance(part, str)], axis=1)
        places = tf.constant([[place] for place, part in enumerate(parts) if not isinstance(part, str)])
        texts = [part if isinstance(part, str) else "" for part in parts]
        words = tf.tensor_scatter_nd_update(texts, places, tf.strings.as_string(tf.gather(numbers, clip)))
        owners = tf.constant([at for at, (_, message) in enumerate(rules) for _ in message], tf.int64)
        return tf.strings.reduce_join(tf.where(tf.equal(owners, rule), words, ""))

    return refused_unless(subject, ~broken, key, sentence)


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


def _samples_by_runs(bodies: tf.Tensor, formats: tf.Tensor, key: str) -> tf.Tensor:
    """Neighbours of one format are decoded together."""
    changes = positions_of(tf.not_equal(formats[1:], formats[:-1])) + 1
    bounds = tf.concat([tf.zeros([1], tf.int64), changes, [size_of(bodies)]], 0)
    count = tf.size(changes) + 1

    def step(run: tf.Tensor, parts: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        own = bodies[bounds[run] : bounds[run + 1]]
        samples = tf.switch_case(
            formats[bounds[run]], [partial(_samples, own, *each, key) for each in _FORMATS]
        )
        return run + 1, parts.write(run, samples)

    parts = tf.TensorArray(tf.float32, count, infer_shape=False, element_shape=[None])
    return tf.while_loop(lambda run, _: run < count, step, (0, parts))[1].concat()
