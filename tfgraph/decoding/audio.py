"""Decodes clips to one channel at one rate. The graph does it all, except that Python unpacks what is not WAV."""

import struct
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.column import Column, splits_of
from tfgraph.columns.looping import end_to_end
from tfgraph.decoding import compressed_audio, wav
from tfgraph.decoding.clip_rules import CONVERT, Rule, checked_rules
from tfgraph.decoding.file_kinds import checked_kind
from tfgraph.decoding.refusals import refused_unless
from tfgraph.decoding.resampling import LEAST_RATE, MOST_RATE, new_length, resampled
from tfgraph.errors import quote
from tfgraph.graph.traced import VOUCHED
from tfgraph.limits import Limits

# It stands in for the clips of other kinds while the WAV headers are read.
_EMPTY_WAV = struct.pack(
    "<4sI8sIHHIIHH4sI", b"RIFF", 36, b"WAVEfmt ", 16, 1, 1, 8000, 16000, 2, 16, b"data", 0
)
_ONLY_WAV = f"An export, a graph function or a service has no Python to unpack that. {CONVERT}"


class _Claims(NamedTuple):
    """Each is int64, for each clip."""

    frames: tf.Tensor
    channels: tf.Tensor
    rate: tf.Tensor


def read(strings: tf.Tensor, key: str, limits: Limits, sample_rate: int, has_python: bool) -> Column:
    is_wav = wav.is_wav(strings)
    if has_python:
        wavs = tf.where(is_wav, strings, _EMPTY_WAV)
    else:
        wavs = checked_kind(strings, is_wav, key, "a WAV file", "audio", CONVERT, {"audio": _ONLY_WAV})
    clips = wav.Clips.of(wavs)
    claims = _Claims(clips.frames, clips.headers.channels, clips.headers.rate)
    if has_python:
        others, found = _surveyed(tf.where(is_wav, "", strings), is_wav, key, limits)
        claims = _Claims(*tf.unstack(tf.where(is_wav, tf.stack(claims), found), len(claims)))
    lengths = new_length(claims.frames, tf.maximum(claims.rate, 1), sample_rate)
    rules = [
        *clips.rules,
        wav.ends_with_its_samples(wavs, clips.headers),
        *_rules(claims, lengths, limits, sample_rate),
    ]
    lengths = checked_rules(lengths, rules, key)
    lengths = checked(
        lengths,
        tf.reduce_sum(lengths) <= limits.batch_elements,
        f"The samples of {quote(key)} would be {limits.exceeded('batch_elements')} Otherwise, use a smaller batch.",
    )

    def one(index: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
        frames, channels, rate = (each[index] for each in claims)

        def of_wav() -> tuple[tf.Tensor, tf.Tensor]:
            return clips.samples(wavs[index], index, key), tf.constant("")

        samples, problem = (
            tf.cond(is_wav[index], of_wav, lambda: _unpacked(others[index], frames))
            if has_python
            else of_wav()
        )
        # A mean along the short axis takes twice as long as both of these.
        mono = tf.reduce_mean(tf.transpose(tf.reshape(samples, [-1, channels])), axis=0)
        is_right = tf.equal(rate, sample_rate)
        return [tf.cond(is_right, lambda: mono, lambda: resampled(mono, rate, sample_rate)), problem]

    # No clip is decoded before the checks have passed.
    with tf.control_dependencies([lengths]):
        count = tf.identity(tf.size(lengths))
    values, problems = end_to_end(one, count, [tf.float32, tf.string], at_once=2)
    with tf.control_dependencies([values := _refused_for(values, problems, key)]):
        return Column(values, (splits_of(lengths),))


def _rules(claims: _Claims, lengths: tf.Tensor, limits: Limits, target: int) -> list[Rule]:
    frames, channels, rate = claims
    over = f"{limits.exceeded('record_bytes')} This limit goes to compile."
    size, resample = tf.float32.size, f"Resample it, as with: ffmpeg -i IN -ar {target} OUT.wav"
    return [
        (
            (rate >= LEAST_RATE) & (rate <= MOST_RATE),
            ["holds a clip at ", rate, f" Hz, but Decode takes {LEAST_RATE} to {MOST_RATE}. {resample}"],
        ),
        (
            frames * channels * size <= limits.record_bytes,
            ["holds a clip that decodes to at least ", frames * channels * size, f" bytes, {over}"],
        ),
        (
            lengths * size <= limits.record_bytes,
            [f"holds a clip that at {target} Hz takes ", lengths * size, f" bytes, {over}"],
        ),
    ]


def _refused_for(subject: tf.Tensor, problems: tf.Tensor, key: str) -> tf.Tensor:
    ok = tf.equal(problems, "")
    return refused_unless(subject, ok, key, lambda: first_bad(problems, ok))


def _surveyed(strings: tf.Tensor, is_wav: tf.Tensor, key: str, limits: Limits) -> tuple[tf.Tensor, tf.Tensor]:
    """The files as `_unpacked` takes them, and a row for each of their claims."""
    most = tf.constant(limits.record_bytes // tf.float32.size, tf.int64)
    files, is_known, problems, claims = tf.numpy_function(
        compressed_audio.survey, [strings, most], [tf.string, tf.bool, tf.string, tf.int64], False, VOUCHED
    )
    files, is_known, problems = (tf.ensure_shape(each, [None]) for each in (files, is_known, problems))
    files = checked_kind(files, is_wav | is_known, key, "WAV, FLAC, MP3 or Ogg", "audio", CONVERT)
    with tf.control_dependencies([files]):
        return files, _refused_for(tf.ensure_shape(claims, [len(_Claims._fields), None]), problems, key)


def _unpacked(data: tf.Tensor, frames: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Python is called for each clip, so that only one at a time is held with all its channels and samples."""
    samples, problem = tf.numpy_function(
        compressed_audio.unpack, [data[None], frames], [tf.float32, tf.string], False, VOUCHED
    )
    return tf.ensure_shape(samples, [None]), tf.ensure_shape(problem, [])
