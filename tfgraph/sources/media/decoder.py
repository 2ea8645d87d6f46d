"""Reads the files of a block's records, on the thread that then runs the steps on them.

So reading overlaps with decoding, and a record that a split, a shard or `start_batch` passes over costs no read.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.column import Column
from tfgraph.errors import DataError, StorageError, quote
from tfgraph.limits import Limits
from tfgraph.order.ids import INDEX_MASK
from tfgraph.schema import Feature
from tfgraph.sources.blocks import Block
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import OR_SKIP_RECORD, BadRecord
from tfgraph.sources.files.whole_files import Unread, contents
from tfgraph.sources.media.files import MediaFiles
from tfgraph.sources.media.stated_sizes import of_stated_size


@dataclass(frozen=True, eq=False)
class MediaDecoder(Decoder):
    """`table` gives every feature, with an empty string in the place of each file's bytes."""

    table: Decoder
    key: str
    files: MediaFiles
    limits: Limits
    # The width and the height that each file must have.
    stated: np.ndarray | None = None

    @property
    def features(self) -> Mapping[str, Feature]:  # type: ignore[override]
        return self.table.features

    @property
    def repeated(self) -> frozenset[str]:  # type: ignore[override]
        return self.table.repeated

    @property
    def specs(self) -> Sequence[tf.TensorSpec]:
        return [tf.TensorSpec([None], tf.string), *self.table.specs]

    @property
    def no_records(self) -> Block:
        return self.table.no_records

    def _read(self, block: Block) -> tuple[list[bytes | Unread], dict[int, BadRecord]]:
        found, bad = contents(self.files.at(block.ids & INDEX_MASK), self.limits), {}
        if self.stated is not None:
            pairs = zip(found, self.stated[block.ids & INDEX_MASK].tolist(), strict=True)
            found = [of_stated_size(each, *size) if isinstance(each, bytes) else each for each, size in pairs]
        for record_id, each in zip(block.ids.tolist(), found, strict=True):
            if isinstance(each, Unread):
                fix = f" Restore it{OR_SKIP_RECORD}." * each.is_absent
                bad[record_id] = BadRecord(record_id, each.about(self.files[record_id & INDEX_MASK]) + fix)
        # Skipping would lose every record.
        if bad and not storage.is_folder(self.files.root):
            raise StorageError(
                f"The folder {quote(self.files.root)} is gone, or a worker does not find it. Keep it in a store, or on "
                "a disk that all share under the same path."
            )
        return found, bad

    def arrays(self, block: Block) -> Sequence[np.ndarray | bytes]:
        found, bad = self._read(block)
        if bad:
            raise DataError(next(iter(bad.values())).message)
        return [np.fromiter(found, object, len(found)), *self.table.arrays(block)]

    def columns(self, *tensors: tf.Tensor) -> dict[str, Column]:
        columns = self.table.columns(*tensors[1:])
        empty = columns[self.key]
        return columns | {
            self.key: replace(empty, values=tf.reshape(tensors[0], [-1, *empty.values.shape[1:]]))
        }

    def only(self, keys: Iterable[str]) -> Decoder:
        table = self.table.only(keys)
        return replace(self, table=table) if self.key in table.features else table

    def examine(self, block: Block) -> tuple[Block, dict[int, BadRecord]]:
        return block, self._read(block)[1]
