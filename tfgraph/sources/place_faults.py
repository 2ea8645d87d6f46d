"""Words the faults of records that are read by their places."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import NoReturn, cast

import numpy as np

from tfgraph.errors import DataError, quote
from tfgraph.sources.faults import Fault
from tfgraph.sources.files.versions import ABSENT, FileVersion
from tfgraph.sources.formats import Numbered
from tfgraph.sources.reader import Reader, change_id, place_of
from tfgraph.sources.tfrecord import locations
from tfgraph.sources.tfrecord import records as tfrecord


class PlaceFaults:
    """An error cannot be raised where Python feeds a dataset. So a marker, with the id ~id, takes it along."""

    def __init__(self, reader: Reader, has_index: bool = False) -> None:
        self._reader, self._has_index = reader, has_index
        # By file: the version that the places are of.
        self.versions: dict[int, FileVersion] = {}
        self._errors: dict[int, str] = {}

    def marker(self, record_id: int, fault: Fault) -> int | None:
        """The id of the marker for `fault`; None when skipping, which counts it."""
        try:
            self._reader.faults.report(record_id, fault.message)
        except DataError as error:
            return self.fatal(record_id, str(error))
        return None

    def fatal(self, record_id: int, message: str) -> int:
        """The id of a marker for an error that cannot be skipped."""
        self._errors[record_id] = message
        return ~record_id

    def has_changed(self, file: int) -> bool:
        return self._reader.has_changed(file, self.versions.get(file, ABSENT))

    def change(self, file: int) -> tuple[int, Fault]:
        data_file = self._reader.data_files[file]
        if not self._has_index or data_file.container == "tar":
            return change_id(file), self._reader.change(file)
        return change_id(file), Fault(
            f"{quote(data_file.name)} has changed since shuffle=True indexed it. Call dataset again."
        )

    def at(self, record_id: int, offset: int) -> tuple[int, Fault]:
        """Why the frame at `offset` could not be read, and the id under which that counts."""
        file, index = place_of(record_id)
        if self.has_changed(file):
            return self.change(file)
        data_file = self._reader.last_seen(file)
        if not data_file.container:
            return record_id, data_file.unrecognised()
        if data_file.container == "tar" or data_file.compression:
            return change_id(file), Fault(
                f"{quote(data_file.name)} is no longer a plain TFRecord file. Call tg.read again."
            )
        found = next(tfrecord.records(data_file, self._reader.limits, offset, index), None)
        # A file that is gone counts once, whether a scan or a read misses it.
        counted = change_id(file) if self._reader.version(file) == ABSENT else record_id
        return (counted, found) if isinstance(found, Fault) else self.change(file)

    def of_record(self, record_id: int, offset: int) -> tuple[int, Fault]:
        """Like `at`, for a place that was found whole. Such losses count once for their file."""
        counted, fault = self.at(record_id, offset)
        return counted if isinstance(fault, tfrecord.Oversize) else change_id(place_of(record_id)[0]), fault

    def _raise_for(self, marker: int) -> NoReturn:
        name = self._reader.data_files[place_of(~marker)[0]].name
        restored = f"{quote(name)} could not be read when this iterator was saved. Start the pass again."
        raise DataError(self._errors.get(~marker, restored))

    def explain(self, failed: np.ndarray, _: Sequence[bytes | None]) -> NoReturn:
        """For the native op that reads."""
        record_id, offset = failed[0, : locations.LENGTH].tolist()
        if record_id < 0:
            self._raise_for(record_id)
        raise DataError(self._reader.faults.worded(self.of_record(record_id, offset)[1].message))

    def raise_markers(self, block: Numbered) -> None:
        for record_id, _ in block:
            if record_id < 0:
                self._raise_for(record_id)

    def readable(self, block: Numbered) -> Numbered:
        """Those of a block of places that can be read. The others' faults are raised or skipped."""
        self.raise_markers(block)
        reader, good = self._reader, set()
        found = sorted(cast(list[int], place) for _, place in block)
        for file, own in groupby(found, lambda place: place_of(place[locations.ID])[0]):
            waiting = list(own)
            with suppress(OSError), open(reader.data_files[file].path, "rb") as stored:
                for record_id, offset, length, checksum in waiting:
                    if (
                        length <= reader.limits.record_bytes
                        and locations.read(stored, offset, length, checksum) is not None
                    ):
                        good.add(record_id)
            for record_id, offset, length, _ in waiting:
                is_known = length <= reader.limits.record_bytes and change_id(file) in reader.faults.found
                if record_id not in good and not is_known:
                    counted, fault = self.of_record(record_id, offset)
                    reader.faults.report(counted, fault.message)
        return [each for each in block if each[0] in good]


def marker_place(marker: int | None) -> np.ndarray:
    """A block with one place that no op can read, or with none."""
    return locations.NO_PLACES if marker is None else np.array([[marker, 0, -1, 0]], np.int64)
