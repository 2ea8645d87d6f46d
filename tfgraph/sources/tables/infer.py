"""Works out the schema of a table's files."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph.errors import DataError, quote
from tfgraph.schema import NANOSECONDS, Feature, Schema
from tfgraph.sources.misspelling import misspelt_as
from tfgraph.sources.table_options import SAMPLE_BYTES, Inference
from tfgraph.sources.tables.conform import needs_fill, nulls_in_lists
from tfgraph.sources.tables.leaves import Leaf, Piece, Untyped, is_text
from tfgraph.sources.tables.merging import merged
from tfgraph.sources.tables.reader import Sample, TableReader
from tfgraph.sources.tables.rows import expanded_bytes
from tfgraph.times import finest, units_of, with_units

# Each file gives at least this many rows to the sample, so that it shows its own types.
_LEAST_ROWS = 100

# By key, and then by file.
_Found = dict[str, dict[TableReader, Feature | Untyped]]
# What is counted for each string beside its bytes.
_OFFSET_BYTES = 8


class Survey(NamedTuple):
    schema: Schema
    # By key: the first problem that the sample showed in that column.
    unreadable: dict[str, str]
    # Those of them that skipping rows would not mend.
    unskippable: dict[str, str]
    # Those of them whose only problem is a null inside a list.
    fillable: frozenset[str]
    # By key: the bytes that a row has, on average.
    row_bytes: dict[str, float]
    # By key: the unit of a time in the first file that has it, or the declared one.
    first_units: dict[str, str]
    # The scalar strings that are worth holding as a dictionary. No result depends on it.
    repeated: frozenset[str]
    # The float64 features whose files state no type.
    inferred_float64: frozenset[str]


def _features_of(
    readers: Sequence[TableReader], how: Inference, rows: float
) -> tuple[_Found, list[TableReader]]:
    """And the files that can be read. When skipping, a fault is counted by the pass that meets it, and not here."""
    by_key, readable, failures = _Found(), [], []
    # Each file of text has its share of the bytes that the earlier ones have left.
    sizes = [max(each.data_file.size, 1) if each.data_file else 1 for each in readers]
    left, stored = float(SAMPLE_BYTES), sum(sizes)
    for reader, size in zip(readers, sizes, strict=True):
        is_by_bytes = how.sample == "auto" and how.schema is None and reader.holds_text
        try:
            with reader.worded():
                own = reader.features(Sample(size=left * size / stored) if is_by_bytes else Sample(rows))
            reader.from_folders = {key: each for key, each in reader.from_folders.items() if key not in own}
            for key, feature in (
                own | {key: each.feature for key, each in reader.from_folders.items()}
            ).items():
                by_key.setdefault(key, {})[reader] = feature
            readable.append(reader)
        except DataError as error:
            if not how.faults.skipping:
                raise
            failures.append(how.faults.worded(str(error)))
        left, stored = left - reader.sampled.size, stored - size
        if len(by_key) > how.limits.features and how.schema is None:
            raise DataError(f"{reader.name} brings the number of columns {how.limits.exceeded('features')}")
    if not readable and how.schema is None:
        raise DataError(f"No record can be read, so there is no schema to infer. {failures[0]}")
    # An empty list in one file may stand for objects, as another shows.
    parents = {key[:end] for key in by_key if "." in key for end in range(len(key)) if key[end] == "."}
    for key in parents & by_key.keys():
        if all(
            isinstance(each, Untyped) and (each.shape or reader.nests) for reader, each in by_key[key].items()
        ):
            del by_key[key]
    return by_key, readable


def survey(readers: Sequence[TableReader], how: Inference) -> Survey:
    declared, records = how.schema, how.records
    share = math.inf if records is None else max(-(-records // len(readers)), min(_LEAST_ROWS, records))
    by_key, readable = _features_of(readers, how, share)
    if declared is None and len(readers) == 1 and readers[0].doubt_when_alone:
        raise DataError(readers[0].doubt_when_alone)
    given = {key: merged(key, found) for key, found in by_key.items()} if declared is None else declared
    # A declared unit settles what the files leave open.
    stored = {
        key: _units(by_key[key]) for key in given if key in by_key and not (declared and given[key].unit)
    }
    features = with_units(
        given, {key: unit for key, each in stored.items() if (unit := _unit(key, each, readable))}
    )
    first_units = units_of(features) | {
        key: unit for key, each in stored.items() for unit in [*filter(None, each)][:1]
    }
    unskippable = {
        key: _plain_beside_times(key, each) for key, each in stored.items() if None in each and len(each) > 1
    }
    seen = _Sample(features, how.faults.skipping)
    for reader in readable:
        with suppress(*[DataError] * how.faults.skipping), reader.worded():
            seen.read(reader, share, is_inferred=declared is None)
    if seen.ambiguous:
        raise DataError(seen.ambiguous)
    if not by_key and declared is None:
        raise DataError(
            f"{readers[0].name} has no columns, so there is no schema to infer. Check it, or pass schema=."
        )
    if declared is None:
        schema = Schema(
            {
                key: replace(each, optional=each.optional or key in seen.absent)
                for key, each in features.items()
            }
        )
    else:
        unskippable |= _misspelt(declared, by_key, readable)
        schema = Schema(features, declared.sequence_keys)
    wide = (key for key, each in features.items() if each.dtype == tf.float64 and declared is None)
    return Survey(
        schema,
        seen.unfilled | seen.unreadable | unskippable,
        unskippable,
        frozenset(seen.unfilled.keys() - seen.unreadable.keys() - unskippable.keys()),
        {key: size / seen.rows for key, size in seen.sizes.items()},
        first_units,
        frozenset(key for key, count in seen.repeats.items() if count > 0),
        frozenset(key for key in wide if not any(each.is_typed for each in by_key[key])),
    )


def _unit(key: str, units: Mapping[str | None, TableReader], readers: Sequence[TableReader]) -> str | None:
    """The finest, unless that cannot reach some file's times."""
    if unit := finest(units):
        return max(
            [unit, *(each.finest_units.get(key, unit) for each in readers)], key=NANOSECONDS.__getitem__
        )
    return None


def _misspelt(declared: Schema, found: Collection[str], readers: Sequence[TableReader]) -> dict[str, str]:
    others = [key for key in found if key not in declared]
    near = {key: other for key in declared if key not in found and (other := misspelt_as(key, others))}
    # A key of JSON may come after the sample.
    for reader in readers:
        if near:
            with suppress(DataError), reader.worded():
                near = {key: near[key] for key in near.keys() - reader.late_keys()}
    return {
        key: f"The schema has {quote(key)}, which the table lacks, and the table has {quote(other)}. Correct the "
        f"name, or if they are two features, declare {quote(other)} too."
        for key, other in near.items()
    }


def _units(found: Mapping[TableReader, Feature | Untyped]) -> dict[str | None, TableReader]:
    """The units that a column has, each with its first file. None is for values that are no times."""
    units: dict[str | None, TableReader] = {}
    for reader, each in found.items():
        if isinstance(each, Feature):
            units.setdefault(each.unit, reader)
    return units


def _plain_beside_times(key: str, units: Mapping[str | None, TableReader]) -> str:
    unit = finest(units)
    return (
        f"{quote(key)} is a time in {units[unit].name}, but has no unit in {units[None].name}. Declare what it counts "
        f'there in schema=, as with tg.Feature("int64", unit="{unit}"), or leave that column out with Select.'
    )


class _Sample:
    """What the first rows of each file show when they are read as `features`."""

    def __init__(self, features: Mapping[str, Feature], skipping: bool) -> None:
        self._features, self._skipping = features, skipping
        self.absent: set[str] = set()
        # By key: its first problem, and its first null inside a list.
        self.unreadable: dict[str, str] = {}
        self.unfilled: dict[str, str] = {}
        # The first problem in a column whose numbers can be read in two ways.
        self.ambiguous: str | None = None
        # By key: how many more of its strings repeat an earlier one of their piece than do not.
        self.repeats: Counter[str] = Counter()
        self.sizes: Counter[str] = Counter()
        self.rows = 0

    def read(self, reader: TableReader, rows: float, is_inferred: bool) -> None:
        found = reader.findings(self._features)
        self.absent |= found.absent
        for piece in reader.pieces(self._features):
            if taken := int(min(len(piece.indexes), rows)):
                self._look_for_faults(reader, piece, taken)
                self._add(reader.with_folders(piece, self._features), taken)
            if (rows := rows - taken) <= 0:
                break
        # A string may come again only beyond the sample.
        for key in found.shared_bytes.keys() & self.repeats.keys():
            if 2 * found.shared_bytes[key] * self.rows < self.sizes[key] - _OFFSET_BYTES * self.rows:
                self.repeats[key] = max(self.repeats[key], 1)
        # The file knows of later faults, so they need not wait for the middle of an epoch.
        sought = (found.faulty | found.ambiguous) - self.unreadable.keys() - self.unfilled.keys()
        must_fail = found.has_bad_rows and not self._skipping
        if rows <= 0 and (is_inferred or found.ambiguous) and (sought or must_fail):
            for piece in reader.pieces({key: self._features[key] for key in sought}):
                self._look_for_faults(reader, piece, len(piece.indexes))
                is_past = len(piece.indexes) and piece.indexes[-1] >= reader.sampled.rows
                is_found = sought <= self.unreadable.keys() | self.unfilled.keys()
                if (is_past or is_found) and not must_fail:
                    break
        self.ambiguous = self.ambiguous or next(
            (self.unreadable[key] for key in sorted(found.ambiguous) if key in self.unreadable), None
        )

    def _look_for_faults(self, reader: TableReader, piece: Piece, taken: int) -> None:
        def where(row: int) -> str:
            return reader.where(int(piece.indexes[row]))

        bad = [row for row in piece.problems if row < taken]
        if bad and not self._skipping:
            raise DataError(f"{where(min(bad))}: {piece.problems[min(bad)]}")
        for key, leaf in piece.leaves.items():
            own = [row for row in leaf.problems if row < taken and row not in piece.problems]
            if own and key not in self.unreadable:
                self.unreadable[key] = f"{where(min(own))}: {quote(key)} {leaf.problems[min(own)]}"
            if key not in self.unfilled and len(nulls := nulls_in_lists(leaf, self._features[key])):
                row = int(leaf.rows_of(len(leaf.lengths), nulls[:1])[0])
                self.unfilled[key] = f"{where(row)}: {quote(key)} {needs_fill(key)}"

    def _add(self, piece: Piece, taken: int) -> None:
        self.rows += taken
        self.absent |= self._features.keys() - piece.leaves.keys()
        for key, leaf in piece.leaves.items():
            bad = [row for row in (*piece.problems, *leaf.problems) if row < taken]
            if not np.delete(leaf.present[:taken], bad).all():
                self.absent.add(key)
            self.sizes[key] += expanded_bytes(leaf.stored) * taken // len(piece.indexes)
            self._count_repeats(key, leaf, taken)

    def _count_repeats(self, key: str, leaf: Leaf, taken: int) -> None:
        if self._features[key].dtype == tf.string and not leaf.lengths:
            some = leaf.values[:taken]
            if is_text(some.type) or pa.types.is_dictionary(some.type):
                self.repeats[key] += len(some) - 2 * len(some.unique())
