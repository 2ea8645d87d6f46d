"""The values of some series, held once, from which the windows of a block are copied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfgraph.errors import SchemaError, quote, quote_all, suggest, whole_number
from tfgraph.order.windows import Spans, arranged
from tfgraph.schema import Feature, fixed_elements
from tfgraph.sources.class_names import ClassNames
from tfgraph.sources.held.columns import RECORD_BYTES, check_order, group_keys, held, listed_keys
from tfgraph.sources.source import Source
from tfgraph.sources.tables.conform import conformed, needs_fill
from tfgraph.sources.tables.leaves import Leaf, Piece, Problems, flags
from tfgraph.sources.tables.rows import expanded_bytes, in_one_piece


@dataclass(frozen=True)
class WindowOptions:
    keys: tuple[str, ...]
    length: int
    order: str
    by: tuple[str, ...]
    min_length: int
    horizon: int

    @classmethod
    def checked(
        cls,
        source: Source,
        keys: object,
        length: int,
        order: str,
        by: object,
        min_length: int | None,
        horizon: int,
    ) -> "WindowOptions":
        if not (names := listed_keys("windows: keys", keys)):
            raise SchemaError("windows: keys names no feature. Give those whose history you want.")
        for key in names:
            if key not in source.schema:
                raise SchemaError(f"windows: there is no feature {quote(key)}. {suggest(key, source.schema)}")
            if not all(source.schema[key].shape):
                raise SchemaError(
                    f"windows: {quote(key)} is {source.schema[key]}, but each step of a series needs the same "
                    "size. Give a feature with one value, or declare its shape in schema=."
                )
        check_order(source, "windows", order)
        length = whole_number("windows: length", length, 1)
        least = length if min_length is None else whole_number("windows: min_length", min_length)
        if least > length:
            raise SchemaError(f"windows: min_length is {least}, more than the length of {length}. Lower it.")
        series = group_keys(source, "windows", "by", by)
        options = cls(names, length, order, series, least, whole_number("windows: horizon", horizon))
        if taken := options.added().keys() & source.schema.keys():
            raise SchemaError(
                f"windows would add {quote(min(taken))}, which the source has already. Rename that column, or leave "
                "it out of schema=."
            )
        if source.has_futures:
            raise SchemaError(
                "windows: this source has windows with a horizon. Give only the last call a horizon."
            )
        return options

    def added(self) -> dict[str, "Added"]:
        """By the name of each new feature."""
        length = self.length if self.min_length == self.length else None
        histories = {f"{key}_history": Added(key, length, False) for key in self.keys}
        return histories | {
            f"{key}_future": Added(key, self.horizon, True) for key in self.keys if self.horizon
        }


class Added(NamedTuple):
    key: str  # Whose values it has.
    length: int | None
    is_future: bool


@dataclass(frozen=True, eq=False)
class Futures:
    """What a split must know of windows whose futures overlap. `times` and `ids` are by position."""

    options: WindowOptions
    spans: Spans
    times: np.ndarray
    unit: str | None
    ids: np.ndarray

    def first_times(self, ids: np.ndarray) -> np.ndarray:
        found: np.ndarray = self.times[self.spans.of(ids).positions]
        return found

    def last_rows(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The time and the id of the row with which each window's future ends."""
        positions = self.spans.of(ids).positions + self.options.horizon - 1
        return self.times[positions], self.ids[positions]

    def check_cut(self, order: str, within: Sequence[str]) -> None:
        if order != self.options.order:
            raise self.overlapping()
        if not set(within) <= set(self.options.by):
            raise SchemaError(
                f"split: the future of a window would cross the groups of {quote_all(within)}. Give within= only "
                f"keys that tell the series apart, which are {quote_all(self.options.by)}, or split before windows."
            )

    def overlapping(self) -> SchemaError:
        series = f", or keep each series whole with by={self.options.by[0]!r}" if self.options.by else ""
        return SchemaError(
            "split: these windows have a horizon, so neighbours share future values, and this split would put the "
            f"same values on two sides. Split with order={self.options.order!r}{series}."
        )


class Windows:
    """It reads the source once. The rows of each series lie together, in their order."""

    def __init__(self, source: Source, options: WindowOptions) -> None:
        records, self.options = held(source, "windows", options.order, options.by, options.keys), options
        rows, self.spans = arranged(
            records.ids, records.groups, records.times, options.length, options.min_length, options.horizon
        )
        self._added, self._stored = options.added(), {key: source.schema[key] for key in options.keys}
        self._values = {key: _laid_out(records.values[key], rows, each) for key, each in self._stored.items()}
        self.held_bytes = len(rows) * RECORD_BYTES + sum(each.nbytes for each in self._values.values())
        # With the fingerprint of the rows, it says what the windows hold.
        self.identity = options, [source.schema[key] for key in (options.order, *options.by, *options.keys)]
        self.futures = None
        if options.horizon > 1:
            self.futures = Futures(options, self.spans, records.times[rows], records.unit, records.ids[rows])
        self.features: dict[str, Feature] = {}
        # By name: the bytes of the longest window, if its values have the mean size.
        self.sizes: dict[str, float] = {}
        # By name: why it needs a Fill.
        self.unfilled: dict[str, str] = {}
        for name, (key, length, _) in self._added.items():
            stored, values, (starts, lengths) = (
                self._stored[key],
                self._values[key],
                self._ranges(name, self.spans),
            )
            self.features[name] = Feature(stored.dtype, (length, *stored.shape), unit=stored.unit)
            self.sizes[name] = expanded_bytes(values) / max(len(rows), 1) * int(lengths.max(initial=0)) + 8
            if (position := _first_null(values, len(rows), starts, lengths)) is not None:
                where = source.describe(int(records.ids[rows[position]]))
                self.unfilled[name] = f"{where}: {quote(key)} is absent, so {quote(name)} {needs_fill(name)}"

    def _ranges(self, name: str, spans: Spans) -> tuple[np.ndarray, np.ndarray]:
        """Their starts and lengths."""
        if self._added[name].is_future:
            return spans.positions, np.broadcast_to(np.int64(self.options.horizon), len(spans.ids))
        return spans.starts, spans.stops - spans.starts

    def class_names(self, of_rows: ClassNames) -> ClassNames:
        return {name: of_rows[each.key] for name, each in self._added.items() if each.key in of_rows}

    def table(self, ids: np.ndarray, features: Mapping[str, Feature]) -> tuple[pa.Table, Problems]:
        """Those windows, as a table's reader would give them."""
        spans = self.spans.of(ids)
        return conformed(Piece(ids, {name: self._leaf(name, spans) for name in features}, {}), features, 0)

    def _leaf(self, name: str, spans: Spans) -> Leaf:
        stored, values = self._stored[self._added[name].key], self._values[self._added[name].key]
        (starts, lengths), size = self._ranges(name, spans), fixed_elements(stored.shape)
        views = pa.LargeListViewArray.from_arrays(starts * size, lengths * size, values)
        levels = [lengths]
        for each in stored.shape:
            levels.append(np.full(levels[-1].sum(), each))
        leaf = Leaf(views.flatten() if lengths.any() else values[:0], levels, np.ones(len(starts), bool))
        leaf.unit = stored.unit
        return leaf


def _laid_out(column: pa.ChunkedArray, rows: np.ndarray, feature: Feature) -> pa.Array:
    size = fixed_elements(feature.shape)
    values = in_one_piece(column)
    if feature.shape and len(rows):
        values = pa.FixedSizeListArray.from_arrays(values, size).take(rows).flatten()
    elif len(rows):
        values = values.take(rows)
    # NumPy has NaN for a null.
    return pa.array(flags(values)) if pa.types.is_floating(values.type) else values


def _first_null(values: pa.Array, rows: int, starts: np.ndarray, lengths: np.ndarray) -> int | None:
    """The position of an absent value that lies in one of these ranges."""
    if not values.null_count:
        return None
    absent = np.append(np.flatnonzero(flags(values.is_null()).reshape(rows, -1)[:, 0]), rows)
    following = absent[np.searchsorted(absent, starts)]
    return next(iter(following[following < starts + lengths][:1].tolist()), None)
