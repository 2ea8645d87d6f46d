"""Folders that hold a training set beside a test set, as TensorFlow Datasets and Hugging Face write them."""

import re
from collections import defaultdict

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, quote, quote_all, suggest
from tfgraph.notices import warn
from tfgraph.sources import tfds
from tfgraph.sources.files import Found, Listed

_TABLE_OF_A_SPLIT = re.compile(
    r"(train|test|validation|valid|val|dev)([-_.].*)?\.(parquet|arrow|csv|tsv|jsonl)(\.gz)?", re.IGNORECASE
)


def _folders_with(name: str, found: list[Found]) -> list[str]:
    return [storage.split(each.path)[0] for each in found if storage.split(each.path)[1] == name]


def _splits(found: list[Found]) -> dict[str, list[Found]]:
    splits: dict[str, list[Found]] = defaultdict(list)
    dataset_dicts = set(_folders_with("dataset_dict.json", found))
    templates = {folder: tfds.file_patterns(folder) for folder in _folders_with(tfds.INFO, found)}
    for each in found:
        folder, name = storage.split(each.path)
        parent, own = storage.split(folder)
        if parent in dataset_dicts:
            splits[own].append(each)
        elif split := next(
            (key for key, it in templates.get(folder, {}).items() if it.fullmatch(name)), None
        ):
            splits[split].append(each)
        elif match := _TABLE_OF_A_SPLIT.fullmatch(name):
            splits[match[1].lower()].append(each)
    return splits


def choose(found: list[Found], split: str | None) -> list[Found]:
    """The files of that split, or without one all of them."""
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
