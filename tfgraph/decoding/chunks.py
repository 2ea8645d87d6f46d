"""Reads the headers of files that are lists of chunks, such as WAV, PNG and JPEG, without copying the files."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from tfgraph.columns.deferred import byte_lengths

# A search gives up after so many, so that a file of tiny chunks cannot hold up the pipeline.
MOST_CHUNKS = 1024
# Enough for the name and size of a chunk, and for the word that says what a JPEG's segment is.
_CHUNK_HEAD = 10

_Result = TypeVar("_Result")
_Reader = Callable[[tf.Tensor], _Result]


class Fields(NamedTuple):
    """Some bytes of each file, as int64 along the last axis."""

    values: tf.Tensor
    width: int

    @classmethod
    def at(cls, strings: tf.Tensor, places: tf.Tensor | int, size: int) -> "Fields":
        """Zeros stand for what lies past the end."""
        if not (isinstance(places, int) and places == 0):
            starts = tf.minimum(tf.cast(places, tf.int64), byte_lengths(strings))
            strings = tf.strings.substr(strings, starts, tf.zeros_like(starts) + size)
        return cls(tf.cast(tf.io.decode_raw(strings, tf.uint8, fixed_length=size), tf.int64), size)

    def byte(self, offset: int) -> tf.Tensor:
        return self.values[..., offset]

    def holds(self, offset: int, text: bytes) -> tf.Tensor:
        """`text` has 7 bytes at most, so that it is one number."""
        return tf.equal(self.number(offset, len(text)), int.from_bytes(text, "little"))

    def number(self, offset: int, size: int, big_endian: bool = False) -> tf.Tensor:
        return tf.reduce_sum(self.values * self._weights(offset, size, big_endian), axis=-1)

    def numbers(self, *fields: tuple[int, int]) -> list[tf.Tensor]:
        """For a vector of files, the little-endian numbers of these offsets and sizes, in few ops."""
        weights = np.array([self._weights(*each) for each in fields])
        return list(tf.unstack(tf.matmul(weights, self.values, transpose_b=True), len(fields)))

    def _weights(self, offset: int, size: int, big_endian: bool = False) -> np.ndarray:
        weights = np.zeros(self.width, np.int64)
        weights[offset : offset + size] = 256 ** np.arange(size)[:: -1 if big_endian else 1]
        return weights


def part(data: tf.Tensor, start: tf.Tensor | int, size: tf.Tensor) -> tf.Tensor:
    """As much of it as there is."""
    return tf.strings.substr(data, tf.minimum(byte_lengths(data), start), tf.maximum(size, 0))


def contains(data: tf.Tensor, pattern: str) -> tf.Tensor:
    """Far cheaper than a walk through the chunks. The pattern must start with a plain character to be so."""
    shorter = tf.strings.regex_replace(data, pattern, "", replace_global=False)
    return tf.strings.length(shorter) < tf.strings.length(data)


def always_traced(shape: Sequence[int | None]) -> Callable[[_Reader[_Result]], _Reader[_Result]]:
    """For a reader of strings of that shape. Run eagerly, a search would take milliseconds for each chunk."""

    def decorate(read: _Reader[_Result]) -> _Reader[_Result]:
        traced = tf.function(read, input_signature=[tf.TensorSpec(shape, tf.string)], autograph=False)
        return wraps(read)(lambda strings: (traced if tf.executing_eagerly() else read)(strings))

    return decorate


def find(
    strings: tf.Tensor,
    first: int,
    span: Callable[[Fields], tf.Tensor],
    wanted: Sequence[Callable[[Fields], tf.Tensor]],
) -> list[tf.Tensor]:
    """For each of `wanted`, where in each string the first chunk starts that it accepts, or the string's length.

    `span` gives the distance from a chunk to the next. All the strings advance together.
    """
    ends = byte_lengths(strings)

    def step(at: tf.Tensor, found: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        head = Fields.at(strings, at, _CHUNK_HEAD)
        found = [
            tf.minimum(place, tf.where(accepts(head), at, ends))
            for accepts, place in zip(wanted, found, strict=True)
        ]
        return tf.where(tf.reduce_max(found, axis=0) < ends, ends, at + span(head)), found

    _, found = tf.while_loop(
        lambda at, _: tf.reduce_any(at < ends),
        step,
        (tf.zeros_like(ends) + first, [ends] * len(wanted)),
        maximum_iterations=MOST_CHUNKS,
    )
    return list(found)


def in_riff(strings: tf.Tensor, *names: bytes) -> list[tf.Tensor]:
    """For WAV and WebP. A chunk is its name, its size, and its body padded to an even size."""

    def named(name: bytes) -> Callable[[Fields], tf.Tensor]:
        return lambda head: head.holds(0, name)

    return find(strings, 12, lambda head: (head.number(4, 4) + 9) // 2 * 2, list(map(named, names)))


def in_png(strings: tf.Tensor, name: bytes) -> tf.Tensor:
    """A chunk is its size, its name, its body and a checksum."""
    return find(strings, 8, lambda head: head.number(0, 4, True) + 12, [lambda head: head.holds(4, name)])[0]
