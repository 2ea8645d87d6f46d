"""Local, plain files in the order of a permutation."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import BinaryIO

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import quote
from tfgraph.sources import blocks
from tfgraph.sources.blocks import Epoch
from tfgraph.sources.faults import DAMAGE_FIX, OTHER_RECORDS, Fault
from tfgraph.sources.files.versions import digest
from tfgraph.sources.formats import Format, Numbered, Record, size_in_bytes
from tfgraph.sources.place_faults import PlaceFaults, marker_place
from tfgraph.sources.reader import ID_BITS, Catalog, Reader, change_id, place_of, record_id_of
from tfgraph.sources.share import Numbering, Share
from tfgraph.sources.source import Request, not_indexed
from tfgraph.sources.tar import index as tar
from tfgraph.sources.tfrecord import locations
from tfgraph.stream import stepped

_SCANNED_AT_ONCE = 2**16
_MOST_OPEN_FILES = 64


def _catalog(reader: Reader, files: tuple[int, ...]) -> Catalog:
    """Reads every header of the files, up to the first fault in each."""
    faults, counts, found = PlaceFaults(reader, has_index=True), [], []

    def scanned(file: int) -> Iterator[np.ndarray]:
        data_file, offset = reader.data_files[file], 0
        version = faults.versions[file] = (
            data_file.version if data_file.container == "tar" else reader.version(file)
        )
        if data_file.container == "tar":
            index = reader.tar_index(file)
            counts.append(len(index.by_record[0]))
            found.extend([(record_id_of(file, counts[-1]), index.damage)] if index.damage else [])
            return
        counts.append(0)
        while True:
            first = record_id_of(file, counts[-1])
            part = locations.scan(
                data_file.path, first, offset, version.size, _SCANNED_AT_ONCE, reader.faults.skipping
            )
            if not len(part):
                found.extend([] if offset == version.size else [faults.at(first, offset)])
                return
            offset, counts[-1] = int(locations.end_of(part[-1])), counts[-1] + len(part)
            yield part

    index = locations.Index.of(part for file in files for part in scanned(file))
    return Catalog(faults.versions, counts, index, [(record_id, fault.message) for record_id, fault in found])


class Indexed:
    """Where each of one shard's records lies."""

    def __init__(self, reader: Reader, share: Share) -> None:
        for data_file in reader.data_files:
            if not data_file.is_seekable:
                kind = "on a remote file system" if storage.is_remote(data_file.path) else "compressed"
                raise not_indexed(f"{quote(data_file.name)} is {kind}")
        known = reader.catalogs.get(share.files)
        if known is None or any(
            not reader.version(file).same_version(each) for file, each in known.versions.items()
        ):
            known = reader.catalogs[share.files] = _catalog(reader, share.files)
        for record_id, message in known.faults:
            reader.faults.report(record_id, message)
        self.versions, self._index = known.versions, known.tfrecords
        contents = [(each.size, each.start_digest, each.end_digest) for each in known.versions.values()]
        self.numbering = Numbering(share, known.counts, digest(repr(contents).encode()))
        indexed = np.array(known.counts, np.int64) * [
            reader.data_files[file].container != "tar" for file in share.files
        ]
        self._first_entries = (indexed.cumsum() - indexed).astype(np.int64)

    def ids(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The records' ids, and their entries in the index of the TFRecords."""
        ids, seats = self.numbering.located(numbers)
        return ids, self._first_entries[seats] + (ids & (1 << ID_BITS) - 1)

    def places(self, ids: np.ndarray, entries: np.ndarray) -> np.ndarray:
        return self._index.places(entries, ids, (ids & (1 << ID_BITS) - 1) == 0)


class IndexedBlocks:
    """Gives places if `form` takes those. Otherwise Python reads the records."""

    def __init__(
        self, reader: Reader, form: Format, share: Share, request: Request, faults: PlaceFaults
    ) -> None:
        self.reader, self.form, self._request, self._faults = reader, form, request, faults
        self._indexed = Indexed(reader, share)
        faults.versions = self._indexed.versions

    def read(self, epoch: Epoch | None) -> tf.data.Dataset:
        assert epoch is not None
        specs = self.form.spec, tf.TensorSpec([None], tf.int64)
        version = tf.constant(self._indexed.numbering.version, tf.int64)
        return stepped(self._step, (*self._request.order.beginning(epoch), version), specs)

    def resolved(self, block: Numbered) -> Numbered:
        self._faults.raise_markers(block)
        return block if self.form.dtype == tf.string else self._faults.readable(block)

    def _step(self, key: np.int64, position: np.int64, version: np.int64) -> list[np.ndarray] | None:
        if version != self._indexed.numbering.version:
            return [
                *map(np.array, (key, position, version)),
                *self._marked(self._faults.fatal(0, OTHER_RECORDS)),
            ]
        size, in_python = self._request.size, self.form.dtype == tf.string
        rows = size.rows if in_python else size.place_rows
        ids, entries = self._indexed.ids(
            self._request.order.permuted(int(key), self._indexed.numbering.total, int(position), rows)
        )
        if not len(ids):
            return None
        if in_python:
            block, taken = self._records(ids, entries)
            records, ids = self.form.arrays(block)
        else:
            records, taken = self._indexed.places(ids, entries), len(ids)
        for file in np.flatnonzero(np.bincount(ids[ids >= 0] >> ID_BITS)).tolist():
            if self._faults.has_changed(file):
                marked, marker = self._marked(self._faults.marker(*self._faults.change(file)))
                kept = ids >> ID_BITS != file
                records, ids = np.concatenate([marked, records[kept]]), np.concatenate([marker, ids[kept]])
        return [*map(np.array, (key, position + taken, version)), records, ids]

    def _marked(self, marker: int | None) -> tuple[np.ndarray, np.ndarray]:
        """A block of just that marker, or an empty one."""
        place = marker_place(marker)
        ids = place[:, locations.ID].copy()
        if self.form.dtype == tf.string:
            return self.form.arrays([(each, self.form.blank) for each in ids.tolist()])
        return place, ids

    def _records(self, ids: np.ndarray, entries: np.ndarray) -> tuple[Numbered, int]:
        """Those that fit in a block, and how many of `ids` that used up."""
        is_tfrecord = np.array([data_file.container != "tar" for data_file in self.reader.data_files])[
            ids >> ID_BITS
        ]
        located = np.zeros((len(ids), 4), np.int64)
        located[:, locations.ID] = ids
        located[is_tfrecord] = self._indexed.places(ids[is_tfrecord], entries[is_tfrecord])
        block: Numbered = []
        size = taken = 0
        with ExitStack() as stack:
            files: dict[int, BinaryIO] = {}
            for taken, place in enumerate(located.tolist(), 1):
                if len(files) > _MOST_OPEN_FILES:
                    stack.close()
                    files.clear()
                record_id, record = self._record(files, stack, *place)
                if not isinstance(record, Fault):
                    block.append((record_id, record))
                    size += size_in_bytes(record)
                elif (marker := self._faults.marker(record_id, record)) is not None:
                    block.append((marker, self.form.blank))
                if size >= blocks.BLOCK_BYTES and taken % self._request.size.unit == 0:
                    break
        return block, taken

    def _record(
        self,
        files: dict[int, BinaryIO],
        stack: ExitStack,
        record_id: int,
        offset: int,
        length: int,
        checksum: int,
    ) -> tuple[int, Record | Fault]:
        """A fault comes with the id under which it counts."""
        file, index = place_of(record_id)
        data_file, limits = self.reader.data_files[file], self.reader.limits
        try:
            if file not in files:
                files[file] = stack.enter_context(open(data_file.path, "rb", buffering=0))  # noqa: SIM115
            if data_file.container == "tar":
                sample = tar.sample_at(files[file], index, data_file, self.reader.tar_index(file), limits)
                return record_id, sample if isinstance(sample, Fault) else self.form.of_sample(sample)
            record = (
                locations.read(files[file], offset, length, checksum)
                if length <= limits.record_bytes
                else None
            )
        except (OSError, EOFError) as error:
            if self._faults.has_changed(file):
                return self._faults.change(file)
            return change_id(file), Fault(
                f"Cannot read {quote(data_file.name)}: {storage.reason(error)}. {DAMAGE_FIX}"
            )
        return self._faults.of_record(record_id, offset) if record is None else (record_id, record)
