"""Tells which features are masks or boxes, and so describe the pixels of an image, and follows them through a plan."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import tensorflow as tf

from tfgraph.compiler.op import Op
from tfgraph.compiler.program import needed_tasks
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.values import Value

# The names that data sets give them, in lower case.
_MASK_NAME = re.compile(
    r"(.*[/.])?(((seg|segmentation|semantic|instance|gt)_)?masks?|seg|segmentation|trimap)(\.png)?"
)
_POINTS_NAME = re.compile(
    r"(.*[/._])?((b|bnd)?box(es)?|keypoints|landmarks)([/.].*|_[xywh][xywh12]*)?|(.*[/.])?[xy]_?(min|max)"
)


@dataclass(frozen=True)
class Descent:
    """What a value is computed from."""

    # The values in which each first appeared. Any other feature of two or more axes may be an image.
    images: frozenset[Value] = frozenset()
    masks: frozenset[Value] = frozenset()
    # The random crops and flips that it has been through, by step.
    moves: frozenset[int] = frozenset()

    @property
    def is_mask(self) -> bool:
        return bool(self.masks) and not self.images

    @classmethod
    def joined(cls, parts: Iterable["Descent"]) -> "Descent":
        whole = cls()
        for each in parts:
            whole = cls(whole.images | each.images, whole.masks | each.masks, whole.moves | each.moves)
        return whole


def has_pixels(value: Value) -> bool:
    return value.holds_classes or (len(value.feature.shape) > 1 and value.feature.dtype != tf.string)


def has_channels(value: Value) -> bool:
    return value.feature.shape[2:] in ((1,), (3,), (4,))


def is_named_as_points(value: Value) -> bool:
    """Whether its name says that it holds boxes or key points."""
    return value.feature.dtype not in (tf.string, tf.uint8, tf.bool) and bool(
        _POINTS_NAME.fullmatch(value.key.lower())
    )


def holds_points(value: Value) -> bool:
    """For two or more axes: whether they seem to be coordinates. No real image is a few pixels wide."""
    shape = value.feature.shape
    if len(shape) != 2:
        # Such as (None, 17, 3), for the joints of several people.
        return is_named_as_points(value) and shape[-1] in (2, 3) and shape[-2] is not None
    return is_named_as_points(value) or (
        shape[0] is None and shape[1] in range(2, 7) and value.feature.dtype != tf.string
    )


def _is_stored_mask(value: Value, stored: Iterable[Value]) -> bool:
    """One that only its name shows. As an array it must have the size of an image, unlike a mask of tokens."""
    shape = value.feature.shape
    return bool(_MASK_NAME.fullmatch(value.key.lower())) and (
        value.feature.dtype == tf.string
        or shape == (None, None)
        or any(len(each.feature.shape) == 3 and each.feature.shape[:2] == shape[:2] for each in stored)
    )


def computations(scope: Scope) -> Iterator[tuple[int, Op, Value, list[Value]]]:
    """In the order of the plan: each step, its op, a value that this makes, and the features that it reads for that."""
    for node in scope.nodes:
        for position, value in enumerate(node.outputs):
            read = range(len(node.inputs)) if node.reads is None else sorted(node.reads[position])
            given = [node.inputs[each] for each in read]
            yield node.step, node.op, value, [each for each in given if not (each.hidden or each.per_batch)]


def descents(scope: Scope) -> dict[Value, Descent]:
    """For the values so far. They are followed through any step, and so through a Map."""
    made = {value for node in scope.nodes for value in node.outputs}
    known = [*(value for node in scope.nodes for value in node.inputs), *scope.features.values()]
    stored = [value for value in dict.fromkeys(known) if value not in made]

    def begun(value: Value, is_mask: bool) -> Descent:
        if is_mask:
            return Descent(masks=frozenset([value]))
        return Descent(images=frozenset([value] if has_pixels(value) else []))

    found = {value: begun(value, _is_stored_mask(value, stored)) for value in stored}
    for step, op, value, given in computations(scope):
        # What takes the place of an image is still that image, whatever else went into it.
        given = [each for each in given if each.key == value.key] or given
        # A mask's bytes can be decoded, but a number that was taken from an image has no pixels left.
        descent = Descent.joined(found[each] for each in given if has_pixels(each) or found[each].is_mask)
        if not (descent.images or descent.masks):
            descent = begun(value, value.holds_classes)
        if op.moves_at_random:
            descent = replace(descent, moves=descent.moves | {step})
        found[value] = descent
    return found


def used_values(scope: Scope) -> list[Value]:
    """The features at this point, and all that they are computed from, in the order of their making."""
    live = set(scope.features.values())
    needed_tasks(scope.nodes, live, serving=True)
    return sorted(live, key=lambda value: value.id)


def holds_classes(scope: Scope, value: Value) -> bool:
    """Whether it is a mask whose numbers must not be blended. Those of a one-hot or a soft mask may be."""
    descent = descents(scope)[value]
    is_soft = value.feature.dtype.is_floating and (
        value.feature.shape[2:] not in ((), (1,))
        or all(each.feature.dtype.is_floating for each in descent.masks)
    )
    return value.holds_classes or (descent.is_mask and not is_soft)


def _annotations(scope: Scope) -> Iterator[Value]:
    found = descents(scope)
    for value in used_values(scope):
        is_boxes = value.feature.shape == (None, 4) or is_named_as_points(value)
        if not (value.hidden or value.per_batch) and (is_boxes or found[value].is_mask):
            yield value


def first_annotation(scope: Scope) -> Value | None:
    """For a whole plan: a mask, boxes or key points that its outputs need."""
    return next(_annotations(scope), None)


def has_annotations(scope: Scope, name: str) -> bool:
    """Whether a mask, boxes or key points stand beside the image `name`, so that its pixels must stay in place.

    While a step plans, this knows the features so far, and stored masks and boxes by their names. Called from
    `scope.review_later`, it also knows those that later steps decode or tie, and none that a Select leaves out.
    """
    return any(each.key != name for each in _annotations(scope))
