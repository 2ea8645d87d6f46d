"""Columns as serialized records, which store only int64, float32 and bytes."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.errors import DataError, SchemaError, quote, quote_all
from tfgraph.notices import warn
from tfgraph.schema import Feature
from tfgraph.sources.tfrecord.rounding import Rounding

_OR_PARQUET = 'or write Parquet with prep.write(format="parquet")'


def fill(feature: tf.train.Feature, values: np.ndarray) -> None:
    if values.dtype == np.float32:
        # Packed floats look like one string. As Python floats, the tiniest would become 0 on TensorFlow's threads.
        feature.float_list.MergeFromString(tf.train.BytesList(value=[values.tobytes()]).SerializeToString())
    else:
        (feature.int64_list if values.dtype == np.int64 else feature.bytes_list).value.extend(values.tolist())


class Serializer:
    """A flat list fixes only one variable axis, so a feature with two becomes a feature list.

    `to_round` says how a user asks for float32. It is None if they have.
    """

    def __init__(
        self, features: Mapping[str, Feature], sequence_keys: tuple[str, ...], to_round: str | None
    ) -> None:
        for key, feature in features.items():
            if feature.shape[1:].count(None) > 1:
                raise SchemaError(
                    f"{quote(key)} is {feature}, but a record holds two variable axes at most, of which one is the "
                    f"first. Leave it out, {_OR_PARQUET}."
                )
        self._lists = {
            key for key, each in features.items() if key in sequence_keys or each.shape.count(None) > 1
        }
        self._to_round = to_round
        self._roundings: dict[str, Rounding] = defaultdict(Rounding)

    def _stored(self, key: str, values: np.ndarray) -> np.ndarray:
        if values.dtype == object:
            return values
        with np.errstate(over="ignore"):
            stored = values.astype(np.int64 if values.dtype.kind in "biu" else np.float32)
        lost = values >= 2**63 if values.dtype == np.uint64 else np.isinf(stored) & np.isfinite(values)
        if lost.any():
            raise DataError(
                f"{quote(key)} holds {values[lost][0]}, which a record's {stored.dtype} cannot. "
                f"Leave it out, {_OR_PARQUET}."
            )
        if values.dtype == np.float64 and self._to_round:
            self._roundings[key].add(values, stored)
            self._check_rounding(key, is_final=False)
        return stored

    def _check_rounding(self, key: str, is_final: bool) -> None:
        if (value := self._roundings[key].lost(is_final)) is not None:
            raise DataError(
                f"{quote(key)} holds {value}, which a record's float32 would make {float(np.float32(value))}. "
                f"To round it, {self._to_round}. Otherwise leave it out, {_OR_PARQUET}."
            )

    def __call__(self, columns: Mapping[str, Column], rows: int) -> list[bytes]:
        """The columns hold NumPy arrays. Without feature lists, the bytes are also those of an Example."""
        examples = [tf.train.SequenceExample() for _ in range(rows)]
        for key, column in columns.items():
            values, levels = self._stored(key, column.values.reshape(-1)), _levels(column)
            held = np.ones(rows, bool) if column.present is None else column.present
            is_list = key in self._lists
            # Where each row, or each step of a feature list, starts among the values.
            bounds = levels[is_list]
            for each in levels[is_list + 1 :]:
                bounds = each[bounds]
            parts = [values[start:stop] for start, stop in pairwise(bounds.tolist())]
            for row in np.flatnonzero(held).tolist():
                if is_list:
                    steps = examples[row].feature_lists.feature_list[key].feature
                    for part in parts[levels[0][row] : levels[0][row + 1]]:
                        fill(steps.add(), part)
                else:
                    fill(examples[row].context.feature[key], parts[row])
        return [each.SerializeToString(deterministic=True) for each in examples]

    def merge(self, later: "Serializer") -> None:
        """Takes over what that has seen, for `finish`."""
        for key, each in later._roundings.items():
            self._roundings[key].merge(each)

    def finish(self) -> None:
        """After the last record, and before they are published."""
        for key in self._roundings:
            self._check_rounding(key, is_final=True)
        if rounded := sorted(key for key, each in self._roundings.items() if each.changed):
            warn(
                f"A record stores only float32, so the values of {quote_all(rounded)} were rounded. "
                'To keep them exactly, write Parquet with prep.write(format="parquet").'
            )


def _levels(column: Column) -> list[np.ndarray]:
    """Row splits for every axis, and for the single values."""
    levels, lists = list(column.splits), len(column.values)
    for size in (*column.values.shape[1:], 1):
        levels.append(np.arange(lists + 1) * size)
        lists *= size
    return levels
