"""One side of a split, and the sources that it can be taken from."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import numpy as np
import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, positions_of, size_of
from tfgraph.columns.gather import gathered
from tfgraph.errors import DataError
from tfgraph.graph_errors import python_errors
from tfgraph.monitor.metrics import Tallies
from tfgraph.native.library import has_native_ops
from tfgraph.schema import Feature
from tfgraph.sources.blocks import PLACES, Block, BlockSize
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.orders import Derived, InOrder, Order
from tfgraph.sources.share import Numbering, Share
from tfgraph.sources.sides import Side
from tfgraph.sources.source import Placed, Request, Source
from tfgraph.sources.tfrecord.locations import ID
from tfgraph.sources.times import units_of, with_units
from tfgraph.stream import Stream, tuned

_NUMBERED_AT_ONCE = 2**18
# A side of a hundredth is all but sure to have one of so many records.
_GLANCED = 1024


class NumberedSource(Source):
    """Records that lie in files or in memory, and are not made of other sources."""

    @property
    @abstractmethod
    def kinds(self) -> list[str]:
        """Each file's format, in words."""

    @abstractmethod
    def numbering(self, num_shards: int, shard_index: int) -> Numbering:
        """Makes the index, or refuses."""

    @abstractmethod
    def first_records(
        self, features: Mapping[str, Feature], rows: int
    ) -> tuple[dict[str, Column], tf.Tensor]:
        """The columns and ids of up to `rows` records, without the time that it takes to trace a dataset."""

    def share(self, num_shards: int, shard_index: int) -> Share:
        return Share.of([each.size for each in self.data_files] or [1], num_shards, shard_index)

    def indexed_count(self, num_shards: int, shard_index: int) -> int:
        return self.numbering(num_shards, shard_index).total

    def is_empty(self) -> bool:
        return not _has_any(self, {}, lambda _, ids: ids >= 0, 1)

    def on_side(self, side: Side) -> Source:
        return SplitSource(self, (side,))


def _has_any(
    source: NumberedSource,
    features: Mapping[str, Feature],
    holds: Callable[[Mapping[str, Column], tf.Tensor], tf.Tensor],
    glanced: int,
) -> bool:
    """Whether `holds` is true of a record. A bad record counts, so that the real pass gets to report it."""

    def stage(columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor) -> tuple[Batch, Tallies]:
        return Batch(size_of(ids), {0: Column(holds(columns, ids))}), {}

    # A mixture asks while its dataset is traced.
    with tf.init_scope(), tf.device("CPU:0"):
        with suppress(DataError, tf.errors.OpError):
            if tf.reduce_any(holds(*source.first_records(features, glanced))):
                return True
        request = Request(features, source.schema, stage, InOrder(), BlockSize(source.typical_record_bytes))
        with suppress(DataError, tf.errors.OpError):
            blocks = source.with_own_faults().blocks(request)
            found = tuned(blocks.finish(lambda block: block.batch.columns[0].values))
            return any(each.any() for each in found.as_numpy_iterator())
    return True


class _Among(Derived):
    """Permutes only the records with these numbers."""

    def __init__(self, outer: Order, members: np.ndarray) -> None:
        super().__init__(outer)
        self._members = members

    def permuted(self, key: int, total: int, start: int, rows: int) -> np.ndarray:
        return self._members[self.outer.permuted(key, len(self._members), start, rows)].astype(np.int64)


class SplitSource(Source):
    """It shares the account of faults with the whole, since a record that cannot be read has no known side."""

    def __init__(self, whole: NumberedSource, sides: tuple[Side, ...]) -> None:
        super().__init__(whole.schema, whole.faults, whole.limits)
        self._whole, self._sides = whole, sides
        self.unreadable, self.first_units, self.split_depth = (
            whole.unreadable,
            whole.first_units,
            sides[-1].depth + 1,
        )
        self._has_records = False
        # By shard: a version of the whole's numbering, and the numbers of this side's records.
        self._members: dict[tuple[int, int], tuple[int, np.ndarray]] = {}

    @property
    def data_files(self) -> list[DataFile]:
        return self._whole.data_files

    @property
    def typical_record_bytes(self) -> float:
        return self._whole.typical_record_bytes

    @property
    def can_checkpoint(self) -> bool:
        return self._whole.can_checkpoint

    @property
    def _deciding(self) -> dict[str, Feature]:
        return {side.by: self.schema[side.by] for side in self._sides if side.by is not None}

    def _holds(
        self, columns: Mapping[str, Column], ids: tf.Tensor, features: Mapping[str, Feature]
    ) -> tf.Tensor:
        return reduce(tf.logical_and, (side.holds(columns, ids, features) for side in self._sides))

    def is_empty(self) -> bool:
        deciding = self._deciding
        self._has_records = self._has_records or _has_any(
            self._whole, deciding, lambda columns, ids: self._holds(columns, ids, deciding), _GLANCED
        )
        return not self._has_records

    def count(self) -> int:
        return 0 if self.is_empty() else super().count()

    def _check_side(self) -> None:
        if not any(side.may_be_empty for side in self._sides) and self.is_empty():
            raise self._sides[-1].found_empty(self)

    def _permuting(self, request: Request) -> Request:
        order = request.order
        return replace(request, order=_Among(order, self._numbers(order.num_shards, order.shard_index)))

    def blocks(self, request: Request) -> Stream:
        if request.order.permutes:
            return self._whole.blocks(self._permuting(request))
        self._check_side()
        natively = not request.service and has_native_ops()
        features = with_units({**self._deciding, **request.features}, units_of(self.schema))

        def stage(columns: Mapping[str, Column], ids: tf.Tensor, *others: tf.Tensor) -> tuple[Batch, Tallies]:
            kept = positions_of(self._holds(columns, ids, features))
            bounds = tf.zeros([1], tf.int64), size_of(ids)[None]
            own = {
                key: gathered([each], *bounds, kept, natively)
                if isinstance(each := columns[key], Column)
                else each.take(kept)
                for key in request.features
            }
            return request.stage(own, tf.gather(ids, kept), *others)

        return self._whole.blocks(replace(request, features=features, stage=stage))

    def places(self, request: Request) -> Placed | None:
        if request.order.permutes:
            return self._whole.places(self._permuting(request))
        if self._deciding or (placed := self._whole.places(request)) is None:
            return None
        self._check_side()

        def own(block: Block) -> Block:
            places = block.batch.columns[PLACES].solid().values
            # A marker stands for an error, which every side must meet.
            kept = self._holds({}, places[:, ID], {}) | (places[:, ID] < 0)
            return block._replace(batch=block.batch.take(positions_of(kept)))

        return placed._replace(blocks=placed.blocks.map(own))

    def indexed_count(self, num_shards: int, shard_index: int) -> int:
        return len(self._numbers(num_shards, shard_index))

    def _numbers(self, num_shards: int, shard_index: int) -> np.ndarray:
        shard, numbering = (num_shards, shard_index), self._whole.numbering(num_shards, shard_index)
        self._check_side()
        if shard not in self._members or self._members[shard][0] != numbering.version:
            kind = np.min_scalar_type(numbering.total)
            found = [numbering.numbers(ids).astype(kind) for ids in self._own_ids(numbering, InOrder(*shard))]
            self._members[shard] = numbering.version, np.concatenate([np.zeros(0, kind), *found])
        return self._members[shard][1]

    def _own_ids(self, numbering: Numbering, order: InOrder) -> Iterator[np.ndarray]:
        if not self._deciding:
            for start in range(0, numbering.total, _NUMBERED_AT_ONCE):
                ids = numbering.located(np.arange(start, min(start + _NUMBERED_AT_ONCE, numbering.total)))[0]
                with tf.device("CPU:0"):
                    kept = self._holds({}, tf.constant(ids), {}).numpy()
                yield ids[kept]
            return

        def stage(_: Mapping[str, Column], ids: tf.Tensor, *others: tf.Tensor) -> tuple[Batch, Tallies]:
            return Batch(size_of(ids), {0: Column(ids)}), {}

        blocks = self.blocks(Request({}, self.schema, stage, order, BlockSize(self.typical_record_bytes)))
        with python_errors():
            yield from tuned(blocks.finish(lambda block: block.batch.columns[0].values)).as_numpy_iterator()

    def on_side(self, side: Side) -> Source:
        return SplitSource(self._whole, (*self._sides, side))

    def keys_beyond_sample(self) -> set[str]:
        return self._whole.keys_beyond_sample()

    def describe(self, record_id: int) -> str:
        return self._whole.describe(record_id)

    def fingerprint(self) -> str:
        return repr((self._whole.fingerprint(), self._sides))

    def with_own_faults(self) -> "SplitSource":
        whole = self._whole.with_own_faults()
        assert isinstance(whole, NumberedSource)
        other = SplitSource(whole, self._sides)
        other._has_records = self._has_records
        return other

    def __repr__(self) -> str:
        share = np.prod([side.high - side.low for side in self._sides])
        return f"<About {100 * share:.3g}% of a {repr(self._whole)[1:]}"
