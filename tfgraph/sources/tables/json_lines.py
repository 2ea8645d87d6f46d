"""JSONL. pyarrow parses it with the types given, and Python the chunks that do not fit those."""

import io
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.json
import tensorflow as tf

from tfgraph.errors import DataError
from tfgraph.limits import Limits
from tfgraph.notices import warn
from tfgraph.schema import Feature
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.table_files import suffix_of
from tfgraph.sources.reader import Reader
from tfgraph.sources.table_options import TableOptions
from tfgraph.sources.tables import media
from tfgraph.sources.tables.leaves import LEAVE_OUT, Leaf, Problems, Untyped, leaf_of, paths_of, refused
from tfgraph.sources.tables.text import LinesReader, up_to_damage

_DTYPES = {bool: tf.bool, int: tf.int64, float: tf.float32, str: tf.string}
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "an object",
}

_OF_A_VALUE = 2**40

# The way to a value: a name for each object, and None for each list.
_Way = tuple[str | None, ...]
Ways = dict[str, _Way]


class _MismatchError(Exception):
    """Why a value is not what its feature says."""


@dataclass
class _Seen:
    ways: Counter[_Way] = field(default_factory=Counter)
    kinds: Counter[type] = field(default_factory=Counter)


def _key_of(way: _Way) -> str:
    return ".".join(name for name in way if name is not None)


def _values(value: Any, way: _Way) -> Iterator[tuple[_Way, type | None]]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _values(each, (*way, name))
    elif isinstance(value, list):
        kinds = set(map(type, value))
        if kinds <= _DTYPES.keys():
            yield from (((*way, None), kind) for kind in kinds or [None])
        else:
            for each in value:
                yield from _values(each, (*way, None))
    else:
        yield way, None if value is None else type(value)


def _plucked(value: Any, way: _Way, dtype: tf.DType) -> Any:
    if value is None or not way:
        return None if value is None else _scalar(value, dtype)
    if way[0] is None and isinstance(value, list):
        return [_plucked(each, way[1:], dtype) for each in value]
    if way[0] is not None and isinstance(value, dict):
        return _plucked(value.get(way[0]), way[1:], dtype)
    raise _other_kind(value, list if way[0] is None else dict)


def _scalar(value: Any, dtype: tf.DType) -> Any:
    if dtype in (tf.string, tf.bool):
        if not isinstance(value, expected := str if dtype == tf.string else bool):
            raise _other_kind(value, expected)
        return value.encode(errors="surrogatepass") if isinstance(value, str) else value
    if type(value) not in (int, float):
        raise _other_kind(value, float if dtype.is_floating else int)
    if dtype.is_floating:
        with suppress(OverflowError):
            return float(value)
    elif (
        isinstance(value, int) or (value.is_integer() and abs(value) <= 2**53)
    ) and dtype.min <= value <= dtype.max:
        return int(value)
    raise _MismatchError(
        f"holds {str(value)[:40]}, which {dtype.name} cannot. Declare a type that can in schema=, or infer from "
        "all records with sample=None (--sample all)."
    )


def _other_kind(value: object, expected: type) -> _MismatchError:
    return _MismatchError(
        f"holds {_WORDS[type(value)]} where other rows have {_WORDS[expected]}. {LEAVE_OUT}"
    )


def _leaf_type(dtype: tf.DType) -> pa.DataType:
    """Wide, so that narrowing can be checked."""
    others = {tf.string: pa.large_binary(), tf.bool: pa.bool_(), tf.uint64: pa.uint64()}
    return pa.float64() if dtype.is_floating else others.get(dtype, pa.int64())


def _type_of(leaves: list[tuple[_Way, tf.DType]]) -> pa.DataType:
    """The one type that holds all these. It raises if they disagree."""
    steps = {way[0] if way else () for way, _ in leaves}
    if steps == {()} and len(leaves) == 1:
        return pa.string() if leaves[0][1] == tf.string else _leaf_type(leaves[0][1])
    if steps == {None}:
        return pa.list_(_type_of([(way[1:], dtype) for way, dtype in leaves]))
    if steps & {(), None}:
        raise _MismatchError
    return pa.struct(
        {name: _type_of([(way[1:], dtype) for way, dtype in leaves if way[0] == name]) for name in steps}
    )


class JsonReader(LinesReader):
    kind, blank, has_late_keys = "JSONL", "{}", True

    def __init__(self, data_file: DataFile, options: TableOptions, limits: Limits, ways: Ways) -> None:
        """`ways` is shared by the files of a source, so that one may lack a key that the others show."""
        super().__init__(data_file, options, limits)
        self._ways = ways
        self._ambiguous: set[str] = set()
        self._too_deep = f"it is nested to a depth {limits.exceeded('nesting')}"

    @classmethod
    def of(
        cls, data_file: DataFile, options: TableOptions, limits: Limits, earlier: Sequence[Reader]
    ) -> Reader:
        return cls(
            data_file, options, limits, next((each._ways for each in earlier if isinstance(each, cls)), {})
        )

    def _object(self, line: str) -> dict[str, Any]:
        if line.lstrip().startswith("["):
            raise _MismatchError(
                "it holds a list, but JSONL has one object on each line. If the file is one JSON array, pass "
                "pandas.read_json(path) to tg.read."
            )
        try:
            found = json.loads(line)
        except RecursionError:
            raise _MismatchError(self._too_deep) from None
        except ValueError as error:
            raise _MismatchError(
                f"it is not JSON ({getattr(error, 'msg', error)}). JSONL has one whole object on each line; "
                "pass skip_rows= (--skip-rows) if a title comes first."
            ) from None
        if not isinstance(found, dict):
            raise _MismatchError(
                f"it holds {_WORDS.get(type(found), 'null')}. JSONL has one object on each line."
            )
        return found

    def _check_depth(self, found: dict[str, Any], index: int) -> None:
        level: list[Any] = [found]
        for _ in range(self._limits.nesting + 1):
            inner = (each.values() if isinstance(each, dict) else each for each in level)
            if not (level := [each for items in inner for each in items if isinstance(each, dict | list)]):
                return
        raise DataError(f"{self.where(index)}: {self._too_deep}")

    def features(self, sample: float) -> dict[str, Feature | Untyped]:
        seen: dict[str, _Seen] = defaultdict(_Seen)
        index = -1
        lines = (line for _, rows in up_to_damage(self._rows()) for line in rows if line.strip())
        for index, line in enumerate(islice(lines, None if sample == math.inf else int(sample))):
            with suppress(_MismatchError):
                self._check_depth(found := self._object(line), index)
                for way, kind in _values(found, ()):
                    own = seen[_key_of(way)]
                    # A null or an empty list shows the way only if no value does.
                    own.ways[way] += _OF_A_VALUE if kind else len(way)
                    own.kinds.update([kind] if kind else [])
            if len(seen) > self._limits.features:
                raise DataError(f"{self.name} has a number of keys {self._limits.exceeded('features')}")
        if index == 0 and sample > 1 and suffix_of(self.path) == "json" and seen:
            warn(
                f"{self.name} is one record. If it is a whole table, pass pandas.read_json(path) to tg.read."
            )
        parents = {key[:end] for key in seen for end in range(len(key)) if key[end] == "."}
        features: dict[str, Feature | Untyped] = {}
        for key, own in seen.items():
            way = own.ways.most_common(1)[0][0]
            if own.kinds:
                kind = own.kinds.most_common(1)[0][0]
                self._ways[key] = way
                if (
                    len(
                        {
                            tuple(filter(None, each))
                            for each, weight in own.ways.items()
                            if weight >= _OF_A_VALUE
                        }
                    )
                    > 1
                ):
                    self._ambiguous.add(key)
                features[key] = Feature(
                    _DTYPES[float if kind is int and own.kinds[float] else kind], (None,) * way.count(None)
                )
            elif key not in parents:
                self._ways.setdefault(key, way)
                features[key] = Untyped((None,) * way.count(None))
        return features

    def _way(self, key: str, feature: Feature, rows: list[str]) -> _Way:
        """Where the sample shows no value, the schema says how deep the lists are."""
        # Only the data can say whether a dot is part of a name, and where the lists are among the objects.
        for line in rows if "." in key and key not in self._ways else ():
            with suppress(_MismatchError, RecursionError):
                if found := [
                    way for way, kind in _values(self._object(line), ()) if kind and _key_of(way) == key
                ]:
                    return self._ways.setdefault(key, found[0])
        return self._ways.get(key) or (key, *[None] * len(feature.shape))

    def _leaves(self, rows: list[str], wanted: Mapping[str, Feature], problems: Problems) -> dict[str, Leaf]:
        twice = "is the name of two keys, of which one is nested. Rename one, or leave them out with Select."
        found = media.checked(self._parsed(rows, media.with_paths(wanted), problems), wanted)
        return found | {key: refused(len(rows), twice) for key in self._ambiguous & wanted.keys()}

    def _parsed(self, rows: list[str], wanted: Mapping[str, Feature], problems: Problems) -> dict[str, Leaf]:
        ways = {key: self._way(key, feature, rows) for key, feature in wanted.items()}
        with suppress(pa.ArrowException, _MismatchError):
            schema = pa.schema(list(_type_of([(ways[key], each.dtype) for key, each in wanted.items()])))
            data = "\n".join(rows).encode()
            table = pyarrow.json.read_json(
                io.BytesIO(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            # pyarrow also takes several objects on a line, and one on several.
            if len(table) == len(rows) and all(each.strip()[0] + each.strip()[-1] == "{}" for each in rows):
                paths = paths_of(schema, self._limits)
                return {
                    key: leaf_of(table.column(paths[key].column).chunk(0), paths[key].fields)
                    for key in wanted
                }
        objects: list[dict[str, Any]] = [{}] * len(rows)
        for row, line in enumerate(rows):
            try:
                objects[row] = self._object(line)
            except _MismatchError as error:
                problems.setdefault(row, str(error))
        return {key: _leaf(objects, ways[key], feature.dtype) for key, feature in wanted.items()}


def _leaf(objects: list[dict[str, Any]], way: _Way, dtype: tf.DType) -> Leaf:
    values, problems, kind = [None] * len(objects), {}, _leaf_type(dtype)
    for row, each in enumerate(objects):
        try:
            values[row] = _plucked(each, way, dtype)
        except _MismatchError as error:
            problems[row] = str(error)
    for _ in range(way.count(None)):
        kind = pa.large_list(kind)
    leaf = leaf_of(pa.array(values, kind))
    leaf.problems |= problems
    return leaf
