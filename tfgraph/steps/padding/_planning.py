"""What Pad and Pack share.

Each emits one op that settles the widths of all its features on the host, and one for each feature that
lays it out. So a feature that nothing uses costs nothing, and every check has run before the device half.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.compiler.op import ROW_WISE, Op
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.values import MASK, Value
from tfgraph.errors import SchemaError, quote, quote_all, suggest
from tfgraph.monitor.metrics import PaddingMetric
from tfgraph.schema import Feature, Shape, list_shape, ragged_depth
from tfgraph.steps._constants import fill

OF_THE_BATCH = replace(ROW_WISE, per_row=False)


def plan_widths(
    scope: Scope, op: Op, names: Sequence[str], shapes: Sequence[Shape], *, joint: bool
) -> list[Value]:
    """Emits `op`, which gives each feature's widths: one for each axis through its last variable one.

    `shapes` are those after padding, with None for a width that the batch decides.
    """
    inputs = [scope[name] for name in names]
    late, widths = any(value.late for value in inputs), []
    for name, value, shape in zip(names, inputs, shapes, strict=True):
        known = shape[: ragged_depth(list_shape(value.feature.shape))]
        widths.append(scope.new(name, Feature(tf.bool, known), late=late, hidden=True, per_batch=True))
        if not late:
            metric = PaddingMetric(
                f"{name}/padding_fraction", None if op.packing else value.feature.shape, known
            )
            scope.observe(metric, value, *(widths[-1:] if None in known else []), subject=widths[-1])
    own = tuple(frozenset({position}) for position in range(len(inputs)))
    scope.emit(op, inputs, widths, reads=own, joint=joint)
    return widths


def replace_by_padded(
    scope: Scope, name: str, shape: Shape, fill: np.ndarray, stem: str | None = None
) -> Value:
    """Gives the mask, which is named after `stem` if it is shared."""
    before = scope[name]
    depth = ragged_depth(list_shape(before.feature.shape))
    mask = scope.new((stem or name) + MASK, Feature(tf.bool, shape[:depth]), late=True, padded=True)
    padding = {"padded": True, "mask": mask, "unpadded": before, "pad_value": fill}
    scope[name] = scope.new(
        name, Feature(before.feature.dtype, shape, unit=before.feature.unit), late=True, **padding
    )
    return mask


def claim_grouping(scope: Scope, what: str, names: Sequence[str]) -> None:
    if scope.grouping:
        raise SchemaError(
            f"A pipeline has at most one Pack or Buckets, and this one already has a {scope.grouping}. "
            "Put all the features in that step."
        )
    if late := [name for name in names if scope[name].late]:
        raise SchemaError(
            f"{quote_all(late)} is made after the first {scope.first_padding}, when the batch is already "
            f"formed. Swap the steps: make it before that {scope.first_padding}."
        )
    scope.grouping, scope.grouped = what, names


def by_key(option: Any, names: Sequence[str], what: str) -> list[Any]:
    """An argument that is one for all the features, or a dict by key."""
    if not isinstance(option, Mapping):
        return [option] * len(names)
    for key in option.keys() - set(names):
        raise SchemaError(f"{what} names {quote(key)}, which this step does not cover. {suggest(key, names)}")
    return [option.get(name) for name in names]


def fills(scope: Scope, pad_value: object, names: Sequence[str]) -> list[np.ndarray]:
    found = []
    # One value for ids and labels together is the ids' padding token, which no model should be taught to give.
    is_for_others = not isinstance(pad_value, Mapping) and any(scope[name].pad_with is None for name in names)
    for name, given in zip(names, by_key(pad_value, names, "pad_value"), strict=True):
        feature, own = scope[name].feature, scope[name].pad_with
        given = own if own is not None and (given is None or is_for_others) else given
        shape = list_shape(feature.shape)
        found.append(fill(given, feature.dtype, shape[ragged_depth(shape) :], name))
    return found
