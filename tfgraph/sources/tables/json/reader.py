"""JSON files. pyarrow parses them with the types given, and Python the chunks that do not fit those."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from tfgraph.errors import DataError, quote
from tfgraph.limits import Limits
from tfgraph.schema import Feature, Whole, keys_under
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.table_files import suffix_of
from tfgraph.sources.media.kinds import IS_COCO
from tfgraph.sources.reader import Range, Reader
from tfgraph.sources.table_options import TableOptions
from tfgraph.sources.tables import media
from tfgraph.sources.tables.json import documents, values
from tfgraph.sources.tables.json.documents import MalformedError, Rows
from tfgraph.sources.tables.json.tree import Node, Place, TooManyKeysError, Way, has_large_floats, key_of
from tfgraph.sources.tables.json.values import MismatchError
from tfgraph.sources.tables.leaves import Leaf, Piece, Problems, Untyped, leaf_of, paths_of, refused
from tfgraph.sources.tables.reader import Findings, Sample
from tfgraph.sources.tables.text import DAMAGE, Chunk, TextReader, on_threads

_TWICE = "is the name of two keys, of which one is nested. Rename one, or leave them out with Select."


class _TooDeepError(DataError):
    """A pass would not notice, since it passes over the keys that the schema lacks."""


def _rows_in(chunk: Chunk) -> Rows:
    lines = list(map(bytes.strip, chunk.data.split(b"\n")))
    return Rows(list(filter(None, lines)), [line for line, each in enumerate(lines, chunk.line) if each])


class JsonReader(TextReader):
    kind, has_late_keys, holds_text = "JSONL", True, True

    def __init__(
        self, data_file: DataFile, options: TableOptions, limits: Limits, ways: dict[str, Way]
    ) -> None:
        """`ways` is shared by the files of a source, so that one may lack a key that the others show."""
        super().__init__(data_file, options, limits)
        self._ways, self._places, self._twice = ways, dict[str, Place](), set[str]()
        self._has_bad_rows = False
        self._too_deep = f"it is nested to a depth {limits.exceeded('nesting')}"

    @classmethod
    def of(
        cls, data_file: DataFile, options: TableOptions, limits: Limits, earlier: Sequence[Reader]
    ) -> Reader:
        return cls(
            data_file, options, limits, next((each._ways for each in earlier if isinstance(each, cls)), {})
        )

    def _past_title(self) -> Iterator[bytes]:
        left = self._options.skip_rows
        for piece in self.texts():
            *passed, rest = piece.split(b"\n", left)
            if not (left := left - len(passed)):
                yield rest

    @cached_property
    def _is_document(self) -> bool:
        """Whether it is an array or has objects over several lines, in which damage cannot be passed over."""
        start = next(filter(None, map(bytes.lstrip, self._past_title())), b"")
        first, is_whole, _ = start.partition(b"\n")
        if found := start.startswith(b"[") or (
            start.startswith(b"{") and bool(is_whole) and first.rstrip()[-1:] in b"{[,:"
        ):
            self.kind = "JSON"
        return found

    def _stored_rows(self) -> Iterator[Rows]:
        if self._is_document:
            try:
                yield from documents.values_in(
                    self._past_title(), self._options.skip_rows + 1, self._limits.line_bytes
                )
            except MalformedError as error:
                line, cause = error.args
                malformed = DataError(
                    f"{self.name}, line {line}: it is not JSON ({cause}). Correct it there."
                )
                raise malformed if cause else self.too_long(line) from None
            return
        yield from map(_rows_in, self._chunks())

    def _rows(self) -> Iterator[Rows]:
        """A `.json` file of one object may be a whole table."""
        found = (each for each in self._stored_rows() if each.texts)
        may_be_table = suffix_of(self.path) == "json" and self._options.format != "jsonl" and not self.within
        first = list(islice(found, 1))
        if may_be_table and first and len(first[0].texts) == 1:
            first += islice(found, 1)
            if len(first) == 1 and not next(filter(None, map(bytes.lstrip, self._past_title()))).startswith(
                b"["
            ):
                first = [self._unwrapped(first[0])]
        return chain(first, found)

    def _unwrapped(self, lone: Rows) -> Rows:
        with suppress(MismatchError):
            if (rows := documents.pandas_rows(whole := self._object(lone.texts[0]))) is not None:
                self.kind = "JSON"
                return Rows([json.dumps(each).encode() for each in rows], lone.lines * len(rows))
            if documents.is_coco(whole):
                self.doubt_when_alone = f"{self.name} {IS_COCO}"
            elif key := next(
                (key for key, each in whole.items() if isinstance(each, list | dict) and each), None
            ):
                inner = [
                    name
                    for name, each in whole.items()
                    if isinstance(each, list) and each and isinstance(each[0], dict)
                ]
                table = f"json.load(file)[{inner[0]!r}]" if inner else "json.load(file)"
                if all(isinstance(each, dict) for each in whole.values()):
                    table = 'pandas.read_json(path).reset_index(), with orient="index" if its keys name rows'
                self.doubt_when_alone = (
                    f"{self.name} is one object, which may be one record or hold a table, as under "
                    f"{quote((inner or [key])[0])}. "
                    f'For one record, pass format="jsonl" (--format). For a table, give tg.read {table}.'
                )
        return lone

    def ranges(self, size: int) -> list[Range]:
        with self.worded():
            return [] if self._is_document or self.kind == "JSON" else super().ranges(size)

    def _lines_in(self, chunk: Chunk) -> list[int]:
        return _rows_in(chunk).lines

    def _lines_of_records(self) -> Iterator[int]:
        return chain.from_iterable(each.lines for each in self._rows())

    def where(self, index: int) -> str:
        return super().where(index) + f", item {index}" * (self.kind == "JSON")

    def _object(self, row: bytes) -> dict[str, Any]:
        if problem := self.encoding_problem(row):
            raise MismatchError(problem)
        try:
            found = json.loads(row.decode())
        except RecursionError:
            raise MismatchError(self._too_deep) from None
        except ValueError as error:
            raise MismatchError(
                f"it is not JSON ({getattr(error, 'msg', error)}). Write one whole object on each line, "
                "or if this is a title above them, pass skip_rows= (--skip-rows)."
            ) from None
        if not isinstance(found, dict):
            raise MismatchError(
                f"it holds {values.WORDS[type(found)]}, but a record is an object. Give each value a name, as in "
                '{"x": 1}.'
            )
        level: list[Any] = [found] if row.count(b"[") + row.count(b"{") > self._limits.nesting else []
        for _ in range(self._limits.nesting + 1):
            inner = (each.values() if isinstance(each, dict) else each for each in level)
            if not (level := [each for items in inner for each in items if isinstance(each, dict | list)]):
                return found
        raise MismatchError(self._too_deep)

    def _objects(self, rows: Sequence[bytes]) -> tuple[list[dict[str, Any]], Problems]:
        """A bad row keeps its place, as an empty object."""
        objects, problems = list[dict[str, Any]](), {}
        for number, row in enumerate(rows):
            try:
                objects.append(self._object(row))
            except MismatchError as error:
                objects.append({})
                problems[number] = str(error)
        return objects, problems

    def _by_pyarrow(
        self, rows: Sequence[bytes], kind: pa.DataType | None, other_keys: str
    ) -> pa.StructArray | None:
        is_sound = kind is not None and pa.types.is_struct(kind) and not self.encoding_problem(b"".join(rows))
        return values.by_pyarrow(rows, kind, other_keys) if is_sound else None

    def _add(self, tree: Node, rows: Sequence[bytes], parsed: pa.StructArray | None) -> None:
        if parsed is not None and not has_large_floats(parsed):
            tree.add_parsed(parsed)
            return
        objects, problems = self._objects(rows)
        self._has_bad_rows |= bool(problems)
        for row in (row for row, each in problems.items() if each == self._too_deep):
            raise _TooDeepError(f"{self.where(int(self.sampled.rows) + row)}: {self._too_deep}")
        tree.add(
            [each for number, each in enumerate(objects) if number not in problems], self._limits.features
        )

    def _survey(self, sample: Sample) -> Node:
        tree, rows, size, self.sampled = Node(), 0, 0, Sample(0, 0)
        kind: pa.DataType | None = None

        def parse(some: Rows) -> tuple[list[bytes], pa.StructArray | None]:
            """In the type that the earlier rows have shown."""
            return some.texts, self._by_pyarrow(some.texts, kind, "error")

        try:
            for texts, parsed in on_threads(parse, self._rows()):
                count = int(min(len(texts), sample.rows - rows))
                self._add(tree, texts[:count], None if parsed is None else parsed[:count])
                rows, size, kind = rows + count, size + sum(map(len, texts)), tree.arrow_type()
                self.sampled = Sample(rows, size)
                if count < len(texts) or size > sample.size:
                    return tree
        except DAMAGE as error:
            # The pass that reads the rows reports it, unless it leaves nothing to infer from.
            if not rows or isinstance(error, _TooDeepError):
                raise
            self._has_bad_rows = True
        self.has_late_keys = False
        return tree

    def features(self, sample: Sample) -> dict[str, Feature | Untyped]:
        try:
            tree = self._survey(sample)
            places = list(tree.places((), tree.kinds.total())) if tree.fields else []
            if len(places) > self._limits.features:
                raise TooManyKeysError
        except TooManyKeysError:
            raise DataError(f"{self.name} has a number of keys {self._limits.exceeded('features')}") from None
        self._places, self._twice = {}, set()
        for place in places:
            known = self._places.setdefault(key := key_of(place.way), place)
            if isinstance(place.feature, Feature):
                self._twice |= {key} if known is not place and isinstance(known.feature, Feature) else set()
                self._places[key], self._ways[key] = place, place.way
            self._ways.setdefault(key, place.way)
        self.fractional = {key: each.fractional for key, each in self._places.items()}
        return {key: each.feature for key, each in self._places.items()}

    def findings(self, features: Mapping[str, Feature]) -> Findings:
        absent = {key for key, each in self._places.items() if each.is_absent}
        faulty = {key for key, each in self._places.items() if each.is_faulty and key in features}
        return Findings(absent, faulty, has_bad_rows=self._has_bad_rows)

    def _way(self, key: str, feature: Feature, rows: Sequence[bytes]) -> Way:
        """Where the sample shows no value, the schema says how deep the lists are."""
        if isinstance(feature, Whole):
            known = (self._ways[each] for each in keys_under(key, dict(self._ways)))
            starts = (way[:end] for way in known for end in range(1, len(way) + 1))
            return next((way for way in starts if key_of(way) == key), (key,))
        # Only the data can say whether a dot is part of a name, and where the lists are among the objects.
        if "." in key and key not in self._ways:
            tree, name = Node(), key.rpartition(".")[2].encode()
            with suppress(TooManyKeysError):
                tree.add(
                    self._objects([each for each in rows if name in each or b"\\" in each])[0],
                    self._limits.features,
                )
            for place in tree.places((), 0) if tree.fields else ():
                if key_of(place.way) == key and isinstance(place.feature, Feature):
                    return self._ways.setdefault(key, place.way)
        own = self._places.get(key)
        if own and isinstance(own.feature, Feature):
            return own.way
        return self._ways.get(key) or (key, *[None] * len(feature.shape))

    def _leaves(
        self, rows: Sequence[bytes], wanted: Mapping[str, Feature]
    ) -> tuple[dict[str, Leaf], Problems]:
        ways = {key: self._way(key, feature, rows) for key, feature in wanted.items()}
        with suppress(MismatchError):
            kind = values.type_for([(ways[key], each.dtype) for key, each in wanted.items()])
            if (parsed := self._by_pyarrow(rows, kind, "ignore")) is not None:
                paths = paths_of(pa.schema(list(kind)), self._limits)
                return {
                    key: leaf_of(parsed.field(paths[key].column), paths[key].fields) for key in wanted
                }, {}
        objects, problems = self._objects(rows)
        return {key: values.leaf_at(objects, ways[key], each.dtype) for key, each in wanted.items()}, problems

    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        first, read = self.first_index, media.with_paths(wanted)
        for rows, (leaves, problems) in on_threads(
            lambda each: (len(each.texts), self._leaves(each.texts, read)), self._rows()
        ):
            twice = {key: refused(rows, _TWICE) for key in self._twice & wanted.keys()}
            yield Piece(np.arange(first, first + rows), media.checked(leaves, wanted) | twice, problems)
            first += rows
