"""Runs a Keras model on made-up inputs, so that its results on two back ends can be compared."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfgraph.tensors import Nest

_ROWS = 3
# The sizes that are tried for an axis whose size is not known.
_WIDTHS = (8, 64)
# So many values are kept of each layer's output.
_GLIMPSE = 4096
# As a share of an output's largest value. Accelerators and 16-bit types round far more than float32 on a CPU.
_TOLERANCE, _COARSE_TOLERANCE = 1e-3, 5e-2

# A layer, and the tensors or arrays that a call of it gave.
Call = tuple[keras.Layer, list[Any]]


@dataclass(frozen=True)
class Trial:
    """What a model gave on its own back end."""

    inputs: list[np.ndarray]
    outputs: list[np.ndarray]
    calls: list[Call]
    is_coarse: bool

    def agrees_with(self, outputs: Nest) -> bool:
        return self._agree(_arrays(outputs), self.outputs)

    def first_to_differ(self, calls: Sequence[Call]) -> keras.Layer | None:
        pending = _glimpses(calls)
        for layer, expected in self.calls:
            twin = next((index for index, call in enumerate(pending) if call[0] is layer), None)
            found = [] if twin is None else pending.pop(twin)[1]
            if found and expected and not self._agree(found, expected):
                return layer
        return None

    def _agree(self, found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> bool:
        return len(found) == len(expected) and all(map(self._is_close, found, expected))

    def _is_close(self, found: np.ndarray, expected: np.ndarray) -> bool:
        if found.shape != expected.shape:
            return False
        if expected.dtype.kind in "biu":
            # Rounding can change which class comes first.
            return self.is_coarse or np.array_equal(found, expected)
        found, expected = found.astype(np.float64), expected.astype(np.float64)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0.01)
        tolerance = _COARSE_TOLERANCE if self.is_coarse else _TOLERANCE
        return np.allclose(found, expected, 0, tolerance * scale, equal_nan=True)


def tried(model: keras.Layer, specs: Nest) -> Trial | Exception:
    """It gives the model's error if that fails on each of the inputs."""
    for width in _WIDTHS:
        try:
            return _trial(model, specs, [_made_up(each, width) for each in tf.nest.flatten(specs)])
        except Exception as error:
            failure = error
    return failure


def _trial(model: keras.Layer, specs: Nest, inputs: list[np.ndarray]) -> Trial:
    tensors = tf.nest.pack_sequence_as(specs, list(map(keras.ops.convert_to_tensor, inputs)))
    if not model.built:
        model(tensors, training=False)
    # The scope leaves the model's state, such as its seeds, as it was.
    with recording(model) as calls, keras.StatelessScope():
        outputs = model(tensors, training=False)
    is_narrow = any(layer.compute_dtype.endswith("16") or layer.quantization_mode for layer, _ in calls)
    on_cpu = all("cpu" in str(getattr(each, "device", "cpu")).lower() for each in _tensors(outputs))
    return Trial(inputs, _arrays(outputs), _glimpses(calls), is_narrow or not on_cpu)


def _made_up(spec: tf.TensorSpec, width: int) -> np.ndarray:
    """Integers are 1, which any table of ids holds, and the first row ends in padding."""
    shape = [_ROWS, *(width if size is None else size for size in spec.shape[1:])]
    if spec.dtype.is_floating:
        return np.random.default_rng(shape).uniform(0.1, 1, shape).astype(spec.dtype.as_numpy_dtype)
    values = np.ones(shape, spec.dtype.as_numpy_dtype)
    if values.ndim > 1:
        values[0, shape[1] // 2 + 1 :] = 0
    return values


def layers_of(model: keras.Layer) -> list[keras.Layer]:
    """The model and every layer in it. No public method goes below a layer that is no model."""
    return list(model._flatten_layers())


@contextmanager
def recording(model: keras.Layer) -> Iterator[list[Call]]:
    """Lists the calls of its layers, as each ends."""
    calls: list[Call] = []

    def recorded(layer: keras.Layer, call: Callable[..., Nest]) -> Callable[..., Nest]:
        def wrapper(*arguments: object, **keywords: object) -> Nest:
            outputs = call(*arguments, **keywords)
            calls.append((layer, _tensors(outputs)))
            return outputs

        return wrapper

    watched = [layer for layer in layers_of(model) if "call" not in vars(layer)]
    for layer in watched:
        vars(layer)["call"] = recorded(layer, layer.call)
    try:
        yield calls
    finally:
        for layer in watched:
            del vars(layer)["call"]


def _tensors(outputs: Nest) -> list[Any]:
    return list(filter(keras.ops.is_tensor, tf.nest.flatten(outputs)))


def _arrays(outputs: Nest) -> list[np.ndarray]:
    return [np.asarray(keras.ops.convert_to_numpy(each)) for each in _tensors(outputs)]


def _glimpses(calls: Sequence[Call]) -> list[Call]:
    def of(tensors: list[Any]) -> list[np.ndarray]:
        try:
            return [each.flat[:: each.size // _GLIMPSE + 1] for each in _arrays(tensors)]
        except Exception:
            # Inside a loop that JAX traces there are no values.
            return []

    return [(layer, of(tensors)) for layer, tensors in calls]
