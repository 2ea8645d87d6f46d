"""`mix`, and the Source that it gives."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NoReturn

import numpy as np
import tensorflow as tf

from tfgraph import seeds
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, even_splits, size_of
from tfgraph.errors import DataError, SchemaError, quote, quote_all
from tfgraph.monitor.metrics import Tallies
from tfgraph.notices import warn
from tfgraph.schema import Feature
from tfgraph.sources import once
from tfgraph.sources.bad_records import BadRecords
from tfgraph.sources.blocks import PLACES, Block, BlockSize
from tfgraph.sources.failures import recover, try_blocks
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.formats import Positions
from tfgraph.sources.mixing import schemas
from tfgraph.sources.mixing.ids import Ids, JointFaults
from tfgraph.sources.mixing.interleave import Interleave
from tfgraph.sources.mixing.schedule import Schedule
from tfgraph.sources.native_formats import PlacedExamples
from tfgraph.sources.orders import Order
from tfgraph.sources.sides import Side, checked_shares
from tfgraph.sources.source import Placed, Request, Source
from tfgraph.sources.stored import Parser, Stored
from tfgraph.sources.tfrecord.locations import ID
from tfgraph.sources.tfrecord.parse import from_flat
from tfgraph.sources.times import units_of, with_units
from tfgraph.stream import Stream, loosened

# The key of the ids among the columns of a block that is on its way to the mixture's stage.
_IDS = PLACES + 1
# The key of a feature that tells a record's repeats in one epoch apart. It is 0 the first time.
_REPEAT = "\0repeat"


def mix(
    sources: Iterable[Source], weights: Iterable[float] | None = None, *, tag: str | None = None
) -> Source:
    """Several sources as one. A key that some of them lack is optional.

    Args:
        sources: What `read`, `split` or `mix` gave.
        weights: The sources' shares of the records, which are interleaved evenly. An epoch ends when each source
            has been seen whole, and the others start over until then. Without weights, each record comes once.
        tag: The name of an int64 feature to add, which holds the position of a record's source.
    """
    listed = list(sources) if isinstance(sources, Iterable) and not isinstance(sources, str | Mapping) else []
    if not listed or not all(isinstance(each, Source) for each in listed):
        raise SchemaError("mix takes a list of sources, as in tg.mix([tg.read(a), tg.read(b)]).")
    shares = None if weights is None else checked_shares("mix: weights", weights, "[3, 1]")
    if shares is not None and (len(shares) != len(listed) or not any(shares)):
        raise SchemaError(
            f"mix: give a weight for each of the {len(listed)} sources, and one above 0, not {shares}."
        )
    return Mixture(listed, shares, tag)


class Mixture(Source):
    def __init__(
        self,
        sources: Sequence[Source],
        weights: Sequence[float] | None,
        tag: str | None,
        side: Side | None = None,
    ) -> None:
        """With `side`, the sources are that side of others."""
        self._sources, self._weights, self._tag, self._side = sources, weights, tag, side
        self._ids = Ids.of([each.file_numbers for each in sources])
        # The positions of the sources that are read.
        self._used = [n for n in range(len(sources)) if weights is None or weights[n]]
        schema = schemas.merged([each.schema for each in sources], tag)
        super().__init__(schema, JointFaults([each.faults for each in sources], self._ids), sources[0].limits)
        self._unitless = schemas.plain_beside_times({n: sources[n].schema for n in self._used})
        self.unreadable = {
            key: problem for n in self._used for key, problem in sources[n].unreadable.items()
        } | self._unitless
        self.first_units = {key: unit for each in reversed(sources) for key, unit in each.first_units.items()}
        self.split_depth = max(each.split_depth for each in sources)

    @property
    def data_files(self) -> list[DataFile]:
        return [data_file for each in self._sources for data_file in each.data_files]

    @property
    def file_numbers(self) -> int:
        return sum(each.file_numbers for each in self._sources)

    @property
    def typical_record_bytes(self) -> float:
        return max(self._sources[n].typical_record_bytes for n in self._used)

    @property
    def can_checkpoint(self) -> bool:
        return all(self._sources[n].can_checkpoint for n in self._used)

    @cached_property
    def _counts(self) -> list[int]:
        return [each.count() for each in self._sources]

    def is_empty(self) -> bool:
        return all(self._sources[n].is_empty() for n in self._used)

    def count(self) -> int:
        return 0 if self._side and self.is_empty() else super().count()

    @cached_property
    def _refusal(self) -> DataError | None:
        if self._side and not self._side.may_be_empty and self.is_empty():
            return self._side.found_empty(self)
        empty = [n for n in self._used if self._sources[n].is_empty()] if self._weights else []
        if 0 < len(empty) < len(self._used):
            return DataError(
                f"mix: source {empty[0]}, {self._sources[empty[0]]!r}, has no record, so it cannot have its share. "
                "Give it the weight 0, or if the mixture is split, split each source and mix the sides."
            )
        return None

    def _sizes(self, num_shards: int, shard_index: int) -> list[int]:
        if self._refusal:
            raise self._refusal
        return [self._sources[n].indexed_count(num_shards, shard_index) for n in self._used]

    def _schedule(self, sizes: Sequence[int], has_buffer: bool = False) -> Schedule:
        if self._weights is not None:
            return Schedule.weighted([self._weights[n] for n in self._used])
        if sizes or has_buffer:
            return Schedule.spread(sizes or self._counts)
        return Schedule.in_sequence(len(self._used))

    def indexed_count(self, num_shards: int, shard_index: int) -> int:
        sizes = self._sizes(num_shards, shard_index)
        return self._schedule(sizes).length(sizes)

    def _interleave(self, order: Order, unit: int, most: int) -> Interleave:
        if self._refusal:
            raise self._refusal
        sizes = self._sizes(order.num_shards, order.shard_index) if order.permutes else []
        return Interleave(self._schedule(sizes, bool(order.turn)), sizes, unit, most, self._warn_of_empty)

    def _warn_of_empty(self, number: int) -> None:
        """A small source may have nothing for one shard, whose other records must still be read."""
        position = self._used[number]
        warn(
            f"Source {position} of the mixture, {self._sources[position]!r}, gave no record here, so the others take "
            "its share. Use fewer shards, or look at what it has skipped."
        )

    def _stored_features(self, request: Request) -> dict[str, Feature]:
        if key := next((each for each in request.features if each in self._unitless), None):
            raise SchemaError(self._unitless[key])
        features = {key: feature for key, feature in request.features.items() if key != self._tag}
        return with_units(features, units_of(self.schema))

    def _asked(self, source: Source, request: Request) -> Request:
        """A source gives its own types, and is not asked for what only the others have."""
        features = {}
        for key, feature in self._stored_features(request).items():
            if key == _REPEAT and not isinstance(source, Mixture):
                continue
            if key in source.schema:
                own = source.schema[key]
                may_outgrow = own.dtype.is_integer and own.unit not in (None, feature.unit)
                is_merged = feature.dtype == self.schema[key].dtype and not may_outgrow
                features[key] = replace(feature, dtype=own.dtype) if is_merged else feature
            elif key not in self.schema:
                features[key] = feature
            elif not feature.optional and feature.shape[:1] != (None,):
                raise SchemaError(
                    f"{source!r} lacks {quote(key)}. Compile with the mixture's schema, in which it is optional."
                )
        size = BlockSize(source.typical_record_bytes, request.size.unit, request.size.peers * len(self._used))
        return Request(features, source.schema, once.by_position, request.order, size)

    def _tagged(
        self, columns: Mapping[str, Column], ids: tf.Tensor, request: Request
    ) -> Mapping[str, Column]:
        if self._tag not in request.features:
            return columns
        assert self._tag is not None
        feature = request.features[self._tag]
        tags = tf.cast(self._ids.sources(ids), feature.dtype)
        if feature == self.schema[self._tag]:
            return {**columns, self._tag: Column(tags)}
        return {
            **columns,
            self._tag: from_flat(Column(tags, (even_splits(size_of(ids), 1),)), feature, self._tag),
        }

    def blocks(self, request: Request) -> Stream:
        if request.service:
            raise SchemaError(
                "Service workers cannot keep the shares of a mixture. Write it as TFRecords with tg.convert."
            )
        if request.draws_from_ids:
            return self.blocks(_with_ids_for_repeats(request))
        features, size = self._stored_features(request), request.size

        def aligned(
            position: int, columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor
        ) -> tuple[Batch, Tallies]:
            batch = once.by_position(
                {key: _as(each, columns.get(key), ids) for key, each in features.items()}, ids
            )[0]
            own = {**batch.columns, _IDS: Column(self._ids.outer(position, ids))}
            return Batch(batch.rows, own).bundled(), {}

        def read(number: int, order: Order) -> Stream:
            source = self._sources[self._used[number]]
            stage = partial(aligned, self._used[number])
            blocks = source.blocks(replace(self._asked(source, request), order=order, stage=stage))
            return (
                blocks.map(partial(_numbered, sorted(features).index(_REPEAT)))
                if _REPEAT in features
                else blocks
            )

        def stage(columns: Mapping[str, Column], ids: tf.Tensor, *others: tf.Tensor) -> tuple[Batch, Tallies]:
            return request.stage(self._tagged(columns, ids, request), ids, *others)

        def staged(block: Block) -> Block:
            batch, tallies = stage(*_opened(block.batch, features), block.epoch.seed, tf.zeros([], tf.int64))
            return block._replace(batch=tf.nest.map_structure(loosened, batch), tallies=tallies)

        most = size.whole_units(request.most_rows or len(self._used) * size.rows)
        unit, most = (request.group_rows,) * 2 if request.group_rows else (size.unit, most)
        interleave = self._interleave(request.order, unit, most)
        if not request.can_fail and not request.group_rows:
            return interleave(request.order, read, staged)
        blocks = interleave(request.order, read)
        form = _Interleaved(features, blocks.spec.batch)
        parser = Parser(form, replace(request, stage=stage))
        tried = try_blocks(blocks.scan(tf.zeros([], tf.int64), _stored), parser)
        return recover(tried, parser, BadRecords(self, form, list, parser.traced))

    def places(self, request: Request) -> Placed | None:
        """The files of all the sources are read as one list, so that a batch is still made in one call."""
        if request.draws_from_ids:
            return None
        features, forms = self._stored_features(request), []
        for source in self._sources:
            placed = source.places(self._asked(source, request))
            if (
                placed is None
                or not isinstance(placed.form, PlacedExamples)
                or placed.form.features != features
            ):
                return None
            forms.append(placed.form)
        if len({each.stock.limits for each in forms}) > 1:
            return None

        def read(number: int, order: Order) -> Stream:
            position = self._used[number]
            placed = self._sources[position].places(
                replace(self._asked(self._sources[position], request), order=order)
            )
            assert placed is not None and isinstance(placed.form, PlacedExamples)
            forms[position] = placed.form
            return placed.blocks.map_inline(partial(self._renumbered, position))

        def explain(places: np.ndarray, records: Sequence[bytes | None]) -> NoReturn:
            own = places[:1].copy()
            position, own[0, ID] = self._ids.inner(int(own[0, ID]))
            forms[position].explain(own, records)
            raise AssertionError

        blocks = self._interleave(request.order, request.size.unit, request.size.place_rows)(
            request.order, read
        )
        paths = [path for each in forms for path in each.paths]
        form = replace(forms[0], paths=paths, explain=explain, describe=self.describe)
        return Placed(
            blocks, lambda at: (self._tagged(form.columns(at), at[:, ID], request), at[:, ID]), form
        )

    def _renumbered(self, position: int, block: Block) -> Block:
        places = block.batch.columns[PLACES].solid().values
        places = tf.concat([self._ids.outer(position, places[:, : ID + 1]), places[:, ID + 1 :]], 1)
        return block._replace(batch=Batch(block.batch.rows, {PLACES: Column(places)}))

    def on_side(self, side: Side) -> Source:
        """Each source is split, so every side keeps the shares, and no record that repeats is on two."""
        if lacking := [each for each in self._sources if side.by is not None and side.by not in each.schema]:
            raise SchemaError(
                f"split: {lacking[0]!r} lacks {quote(side.by)}. Split by a feature that every source has."
            )
        if side.by in self._unitless:
            raise SchemaError(self._unitless[side.by])
        # A source may lie on one side as a whole.
        sources = [each.on_side(replace(side, may_be_empty=True)) for each in self._sources]
        return Mixture(sources, self._weights, self._tag, side)

    def keys_beyond_sample(self) -> set[str]:
        return {key for n in self._used for key in self._sources[n].keys_beyond_sample()}

    def describe(self, record_id: int) -> str:
        position, own = self._ids.inner(record_id)
        source = self._sources[position]
        return source.describe(own) + ("" if source.data_files else f" (source {position} of the mixture)")

    def fingerprint(self) -> str:
        states = [
            (each.fingerprint(), each.schema, each.faults.skipping, each.limits) for each in self._sources
        ]
        return repr((states, self._weights, self._tag))

    def with_own_faults(self) -> "Mixture":
        return Mixture(
            [each.with_own_faults() for each in self._sources], self._weights, self._tag, self._side
        )

    def __repr__(self) -> str:
        return f"<Mixture of {len(self._sources)} sources with {quote_all(self.schema)}>"


def _with_ids_for_repeats(request: Request) -> Request:
    """The stage gets the new ids. The true ones stay with the records, to name one that fails."""

    def stage(columns: Mapping[str, Column], ids: tf.Tensor, *others: tf.Tensor) -> tuple[Batch, Tallies]:
        repeat = columns[_REPEAT].values
        ids = tf.where(tf.equal(repeat, 0), ids, _mingled(ids, repeat))
        return request.stage({key: each for key, each in columns.items() if key != _REPEAT}, ids, *others)

    features = {**request.features, _REPEAT: Feature(tf.int64)}
    return replace(request, features=features, stage=stage, draws_from_ids=False)


def _numbered(key: int, block: Block) -> Block:
    """To a source, each pass is an epoch. One that is a mixture has numbered its own repeats already."""
    batch, number = block.batch.unbundled(), block.epoch.number
    inner = batch.columns[key].solid().values
    repeat = tf.where(tf.equal(inner, 0), number, _mingled(inner, number))
    return block._replace(batch=Batch(batch.rows, {**batch.columns, key: Column(repeat)}).bundled())


def _mingled(numbers: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    return seeds.hashes(tf.zeros([2], tf.int64), seeds.sub_ids(numbers, others))


def _as(feature: Feature, column: Column | None, ids: tf.Tensor) -> Column:
    if column is None:
        return Column.absent(feature, size_of(ids))
    return replace(column, values=tf.cast(column.values, feature.dtype))


@dataclass(frozen=True)
class _Interleaved(Positions):
    spec_of_batch: Batch

    @property
    def payload_specs(self) -> tuple[tf.TensorSpec, ...]:
        return tuple(tf.nest.flatten(self.spec_of_batch))

    def whole(self, payload: Iterator[tf.Tensor], rows: tf.Tensor) -> dict[str, Column]:
        return _opened(tf.nest.pack_sequence_as(self.spec_of_batch, [rows, *payload]), self.features)[0]


def _opened(batch: Batch, keys: Iterable[str]) -> tuple[dict[str, Column], tf.Tensor]:
    """The columns and the ids of an interleaved batch."""
    columns = batch.unbundled().columns
    return {key: columns[position].solid() for position, key in enumerate(sorted(keys))}, columns[
        _IDS
    ].solid().values


def _stored(number: tf.Tensor, block: Block) -> tuple[tf.Tensor, Stored]:
    """`number` counts the blocks of an epoch."""
    batch, ids = block.batch, _opened(block.batch, ())[1]
    stored = Stored(tf.range(batch.rows), ids, number, block.epoch, block.last, tuple(tf.nest.flatten(batch)))
    return (number + 1) * tf.cast(~block.last, tf.int64), stored
