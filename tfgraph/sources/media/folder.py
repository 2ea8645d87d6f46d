"""From the listing of some folders to a source: which files are its records, with their paths and labels."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfgraph import storage
from tfgraph.errors import SchemaError, quote_all
from tfgraph.sources.files import named_splits
from tfgraph.sources.files.names import Search
from tfgraph.sources.files.split_names import SplitName, by_words, of_folder
from tfgraph.sources.formats import KINDS
from tfgraph.sources.media.files import MediaFiles
from tfgraph.sources.media.kinds import NOUNS
from tfgraph.sources.media.layout import Meaning, Way, meanings
from tfgraph.sources.media.listing import Folder, Listing
from tfgraph.sources.media.search import Media

LABEL = "label"


class Chosen(NamedTuple):
    kind: str
    files: MediaFiles
    sizes: np.ndarray
    # None if no file lies in a class's folder.
    labels: pa.Array | None
    # The tables that may describe the files, each with the path of its folder from the root on.
    metadata: Mapping[str, str]
    # The files that Decode is known not to read.
    undecoded: Sequence[str]
    # By the reason: the files that are worth a word.
    passed_over: Mapping[str, Sequence[str]]


def _way(folder: str) -> Way:
    """From the top of its file system."""
    if storage.is_remote(folder):
        scheme, _, rest = folder.partition("://")
        host, *names = rest.split("/")
        return (f"{scheme}:/", host, *filter(None, names))
    return tuple(storage.absolute(folder).rstrip(os.sep).split(os.sep))


def _root(folders: Sequence[Folder]) -> tuple[str, str, int]:
    """The innermost folder that holds all that was searched or named: absolute, as given, and its depth."""
    given = list(dict.fromkeys(each.search.root if each.search else each.path for each in folders))
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*map(_way, given), strict=False))))
    if depth < 1 + storage.is_remote(given[0]):
        raise SchemaError(
            f"{quote_all([given[0], given[-1]])} lie in different stores or on different drives. Read each as a "
            "source of its own, and join them with tg.mix."
        )
    way = _way(given[0])
    root = storage.like("/".join(way[:depth]) or "/", given[0])
    shown = given[0]
    for _ in way[depth:]:
        shown = storage.split(shown)[0] if shown.strip("./") else root
    return root, shown if _way(shown) == way[:depth] else root, depth


def _names(listing: Listing) -> pa.Array:
    buffers = [None, pa.py_buffer(listing.bounds), pa.py_buffer(listing.names)]
    return pa.Array.from_buffers(pa.large_binary(), len(listing), buffers)


def _joined(starts: Sequence[str], numbers: np.ndarray, names: pa.Array) -> pa.Array:
    before = pa.array(map(os.fsencode, starts), pa.large_binary()).take(numbers)
    return pc.binary_join_element_wise(before, names, pa.scalar(b"", pa.large_binary()))


def _splits_by_name(listing: Listing, numbers: np.ndarray) -> list[SplitName] | None:
    """Only if every file's name has one, since a lone `test.jpg` is just a photo."""
    found, distinct = list[SplitName](), dict[str, SplitName]()
    for name in map(listing.name, numbers):
        if (own := by_words(name, (name,))) is None:
            return None
        found.append(distinct.setdefault(own.name, own))
    return found if len(distinct) > 1 else None


def _of_split(
    listing: Listing, numbers: np.ndarray, meant: Sequence[Meaning], root: str, split: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Of those files: the ones to read, and the ones in no split."""
    if split == named_splits.ALL:
        return numbers, numbers[:0]
    folders, in_folder = list(listing.folders), np.asarray(listing.folder_numbers)[numbers]
    # Each file is in one group, whose members have the same search and the same split.
    groups, searches, names = in_folder, [each.search for each in folders], [each.split for each in meant]
    datasets = [each.dataset for each in meant]
    if not any(names) and (by_name := _splits_by_name(listing, numbers)):
        keys: dict[tuple[Search | None, SplitName], int] = {}
        pairs = zip((searches[each] for each in in_folder), by_name, strict=True)
        groups = np.array([keys.setdefault(each, len(keys)) for each in pairs])
        searches, names, datasets = [each for each, _ in keys], [each for _, each in keys], [None] * len(keys)
    elif not any(names) and (own := of_folder(storage.split(root)[1], ())):
        names = [own] * len(names)
    named = {
        group: (search, name)
        for group in np.unique(groups).tolist()
        if (search := searches[group]) and (name := names[group])
    }
    wanted = None
    if split is None:
        named_splits.refuse_several_splits(named.values())
    else:
        wanted = named_splits.resolved(str(split), [name for _, name in named.values()])
    homes: dict[tuple[Search, str], set[Way]] = defaultdict(set)
    for group, (search, name) in named.items():
        if wanted in (None, name.name) and (dataset := datasets[group]) is not None:
            homes[search._replace(root=root), name.name].add(dataset)
    named_splits.refuse_several_homes(homes)
    if wanted is None:
        return numbers, numbers[:0]
    is_read = np.array(
        [not each or (n in named and named[n][1].name == wanted) for n, each in enumerate(searches)]
    )
    is_in_none = np.array([bool(each) and n not in named for n, each in enumerate(searches)])
    return numbers[is_read[groups]], numbers[is_in_none[groups]]


def _once_each(listing: Listing, numbers: np.ndarray) -> np.ndarray:
    """A file that the user named always stays. Of the others, a target stays in the place of its links."""
    folders, in_folder = list(listing.folders), np.asarray(listing.folder_numbers)[numbers]
    real = [
        each.path if storage.is_remote(each.path) else os.path.join(os.path.realpath(each.path), "")
        for each in folders
    ]
    if not listing.links and len(set(real)) == len(real):
        return numbers
    is_named = np.array([not each.search for each in folders])[in_folder]
    is_linked = np.array([_way(own) != _way(each.path) for own, each in zip(real, folders, strict=True)])[
        in_folder
    ]
    identities = _joined(real, in_folder, _names(listing).take(numbers))
    by_precedence = np.lexsort((is_linked, ~is_named))
    codes = np.asarray(identities.dictionary_encode().indices)
    kept = np.zeros(len(numbers), bool)
    kept[by_precedence[np.unique(codes[by_precedence], return_index=True)[1]]] = True
    # Links to one file elsewhere all stay, since the Hub's cache stores equal photos so.
    links = np.flatnonzero(np.isin(numbers, listing.links))
    targets = (os.fsencode(os.path.realpath(each)) for each in listing.paths(numbers[links]))
    kept[links[np.asarray(pc.is_in(pa.array(targets, pa.large_binary()), identities), bool)]] = False
    return numbers[kept | is_named]


def choose(media: Media, split: str | None) -> Chosen:
    kind, listing, others, is_asked = media
    folders, in_folder = list(listing.folders), np.asarray(listing.folder_numbers)
    root, given_root, depth = _root(
        [*folders, *(Folder(storage.split(each.path)[0], each.search) for each in others.metadata)]
    )
    is_own = np.asarray(listing.kinds) == KINDS.index(kind)
    ways = [_way(each.path)[depth:] for each in folders]
    by_way = meanings({ways[each] for each in np.unique(in_folder[is_own])})
    meant = [by_way.get(way, Meaning(None, None)) for way in ways]
    numbers, unassigned = _of_split(listing, np.flatnonzero(is_own), meant, root, split)
    numbers, starts = _once_each(listing, numbers), ["".join(f"{name}/" for name in way) for way in ways]
    names = _names(listing)

    def files_at(some: np.ndarray) -> MediaFiles:
        return MediaFiles(root, given_root, _joined(starts, in_folder[some], names.take(some)))

    labels = pa.array([each.label and os.fsencode(each.label) for each in meant], pa.large_binary())
    labels = labels.dictionary_encode().take(in_folder[numbers])
    other = KINDS[1 - KINDS.index(kind)]
    used = {ways[each][:end] for each in np.unique(in_folder[numbers]) for end in range(len(ways[each]) + 1)}
    tables = {each.path: _way(storage.split(each.path)[0])[depth:] for each in others.metadata}
    return Chosen(
        kind,
        files_at(numbers),
        np.asarray(listing.sizes)[numbers],
        labels if labels.null_count < len(labels) else None,
        {path: "/".join(way) for path, way in tables.items() if way in used},
        files_at(numbers[np.asarray(listing.undecoded)[numbers] > 0]),
        {
            f"not {NOUNS[kind]}": others.unknown,
            f"{NOUNS[other]}, while the others are {NOUNS[kind]}": ()
            if is_asked
            else files_at(np.flatnonzero(~is_own)),
            "in no split": files_at(unassigned),
        },
    )
