"""`prep.invert`: from a model's answers back to the feature's own units."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.compiler.inverses import inverses_for, inverted
from tfgraph.compiler.plan import Plan
from tfgraph.compiler.program import Program
from tfgraph.compiler.values import Port, Value
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.graph_errors import python_errors
from tfgraph.pipeline import call


def with_text(array: np.ndarray) -> np.ndarray:
    """Strings become `str`, unless one is not UTF-8."""
    if array.dtype == object:
        with suppress(UnicodeDecodeError):
            return np.array([each.decode() for each in array.flat], object).reshape(array.shape)
    return array


def _series(plan: Plan, value: Value, key: str, by: Any) -> tf.Tensor:
    """Runs the steps that lead to `value` on the stored series, without the filters."""
    nodes = tuple(each for each in plan.nodes if not each.has_effect)
    program = Program(replace(plan, nodes=nodes, outputs={"": Port(value)}, observations=()))
    stored = list(program.features)
    if by is None or (len(stored) != 1 and not isinstance(by, Mapping)):
        form = "a dict with their values" if stored[1:] else "its value"
        raise SchemaError(
            f"{quote(key)} is scaled by its series, from {quote_all(stored)}. Pass by=, with {form} for each row."
        )
    given = by if isinstance(by, Mapping) else {stored[0]: by}
    return call.run(program, {name: [each] if np.isscalar(each) else each for name, each in given.items()})[
        ""
    ]


def invert(plan: Plan, key: str, values: Any, by: object) -> Any:
    inverses = inverses_for(key, plan.inverses, plan.steps)
    if by is not None and not any(each.series for each in inverses):
        raise SchemaError(f"{quote(key)} is not scaled by series. Leave by= out.")
    if not tf.is_tensor(values):
        # Keras gives the tensors of its back end, and TensorFlow would round a list to float32.
        values = tf.constant(np.asarray(values.detach().cpu() if hasattr(values, "detach") else values))
    is_scalar = values.shape.rank == 0
    given = Column.of(values[None] if is_scalar else values)
    with python_errors(), tf.device("CPU:0"):
        series = {each.series: _series(plan, each.series, key, by) for each in inverses if each.series}
        for each in series.values():
            if tf.executing_eagerly() and len(each) not in (1, int(given.rows)):
                raise SchemaError(
                    f"by= has {len(each)} entries for {int(given.rows)} rows. Give one for each row."
                )
        made = inverted(
            inverses, given, {value: tf.broadcast_to(each, [given.rows]) for value, each in series.items()}
        )
        result = made.values[0] if is_scalar else made.tensor((None,) * len(made.splits))
    if made.splits or not tf.executing_eagerly():
        return result
    return with_text(np.asarray(result.numpy(), result.dtype.as_numpy_dtype))[()]
