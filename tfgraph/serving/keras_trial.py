"""Runs a Keras model on made-up inputs, so that its results on two back ends can be compared."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgraph.tensors import Nest

_ROWS = 3
# So many values are kept of each layer's output.
_GLIMPSE = 4096
# As a share of an output's largest value. Accelerators and 16-bit types round far more than float32 on a CPU.
_TOLERANCE, _COARSE_TOLERANCE = 1e-3, 5e-2

# A layer's position in a list, and some of the values that a call of it gave.
Call = tuple[int, list[np.ndarray]]


def made_up(spec: tf.TensorSpec, width: int) -> np.ndarray:
    """Integers are 1, which any table of ids holds, and the first row ends in padding."""
    shape = [_ROWS, *(width if size is None else size for size in spec.shape[1:])]
    if spec.dtype.is_floating:
        return np.random.default_rng(shape).uniform(0.1, 1, shape).astype(spec.dtype.as_numpy_dtype)
    values = np.ones(shape, spec.dtype.as_numpy_dtype)
    if values.ndim > 1:
        values[0, shape[1] // 2 + 1 :] = 0
    return values


def as_arrays(outputs: Nest) -> list[np.ndarray]:
    return [
        keras.ops.convert_to_numpy(each).astype(np.float64)
        for each in tf.nest.flatten(outputs)
        if keras.ops.is_tensor(each)
    ]


def run(model: keras.Layer, inputs: Nest) -> Nest:
    """It leaves the model's state, such as its seeds, as it was."""
    tensors = tf.nest.map_structure(keras.ops.convert_to_tensor, inputs)
    if not model.built:
        model(tensors, training=False)
    with keras.StatelessScope():
        return model(tensors, training=False)


@contextmanager
def recording(layers: Sequence[keras.Layer]) -> Iterator[list[Call]]:
    """Lists the calls of these layers, as each ends."""
    calls: list[Call] = []

    def recorded(position: int, call: Callable[..., Nest]) -> Callable[..., Nest]:
        def wrapper(*arguments: object, **keywords: object) -> Nest:
            outputs, glimpses = call(*arguments, **keywords), []
            # Inside a traced loop there are no values.
            with suppress(Exception):
                glimpses = [each.flat[:: each.size // _GLIMPSE + 1] for each in as_arrays(outputs)]
            calls.append((position, glimpses))
            return outputs

        return wrapper

    watched = {position: layer for position, layer in enumerate(layers) if "call" not in vars(layer)}
    for position, layer in watched.items():
        vars(layer)["call"] = recorded(position, layer.call)
    try:
        yield calls
    finally:
        for layer in watched.values():
            del vars(layer)["call"]


def tolerance_for(layers: Sequence[keras.Layer], outputs: Any) -> float:
    is_narrow = any(each.compute_dtype.endswith("16") or each.quantization_mode for each in layers)
    devices = [str(getattr(each, "device", "cpu")).lower() for each in tf.nest.flatten(outputs)]
    return _COARSE_TOLERANCE if is_narrow or not all("cpu" in each for each in devices) else _TOLERANCE


def agree(found: Sequence[np.ndarray], expected: Sequence[np.ndarray], tolerance: float) -> bool:
    def close(one: np.ndarray, other: np.ndarray) -> bool:
        scale = np.abs(other[np.isfinite(other)]).max(initial=0.01)
        return one.shape == other.shape and np.allclose(one, other, 0, tolerance * scale, equal_nan=True)

    return len(found) == len(expected) and all(map(close, found, expected))


def first_to_differ(found: Sequence[Call], expected: Sequence[Call], tolerance: float) -> int | None:
    """The position of the layer."""
    pending = list(found)
    for position, values in expected:
        twin = next((index for index, call in enumerate(pending) if call[0] == position), None)
        if twin is not None and (others := pending.pop(twin)[1]) and values:
            if not agree(others, values, tolerance):
                return position
    return None
