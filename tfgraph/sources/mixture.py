"""`mix`, and the Source that it gives."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import cast

import numpy as np

from tfgraph.errors import DataError, SchemaError, quote, quote_all
from tfgraph.notices import warn
from tfgraph.order.ids import ID_BITS, first_id
from tfgraph.order.mixtures import Schedule
from tfgraph.order.order import Order
from tfgraph.order.splits import AnySubset, checked_shares
from tfgraph.schema import Feature, Whole
from tfgraph.sources import merging
from tfgraph.sources.class_names import agreed
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import Faults
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.interleaving import Interleaved, MixedDecoder, TaggedDecoder
from tfgraph.sources.source import Request, Source, Stream
from tfgraph.sources.tfrecord.decoders import LocationDecoder
from tfgraph.sources.tfrecord.reader import TFRecordReader
from tfgraph.times import units_of, with_units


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


class _JointFaults(Faults):
    """Each source keeps its own account, and its own choice between raising and skipping."""

    def __init__(self, accounts: Sequence[Faults], firsts: Sequence[int]) -> None:
        self.skipping, self._accounts, self._firsts = (
            any(each.skipping for each in accounts),
            accounts,
            firsts,
        )

    @property
    def found(self) -> dict[int, str]:  # type: ignore[override]
        # The sides of one split share an account.
        distinct = {id(each): (first, each) for first, each in zip(self._firsts, self._accounts, strict=True)}
        return {
            first + own: message for first, each in distinct.values() for own, message in each.found.items()
        }

    def taken(self) -> dict[int, str]:
        found = self.found
        for each in self._accounts:
            each.taken()
        return found

    def report(self, record_id: int, message: str) -> None:
        source = bisect_right(self._firsts, record_id) - 1
        self._accounts[source].report(record_id - self._firsts[source], message)


class Mixture(Source):
    """It numbers the files of its sources in one run, so a record's id says which source it is from."""

    def __init__(
        self,
        sources: Sequence[Source],
        weights: Sequence[float] | None,
        tag: str | None,
        subset: AnySubset | None = None,
    ) -> None:
        """With `subset`, the sources are that side of others."""
        self._sources, self._weights, self._tag, self._subset = sources, weights, tag, subset
        self._firsts = list(
            map(first_id, accumulate((each.file_numbers for each in sources[:-1]), initial=0))
        )
        # The positions of the sources that are read.
        self._used = [n for n in range(len(sources)) if weights is None or weights[n]]
        schema = merging.merged([each.schema for each in sources], tag)
        super().__init__(
            schema, _JointFaults([each.faults for each in sources], self._firsts), sources[0].limits
        )
        self._unitless = merging.plain_beside_times({n: sources[n].schema for n in self._used})
        self.unreadable = {
            key: problem for n in self._used for key, problem in sources[n].unreadable.items()
        } | self._unitless
        others = (sources[n].unreadable.keys() - sources[n].fillable for n in self._used)
        self.fillable = self.unreadable.keys() - set(self._unitless).union(*others)
        self.class_names = agreed((f"source {n} of the mixture", sources[n].class_names) for n in self._used)
        self.first_units = {key: unit for each in reversed(sources) for key, unit in each.first_units.items()}
        self.split_depth = max(each.split_depth for each in sources)
        self.repeats = weights is not None or any(each.repeats for each in sources)
        self.has_futures = any(each.has_futures for each in sources)

    @property
    def data_files(self) -> list[DataFile]:
        return [file for each in self._sources for file in each.data_files]

    def file_sources(self) -> list[tuple[int, FileSource]]:
        return [
            ((self._firsts[n] >> ID_BITS) + first, each)
            for n in self._used
            for first, each in self._sources[n].file_sources()
        ]

    @property
    def file_numbers(self) -> int:
        return sum(each.file_numbers for each in self._sources)

    @property
    def fewest_records(self) -> int:
        return sum(self._sources[n].fewest_records for n in self._used)

    @property
    def typical_record_bytes(self) -> float:
        return max(self._sources[n].typical_record_bytes for n in self._used)

    @cached_property
    def _counts(self) -> list[int]:
        return [each.count() for each in self._sources]

    def is_empty(self) -> bool:
        return all(self._sources[n].is_empty() for n in self._used)

    def has_copies(self) -> bool:
        found = [leaf.fingerprint() or id(leaf) for leaf in self._leaves()]
        return len(set(found)) < len(found) or any(leaf.has_copies() for leaf in self._leaves())

    def _leaves(self) -> list[Source]:
        used = (self._sources[n] for n in self._used)
        return [leaf for each in used for leaf in (each._leaves() if isinstance(each, Mixture) else [each])]

    def count(self) -> int:
        return 0 if self._subset and self.is_empty() else super().count()

    @cached_property
    def _refusal(self) -> DataError | None:
        if self._subset and not self._subset.may_be_empty and self.is_empty():
            return self._subset.found_empty(self)
        empty = [n for n in self._used if self._sources[n].is_empty()] if self._weights else []
        if 0 < len(empty) < len(self._used):
            return DataError(
                f"mix: source {empty[0]}, {self._sources[empty[0]]!r}, has no record, so it cannot have its share. "
                "Give it the weight 0, or if the mixture is split, split each source and mix the sides."
            )
        return None

    def _schedule(self, order: Order, sizes: Sequence[int]) -> Schedule:
        if self._weights is not None:
            return Schedule.weighted([self._weights[n] for n in self._used])
        if order.shuffle:
            return Schedule.spread(sizes if order.permutes else self._counts)
        return Schedule.in_sequence(len(self._used))

    def _warn_of_empty(self, number: int) -> None:
        """A small source may have nothing for one shard, whose other records must still be read."""
        position = self._used[number]
        warn(
            f"Source {position} of the mixture, {self._sources[position]!r}, gave no record here, so the others take "
            "its share. Use fewer shards, or look at what it has skipped."
        )

    def _asked(self, source: Source, wanted: Mapping[str, Feature], request: Request) -> Request:
        """A source gives its own types, and is not asked for what only the others have."""
        features = {}
        for key, feature in wanted.items():
            if key in source.schema:
                own = source.schema[key]
                may_outgrow = own.dtype.is_integer and own.unit not in (None, feature.unit)
                is_merged = feature.dtype == self.schema[key].dtype and not may_outgrow
                features[key] = replace(feature, dtype=own.dtype) if is_merged else feature
            elif key not in self.schema or isinstance(feature, Whole):
                features[key] = feature
            elif not feature.optional and feature.shape[:1] != (None,):
                raise SchemaError(
                    f"{source!r} lacks {quote(key)}. Compile with the mixture's schema, in which it is optional."
                )
        return replace(
            request,
            features=features,
            schema=source.schema,
            size=source.block_size(features),
            takes_dictionaries=False,
        )

    def _as_one(self, decoders: Sequence[Decoder], features: Mapping[str, Feature]) -> Decoder | None:
        """Where all sources give locations, their files are read as one list. A batch is then still one call."""
        readers: dict[int, TFRecordReader] = {}
        for position, decoder in zip(self._used, decoders, strict=True):
            if not (
                isinstance(decoder, LocationDecoder) and decoder.is_lazy and decoder.features == features
            ):
                return None
            readers |= {
                file + (self._firsts[position] >> ID_BITS): each for file, each in decoder.readers.items()
            }
        return replace(cast(LocationDecoder, decoders[0]), readers=readers, describe=self.describe)

    def stream(self, request: Request) -> Stream:
        if key := next((each for each in request.features if each in self._unitless), None):
            raise SchemaError(self._unitless[key])
        if self._refusal:
            raise self._refusal
        stored = {key: feature for key, feature in request.features.items() if key != self._tag}
        features, firsts = with_units(stored, units_of(self.schema)), [self._firsts[n] for n in self._used]
        streams = [
            self._sources[n].stream(self._asked(self._sources[n], features, request)) for n in self._used
        ]
        decoders, sizes = [each.decoder for each in streams], [each.count or 0 for each in streams]
        as_one = None if request.draws else self._as_one(decoders, features)
        decoder = as_one or MixedDecoder(features, decoders, firsts)
        if self._tag is not None and self._tag in request.features:
            decoder = TaggedDecoder(decoder, self._tag, request.features[self._tag], np.array(self._firsts))
        schedule = self._schedule(request.order, sizes)
        rows = replace(request.size, most_rows=None, is_lazy=bool(as_one)).rows
        count = schedule.length(sizes) if request.order.permutes else None
        return Interleaved(decoder, streams, firsts, schedule, rows, bool(as_one), self._warn_of_empty, count)

    def subset(self, subset: AnySubset) -> Source:
        """Each source is split, so every side keeps the shares, and no record that repeats is on two."""
        if lacking := [
            each for each in self._sources if subset.by is not None and subset.by not in each.schema
        ]:
            raise SchemaError(
                f"split: {lacking[0]!r} lacks {quote(subset.by)}. Split by a feature that every source has."
            )
        if subset.by in self._unitless:
            raise SchemaError(self._unitless[subset.by])
        # A source may lie on one side as a whole.
        sources = [
            each.subset(replace(subset, may_be_empty=True).of_files(first >> ID_BITS, each.file_numbers))
            for each, first in zip(self._sources, self._firsts, strict=True)
        ]
        return Mixture(sources, self._weights, self._tag, subset)

    def pinned(self) -> Source:
        return Mixture([each.pinned() for each in self._sources], self._weights, self._tag, self._subset)

    def keys_beyond_sample(self) -> set[str]:
        return {key for n in self._used for key in self._sources[n].keys_beyond_sample()}

    def describe(self, record_id: int) -> str:
        position = bisect_right(self._firsts, record_id) - 1
        source = self._sources[position]
        where = source.describe(record_id - self._firsts[position])
        return where + ("" if source.data_files else f" (source {position} of the mixture)")

    def fingerprint(self) -> str | None:
        states = [
            (each.fingerprint(), each.schema, each.faults.skipping, each.limits) for each in self._sources
        ]
        return repr((states, self._weights, self._tag)) if all(each[0] for each in states) else None

    def with_own_faults(self) -> "Mixture":
        return Mixture(
            [each.with_own_faults() for each in self._sources], self._weights, self._tag, self._subset
        )

    def __repr__(self) -> str:
        return f"<Mixture of {len(self._sources)} sources with {quote_all(self.schema)}>"
