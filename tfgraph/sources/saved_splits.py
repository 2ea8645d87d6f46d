"""Folders that hold a training set beside a test set, as TensorFlow Datasets and Hugging Face write them."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, quote, quote_all, suggest
from tfgraph.notices import warn
from tfgraph.sources import tfds
from tfgraph.sources.files import Found, Listed

_NAMES = "train|test|validation|valid|val|dev"
_TABLE = r"\.(parquet|arrow|csv|tsv|jsonl)(\.gz)?"
_TABLE_OF_A_SPLIT = re.compile(rf"({_NAMES})(/[^/]*|[-_.][^/]*|){_TABLE}", re.IGNORECASE)


def _listed_in(path: str, field: str) -> list[Any] | None:
    """A list in one of Hugging Face's JSON files, if there is such a file."""
    with suppress(DataError, ValueError, LookupError, TypeError, RecursionError):
        return list(json.loads(storage.read_bytes(path))[field])
    return None


def _as_last_saved(found: list[Found]) -> list[Found]:
    """Hugging Face leaves the files of an earlier save, and the results of `map`, beside those that it lists."""
    stale: set[str] = set()
    arrows: dict[str, dict[str, str]] = defaultdict(dict)
    for each in found:
        if isinstance(each, Listed) and each.path.endswith(".arrow"):
            folder, name = storage.split(each.path)
            arrows[folder][name] = each.path
    dataset_dicts = _folders_with("dataset_dict.json", found)
    for folder, paths in arrows.items():
        if (files := _listed_in(storage.join(folder, "state.json"), "_data_files")) is not None:
            stale.update(path for name, path in paths.items() if {"filename": name} not in files)
        parent, own = storage.split(folder)
        if parent in dataset_dicts and own not in (
            _listed_in(storage.join(parent, "dataset_dict.json"), "splits") or [own]
        ):
            stale.update(paths.values())
    return [each for each in found if each.path not in stale] or found


def _folders_with(name: str, found: list[Found]) -> list[str]:
    return [storage.split(each.path)[0] for each in found if storage.split(each.path)[1] == name]


def _splits(found: list[Found]) -> dict[str, list[Found]]:
    splits: dict[str, list[Found]] = defaultdict(list)
    dataset_dicts = set(_folders_with("dataset_dict.json", found))
    templates = {folder: tfds.file_patterns(folder) for folder in _folders_with(tfds.INFO, found)}
    for each in found:
        folder, name = storage.split(each.path)
        parent, own = storage.split(folder)
        if parent in dataset_dicts and name.endswith(".arrow"):
            splits[own].append(each)
        elif split := next(
            (key for key, it in templates.get(folder, {}).items() if it.fullmatch(name)), None
        ):
            splits[split].append(each)
        elif match := _TABLE_OF_A_SPLIT.fullmatch(f"{own}/{name}") or _TABLE_OF_A_SPLIT.fullmatch(name):
            splits[match[1].lower()].append(each)
    return splits


def choose(found: list[Found], split: str | None) -> list[Found]:
    """The files of that split, or without one all of them."""
    found = _as_last_saved(found)
    splits = _splits([each for each in found if isinstance(each, Listed)])
    if split is None:
        if len(splits) > 1:
            warn(f"The splits {quote_all(sorted(splits))} are read as one. Choose one with split= (--split).")
        return found
    if not splits:
        raise SchemaError(
            "read: these files have no named splits. Give the folder that TensorFlow Datasets or Hugging Face "
            "wrote, or leave split= out and call source.split."
        )
    if split not in splits:
        raise SchemaError(
            f"read: there is no split {quote(split)}. {suggest(str(split), splits)} For a part of one, call "
            "source.split; to join two, tg.mix."
        )
    folders = sorted({storage.split(each.path)[0] for each in splits[split]})
    if len(folders) > 1:
        raise DataError(f"{quote_all(folders)} each hold a split {quote(split)}. Give the folder of one.")
    return splits[split]
