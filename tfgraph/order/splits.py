"""Which side of a split a record is on."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeAlias

import tensorflow as tf

from tfgraph import seeds
from tfgraph.columns.column import Column, size_of
from tfgraph.errors import DataError, SchemaError, quote, suggest, whole_number
from tfgraph.order.listed import ListedSubset
from tfgraph.schema import NANOSECONDS, Feature, Schema
from tfgraph.seeds import Use
from tfgraph.times import ratio

_DRAWS = 2**63


@dataclass(frozen=True)
class Subset:
    """The records whose draw lies from `low` up to `high`, both as fractions."""

    low: float
    high: float
    by: str | None
    seed: int
    depth: int
    # If `by` is a time: the unit in which it is hashed, whichever it is read in.
    unit: str | None
    may_be_empty: bool

    @property
    def share(self) -> float:
        return self.high - self.low

    def holds(
        self, columns: Mapping[str, Column], ids: tf.Tensor, features: Mapping[str, Feature]
    ) -> tf.Tensor:
        seed = tf.constant(seeds.derive_on_host(seeds.of_number(self.seed), Use.SPLIT, self.depth))
        if self.by is not None:
            unit = features[self.by].unit
            texts = _as_text(
                columns[self.by].solid(), *(ratio(unit, self.unit) if unit and self.unit else (1, 1))
            )
            ids = tf.bitcast(tf.fingerprint(texts), tf.int64)
        # Shifted by one, so that both bounds fit an int64.
        draws = seeds.hashes(seed, ids) - 1
        return (draws >= int(self.low * _DRAWS) - 1) & (draws < int(self.high * _DRAWS) - 1)

    def of_files(self, first: int, count: int) -> "Subset":
        """For one source of a mixture, which hashes the positions in its own files."""
        return self

    def found_empty(self, source: object) -> DataError:
        cause = (
            "there are too few. Give it a larger fraction"
            if self.by is None
            else f"every value of {quote(self.by)} fell on another side. Split by a feature with many values, such "
            "as an id, or leave by= out"
        )
        return DataError(f"split: {source!r} got no record, since {cause}, or try another seed=.")


AnySubset: TypeAlias = Subset | ListedSubset


def _as_text(column: Column, times: int, over: int) -> tf.Tensor:
    """7, 7.0 and "7" are one value, since a column's inferred type may change as the data grows.

    A time is first multiplied by `times`, and divided by `over`.
    """
    values, present = column.values, column.present
    if column.splits:
        # The steps take this scalar as a list.
        present = column.lengths() > 0
        values = tf.concat([values, tf.zeros([1], values.dtype)], 0)
        values = tf.gather(values, tf.where(present, column.splits[0][:-1], size_of(values) - 1))
    if times != over:
        values = _in_other_unit(values, times, over)
    if values.dtype.is_floating:
        wide = tf.cast(values, tf.float64)
        is_whole = tf.equal(wide, tf.floor(wide)) & (tf.abs(wide) < _DRAWS / 2)
        whole = tf.strings.as_string(tf.cast(tf.where(is_whole, wide, tf.zeros_like(wide)), tf.int64))
        values = tf.where(is_whole, whole, tf.strings.as_string(wide, precision=16, scientific=True))
    elif values.dtype != tf.string:
        values = tf.strings.as_string(tf.cast(values, tf.int64))
    return values if present is None else tf.where(present, values, "")


def _in_other_unit(counts: tf.Tensor, times: int, over: int) -> tf.Tensor:
    """A part of a unit is written as a fraction, which is the same from every finer unit."""
    if counts.dtype.is_floating:
        return tf.cast(counts, tf.float64) * times / over
    counts = tf.cast(counts, tf.int64)
    whole, rest = tf.strings.as_string(counts // over * times), counts % over
    part = tf.strings.as_string(rest * (NANOSECONDS["D"] // over))
    return tf.where(tf.equal(rest, 0), whole, whole + "+" + part)


def checked_shares(name: str, given: object, example: str) -> list[float]:
    """Finite numbers of 0 or more."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else []
    if not listed or not all(
        isinstance(each, numbers.Real) and 0 <= float(each) < math.inf for each in listed
    ):
        raise SchemaError(f"{name} must be a list of numbers of 0 or more, such as {example}, not {given!r}.")
    return list(map(float, listed))


def bounds_of(fractions: object) -> list[float]:
    """Where each side begins, and where the last ends."""
    shares = checked_shares("split: fractions", fractions, "[0.8, 0.2]")
    if not math.isclose(sum(shares), 1, abs_tol=1e-6):
        raise SchemaError(
            f"split: the fractions add up to {sum(shares):g}, but each record needs one side. Make them add up to 1."
        )
    ends = list(accumulate(shares))
    return [0.0, *(each / ends[-1] for each in ends)]


def scalar_feature(call: str, name: str, key: object, schema: Schema) -> Feature:
    """The one that the argument `name` names."""
    if not isinstance(key, str):
        raise SchemaError(f"{call}: {name} takes the name of one feature, not {key!r}.")
    if key not in schema:
        raise SchemaError(f"{call}: there is no feature {quote(key)} for {name}=. {suggest(key, schema)}")
    if schema[key].shape:
        raise SchemaError(f"{call}: {quote(key)} is {schema[key]}. Give {name}= a feature with one value.")
    return schema[key]


def subsets_of(
    fractions: object, by: str | None, seed: int, depth: int, schema: Schema, units: Mapping[str, str]
) -> list[Subset]:
    bounds = bounds_of(fractions)
    if by is not None:
        scalar_feature("split", "by", by, schema)
    seed = whole_number("split: seed", seed, None)
    unit = None if by is None else units.get(by)
    return [
        Subset(low, high, by, seed, depth, unit, may_be_empty=low == high) for low, high in pairwise(bounds)
    ]
