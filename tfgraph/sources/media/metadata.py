"""The columns that a `metadata.csv` or `metadata.jsonl` adds to the files that its `file_name` names."""

import os
import posixpath
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfgraph.errors import DataError, quote, quote_all
from tfgraph.order.ids import ID_BITS
from tfgraph.order.order import ONLY_EPOCH
from tfgraph.schema import Feature
from tfgraph.sources.blocks import concatenated
from tfgraph.sources.faults import OR_SKIP_RECORD
from tfgraph.sources.files.whole_files import statuses
from tfgraph.sources.media.files import MediaFiles
from tfgraph.sources.media.kinds import FILE_NAME
from tfgraph.sources.source import Source
from tfgraph.sources.tables.conform import presence_of
from tfgraph.sources.tables.rows import TableBlock, in_one_piece


class Added(NamedTuple):
    # Each has an entry for each file.
    columns: dict[str, pa.Array]
    # By key: why that column cannot be read.
    problems: dict[str, str]
    # The rows whose file is not there.
    losses: list[str]


def _name_key(table: Source) -> str:
    for key, feature in table.schema.items():
        if key.strip().lower() == FILE_NAME and (feature.dtype, feature.shape) == (tf.string, ()):
            return key
    raise DataError(
        f"{quote(table.files[0])} has {quote_all(table.schema)}, but no column {quote(FILE_NAME)} of text, with each "
        "file's path from that folder on. Rename the column, or give a glob that matches only the photos or clips."
    )


def _held(table: Source, features: Mapping[str, Feature]) -> TableBlock:
    stream, found, size = table.stream(table.request(features)), [], 0
    for block in stream.blocks(ONLY_EPOCH):
        if (size := size + int(block.sizes.sum())) > table.limits.held_bytes:
            raise DataError(
                f"{quote(table.files[0])} is held in memory, and has a size {table.limits.exceeded('held_bytes')}"
            )
        found.append(block)
    whole = concatenated([stream.decoder.no_records, *found])
    assert isinstance(whole, TableBlock)
    return whole


def _composed(paths: pa.Array) -> pa.Array:
    """A Mac stores `é` in a file's name as two characters."""
    found = (os.fsencode(unicodedata.normalize("NFC", os.fsdecode(each))) for each in paths.to_pylist())
    return pa.array(found, pa.large_binary())


def _positions(paths: pa.Array, files: MediaFiles) -> np.ndarray:
    """-1 for a path that is none of the files."""
    found = pc.index_in(paths, files.paths)
    if found.null_count and any(not each.isascii() for each in paths.filter(found.is_null()).to_pylist()):
        found = pc.coalesce(found, pc.index_in(_composed(paths), _composed(files.paths)))
    return np.asarray(found.fill_null(-1))


def added(table: Source, starts: Sequence[str], files: MediaFiles) -> Added:
    """`starts` has the path of each table's folder, from the root of the files on."""
    name_key = _name_key(table)
    features = {
        key: each for key, each in table.schema.items() if key not in table.unreadable or key == name_key
    }
    held = _held(table, features)
    # One whose rows have all been skipped is accounted for.
    for file in np.setdiff1d(np.arange(0 if table.skipped else len(starts)), held.ids >> ID_BITS):
        raise DataError(
            f"{quote(table.files[file])} has no rows, so it describes no file. Add a row for each, or remove it."
        )
    names = in_one_piece(held.columns[name_key]).to_pylist()
    before = [os.fsencode(each) for each in starts]
    paths = pa.array(
        (
            posixpath.normpath(posixpath.join(before[file], name.replace(b"\\", b"/")))
            for file, name in zip((held.ids >> ID_BITS).tolist(), names, strict=True)
        ),
        pa.large_binary(),
    )
    positions, rows = _positions(paths, files), np.full(len(files), -1)
    used = np.flatnonzero(positions >= 0)
    rows[positions[used]] = used
    for row in used[rows[positions[used]] != used][:1]:
        first, second = (table.describe(int(held.ids[each])) for each in (row, rows[positions[row]]))
        raise DataError(
            f"{first} and {second} both describe {quote(files[positions[row]])}, which is one record. Remove one, or "
            f'for a record for each row, read the table itself and add Open("{name_key}").'
        )
    # The files of another split are there.
    unused = np.flatnonzero(positions < 0)
    others = MediaFiles(files.root, files.given_root, paths.take(unused))
    losses = [
        f"{table.describe(int(held.ids[unused[number]]))} names {quote(os.fsdecode(names[unused[number]]))}, which is "
        f"no file in that folder. Correct {quote(name_key)}, or restore the file{OR_SKIP_RECORD}."
        for number, status in enumerate(statuses(others.at(np.arange(len(unused)))))
        if status.size < 0 or status.is_folder
    ]
    # A file that the user has named twice gets its row twice.
    rows = rows[_positions(files.paths, files)]
    columns = {}
    for key in table.schema:
        is_there = rows >= 0
        if (present := held.columns.get(presence_of(key))) is not None:
            is_there[is_there] = np.asarray(present)[rows[is_there]]
        values = in_one_piece(held.columns[key]) if key in features else pa.nulls(len(held))
        columns[key] = values.take(pa.array(rows, mask=~is_there))
    del columns[name_key]
    return Added(columns, {key: f"cannot be read. {each}" for key, each in table.unreadable.items()}, losses)
