"""Delta, Iceberg and Hudi tables, in which only a log says which files and rows count."""

from collections.abc import Iterator
from contextlib import suppress

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.sources.files.round_trips import LOOKUPS, at_once
from tfgraph.sources.files.sidecars import File
from tfgraph.stores.connection import DeniedError
from tfgraph.threads import parallel_map

_ICEBERG_LOG = (".metadata.json", ".metadata.json.gz")
_READERS = {
    "a Delta": "deltalake.DeltaTable(path).to_pyarrow_table()",
    "an Iceberg": "pyiceberg's table.scan().to_arrow()",
    "a Hudi": "an Arrow table from Hudi's own reader",
}


def refuse_logged_tables(data: list[File]) -> None:
    # One file stands for all in its folder.
    files = {
        storage.split(each.data_file.path)[0]: len(each.found.search.below(each.found.path))
        for each in data
        if each.found.search and (each.format == "parquet" or each.data_file.path.endswith(_ICEBERG_LOG))
    }
    folders = list(dict.fromkeys(each for folder, depth in files.items() for each in _around(folder, depth)))
    for folder, kind in zip(folders, parallel_map(_kind, folders, at_once(folders, LOOKUPS)), strict=True):
        if kind:
            raise DataError(
                f"{quote(folder)} is {kind} table, whose files also hold deleted and replaced rows. Give read "
                f"{_READERS[kind]}, or list the files to read by name."
            )


def _around(folder: str, depth: int) -> Iterator[str]:
    """The folders up to the search's root, and beyond it while they may be parts of a table."""
    yield folder
    parent, name = storage.split(folder)
    # Nothing lies above a bucket.
    if name and not parent.endswith("://") and (depth > 1 or "=" in name or name == "data"):
        yield from _around(parent, depth - 1)


def _kind(folder: str) -> str:
    def holds(name: str) -> bool:
        # A store's keys may not reach above the folder that is read.
        with suppress(DeniedError):
            return storage.is_folder(storage.join(folder, name))
        return False

    if holds("_delta_log"):
        return "a Delta"
    if holds(".hoodie"):
        return "a Hudi"
    logs = storage.names_in(storage.join(folder, "metadata")) if holds("metadata") else []
    return "an Iceberg" if any(name.endswith(_ICEBERG_LOG) for name in logs) else ""
