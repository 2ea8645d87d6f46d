"""The files of a Source as a dataset of blocks: a vector of serialized records, and one of their origins.

This dataset never raises. Where a file may be damaged it yields a marker: a record with the origin ~origin,
which holds the fault's message or, if empty, asks Python to look at the file from that origin on.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.graph.traced import plain
from tfgraph.sources.reader import ORIGIN_BITS, Reader, origin_of
from tfgraph.sources.shards import FRAME_BYTES, Fault

_BLOCK_SPEC = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int64)

_READ_BUFFER = 2**18
_PARALLEL_FILES = 4


@dataclass(frozen=True)
class Share:
    """One shard's part of a source: some files, and of their records those at `offset` in every `stride`."""

    files: tuple[int, ...]
    stride: int = 1
    offset: int = 0

    def owns(self, origin: Any) -> Any:
        """For an int, an array or a tensor. Each file starts one shard further on, which evens out small ones."""
        return (origin // (1 << ORIGIN_BITS) + origin % (1 << ORIGIN_BITS)) % self.stride == self.offset


def share_of(reader: Reader, num_shards: int, shard_index: int) -> Share:
    """Whole files where they divide evenly. Otherwise every shard reads all files, and keeps its records."""
    sizes = [shard.size for shard in reader.shards]
    loads, owners = [0] * num_shards, {}
    for file in sorted(range(len(sizes)), key=lambda file: -sizes[file]):
        owners[file] = loads.index(min(loads))
        loads[owners[file]] += sizes[file]
    if min(loads) >= 0.8 * max(loads):
        return Share(tuple(file for file in sorted(owners) if owners[file] == shard_index))
    return Share(tuple(sorted(owners)), num_shards, shard_index)


def read_blocks(
    reader: Reader, share: Share, files: tf.data.Dataset, rows: int, threads: int
) -> tf.data.Dataset:
    """`files` gives file numbers. With no `threads` they are read in turn; any other number gives one same order."""
    if reader.has_tar:
        blocks = files.batch(max(len(share.files), 1)).flat_map(
            plain(_python_reader(reader, rows * share.stride))
        )
    elif threads and len(share.files) > 1:
        parallel = (
            {"num_parallel_calls": min(threads, _PARALLEL_FILES), "deterministic": True}
            if threads > 1
            else {}
        )
        blocks = files.interleave(
            plain(_graph_reader(reader, rows * share.stride)), _PARALLEL_FILES, **parallel
        )
    else:
        blocks = files.flat_map(plain(_graph_reader(reader, rows * share.stride)))
    if share.stride == 1:
        return blocks

    @plain
    def own(records: Any, origins: Any) -> tuple[Any, Any]:
        kept = tf.reshape(tf.where(share.owns(origins) | (origins < 0)), [-1])
        return tf.gather(records, kept), tf.gather(origins, kept)

    return blocks.map(own)


def _graph_reader(reader: Reader, rows: int) -> Any:
    shards = reader.shards
    paths = tf.constant([shard.path for shard in shards])
    compressions = tf.constant([shard.compression for shard in shards])
    stated_sizes = tf.constant([shard.stated_size for shard in shards], tf.int64)
    safe = tf.constant(
        [reader.safe_records.get(file, -1) if each.container else 0 for file, each in enumerate(shards)],
        tf.int64,
    )
    guarded = bool(reader.safe_records) or not all(shard.container for shard in shards)

    def read_file(file: Any) -> tf.data.Dataset:
        path, stated_size = paths[file], stated_sizes[file]
        records = tf.data.TFRecordDataset(path, compressions[file], _READ_BUFFER)
        records = (records.take(safe[file]) if guarded else records).batch(rows).ignore_errors()
        if reader.has_large_records:
            # Reading is then the slowest stage, and must not wait for the small functions that follow it.
            records = records.prefetch(1)
        # ignore_errors tries a file that it cannot open for ever. This gives one element if it opens.
        opens = tf.data.Dataset.zip(
            tf.data.Dataset.range(1), tf.data.FixedLengthRecordDataset(path, 1, buffer_size=1)
        )
        blocks = opens.ignore_errors().flat_map(plain(lambda *_: records))

        def number(state: tuple[Any, Any], block: Any) -> tuple[Any, Any]:
            count, size = state
            first, length = file * (1 << ORIGIN_BITS) + count, tf.size(block, tf.int64)
            size += tf.reduce_sum(tf.cast(tf.strings.length(block), tf.int64)) + FRAME_BYTES * length
            # An empty block ends the file. By then, the sizes must add up.
            in_doubt = tf.equal(length, 0) & (tf.not_equal(size % 2**32, stated_size) | tf.equal(count, 0))
            numbered = tf.cond(
                in_doubt,
                lambda: (tf.constant([b""]), (-1 - first)[None]),
                lambda: (block, tf.range(first, first + length)),
            )
            records, origins = (tf.ensure_shape(each, [None]) for each in numbered)
            return (count + length, size), (in_doubt | (length > 0), records, origins)

        zero = tf.zeros([], tf.int64)
        blocks = blocks.concatenate(tf.data.Dataset.from_tensors(tf.zeros([0], tf.string)))
        # Functions that only hand on their arguments are not run, which saves two changes of thread.
        kept = blocks.scan((zero, zero), plain(number)).filter(plain(lambda wanted, *_: wanted))
        return kept.map(plain(lambda _, records, origins: (records, origins)))

    return read_file


def _python_reader(reader: Reader, rows: int) -> Any:
    def numbered(files: np.ndarray) -> Iterator[tuple[bytes, int]]:
        for file in files.tolist():
            for origin, record in enumerate(reader.records(file), origin_of(file, 0)):
                yield (record.message.encode(), ~origin) if isinstance(record, Fault) else (record, origin)

    def blocks(files: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        pairs = numbered(files)
        while block := list(islice(pairs, rows)):
            records, origins = zip(*block, strict=True)
            yield np.array(records, object), np.array(origins, np.int64)

    return lambda files: tf.data.Dataset.from_generator(blocks, args=(files,), output_signature=_BLOCK_SPEC)
