"""The one feature for a column of several files."""

from collections.abc import Mapping
from functools import reduce

import tensorflow as tf

from tfgraph.errors import DataError, quote
from tfgraph.schema import Feature
from tfgraph.sources.tables import digits
from tfgraph.sources.tables.leaves import Untyped
from tfgraph.sources.tables.reader import TableReader


def merged(key: str, found: Mapping[TableReader, Feature | Untyped]) -> Feature:
    typed = [(reader, each) for reader, each in found.items() if isinstance(each, Feature)]
    if not typed:
        deepest = max(found.values(), key=lambda each: len(each.shape))
        return Feature(
            tf.string,
            deepest.shape,
            any(isinstance(each, Untyped) and each.is_absent for each in found.values()),
        )
    (first, feature), *others = typed
    fractional = reduce(digits.wider, (reader.fractional.get(key, tf.float64) for reader, _ in typed))
    for reader, other in others:
        dtypes, shape = (
            {feature.dtype, other.dtype},
            tuple(a if a == b else None for a, b in zip(feature.shape, other.shape, strict=False)),
        )
        dtype = None
        if len(dtypes) == 1:
            dtype = feature.dtype
        elif all(each.is_integer or each.is_floating for each in dtypes):
            dtype = fractional if any(each.is_floating for each in dtypes) else tf.int64
        elif tf.string in dtypes and all(
            own.can_give_text(key) or each.dtype == tf.string for own, each in typed
        ):
            dtype = tf.string
        if dtype is None or len(other.shape) != len(feature.shape):
            raise DataError(
                f"{quote(key)} is {feature} in {first.name}, but {other} in {reader.name}. Write the files with one "
                "type, or declare only the other columns in schema=."
            )
        feature = Feature(dtype, shape)
    return feature
