"""What the graph asks Python about TFRecord files: when an epoch begins, and before and after each file.

A file has two versions. `noted` is from the start of the epoch. A restored iterator takes that one anew, while
`saved` comes back from its checkpoint. So they differ only after a restore, when the file may be a copy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfgraph.sources.files.round_trips import LOOKUPS, at_once, map_ahead
from tfgraph.sources.files.streams import can_open
from tfgraph.sources.files.versions import ABSENT, FileVersion
from tfgraph.sources.reader import Reader


@dataclass(frozen=True)
class Watch:
    reader: Reader

    def versions(self, files: Sequence[int]) -> np.ndarray:
        """A row for each of the source's files. Only those of the TFRecords among `files` are filled in."""
        data_files = self.reader.data_files
        files = [file for file in files if data_files[file].container == "tfrecord"]
        width = at_once((data_files[file].path for file in files), LOOKUPS)
        rows = np.tile(np.array(ABSENT, np.int64), (len(data_files), 1))
        for file, version in zip(files, map_ahead(self.reader.version, files, width), strict=True):
            rows[file] = version
        return rows

    def has_changed(self, file: int, noted: np.ndarray, saved: np.ndarray) -> bool:
        began = FileVersion(*noted.tolist())
        replaced_while_stopped = began != ABSENT and not began.same_content(FileVersion(*saved.tolist()))
        return replaced_while_stopped or self.reader.has_changed(file, began)

    def opening(self, number: np.int64, noted: np.ndarray, saved: np.ndarray) -> tuple[bool, bytes, np.int64]:
        """Whether TensorFlow's reader may open the file, its compression, and the most records to take or -1."""
        file = int(number)
        if self.reader.data_files[file].container != "tfrecord" or self.has_changed(file, noted, saved):
            return False, b"", np.int64(-1)
        data_file = self.reader.last_seen(file)
        readable = data_file.container == "tfrecord" and can_open(data_file.path)
        return readable, data_file.compression.encode(), np.int64(self.reader.safe_records(file))

    def adds_up(self, file: int, count: int, size: int) -> bool:
        """Whether `count` records, of `size` bytes with their frames, are surely the whole file."""
        return count > 0 and size % 2**32 == self.reader.last_seen(file).stated_size
