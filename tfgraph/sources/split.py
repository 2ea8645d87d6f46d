"""One side of a split: those records of another source that some subsets all hold."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, cast

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column, positions_of
from tfgraph.order.listed import ListedSubset
from tfgraph.order.order import ONLY_EPOCH, Epoch
from tfgraph.order.shards import Numbering, Shard
from tfgraph.order.splits import AnySubset, Subset
from tfgraph.schema import Feature
from tfgraph.sources.blocks import Block, BlockSize, recut
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.reader import Range
from tfgraph.sources.reading import FileStream
from tfgraph.sources.running import Runner
from tfgraph.sources.source import Request, Source, Stream, has_records
from tfgraph.threads import cores, parallel_map
from tfgraph.times import units_of, with_units

if TYPE_CHECKING:
    from tfgraph.sources.file_source import FileSource

_NUMBERED_AT_ONCE = 2**18


class SplitSource(Source):
    """It shares the account of faults with the whole, since a record that cannot be read has no known side."""

    def __init__(self, whole: Source, subsets: tuple[AnySubset, ...]) -> None:
        super().__init__(whole.schema, whole.faults, whole.limits)
        self.whole, self._subsets = whole, subsets
        self.unreadable, self.fillable, self.class_names = whole.unreadable, whole.fillable, whole.class_names
        self.first_units, self.split_depth = whole.first_units, subsets[-1].depth + 1
        # A list was made from the records that the earlier subsets hold, so those need no check.
        self._listed: ListedSubset | None = None
        self._hashed: list[Subset] = []
        for each in subsets:
            if isinstance(each, ListedSubset):
                self._listed, self._hashed = each, []
            else:
                self._hashed.append(each)
        self._has_records = bool(self._listed and not self._hashed and self._listed.has_records())
        # By shard: the versions of its files, and the numbers of this side's records among theirs.
        self._members: dict[Shard, tuple[object, np.ndarray]] = {}

    @property
    def data_files(self) -> list[DataFile]:
        return self.whole.data_files

    def file_sources(self) -> list[tuple[int, "FileSource"]]:
        return self.whole.file_sources()

    @property
    def typical_record_bytes(self) -> float:
        return self.whole.typical_record_bytes

    def block_size(
        self, features: Mapping[str, Feature], unit: int = 1, most_rows: int | None = None
    ) -> BlockSize:
        return self.whole.block_size(features, unit, most_rows)

    def widened(self, request: Request) -> Request:
        """With the features that decide a record's side."""
        deciding = {each.by: self.schema[each.by] for each in self._hashed if each.by is not None}
        return replace(request, features=with_units({**deciding, **request.features}, units_of(self.schema)))

    def holds(
        self, columns: Mapping[str, Column], ids: tf.Tensor, features: Mapping[str, Feature]
    ) -> tf.Tensor:
        by_hash = self._hashes_hold(columns, ids, features) if self._hashed else tf.ones_like(ids, tf.bool)
        return by_hash & self._listed.holds(ids) if self._listed else by_hash

    def _hashes_hold(
        self, columns: Mapping[str, Column], ids: tf.Tensor, features: Mapping[str, Feature]
    ) -> tf.Tensor:
        columns = {
            key: replace(each, values=tf.cast(each.values, tf.float32))
            if key in self.whole.inferred_float64
            else each
            for key, each in columns.items()
            if any(key == subset.by for subset in self._hashed)
        }
        return reduce(tf.logical_and, (each.holds(columns, ids, features) for each in self._hashed))

    def _holds_ids(self, ids: np.ndarray) -> np.ndarray:
        """For subsets that go by the position alone."""
        held = self._listed.contains(ids) if self._listed else np.ones(len(ids), bool)
        if self._hashed:
            with tf.device("CPU:0"):
                held &= np.asarray(self._hashes_hold({}, tf.constant(ids), {}))
        return held

    def _filter(self, request: Request, whole: Stream) -> Callable[[Block], Block]:
        """For the blocks of `whole`, which was made for the widened `request`."""
        keys = {each.by for each in self._hashed if each.by is not None}
        if not keys:
            return lambda block: block.where(self._holds_ids(block.ids))
        features = {key: request.features[key] for key in keys}

        def own_ids(columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
            return tf.gather(ids, positions_of(self._hashes_hold(columns, ids, features)))

        runner = Runner(whole.decoder.only(features), own_ids, self)

        def own(block: Block) -> Block:
            block = block.where(self._listed.contains(block.ids)) if self._listed else block
            found = runner(block, ONLY_EPOCH, 0)
            return block.where(np.isin(block.ids, np.asarray(found[0]) if found else []))

        return own

    def _in_order(self, request: Request) -> Stream:
        request = self.widened(request)
        whole = self.whole.stream(request)
        return _Filtered(whole, self._filter(request, whole), request.size)

    def stream(self, request: Request) -> Stream:
        if not request.order.permutes:
            self.refuse_if_empty()
            found = self._in_order(request)
            found.decoder = found.decoder.only(request.features)
            return found
        whole = cast(FileStream, self.whole.stream(request))
        self.refuse_if_empty()
        shard, known = whole.reading.shard, self._members.get(whole.reading.shard)
        if known is None or known[0] != whole.versions:
            known = self._members[shard] = whole.versions, self._numbers(whole.numbering, request)
        whole.members, whole.count = known[1], len(known[1])
        return whole

    def _numbers(self, numbering: Numbering, request: Request) -> np.ndarray:
        if any(each.by is not None for each in self._hashed):
            in_order = replace(request, features={}, order=replace(request.order, shuffle=0))
            ids: Iterable[np.ndarray] = (each.ids for each in self._in_order(in_order).blocks(ONLY_EPOCH))
        else:
            starts = range(0, numbering.total, _NUMBERED_AT_ONCE)
            every = (
                numbering.ids(np.arange(each, min(each + _NUMBERED_AT_ONCE, numbering.total)))
                for each in starts
            )
            ids = (each[self._holds_ids(each)] for each in every)
        kind = np.min_scalar_type(numbering.total)
        return np.concatenate([np.zeros(0, kind), *(numbering.numbers(each).astype(kind) for each in ids)])

    def is_empty(self) -> bool:
        if not self._has_records:
            other = self.with_own_faults()
            self._has_records = has_records(lambda: other._in_order(other.request({})))
        return not self._has_records

    def refuse_if_empty(self) -> None:
        if not any(each.may_be_empty for each in self._subsets) and self.is_empty():
            raise self._subsets[-1].found_empty(self)

    def count(self) -> int:
        return 0 if self.is_empty() else super().count()

    def subset(self, subset: AnySubset) -> Source:
        return SplitSource(self.whole, (*self._subsets, subset))

    def pinned(self) -> Source:
        return SplitSource(self.whole.pinned(), self._subsets)

    def keys_beyond_sample(self) -> set[str]:
        return self.whole.keys_beyond_sample()

    def describe(self, record_id: int) -> str:
        return self.whole.describe(record_id)

    def fingerprint(self) -> str | None:
        return (whole := self.whole.fingerprint()) and repr((whole, self._subsets))

    def with_own_faults(self) -> "SplitSource":
        other = SplitSource(self.whole.with_own_faults(), self._subsets)
        other._has_records = self._has_records
        return other

    def __repr__(self) -> str:
        share = np.prod([each.share for each in self._subsets])
        return f"<About {100 * share:.3g}% of a {repr(self.whole)[1:]}"


class _Filtered(Stream):
    def __init__(self, whole: Stream, own: Callable[[Block], Block], size: BlockSize) -> None:
        self.decoder = whole.decoder
        self._whole, self._own, self._size = (
            whole,
            own,
            BlockSize(size.record_bytes, is_by_column=size.is_by_column),
        )

    def blocks(self, epoch: Epoch) -> Iterator[Block]:
        return parallel_map(self._own, recut(self._whole.blocks(epoch), self._size), min(cores(), 4))

    def within(self, file: int, some: Range | None) -> Iterator[Block]:
        return map(self._own, recut(self._whole.within(file, some), self._size))

    def contents(self) -> object:
        return self._whole.contents()

    def groups(self, epoch: Epoch, rows: int) -> Iterator[Block]:
        """A group counts the records of the other sides too. That shapes the draws, so it must stay."""
        return map(self._own, self._whole.groups(epoch, rows))
