"""What the JSON files in Hugging Face's folders say about the Arrow files beside them."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from tfgraph import storage
from tfgraph.errors import DataError
from tfgraph.sources.files.names import Found, Search

_INFO = "dataset_info.json"
# The results of `map`, `filter` and `shuffle`, and their drafts.
_RESULT = re.compile(r"cache-.*\.arrow|tmp\w{8}")
# As `load_dataset` names the files in its cache.
_PREPARED = re.compile(r".+-(train|validation|test)(-\d+-of-\d+)?\.arrow")


def _listed_in(folder: str, name: str, field: str) -> list[Any] | None:
    """A list in one of the JSON files, or the keys of an object, if there is such a file."""
    with suppress(DataError, ValueError, LookupError, TypeError, RecursionError):
        return list(json.loads(storage.read_bytes(storage.join(folder, name)))[field])
    return None


def saved_splits(folder: str) -> list[Any] | None:
    """The subfolders of a DatasetDict, if this is one."""
    return _listed_in(folder, "dataset_dict.json", "splits")


def file_patterns(folder: str) -> dict[str, re.Pattern[str]]:
    """By split, for a folder in the cache of `load_dataset`."""
    return {
        split: re.compile(rf".+-{re.escape(split)}(-\d+-of-\d+)?\.arrow")
        for split in _listed_in(folder, _INFO, "splits") or ()
        if isinstance(split, str)
    }


def without_leftovers(found: list[Found]) -> list[Found]:
    """The files of an earlier save, and the results of `map`, lie beside those of the dataset."""
    folders: dict[tuple[Search, str], dict[str, Found]] = defaultdict(dict)
    for each in found:
        folder, name = storage.split(each.path)
        if each.search and (name.endswith(".arrow") or _RESULT.fullmatch(name)):
            folders[each.search, folder][name] = each
    stale = {
        files[name]
        for (search, folder), files in folders.items()
        for name in _leftovers(folder, list(files), is_root=len(search.below(folder)) == 0)
    }
    # A glob that matches nothing else asks for them.
    fruitful = {each.search for each in found if each not in stale}
    return [each for each in found if each not in stale or each.search not in fruitful]


def _leftovers(folder: str, names: list[str], is_root: bool) -> list[str]:
    parent, own = storage.split(folder)
    if not is_root and own not in (saved_splits(parent) or [own]):
        return names
    if (files := _listed_in(folder, "state.json", "_data_files")) is not None:
        return [name for name in names if {"filename": name} not in files]
    results = [name for name in names if _RESULT.fullmatch(name)]
    return results if results and (any(map(_PREPARED.fullmatch, names)) or file_patterns(folder)) else []
