"""Reads the columns that a split or `windows` names into memory, within the limit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.errors import DataError, SchemaError, quote, quote_all
from tfgraph.order.order import ONLY_EPOCH
from tfgraph.order.splits import scalar_feature
from tfgraph.schema import Feature, fixed_elements
from tfgraph.sources.faults import OR_SKIP_RECORD, without_skip_advice
from tfgraph.sources.held import dates
from tfgraph.sources.held_reader import Budget
from tfgraph.sources.source import Source
from tfgraph.sources.tables.conform import carried_dtype, encoded, expanded, presence_of, without_nulls
from tfgraph.sources.tables.leaves import flags
from tfgraph.sources.tables.rows import TableBlock, expanded_bytes, in_one_piece
from tfgraph.threads import prefetched
from tfgraph.times import NANOSECONDS_REACH

# What is held for each record beside its columns: its id, its value of the order, and its positions.
RECORD_BYTES = 48


@dataclass(frozen=True)
class Held:
    """It has an entry for each record that could be read, in the order of the files."""

    ids: np.ndarray
    # The values of `order` as numbers, and the unit that they count if they are times or dates.
    # Without an `order`, they are the ids.
    times: np.ndarray
    unit: str | None
    # The number of each one's group, from 0 and by first appearance.
    groups: np.ndarray
    # By key: flat values. An absent one is null.
    values: dict[str, pa.ChunkedArray]


def listed_keys(name: str, given: object) -> tuple[str, ...]:
    keys = tuple(given) if isinstance(given, list | tuple) else () if given is None else (given,)
    if not all(isinstance(each, str) for each in keys):
        raise SchemaError(f"{name} takes the name of a feature or a list of names, not {given!r}.")
    return tuple(dict.fromkeys(keys))


def group_keys(source: Source, call: str, name: str, given: object) -> tuple[str, ...]:
    keys = listed_keys(f"{call}: {name}", given)
    for key in keys:
        scalar_feature(call, name, key, source.schema)
    return keys


def check_order(source: Source, call: str, order: str) -> None:
    if scalar_feature(call, "order", order, source.schema).dtype == tf.bool:
        raise SchemaError(f"{call}: {quote(order)} is a bool. Give order= a number, a time or a date.")


def held(
    source: Source, call: str, order: str | None, groups: Sequence[str], keys: Sequence[str] = ()
) -> Held:
    """A record whose `order` is absent or no date is a fault."""
    if source.repeats:
        raise SchemaError(
            f"{call}: a mixture with weights gives some records several times, so they have no one place in an "
            f"order or a stratum. Call {call} on each source, and mix the results."
        )
    features = {key: source.schema[key] for key in [*([] if order is None else [order]), *groups, *keys]}
    refusal = DataError(
        f"{call} holds {quote_all(features)} of every record in memory, which for {source!r} is "
        f"{source.limits.exceeded('held_bytes')}"
    )
    budget = Budget(source.limits.held_bytes, refusal)
    budget.check(source.fewest_records * RECORD_BYTES)
    times = None if order is None else _Times(source, order)
    ids, parts = [np.zeros(0, np.int64)], {key: list[pa.Array]() for key in [*groups, *keys]}
    for own, arrays in _blocks(source, features):
        sizes = (expanded_bytes(arrays[key]) if key in keys else arrays[key].nbytes for key in parts)
        budget.spend(len(own) * RECORD_BYTES + sum(sizes))
        if times and not (is_good := times.add(own, arrays[times.key])).all():
            own = own[is_good]
            arrays = {key: arrays[key].filter(_for_values(is_good, features[key])) for key in parts}
        ids.append(own)
        for key, each in parts.items():
            each.append(expanded(arrays[key]) if key in keys else arrays[key])
    every = np.concatenate(ids)
    values = {key: pa.chunked_array(each or [pa.nulls(0)]) for key, each in parts.items()}
    numbers, unit = times.result() if times else (every, None)
    numbered = _numbered([values[key] for key in groups], len(every))
    return Held(every, numbers, unit, numbered, {key: values[key] for key in keys})


def _blocks(
    source: Source, features: Mapping[str, Feature]
) -> Iterator[tuple[np.ndarray, dict[str, pa.Array]]]:
    """Each block's ids, and the flat values of features of a fixed shape."""

    def with_nulls(key: str, values: pa.Array, present: np.ndarray | None) -> pa.Array:
        if present is None or present.all():
            return values
        return values.take(pa.array(np.arange(len(values)), mask=~_for_values(present, features[key])))

    def of_table(key: str, block: TableBlock) -> pa.Array:
        values, present = in_one_piece(block.columns[key]), block.columns.get(presence_of(key))
        values = values.flatten() if features[key].shape else values
        return with_nulls(key, values, None if present is None else flags(in_one_piece(present)))

    def of_column(key: str, column: Column) -> pa.Array:
        flat, dtype = np.asarray(column.values).ravel(), carried_dtype(features[key].dtype)
        values = (
            pa.array(flat, pa.large_binary()) if dtype == tf.string else pa.array(flat.astype(dtype.name))
        )
        return with_nulls(key, values, None if column.present is None else np.asarray(column.present))

    def stage(columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, list[Column]]:
        return ids, [columns[key].solid() for key in features]

    stream = source.stream(replace(source.request(features), takes_dictionaries=True))
    if stream.decoder.is_of_table:
        for block in filter(len, prefetched(stream.blocks(ONLY_EPOCH), 2)):
            assert isinstance(block, TableBlock)
            yield block.ids, {key: of_table(key, block) for key in features}
    else:
        for ids, columns in source.scan(source.request(features), stage):
            yield np.asarray(ids), dict(zip(features, map(of_column, features, columns), strict=True))


def _for_values(by_record: np.ndarray, feature: Feature) -> np.ndarray:
    return np.repeat(by_record, fixed_elements(feature.shape))


def _numbered(columns: Iterable[pa.ChunkedArray], count: int) -> np.ndarray:
    """A number for each combination of values. Absent values and NaN are one value."""
    groups = np.zeros(count, np.int32)
    for column in columns if count else ():
        values = in_one_piece(column)
        if pa.types.is_floating(values.type):
            # The sum makes -0.0 the same as 0.0.
            values = pa.array(flags(values).astype(np.float64) + 0.0, from_pandas=True)
        # A dictionary may have an entry twice, and entries that no record uses.
        entries = (values := encoded(values)).dictionary.dictionary_encode()
        own = flags(entries.indices.take(values.indices).fill_null(len(entries)))
        groups = flags(
            pa.array(groups.astype(np.int64) * (len(entries) + 1) + own).dictionary_encode().indices
        )
    return groups


class _Times:
    """Gathers the values of `order` as numbers."""

    def __init__(self, source: Source, key: str) -> None:
        self.key, self._source, self._feature = key, source, source.schema[key]
        self._numbers: list[np.ndarray] = []
        self._nanoseconds: list[np.ndarray] = []
        self._first_fault = ""

    def add(self, ids: np.ndarray, values: pa.Array) -> np.ndarray:
        """Says which are good, and reports the others."""
        if self._feature.dtype == tf.string:
            numbers, nanoseconds, is_good = dates.instants(values)
            self._nanoseconds.append(nanoseconds[is_good])
        else:
            numbers = without_nulls(values)
            is_good = flags(values.is_valid()) & (numbers == numbers)
        self._numbers.append(numbers[is_good])
        for row in np.flatnonzero(~is_good).tolist():
            where = self._source.describe(record_id := int(ids[row]))
            fault = f"{where}: {quote(self.key)} {_cause(values[row].as_py())}{OR_SKIP_RECORD}."
            self._first_fault = self._first_fault or fault
            self._source.faults.report(record_id, fault)
        return is_good

    def result(self) -> tuple[np.ndarray, str | None]:
        numbers = np.concatenate(self._numbers or [np.zeros(0, np.int64)])
        if self._first_fault and not len(numbers):
            # Skipping is for some records, and here it is the column that is wrong.
            raise DataError(without_skip_advice(self._first_fault))
        if self._feature.dtype != tf.string:
            return numbers, self._feature.unit
        if not any(each.any() for each in self._nanoseconds):
            return numbers, "us"
        if np.abs(numbers).max() > NANOSECONDS_REACH:
            raise DataError(
                f"{quote(self.key)} has nanoseconds, which cannot be held beside its dates before 1677 or after "
                "2262. Round the times to microseconds."
            )
        return numbers * 1000 + np.concatenate(self._nanoseconds), "ns"


def _cause(value: object) -> str:
    if not isinstance(value, bytes):
        return f"is {'absent' if value is None else 'NaN'}, so the record has no place in the order. Give it a value"
    return (
        f"holds {value[:60].decode(errors='replace')!r}, which is no {dates.EXPECTED}. Write the dates so, "
        "or give order= a number or a time"
    )
