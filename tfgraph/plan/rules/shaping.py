"""Rules of the steps that change one feature's dtype or shape."""

from dataclasses import replace

import tensorflow as tf

from tfgraph.errors import SchemaError, quote
from tfgraph.plan import nodes, steps
from tfgraph.plan.scope import Scope
from tfgraph.plan.slices import as_hint
from tfgraph.schema import Feature, fixed_elements

_DEFAULT_ITEMS = {"image": Feature(tf.uint8, (None, None, 3)), "number": Feature(tf.int64)}


def cast(step: steps.Cast, scope: Scope) -> None:
    names = (
        scope.names(step.keys) if step.dtype.is_floating else scope.unpadded(step.keys, "Cast to an integer")
    )
    for name in names:
        feature = scope[name].feature
        if feature.dtype == step.dtype:
            continue
        if tf.string in (feature.dtype, step.dtype):
            raise SchemaError(
                f"Cannot cast {quote(name)} from {feature.dtype.name} to {step.dtype.name}. "
                "Use Decode to read strings, or a Map to write them."
            )
        scope.update(name, nodes.Convert(), feature=replace(feature, dtype=step.dtype), changed=True)


def reshape(step: steps.Reshape, scope: Scope) -> None:
    for name in scope.unpadded(step.keys, "Reshape"):
        feature, shape = scope[name].feature, tuple(step.shape)
        have, want = fixed_elements(feature.shape), fixed_elements(shape)
        if None in shape:
            fits = want > 0 and (None in feature.shape or have % want == 0)
        else:
            fits = None in feature.shape or have == want
        if not fits:
            raise SchemaError(
                f"{quote(name)} is {feature}, which does not fit the shape {shape}. Correct the shape."
            )
        if None not in feature.shape:
            shape = tuple(have // want if size is None else size for size in shape)
        scope.update(name, nodes.Regrid(), feature=replace(feature, shape=shape), stored_key=None)


def decode(step: steps.Decode, scope: Scope) -> None:
    default = _DEFAULT_ITEMS.get(step.encoding, Feature(tf.uint8))
    item = Feature(step.dtype or default.dtype, default.shape if step.shape is None else step.shape)
    _check_item(step.encoding, item)
    for name in scope.unpadded(step.keys, "Decode"):
        feature = scope[name].feature
        if feature.dtype != tf.string:
            raise SchemaError(f"{quote(name)} is {feature}, but Decode reads strings. Use Cast or Reshape.")
        decoded = Feature(item.dtype, feature.shape + item.shape, feature.optional)
        scope.update(name, nodes.Unpack(step.encoding, item), feature=decoded, stored_key=None)


def _check_item(encoding: str, item: Feature) -> None:
    if encoding == "image":
        if (
            item.dtype not in (tf.uint8, tf.uint16)
            or len(item.shape) != 3
            or item.shape[2] not in (1, 3, 4, None)
        ):
            raise SchemaError(
                f"An image is uint8 or uint16 of shape (height, width, channels) with 1, 3 or 4 channels, "
                f"not {item}. For floats, add a Cast."
            )
    elif item.dtype == tf.string and encoding != "tensor":
        raise SchemaError(f"The {encoding} encoding holds numbers, not strings. Give a numeric dtype.")
    elif encoding in ("raw", "number") and (item.shape.count(None) > 1 or not fixed_elements(item.shape)):
        raise SchemaError(
            f"The {encoding} encoding stores no shape, so {item.shape} may hold one None and no 0. "
            "Fix the other axes."
        )


def slice_records(step: steps.Slice, scope: Scope) -> None:
    hint, exact = as_hint(step.hint)
    bounds = tuple((start or 0, stop) for start, stop in zip(hint.start, hint.stop, strict=True))
    for name in scope.unpadded(step.keys, "Slice"):
        feature = scope[name].feature
        shape = list(feature.shape)
        if len(bounds) > len(shape) or (exact and len(bounds) < len(shape)):
            raise SchemaError(
                f"The slice has rank {len(bounds)}, but {quote(name)} is {feature}, of rank {len(shape)}. "
                "Give one start and stop for each axis."
            )
        for axis, (start, stop) in enumerate(bounds):
            shape[axis] = _sliced_size(f"axis {axis} of {quote(name)}", shape[axis], start, stop, step.clamp)
        scope.update(name, nodes.Cut(bounds, step.clamp), feature=replace(feature, shape=tuple(shape)))


def _sliced_size(where: str, size: int | None, start: int, stop: int | None, clamp: bool) -> int | None:
    if start < 0 or (stop or 0) < 0:
        raise SchemaError(
            f"The slice has the negative bound {min(start, stop or 0)} on {where}. Count from the start; "
            'to keep the end, use Truncate(truncation_side="left").'
        )
    if stop is not None and start > stop:
        raise SchemaError(f"The slice has its start {start} after its stop {stop} on {where}. Swap them.")
    if size is None:
        return None if clamp or stop is None else stop - start
    if not clamp and (stop or start) > size:
        raise SchemaError(
            f"The slice reaches {stop or start}, out of range on {where}, whose size is {size}. "
            "Lower the bound, or pass clamp=True."
        )
    return len(range(size)[start:stop])


def truncate(step: steps.Truncate, scope: Scope) -> None:
    for name in scope.unpadded(step.keys, "Truncate"):
        before = scope[name]
        shape = list(before.feature.shape)
        first_variable = shape.index(None) if None in shape else 0
        axis = first_variable if step.axis is None else step.axis
        if before.stored_key is not None:
            scope.covered.add(before.stored_key)
        if not -len(shape) <= axis < len(shape):
            raise SchemaError(
                f"{quote(name)} is {before.feature}, which has no axis {axis}. Choose one of its "
                f"{len(shape)} axes, or Decode or Reshape it first."
            )
        size = shape[axis]
        shape[axis] = None if size is None else min(size, step.max_length)
        flag = scope.new(name, Feature(tf.bool), late=before.late)
        scope[name] = scope.derive(
            before, key=name, feature=replace(before.feature, shape=tuple(shape)), truncated=flag
        )
        op = nodes.Shorten(axis % len(shape), step.max_length, step.truncation_side == "left", step.keep)
        inputs = [before, before.truncated] if before.truncated else [before]
        scope.emit(op, inputs, [scope[name], flag], reads=(frozenset({0}), frozenset(range(len(inputs)))))
