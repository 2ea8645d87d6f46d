"""What the graph asks Python about TFRecord files: when an epoch begins, and before and after each file.

A file has two stamps. `noted` is from the start of the epoch. A restored iterator takes that one anew, while
`saved` comes back from its checkpoint. So they differ only after a restore, when the file may be a copy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfgraph.sources.ahead import LOOKUPS, at_once, map_ahead
from tfgraph.sources.reader import Reader
from tfgraph.sources.stamps import ABSENT, Stamp
from tfgraph.sources.streams import can_open


@dataclass(frozen=True)
class Watch:
    reader: Reader

    def stamps(self, files: Sequence[int]) -> np.ndarray:
        """A row for each of the source's files. Only those of the TFRecords among `files` are filled in."""
        shards = self.reader.shards
        files = [file for file in files if shards[file].container == "tfrecord"]
        width = at_once((shards[file].path for file in files), LOOKUPS)
        rows = np.tile(np.array(ABSENT, np.int64), (len(shards), 1))
        for file, stamp in zip(files, map_ahead(self.reader.stamp, files, width), strict=True):
            rows[file] = stamp
        return rows

    def has_changed(self, file: int, noted: np.ndarray, saved: np.ndarray) -> bool:
        began = Stamp(*noted.tolist())
        replaced_while_stopped = began != ABSENT and not began.same_content(Stamp(*saved.tolist()))
        return replaced_while_stopped or self.reader.has_changed(file, began)

    def opening(self, number: np.int64, noted: np.ndarray, saved: np.ndarray) -> tuple[bool, bytes, np.int64]:
        """Whether TensorFlow's reader may open the file, its compression, and the most records to take or -1."""
        file = int(number)
        if self.reader.shards[file].container != "tfrecord" or self.has_changed(file, noted, saved):
            return False, b"", np.int64(-1)
        shard = self.reader.last_seen(file)
        readable = shard.container == "tfrecord" and can_open(shard.path)
        return readable, shard.compression.encode(), np.int64(self.reader.safe_records(file))

    def adds_up(self, file: int, count: int, size: int) -> bool:
        """Whether `count` records, of `size` bytes with their frames, are surely the whole file."""
        return count > 0 and size % 2**32 == self.reader.last_seen(file).stated_size
