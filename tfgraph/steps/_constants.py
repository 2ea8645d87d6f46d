"""Python values as arrays of a feature's dtype, without a silent change."""

import numpy as np
import tensorflow as tf

from tfgraph.errors import SchemaError, quote
from tfgraph.schema import Shape
from tfgraph.steps.selection._samples import as_array


def constant(value: object, dtype: tf.DType, what: str, key: str) -> np.ndarray:
    array = as_array(value)
    if dtype == tf.string:
        fits, converted = all(isinstance(item, bytes) for item in array.flat), array.astype(object)
    elif array.dtype == object:
        fits, converted = False, array
    else:
        with np.errstate(all="ignore"):
            converted = array.astype(dtype.as_numpy_dtype)
        if dtype.is_floating:
            fits = bool((np.isfinite(converted) == np.isfinite(array)).all())
        else:
            fits = converted.tolist() == array.tolist()
    if not fits:
        raise SchemaError(
            f"{quote(key)} is {dtype.name}, which cannot hold the {what} {value!r}. "
            "Give a value of that type, or Cast or Decode the feature first."
        )
    return converted


def numbers(name: str, given: object) -> np.ndarray:
    """A finite number, or a flat list of those."""
    array = as_array(given)
    if array.dtype.kind not in "iuf" or array.ndim > 1 or not np.isfinite(array).all():
        raise SchemaError(f"{name} takes finite numbers, not {given!r}.")
    return array


def number(name: str, given: object) -> float:
    """One finite number. An integer stays one."""
    array = as_array(given)
    if array.dtype.kind not in "iuf" or array.ndim or not np.isfinite(array):
        raise SchemaError(f"{name} takes a finite number, not {given!r}.")
    return array.item()


def fill(value: object, dtype: tf.DType, row: Shape, key: str) -> np.ndarray:
    """A scalar, or a whole row of the fixed axes that follow the last variable one."""
    default = b"" if dtype == tf.string else 0
    array = constant(default if value is None else value, dtype, "pad_value", key)
    if array.shape == (1,) and not row:
        return array.reshape(())
    if array.shape not in ((), row):
        whole_row = f" or a row of shape {row}" if row else ""
        raise SchemaError(
            f"The pad_value of {quote(key)} has the shape {array.shape}. Give a scalar{whole_row}."
        )
    return array
