"""What the folders on the way to a photo or a clip mean: its split, and its class."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from tfgraph.sources.files.split_names import SplitName, of_folder, without_split_words

# The names of the folders from the root to one that holds files.
Way: TypeAlias = tuple[str, ...]


class Meaning(NamedTuple):
    split: SplitName | None
    label: str | None
    # The folders above its split's, if it has a class below that too. They tell versions or folds apart.
    dataset: Way | None = None


def _splits_among(names: Collection[str], parent: Way) -> dict[str, SplitName]:
    """Of the folders that lie side by side. `train` beside `bus` is none, and beside `test` it is."""
    named = {name: own for name in names if (own := of_folder(name, (*parent, name)))}
    by_rest: dict[str, set[str]] = defaultdict(set)
    for name, own in named.items():
        by_rest[without_split_words(name)].add(own.name)
    are_all = len(named) == len(names) and (
        len(by_rest) == 1 or len({own.name for own in named.values()}) > 1
    )
    if are_all or any(len(each) > 1 for each in by_rest.values()):
        return named
    return {name: own for name, own in named.items() if name.lower().startswith("split=")}


def _splits(ways: Collection[Way], depth: int = 0) -> dict[Way, SplitName]:
    """For ways that agree up to `depth`. The outermost name wins."""
    below: dict[str, list[Way]] = defaultdict(list)
    for way in ways:
        if way[depth:]:
            below[way[depth]].append(way)
    named = _splits_among(below, next(iter(ways))[:depth])
    found: dict[Way, SplitName] = {}
    for name, own in below.items():
        # A lone folder such as `test_data` may hold the splits, or be a class such as `test_tube`.
        is_unsure = name in named and named[name].is_vague and len(below) == 1
        if name not in named or is_unsure:
            found |= _splits(own, depth + 1)
        if name in named and not (is_unsure and found):
            found |= dict.fromkeys(own, named[name])
    return found


def _without_wrappers(ways: Iterable[Way]) -> int:
    """How many folders at the start are the same for all, and have others below them."""
    rest, depth = [each for each in ways if each], 0
    while len({each[depth] for each in rest}) == 1 and (rest := [each for each in rest if each[depth + 1 :]]):
        depth += 1
    return depth


def meanings(ways: Collection[Way]) -> Mapping[Way, Meaning]:
    """The class is the outermost folder that is no split, and that does not merely hold all the others."""
    splits, rests = _splits(ways), dict[Way, Way]()
    for way in ways:
        before = after = len(splits[way].bearer) if way in splits else 0
        # Unpacking `train.zip` gives `train/train/cat`.
        if way in splits and way[after + 1 :] and way[after] == way[after - 1]:
            after += 1
        rests[way] = way[: max(before - 1, 0)] + way[after:]
    # Beside splits, the other folders are no classes.
    depth = _without_wrappers(rest for way, rest in rests.items() if way in splits or not splits)
    # A folder that holds all the splits is no class either.
    homes = {each.bearer[:-1] for each in splits.values()}
    depth = max(depth, len(homes.pop())) if len(homes) == 1 else depth
    found = {}
    for way, rest in rests.items():
        split = splits.get(way)
        has_both = split and way[len(split.bearer) :]
        found[way] = Meaning(
            split, rest[depth] if rest[depth:] else None, split.bearer[:-1] if split and has_both else None
        )
    return found
