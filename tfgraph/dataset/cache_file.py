"""The cache's file: parts of flat arrays, then a JSON manifest, its SHA-256 and its length.

A part is one TFRecord of its arrays' bytes, end to end. Each array has one dtype throughout the file: for integers, the
narrowest that holds every value. An array of the dtype string is plain bytes.
"""

import hashlib
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.checks import checked
from tfgraph.columns.deferred import from_bytes
from tfgraph.errors import quote
from tfgraph.graph.traced import plain
from tfgraph.limits import Limits
from tfgraph.sources import tfrecord
from tfgraph.sources.shards import FRAME_BYTES, Shard
from tfgraph.sources.stamps import Stamp
from tfgraph.sources.streams import READ_ERRORS, opened

FORMAT_VERSION = 2

_TRAILER = 32 + 8

# Its count of records, and its arrays.
Part = tuple[int, Sequence[np.ndarray]]
# For each array; None before the first part.
_Dtypes = list[np.dtype | None]


@dataclass
class Manifest:
    dtypes: list[str]
    # For each part: its records, its fingerprint, and the count of each array's values.
    parts: list[list[int]]
    faults: list[tuple[int, str]]
    # By tag, what a monitor counted of the records before a filter.
    tallies: dict[str, list[float]]
    version: int = FORMAT_VERSION

    def array_bytes(self) -> np.ndarray:
        counts = np.array(self.parts, np.int64).reshape(-1, 2 + len(self.dtypes))[:, 2:]
        return counts * np.array(
            [1 if each == "string" else tf.as_dtype(each).size for each in self.dtypes], np.int64
        )


class Array(NamedTuple):
    data: tf.Tensor  # A string scalar.
    dtype: tf.DType

    def numbers(self, dtype: tf.DType) -> tf.Tensor:
        return tf.cast(tf.reshape(from_bytes(self.data, self.dtype), [-1]), dtype)


def _narrowest(array: np.ndarray, earlier: np.dtype | None) -> np.dtype:
    if array.dtype.kind not in "iu":
        return array.dtype
    low, high = int(array.min(initial=0)), int(array.max(initial=0))
    if earlier is not None:
        low, high = min(low, np.iinfo(earlier).min), max(high, np.iinfo(earlier).max)
    choices = (np.uint8, np.int8, np.uint16, np.int16, np.int32)
    fitting = (np.dtype(each) for each in choices if np.iinfo(each).min <= low and high <= np.iinfo(each).max)
    found = next(fitting, array.dtype)
    return found if found.itemsize < array.itemsize else array.dtype


def _fingerprint(data: tf.Tensor | list[bytes]) -> tf.Tensor:
    return tf.bitcast(tf.fingerprint(data), tf.int64)


def _write_parts(path: str, parts: Iterable[Part], dtypes: _Dtypes) -> tuple[list[list[int]], list[_Dtypes]]:
    """Widens `dtypes` as needed. Returns the manifest's rows, and the dtypes that each part was written in."""
    rows, used = [], []
    with tf.io.TFRecordWriter(path) as writer:
        for records, arrays in parts:
            dtypes[:] = map(_narrowest, arrays, dtypes)
            data = b"".join(each.astype(dtype).tobytes() for each, dtype in zip(arrays, dtypes, strict=True))
            writer.write(data)
            rows.append([records, int(_fingerprint([data])[0]), *(each.size for each in arrays)])
            used.append(list(dtypes))
    return rows, used


def _stored_parts(path: str) -> Iterator[bytes]:
    """Ends where the parts do, or at the first damaged one."""
    size = tf.io.gfile.stat(path).length
    records = tfrecord.records(
        Shard(path, path, "tfrecord", "", Stamp(size)), Limits(record_bytes=max(size, 1))
    )
    return (each for each in records if isinstance(each, bytes))


def _read_back(path: str, rows: list[list[int]], used: list[_Dtypes], final: _Dtypes) -> Iterator[Part]:
    for data, (records, _, *counts), dtypes in zip(_stored_parts(path), rows, used, strict=True):
        file = io.BytesIO(data)
        stored = [
            np.frombuffer(file.read(n * np.dtype(each).itemsize), each)
            for n, each in zip(counts, dtypes, strict=True)
        ]
        yield records, [array.astype(dtype) for array, dtype in zip(stored, final, strict=True)]


def write(
    path: str,
    parts: Iterable[Part],
    wide: list[tf.DType],
    notes: Callable[[], tuple[list[tuple[int, str]], dict[str, list[float]]]],
) -> None:
    """The file gets its name only when it is whole. `notes` gives the faults and tallies, after the last part."""
    draft, second = storage.hidden_sibling(path), storage.hidden_sibling(path)
    dtypes: _Dtypes = [None] * len(wide)
    try:
        rows, used = _write_parts(draft, parts, dtypes)
        if used and used[0] != dtypes:
            # A later part needed a wider type.
            rows, _ = _write_parts(second, _read_back(draft, rows, used, list(dtypes)), dtypes)
            draft, second = second, draft
        names = [
            tf.as_dtype(each if rows and spec != tf.string else spec).name
            for each, spec in zip(dtypes, wide, strict=True)
        ]
        text = json.dumps(asdict(Manifest(names, rows, *notes()))).encode()
        with storage.appending(draft) as file:
            file.write(text + hashlib.sha256(text).digest() + len(text).to_bytes(8, "little"))
        tf.io.gfile.rename(draft, path, overwrite=True)
    finally:
        storage.remove(draft)
        storage.remove(second)


def open_manifest(path: str) -> Manifest | None:
    """None unless it has this version, and the manifest and every part match their checksums."""
    try:
        size = tf.io.gfile.stat(path).length
        with opened(path) as file:
            file.seek(max(size - _TRAILER, 0))
            trailer = file.read(_TRAILER)
            length = int.from_bytes(trailer[32:], "little")
            if len(trailer) < _TRAILER or length > size - _TRAILER:
                return None
            file.seek(size - _TRAILER - length)
            text = file.read(length)
            if hashlib.sha256(text).digest() != trailer[:32]:
                return None
        fields = json.loads(text)
        if fields.get("version") != FORMAT_VERSION:
            return None
        manifest = Manifest(**fields)
        found = [int(_fingerprint([data])[0]) for data in islice(_stored_parts(path), len(manifest.parts))]
        return manifest if found == [part[1] for part in manifest.parts] else None
    except READ_ERRORS:
        return None


class Parts:
    """Reads parts in the graph, in any order."""

    def __init__(self, path: str, manifest: Manifest) -> None:
        self._path = path
        self._dtypes = [tf.as_dtype(each) for each in manifest.dtypes]
        sizes = manifest.array_bytes()
        self._array_sizes, self._array_starts = tf.constant(sizes), tf.constant(sizes.cumsum(axis=1) - sizes)
        self._starts = tf.constant(
            np.concatenate([[0], (sizes.sum(axis=1) + FRAME_BYTES).cumsum()]), tf.int64
        )
        self._records, self._fingerprints = (
            tf.constant([part[i] for part in manifest.parts], tf.int64) for i in (0, 1)
        )

    def read(self, numbers: tf.Tensor) -> tf.data.Dataset:
        """One element, with the bytes of the parts that `numbers` lists."""

        def read(part: tf.Tensor) -> tf.data.Dataset:
            # Other readers reach an offset by reading all that comes before it.
            reader = tf.raw_ops.TFRecordDatasetV2(
                filenames=self._path, compression_type="", buffer_size=0, byte_offsets=self._starts[part]
            )
            data = tf.data.experimental.from_variant(reader, tf.TensorSpec([], tf.string))
            # If the file has shrunk, the empty string takes the part's place and fails its check.
            return data.concatenate(tf.data.Dataset.from_tensors(b"")).take(1)

        return (
            tf.data.Dataset.from_tensor_slices(numbers)
            .flat_map(plain(read))
            .batch(tf.size(numbers, tf.int64))
        )

    def arrays(self, parts: tf.Tensor, data: tf.Tensor) -> tuple[tf.Tensor, list[Array]]:
        """Their count of records, and their arrays joined."""
        message = f"The cache {quote(self._path)} changed while it was being read. Run again to rebuild it."
        data = checked(data, tf.equal(_fingerprint(data), tf.gather(self._fingerprints, parts)), message)
        starts, sizes = tf.gather(self._array_starts, parts), tf.gather(self._array_sizes, parts)
        arrays = [
            Array(tf.strings.reduce_join(tf.strings.substr(data, starts[:, index], sizes[:, index])), dtype)
            for index, dtype in enumerate(self._dtypes)
        ]
        return tf.reduce_sum(tf.gather(self._records, parts)), arrays
