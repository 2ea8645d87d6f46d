"""The records of several sources in one stream, by a Schedule."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import cast

import numpy as np
import tensorflow as tf

from tfgraph import seeds
from tfgraph.columns.column import Column, even_splits, size_of
from tfgraph.columns.gather import gathered
from tfgraph.native.library import has_native_ops
from tfgraph.order.ids import ID_BITS, first_id
from tfgraph.order.mixtures import Schedule
from tfgraph.order.order import Epoch
from tfgraph.schema import Feature
from tfgraph.seeds import Use
from tfgraph.sources.blocks import Block, Positions, concatenated
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import BadRecord
from tfgraph.sources.reader import Range
from tfgraph.sources.source import Stream
from tfgraph.sources.tfrecord.locations import ID, LocationBlock
from tfgraph.sources.tfrecord.parse import from_flat


@dataclass(frozen=True)
class MixedBlock(Block):
    """Record i is the next one of `parts[sources[i]]`."""

    ids: np.ndarray
    sizes: np.ndarray
    sources: np.ndarray
    cycles: np.ndarray  # How often its source had started over.
    parts: tuple[Block, ...]

    @classmethod
    def of(
        cls, sources: np.ndarray, cycles: np.ndarray, parts: Sequence[Block], firsts: Sequence[int]
    ) -> "MixedBlock":
        picks = _picks(sources)
        ids = np.concatenate([part.ids + first for part, first in zip(parts, firsts, strict=True)])
        return cls(
            ids[picks],
            np.concatenate([each.sizes for each in parts])[picks],
            sources,
            cycles[picks],
            tuple(parts),
        )

    def take(self, rows: np.ndarray | slice) -> "MixedBlock":
        sources, parts = self.sources[rows], []
        for number, part in enumerate(self.parts):
            if isinstance(rows, slice):
                start = np.count_nonzero(self.sources[: rows.start] == number)
                parts.append(part.take(slice(start, start + np.count_nonzero(sources == number))))
            else:
                parts.append(part.take(((self.sources == number).cumsum() - 1)[rows[sources == number]]))
        return MixedBlock(self.ids[rows], self.sizes[rows], sources, self.cycles[rows], tuple(parts))

    def followed_by(self, others: Sequence["MixedBlock"]) -> "MixedBlock":
        arrays = zip(
            *((each.ids, each.sizes, each.sources, each.cycles) for each in (self, *others)), strict=True
        )
        ids, sizes, sources, cycles = map(np.concatenate, arrays)
        parts = zip(self.parts, *(each.parts for each in others), strict=True)
        return MixedBlock(ids, sizes, sources, cycles, tuple(map(concatenated, parts)))

    def _repeats(self) -> np.ndarray:
        """It is 0 the first time that a record comes. A source that is a mixture has repeats of its own."""
        inner = [
            each._repeats() if isinstance(each, MixedBlock) else np.zeros_like(each.ids)
            for each in self.parts
        ]
        found = np.concatenate(inner)[_picks(self.sources)]
        return np.where(found == 0, self.cycles, _mingled(found, self.cycles)) if found.any() else self.cycles

    def ids_for_draws(self) -> np.ndarray:
        repeats = self._repeats()
        return np.where(repeats == 0, self.ids, _mingled(self.ids, repeats))


def _some(listed: np.ndarray, first: int, count: int) -> np.ndarray:
    return listed[first : first + count]


def _cycle(epoch: Epoch, source: int, number: int, start: int = 0) -> Epoch:
    return Epoch(seeds.derive_on_host(epoch.seed, Use.CYCLE, source, number), start)


def _picks(sources: np.ndarray) -> np.ndarray:
    """Where each record stands if they are laid out source by source."""
    picks = np.empty(len(sources), np.int64)
    picks[np.argsort(sources, kind="stable")] = np.arange(len(sources))
    return picks


def _mingled(numbers: np.ndarray, others: np.ndarray) -> np.ndarray:
    with tf.device("CPU:0"):
        return np.asarray(seeds.hashes(tf.zeros([2], tf.int64), seeds.sub_ids(tf.constant(numbers), others)))


@dataclass(frozen=True, eq=False)
class MixedDecoder(Decoder):
    features: Mapping[str, Feature]
    decoders: Sequence[Decoder]
    firsts: Sequence[int]  # What is added to the ids of each.

    @property
    def specs(self) -> Sequence[tf.TensorSpec]:
        numbers = tf.TensorSpec([None], tf.int64)
        return [numbers, numbers, *(spec for each in self.decoders for spec in each.specs)]

    @property
    def no_records(self) -> Block:
        nothing = np.zeros(0, np.int64)
        return MixedBlock.of(nothing, nothing, [each.no_records for each in self.decoders], self.firsts)

    def arrays(self, block: MixedBlock) -> Sequence[np.ndarray | bytes]:
        own = (
            array
            for each, part in zip(self.decoders, block.parts, strict=True)
            for array in each.arrays(part)
        )
        return [_picks(block.sources), np.array(list(map(len, block.parts)), np.int64), *own]

    def columns(self, *tensors: tf.Tensor) -> dict[str, Column]:
        picks, counts, rest = tensors[0], tensors[1], iter(tensors[2:])
        found = [each.columns(*islice(rest, len(each.specs))) for each in self.decoders]
        rows, columns = tf.unstack(counts, len(found)), {}
        for key, feature in self.features.items():
            parts = [
                replace(column := own[key].solid(), values=tf.cast(column.values, feature.dtype))
                if key in own
                else Column.absent(feature, count)
                for own, count in zip(found, rows, strict=True)
            ]
            columns[key] = gathered(parts, tf.zeros_like(counts), counts, picks, has_native_ops())
        return columns

    def examine(self, block: MixedBlock) -> tuple[Block, dict[int, BadRecord]]:
        parts, suspects = [], dict[int, BadRecord]()
        for decoder, part, first in zip(self.decoders, block.parts, self.firsts, strict=True):
            part, own = decoder.examine(part)
            parts.append(part)
            suspects |= {
                first + key: BadRecord(first + each.record_id, each.message) for key, each in own.items()
            }
        return replace(block, parts=tuple(parts)), suspects


@dataclass(frozen=True, eq=False)
class TaggedDecoder(Decoder):
    """Adds the position of each record's source, which `firsts` finds from its id."""

    inner: Decoder
    key: str
    feature: Feature
    firsts: np.ndarray

    @property
    def is_lazy(self) -> bool:  # type: ignore[override]
        return self.inner.is_lazy

    @property
    def specs(self) -> Sequence[tf.TensorSpec]:
        return self.inner.specs if self.is_lazy else [*self.inner.specs, tf.TensorSpec([None], tf.int64)]

    @property
    def no_records(self) -> Block:
        return self.inner.no_records

    def arrays(self, block: Block) -> Sequence[np.ndarray | bytes]:
        return self.inner.arrays(block) if self.is_lazy else [*self.inner.arrays(block), block.ids]

    def columns(self, *tensors: tf.Tensor) -> dict[str, Column]:
        ids = tensors[0][:, ID] if self.is_lazy else tensors[-1]
        tags = tf.cast(tf.searchsorted(tf.constant(self.firsts), ids, "right") - 1, self.feature.dtype)
        column = Column(tags)
        if self.feature.shape or self.feature.optional:
            column = from_flat(Column(tags, (even_splits(size_of(ids), 1),)), self.feature, self.key)
        return {**self.inner.columns(*tensors[: len(self.inner.specs)]), self.key: column}

    def examine(self, block: Block) -> tuple[Block, dict[int, BadRecord]]:
        return self.inner.examine(block)


@dataclass
class Interleaved(Stream):
    decoder: Decoder
    streams: Sequence[Stream]
    firsts: Sequence[int]
    schedule: Schedule
    most_rows: int
    # Whether the sources all give locations, which one decoder reads.
    as_locations: bool
    # Told of a source that should start over, but has no records.
    on_empty: Callable[[int], None]
    count: int | None = None

    def contents(self) -> object:
        return [each.contents() for each in self.streams], self.schedule.weights.tolist()

    def _cycles(
        self, source: int, epoch: Epoch, first: int, start: int
    ) -> Iterator[tuple[Block | None, int]]:
        """Blocks with the number of their cycle. None ends a cycle, which to the source is an epoch."""
        for number in itertools.count(first):
            for block in self.streams[source].blocks(
                _cycle(epoch, source, number, start if number == first else 0)
            ):
                yield block, number
            yield None, number

    def blocks(self, epoch: Epoch) -> Iterator[Block]:
        schedule = self.schedule
        progress = schedule.begin(epoch.start, [each.count or 0 for each in self.streams])
        firsts, starts = (
            progress.before_cycle // np.maximum(progress.whole, 1),
            progress.given - progress.before_cycle,
        )
        arrivals = [self._cycles(n, epoch, int(firsts[n]), int(starts[n])) for n in range(len(self.streams))]
        held = [each.decoder.no_records for each in self.streams]
        cycles = [np.zeros(0, np.int64)] * len(held)
        while not (turn := schedule.turn(progress, self.most_rows)).ends_epoch:
            if len(turn.sources):
                counts = turn.counts.tolist()
                parts = [each.take(slice(0, count)) for each, count in zip(held, counts, strict=True)]
                own = np.concatenate([each[:count] for each, count in zip(cycles, counts, strict=True)])
                yield self._mixed(turn.sources, own, parts)
                held = [each.take(slice(count, len(each))) for each, count in zip(held, counts, strict=True)]
                cycles = [each[count:] for each, count in zip(cycles, counts, strict=True)]
                progress = progress._replace(given=progress.given + turn.counts)
            if (source := turn.wanted) is not None:
                block, number = next(arrivals[source])
                progress = schedule.arrived(progress, source, len(block or ()), block is None)
                if block is not None:
                    held[source] = concatenated([held[source], block])
                    cycles[source] = np.append(cycles[source], np.full(len(block), number))
                elif schedule.repeats and not progress.received[source]:
                    self.on_empty(source)

    def at(self, epoch: Epoch, positions: Positions) -> Iterator[Block]:
        if self.count is None:
            yield from super().at(epoch, positions)
            return
        sizes, first = np.array([each.count for each in self.streams]), 0
        while len(wanted := (some := positions(first, self.most_rows))[some < self.count]):
            start, first = int(wanted[0]), first + len(wanted)
            given = self.schedule.begin(start, sizes.tolist()).given
            sources = self.schedule.following(given, int(wanted[-1]) + 1 - start, sizes)
            # For each record, how many of its source's have come before it.
            counts = np.bincount(sources, minlength=len(sizes))
            numbers = (_picks(sources) + (given - (counts.cumsum() - counts))[sources])[wanted - start]
            sources, parts, cycles = sources[wanted - start], [], []
            for source, size in enumerate(np.maximum(sizes, 1)):
                own, places = np.divmod(numbers[sources == source], size)
                parts.append(self._of_cycles(source, epoch, own, places))
                cycles.append(own)
            yield self._mixed(sources, np.concatenate(cycles), parts)

    def within(self, file: int, some: Range | None) -> Iterator[Block]:
        source = bisect_right(self.firsts, first_id(file)) - 1
        parts = [each.decoder.no_records for each in self.streams]
        for block in self.streams[source].within(file - (self.firsts[source] >> ID_BITS), some):
            parts[source] = block
            yield self._mixed(np.full(len(block), source), np.zeros(len(block), np.int64), parts)

    def _of_cycles(self, source: int, epoch: Epoch, cycles: np.ndarray, places: np.ndarray) -> Block:
        blocks = [self.streams[source].decoder.no_records]
        for number in np.unique(cycles).tolist():
            listed = partial(_some, places[cycles == number])
            blocks += self.streams[source].at(_cycle(epoch, source, number), listed)
        return concatenated(blocks)

    def _mixed(self, sources: np.ndarray, cycles: np.ndarray, parts: Sequence[Block]) -> Block:
        if not self.as_locations:
            return MixedBlock.of(sources, cycles, parts, self.firsts)
        own = [
            cast(LocationBlock, part).renumbered(first)
            for part, first in zip(parts, self.firsts, strict=True)
        ]
        return concatenated(own).take(_picks(sources))
