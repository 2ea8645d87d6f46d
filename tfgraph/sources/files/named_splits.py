"""Takes one split of a folder that holds several, and refuses to read them as one by accident."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, quote, quote_all, suggest
from tfgraph.sources.files.names import Found, Search
from tfgraph.sources.files.repeats import identity
from tfgraph.sources.files.split_names import SplitName, meant_by, split_names
from tfgraph.sources.files.table_files import is_note_name, suffix_of

ALL = "all"

# Names that sidecars such as `train_stats.json` do not have.
_LIKELY_DATA = re.compile(r".*(\d-of-\d.*|\.(tfrecords?|tar|tgz|parquet|arrow|csv|tsv|jsonl)(\.gz)?)", re.I)


class Choice(NamedTuple):
    split: str | None
    files: list[Found]
    # Those of the files, where one split was asked for.
    names: Mapping[Found, SplitName]
    # The paths that were left out although they are like the chosen ones, and belong to no other split.
    unassigned: list[str]


def choose(found: list[Found], split: str | None) -> Choice:
    """The files of that split, and those that the user named. Sidecars may be among them."""
    if split is None or split == ALL:
        return Choice(split, found, {}, [])
    names = split_names(found, str(split))
    likely = [name for each, name in names.items() if _LIKELY_DATA.fullmatch(each.path)]
    wanted = resolved(str(split), names.values(), likely)
    chosen = {each: name for each, name in names.items() if name.name == wanted}
    suffixes = set(map(_suffix, chosen))
    unassigned = [
        each.path
        for each in found
        if each.search and each not in names and _suffix(each) in suffixes and not is_note_name(each.path)
    ]
    # A link to a split's file loses nothing.
    assigned = {identity(each.path) for each in names} if unassigned else set()
    files = [each for each in found if each in chosen or not each.search]
    return Choice(split, files, chosen, [path for path in unassigned if identity(path) not in assigned])


def _suffix(found: Found) -> str:
    return suffix_of(found.path).partition("-")[0]


def resolved(split: str, names: Collection[SplitName], likely: Collection[SplitName] = ()) -> str:
    """The name that the user means. `likely` are those that no sidecar would bear."""
    if not names:
        raise SchemaError(
            "read: these files have no named splits. Give a folder or a glob that holds them, or leave split= "
            "out and call source.split."
        )
    meant = meant_by(split, likely) or meant_by(split, names)
    if not meant:
        known = {each.name for each in likely or names}
        raise SchemaError(
            f"read: there is no split {quote(split)}. {suggest(split, known)} For a part of one, call "
            "source.split; to join two, tg.mix."
        )
    if len(meant) > 1:
        raise SchemaError(
            f"read: {quote(split)} could mean any of the splits {quote_all(meant)}. Choose one with split= "
            '(--split), or give a glob of their files with split="all".'
        )
    return meant[0]


def check(data: list[Found], lesser: list[Found], choice: Choice) -> None:
    """`data` are the files that will be read, and `lesser` the tables that give way to them."""
    if choice.names:
        names = {each: choice.names[each] for each in data if each in choice.names}
    else:
        names = split_names(data, None)
    _refuse_several_datasets({each: name for each, name in names.items() if choice.names or name.is_stated})
    if choice.split is None:
        names = split_names(data + lesser, None) if names and lesser else names
        refuse_several_splits((each.search, name) for each, name in names.items())


def refuse_several_splits(names: Iterable[tuple[Search | None, SplitName]]) -> None:
    searches: dict[Search | None, dict[str, SplitName]] = defaultdict(dict)
    for search, name in names:
        searches[search].setdefault(name.name, name)
    for search, splits in searches.items():
        if search and len(splits) > 1:
            examples = quote_all([each.bearer[-1] for each in splits.values() if each.bearer][:2])
            raise SchemaError(
                f"{quote(search.pattern)} holds the splits {quote_all(sorted(splits))}, going by names such as "
                f'{examples}. Choose one with split= (--split), or read them as one with split="all".'
            )


def _refuse_several_datasets(names: Mapping[Found, SplitName]) -> None:
    """Versions and folds hold the same records. Partitions such as `year=2024` do not."""
    homes: dict[tuple[Search, str], set[tuple[str, ...]]] = defaultdict(set)
    for each, name in names.items():
        assert each.search is not None
        homes[each.search, name.name].add(tuple(folder for folder in name.bearer[:-1] if "=" not in folder))
    refuse_several_homes(homes)


def refuse_several_homes(homes: Mapping[tuple[Search, str], set[tuple[str, ...]]]) -> None:
    """For each search and split, the ways to the folders that hold it."""
    for (search, split), folders in homes.items():
        if len(folders) > 1:
            paths = [storage.join(search.root, *each) for each in sorted(folders)]
            raise DataError(
                f"{quote_all(paths, 3)} each hold a split {quote(split)}. Give the folder of one, or list "
                "those to join."
            )
