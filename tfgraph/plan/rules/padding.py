"""Rules of Pad and Pack."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph import private_tf
from tfgraph.errors import SchemaError, quote, quote_all, suggest
from tfgraph.plan import nodes, steps
from tfgraph.plan.constants import fill
from tfgraph.plan.nodes import Value
from tfgraph.plan.padding import INDEPENDENT, Buckets, DefaultPadding, PaddingStrategy
from tfgraph.plan.scope import LENGTH, MASK, POSITIONS, SEGMENT_IDS, Scope
from tfgraph.schema import Feature, Shape, ragged_depth


def variable_shape(shape: Shape) -> Shape:
    """A fixed feature that is padded or packed counts as a list along its first axis."""
    return shape if None in shape else (None, *shape[1:])


def pad(step: steps.Pad, scope: Scope) -> None:
    if step.keys is None:
        names = [
            key
            for key, each in sorted(scope.features.items())
            if None in each.feature.shape and not each.padded
        ]
    else:
        names = scope.unpadded(step.keys, "Pad")
    if names:
        inputs = _take(names, scope)
        widths = _plan_widths(step, names, [variable_shape(value.feature.shape) for value in inputs])
        if any(isinstance(each.strategy, Buckets) for each in widths):
            _claim_grouping("Pad with Buckets", names, scope)
        outputs = []
        for position, name in enumerate(names):
            sizes = iter([each.static[position] for each in widths])
            shape = [
                next(sizes) if size is None else size
                for size in variable_shape(inputs[position].feature.shape)
            ]
            data, mask = _padded(name, tuple(shape), scope)
            length = scope.new(name + LENGTH, Feature(tf.int32), late=True)
            scope.companions[name] = {MASK: mask} if step.mask else {}
            if step.lengths:
                scope.companions[name][LENGTH] = length
            outputs += [data, mask, length]
        op = nodes.Densify(widths, _fills(step.pad_value, names, inputs), step.padding_side == "left")
        scope.emit(op, inputs, outputs, late=True, reads=_own_input(len(inputs), 3))
    scope.first_padding = scope.first_padding or "Pad"


def pack(step: steps.Pack, scope: Scope) -> None:
    names = scope.unpadded(step.keys, "Pack")
    _claim_grouping("Pack", names, scope)
    inputs = _take(names, scope)
    lengths = _by_key(step.length, names, "length")
    outputs = []
    for name, value, length in zip(names, inputs, lengths, strict=True):
        if length is None:
            raise SchemaError(f"The length dict lacks {quote(name)}. Give a length for each packed feature.")
        if ragged_depth(value.feature.shape) > 1:
            raise SchemaError(
                f"{quote(name)} is {value.feature}, but only a feature's first axis may vary in a Pack. "
                "Fix the others with Slice or Reshape."
            )
        data, mask = _padded(name, (length, *value.feature.shape[1:]), scope)
        scope.companions[name] = {MASK: mask} | {
            suffix: scope.new(name + suffix, Feature(tf.int32, (length,)), late=True, padded=True, mask=mask)
            for suffix in (SEGMENT_IDS, POSITIONS)
        }
        outputs += [data, *scope.companions[name].values()]
    op = nodes.PackRows(tuple(map(int, lengths)), step.max_segments, _fills(step.pad_value, names, inputs))
    scope.emit(op, inputs, outputs, late=True, reads=_own_input(len(inputs), 4))
    scope.first_padding = scope.first_padding or "Pack"


def _take(names: list[str], scope: Scope) -> list[Value]:
    values = [scope[name] for name in names]
    scope.covered.update(value.stored_key for value in values if value.stored_key is not None)
    return values


def _own_input(features: int, outputs_each: int) -> tuple[frozenset[int], ...]:
    return tuple(frozenset({position}) for position in range(features) for _ in range(outputs_each))


def _padded(name: str, shape: Shape, scope: Scope) -> tuple[Value, Value]:
    before = scope[name]
    depth = ragged_depth(variable_shape(before.feature.shape))
    mask = scope.new(name + MASK, Feature(tf.bool, shape[:depth]), late=True, padded=True)
    scope[name] = scope.new(
        name, Feature(before.feature.dtype, shape), late=True, padded=True, mask=mask, unpadded=before
    )
    return scope[name], mask


def _claim_grouping(what: str, names: list[str], scope: Scope) -> None:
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
    scope.grouping = what


def _by_key(option: Any, names: list[str], what: str) -> list[Any]:
    if not isinstance(option, Mapping):
        return [option] * len(names)
    for key in option.keys() - set(names):
        raise SchemaError(f"{what} names {quote(key)}, which this step does not cover. {suggest(key, names)}")
    return [option.get(name) for name in names]


def _fills(pad_value: Any, names: list[str], values: list[Value]) -> tuple[np.ndarray, ...]:
    fills = []
    for name, value, given in zip(names, values, _by_key(pad_value, names, "pad_value"), strict=True):
        shape = variable_shape(value.feature.shape)
        fills.append(fill(given, value.feature.dtype, shape[ragged_depth(shape) :], name))
    return tuple(fills)


def _plan_widths(step: steps.Pad, names: list[str], shapes: list[Shape]) -> tuple[nodes.Widths, ...]:
    axes = max(shape.count(None) for shape in shapes)
    if isinstance(step.strategy, PaddingStrategy):
        strategies = [step.strategy, *[DefaultPadding()] * (axes - 1)]
    else:
        strategies = list(step.strategy)
    if len(strategies) != axes:
        raise SchemaError(
            f"There are {len(strategies)} strategies for the {axes} variable axes of {quote_all(names)}. "
            "Give one for each variable axis, or a single one for the first."
        )
    return tuple(_trace_strategy(strategy, len(names)) for strategy in strategies)


def _trace_strategy(strategy: PaddingStrategy, features: int) -> nodes.Widths:
    """Traces `padding_size` to learn which widths are known before any data."""
    built_in = type(strategy) in (*INDEPENDENT, Buckets)
    compute = strategy.padding_size if built_in else private_tf.with_autograph(strategy.padding_size)
    static: list[int | None] = []

    def sizes(longest: tf.Tensor) -> list[tf.Tensor]:
        found: Any = compute(tf.unstack(longest))
        found = tf.unstack(found) if tf.is_tensor(found) and found.shape.rank == 1 else found
        if not isinstance(found, list | tuple) or len(found) != features:
            raise SchemaError(
                f"{type(strategy).__name__}.padding_size must return a list with one length for each of "
                f"the {features} features, not {found!r}."
            )
        static[:] = [_known_size(strategy, size) for size in found]
        return [] if built_in else [tf.cast(size, tf.int32) for size in found]

    try:
        traced = tf.function(sizes, autograph=False).get_concrete_function(
            tf.TensorSpec([features], tf.int32)
        )
    except SchemaError:
        raise
    except Exception as error:
        raise SchemaError(f"Tracing {type(strategy).__name__}.padding_size failed: {error}") from error
    return nodes.Widths(
        strategy, compute if built_in else lambda longest: traced(tf.stack(longest)), tuple(static)
    )


def _known_size(strategy: PaddingStrategy, size: Any) -> int | None:
    if tf.is_tensor(size):
        whole, known = size.dtype.is_integer and size.shape.rank in (0, None), tf.get_static_value(size)
    else:
        whole, known = isinstance(size, int | np.integer), size
    if not whole or (known is not None and not 0 <= known < 2**31):
        raise SchemaError(
            f"{type(strategy).__name__} gives the width {size!r}. Each must be an integer scalar from 0 to 2**31."
        )
    return None if known is None else int(known)
