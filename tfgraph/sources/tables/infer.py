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
from tfgraph.limits import Limits
from tfgraph.notices import warn
from tfgraph.schema import Feature, Schema
from tfgraph.sources.faults import Faults
from tfgraph.sources.misspelling import misspelt_as
from tfgraph.sources.tables.leaves import Leaf, Piece, Untyped, flags, is_text
from tfgraph.sources.tables.reader import TableReader
from tfgraph.sources.tables.rows import expanded_bytes
from tfgraph.times import finest, units_of, with_units

# Each file gives at least this many rows to the sample, so that it shows its own types.
_LEAST_ROWS = 100


class Survey(NamedTuple):
    schema: Schema
    # By key: the first problem that the sample showed in that column.
    unreadable: dict[str, str]
    # Those of them that skipping rows would not mend.
    unskippable: dict[str, str]
    row_bytes: float
    # By key: the unit of a time in the first file that has it, or the declared one.
    first_units: dict[str, str]
    # The scalar strings that are worth holding as a dictionary. No result depends on it.
    repeated: frozenset[str]


def merged(key: str, found: Mapping[TableReader, Feature | Untyped]) -> Feature:
    typed = [(reader, each) for reader, each in found.items() if isinstance(each, Feature)]
    if not typed:
        deepest = max(found.values(), key=lambda each: len(each.shape))
        return Feature(tf.string, deepest.shape, optional=True)
    (first, feature), *others = typed
    for reader, other in others:
        dtypes = {feature.dtype, other.dtype}
        if len(other.shape) == len(feature.shape):
            shape = tuple(a if a == b else None for a, b in zip(feature.shape, other.shape, strict=True))
            # In a CSV file, anything can be read as text.
            as_text = tf.string in dtypes and {first.kind, reader.kind} <= {"CSV", "TSV"}
            if len(dtypes) == 1 or as_text:
                feature = Feature(tf.string if as_text else feature.dtype, shape)
                continue
            if all(each.is_integer or each.is_floating for each in dtypes):
                is_float32 = not (first.is_typed or reader.is_typed)
                floating = tf.float32 if is_float32 else tf.float64
                feature = Feature(floating if any(each.is_floating for each in dtypes) else tf.int64, shape)
                continue
        raise DataError(
            f"{quote(key)} is {feature} in {first.name}, but {other} in {reader.name}. Write the files with one "
            "type, or declare only the other columns in schema=."
        )
    return feature


def survey(
    readers: Sequence[TableReader],
    declared: Schema | None,
    sample: int | None,
    faults: Faults,
    limits: Limits,
) -> Survey:
    """When skipping, a fault is counted by the pass that meets it, and not here."""
    share = math.inf if sample is None else max(-(-sample // len(readers)), min(_LEAST_ROWS, sample))
    by_key: dict[str, dict[TableReader, Feature | Untyped]] = {}
    readable, failures = [], []
    for reader in readers:
        try:
            with reader.worded():
                for key, feature in reader.features(share).items():
                    by_key.setdefault(key, {})[reader] = feature
            readable.append(reader)
        except DataError as error:
            if not faults.skipping:
                raise
            failures.append(faults.worded(str(error)))
        if len(by_key) > limits.features and declared is None:
            raise DataError(f"{reader.name} brings the number of columns {limits.exceeded('features')}")
    if not readable and declared is None:
        raise DataError(f"No record can be read, so there is no schema to infer. {failures[0]}")
    given = {key: merged(key, found) for key, found in by_key.items()} if declared is None else declared
    # A declared unit settles what the files leave open.
    stored = {
        key: _units(by_key[key]) for key in given if key in by_key and not (declared and given[key].unit)
    }
    features = with_units(given, {key: unit for key, each in stored.items() if (unit := finest(each))})
    first_units = units_of(features) | {
        key: unit for key, each in stored.items() for unit in [*filter(None, each)][:1]
    }
    unskippable = {
        key: _plain_beside_times(key, each) for key, each in stored.items() if None in each and len(each) > 1
    }
    seen = _Sample(features, faults.skipping)
    for reader in readable:
        with suppress(*[DataError] * faults.skipping), reader.worded():
            seen.read(reader, share)
    if not by_key and declared is None:
        raise DataError(
            f"{readers[0].name} has no columns, so there is no schema to infer. Check it, or pass schema=."
        )
    if declared is None:
        for message in seen.rounded.values():
            warn(message)
        declared = Schema(
            {
                key: replace(each, optional=each.optional or key in seen.absent)
                for key, each in features.items()
            }
        )
    else:
        unskippable |= _misspelt(declared, by_key, readable)
        declared = Schema(features, declared.sequence_keys)
    return Survey(
        declared,
        seen.unreadable | unskippable,
        unskippable,
        max(seen.size / max(seen.rows, 1), 1),
        first_units,
        frozenset(key for key, count in seen.repeats.items() if count > 0),
    )


def _misspelt(declared: Schema, found: Collection[str], readers: Sequence[TableReader]) -> dict[str, str]:
    others = [key for key in found if key not in declared]
    near = {key: other for key in declared if key not in found and (other := misspelt_as(key, others))}
    # A key of JSON may come after the sample.
    for reader in readers:
        if near and reader.has_late_keys:
            with suppress(DataError), reader.worded():
                near = {key: near[key] for key in near.keys() - reader.features(math.inf).keys()}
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
        # By key: its first problem, and a warning of whole numbers that lose digits.
        self.unreadable: dict[str, str] = {}
        self.rounded: dict[str, str] = {}
        # By key: how many more of its strings repeat an earlier one of their piece than do not.
        self.repeats: Counter[str] = Counter()
        self.rows = self.size = 0

    def read(self, reader: TableReader, rows: float) -> None:
        self.absent |= reader.absent_keys()
        for piece in reader.pieces(self._features):
            if taken := int(min(len(piece.indexes), rows)):
                self._add(reader, piece, taken)
            if (rows := rows - taken) <= 0:
                return

    def _add(self, reader: TableReader, piece: Piece, taken: int) -> None:
        def where(row: int) -> str:
            return reader.where(int(piece.indexes[row]))

        bad = [row for row in piece.problems if row < taken]
        if bad and not self._skipping:
            raise DataError(f"{where(min(bad))}: {piece.problems[min(bad)]}")
        self.rows += taken
        self.absent |= self._features.keys() - piece.leaves.keys()
        for key, leaf in piece.leaves.items():
            own = [row for row in leaf.problems if row < taken and row not in piece.problems]
            if own and key not in self.unreadable:
                self.unreadable[key] = f"{where(min(own))}: {quote(key)} {leaf.problems[min(own)]}"
            if not np.delete(leaf.present[:taken], bad + own).all():
                self.absent.add(key)
            if (
                not reader.is_typed
                and self._features[key].dtype == tf.float32
                and (whole := _rounded(leaf.values))
            ):
                self.rounded.setdefault(
                    key,
                    f"{reader.name}: {quote(key)} holds {whole:.17g}, which float32 rounds. To keep every digit, "
                    "declare it float64 or a string in schema=.",
                )
            self.size += expanded_bytes(leaf.values) * taken // len(piece.indexes)
            self._count_repeats(key, leaf, taken)

    def _count_repeats(self, key: str, leaf: Leaf, taken: int) -> None:
        if self._features[key].dtype == tf.string and not leaf.lengths:
            some = leaf.values[:taken]
            if is_text(some.type) or pa.types.is_dictionary(some.type):
                self.repeats[key] += len(some) - 2 * len(some.unique())


def _rounded(values: pa.Array) -> float | None:
    """A number whose whole part float32 would change, such as an id or a time. Fractions may round."""
    wide = flags(values).astype(np.float64)
    # Beyond this, a number is a measure and not a count.
    wide = wide[np.abs(wide) < 2**63]
    changed = wide[np.abs(wide.astype(np.float32) - wide) >= 0.5]
    return float(changed[0]) if len(changed) else None
