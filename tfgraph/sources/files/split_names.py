"""Which split a file belongs to, by the names on its path. The rules are those of the Hugging Face Hub."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from tfgraph import storage
from tfgraph.sources.files import hugging_face
from tfgraph.sources.files.names import Found, Search
from tfgraph.sources.files.shard_sets import shard_name
from tfgraph.sources.tfrecord import tfds

_SPELLINGS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["eval", "evaluation"], "eval"),
    **dict.fromkeys(["holdout", "heldout"], "holdout"),
    "dev": "dev",
}
# The Hub joins each pair. Here one stands in for the other, since a folder that has both means two things by them.
_STAND_INS = {"validation": "dev", "test": "eval"}
_SEPARATORS = re.compile(r"[-._ 0-9]+")
_HUB_NAME = re.compile(r"\w+(\.\w+)*")


class SplitName(NamedTuple):
    name: str
    # The first of the usual words in it, such as `train` in `train_sft`.
    word: str
    # The file or folder that bears it, as the names on the way from the search's root.
    bearer: tuple[str, ...]
    # Whether its folder may well hold splits itself, as `test_data` may.
    is_vague: bool = False
    # Whether a `dataset_info.json` states it.
    is_stated: bool = False


def meant_by(split: str, names: Collection[SplitName]) -> list[str]:
    """The names that a user may mean by `split`. More than one is ambiguous."""
    usual = _spelt(split)
    for wanted in usual, _STAND_INS.get(usual):
        if any(each.name == wanted for each in names):
            return [str(wanted)]
        if longer := sorted({each.name for each in names if each.word == wanted}):
            return longer
    return []


def split_names(found: list[Found], wanted: str | None) -> dict[Found, SplitName]:
    """Of the files that have one. Each folder or glob is judged by itself."""
    searches: dict[Search, list[Found]] = defaultdict(list)
    for each in found:
        if each.search:
            searches[each.search].append(each)
    names: dict[Found, SplitName] = {}
    for search, files in searches.items():
        namer = _Namer(search, files)
        names |= _outermost({each: own for each in files if (own := list(namer.names(each)))}, wanted)
    return names


def _outermost(names: dict[Found, list[SplitName]], wanted: str | None) -> dict[Found, SplitName]:
    """A vague name that all the files share gives way to the splits inside."""
    outer = {each: own[0] for each, own in names.items()}
    if len({each.name for each in outer.values()}) != 1 or not all(each.is_vague for each in outer.values()):
        return outer
    inner = _outermost({each: own[1:] for each, own in names.items() if own[1:]}, wanted)
    is_asked_for = wanted and meant_by(wanted, inner.values()) and not meant_by(wanted, outer.values())
    return inner if is_asked_for or len({each.name for each in inner.values()}) > 1 else outer


def _spelt(name: str) -> str:
    return _SPELLINGS.get(name.lower(), name)


def _words(text: str) -> list[str]:
    return [each for each in _SEPARATORS.split(text.lower()) if each in _SPELLINGS]


def without_split_words(name: str) -> str:
    """What `seg_train` and `seg_test` share."""
    return " ".join(each for each in _SEPARATORS.split(name.lower()) if each and each not in _SPELLINGS)


def _whole(name: str, bearer: tuple[str, ...]) -> SplitName:
    """For text that is known to be a split's name, whatever it says."""
    return SplitName(_spelt(name), next(map(_spelt, _words(name)), ""), bearer)


def by_words(text: str, bearer: tuple[str, ...]) -> SplitName | None:
    """Two words, as in `train_val`, name a split that is neither."""
    words = {_spelt(each): each for each in _words(text)}
    return _whole("_".join(words.values()), bearer) if words else None


def of_folder(name: str, bearer: tuple[str, ...]) -> SplitName | None:
    column, _, value = name.rpartition("=")
    if column.lower() == "split":
        return _whole(value, bearer)
    found = by_words(value, bearer)
    return found and found._replace(is_vague=value.lower() not in _SPELLINGS)


class _Namer:
    def __init__(self, search: Search, files: list[Found]) -> None:
        self._search = search
        # Each reads a file, which is worth doing once for a folder.
        self._saved_splits = cache(hugging_face.saved_splits)
        self._arrow_patterns, self._tfds_patterns = (
            cache(hugging_face.file_patterns),
            cache(tfds.file_patterns),
        )
        paths = [storage.split(each.path) for each in files]
        self._described = {folder for folder, name in paths if name == tfds.INFO or ".tfrecord-" in name}
        self._with_sharded_splits = {
            folder for folder, name in paths if (data_file := shard_name(name)) and _words(data_file.stem)
        }

    def names(self, found: Found) -> Iterator[SplitName]:
        """From the outermost on. The folders above the root say nothing: they may be `~/dev` or `test_run`."""
        below, (folder, name) = tuple(self._search.below(found.path)), storage.split(found.path)
        if (root := of_folder(storage.split(self._search.root)[1], ())) and not root.is_vague:
            yield root._replace(is_vague=True)
        for depth, each in enumerate(below[:-1], 1):
            is_arrow_folder = depth == len(below) - 1 and name.endswith(".arrow")
            if is_arrow_folder and self._saved_splits(storage.split(folder)[0]):
                yield _whole(each, below[:depth])
            elif own := of_folder(each, below[:depth]):
                yield own
        if own := self._stated(folder, below) or self._of_shard(folder, below) or by_words(name, below):
            yield own

    def _stated(self, folder: str, below: tuple[str, ...]) -> SplitName | None:
        if below[-1].endswith(".arrow"):
            patterns = self._arrow_patterns(folder)
        else:
            patterns = self._tfds_patterns(folder) if folder in self._described else {}
        split = next((split for split, pattern in patterns.items() if pattern.fullmatch(below[-1])), None)
        return _whole(split, below)._replace(is_stated=True) if split else None

    def _of_shard(self, folder: str, below: tuple[str, ...]) -> SplitName | None:
        """All that comes before `-00000-of-00002` is a name, where that is how the folder names its splits."""
        if not (data_file := shard_name(below[-1])) or not (stem := data_file.stem[:-1]):
            return None
        # In `train.tfrecord-00000-of-00002`, the dot starts a suffix.
        is_hub_name = _HUB_NAME.fullmatch(stem) and (data_file.suffix or "." not in stem)
        if _words(stem):
            return _whole(stem, below) if is_hub_name else None
        is_hub_folder = storage.split(folder)[1] == "data" and (
            data_file.suffix == ".parquet" or (data_file.suffix and len(below) > 1)
        )
        is_split = folder in self._with_sharded_splits or (is_hub_name and is_hub_folder)
        return _whole(stem, below) if is_split else None
