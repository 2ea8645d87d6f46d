"""One record as a plain dict, and as a `tf.train.Example`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.errors import SchemaError, quote
from tfgraph.schema import STEPS_SUFFIX


def as_array(value: Any) -> np.ndarray:
    """Text becomes UTF-8 in an object array, because NumPy's own string types drop trailing zeros."""
    value = value.numpy() if hasattr(value, "numpy") else value
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OSU":
        return value
    items = np.array(bytes(value) if isinstance(value, bytearray) else value, dtype=object)
    if items.size and all(isinstance(item, str | bytes) for item in items.flat):
        encoded = [item.encode() if isinstance(item, str) else item for item in items.flat]
        return np.array(encoded, dtype=object).reshape(items.shape)
    return items if any(np.ndim(item) for item in items.flat) else np.array(items.tolist())


def _values(feature: tf.train.Feature) -> Any:
    kind = feature.WhichOneof("kind")
    dtype = {"int64_list": np.int64, "float_list": np.float32}.get(kind, object)
    values = np.array(list(getattr(feature, kind).value) if kind else [], dtype=dtype)
    return values[0] if len(values) == 1 else values


def sample_of(example: tf.train.Example | tf.train.SequenceExample | bytes) -> dict[str, Any]:
    """A feature with one value is a scalar, any other an array, and a feature list a list of those."""
    if isinstance(example, bytes):
        example = tf.train.SequenceExample.FromString(example)
    if isinstance(example, tf.train.Example):
        return {key: _values(feature) for key, feature in example.features.feature.items()}
    if not isinstance(example, tf.train.SequenceExample):
        raise SchemaError(f"Expected a tf.train.Example, not a {type(example).__name__}. Use select_sample.")
    sample = {key: _values(feature) for key, feature in example.context.feature.items()}
    for key, steps in example.feature_lists.feature_list.items():
        name = key + STEPS_SUFFIX if key in example.context.feature else key
        sample[name] = [_values(step) for step in steps.feature]
    return sample


def _flatten(value: Any) -> np.ndarray:
    array = as_array(value)
    if array.dtype == object and any(np.ndim(item) for item in array.flat):
        return np.concatenate([part for part in map(_flatten, array.flat) if part.size] or [np.empty(0)])
    return array.ravel()


def example_of(sample: Mapping[str, Any]) -> tf.train.Example:
    """Values with several axes are flattened."""
    example = tf.train.Example()
    for key, value in sample.items():
        values, feature = _flatten(value), example.features.feature[key]
        if values.dtype.kind in "iub":
            feature.int64_list.value.extend(values.astype(np.int64).tolist())
        elif values.dtype != object:
            feature.float_list.value.extend(values.astype(np.float64).tolist())
        elif all(isinstance(item, bytes) for item in values):
            feature.bytes_list.value.extend(values)
        else:
            raise SchemaError(
                f"An Example cannot hold {quote(key)}: it is neither numbers nor text. Use BySampleF."
            )
    return example
