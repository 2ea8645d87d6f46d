"""What a crop, a flip or a resize plans for the boxes that are tied to its images."""

from collections.abc import Sequence
from dataclasses import replace

import tensorflow as tf

from tfgraph.compiler.scope import Scope
from tfgraph.compiler.ties import Tie
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote
from tfgraph.schema import Feature, list_shape
from tfgraph.steps.image._geometry import BOX_LIST, MoveOp, SizeOp
from tfgraph.steps.image._ties import check_cuts


def ties_of(scope: Scope, name: str) -> list[Tie]:
    return [tie for tie in scope.ties if tie.image == name]


def new_windows(scope: Scope, names: Sequence[str]) -> dict[str, Value]:
    """By name, for the images that have boxes: one more output of the op that cuts them."""
    return {
        name: scope.new(name, Feature(tf.int32, (4,)), late=scope[name].late, hidden=True)
        for name in names
        if ties_of(scope, name)
    }


def move_boxes(scope: Scope, names: Sequence[str], name: str, image: Value, place: Value) -> None:
    """After the step has moved the image `name` among its keys `names`.

    `place` has each record's window, or whether it is mirrored. `image` has the size of the result.
    """
    for tie in ties_of(scope, name):
        tie.step, tie.moved = scope.step, set()
        tie.images.add(scope[name])
        if tie.boxes:
            _check(scope, tie, tie.boxes, names)
            _move(scope, tie, _size(scope, image, place), place)


def _size(scope: Scope, image: Value, place: Value) -> Value:
    # Only an op that makes its image finds that one's window.
    is_known = place.feature.dtype == tf.bool and not (image.feature.optional or None in image.feature.shape)
    if image.late and not is_known:
        raise SchemaError(
            f"{quote(image.key)} is made in the device half, where its boxes cannot be moved. Swap the steps: put "
            f"this one before the {scope.first_padding}."
        )
    size = scope.new(image.key, Feature(tf.int64, (2,)), hidden=True)
    scope.emit(SizeOp(image.feature.shape[:2] if is_known else None), [] if is_known else [image], [size])
    return size


def _check(scope: Scope, tie: Tie, boxes: str, names: Sequence[str]) -> None:
    for name in tie.names:
        if name in names:
            raise SchemaError(
                f"{quote(name)} has an item for each box of {quote(tie.image)}, so it is no image to move. Leave "
                "it out of the keys."
            )
        if scope[name].late:
            raise SchemaError(
                f"It moves the boxes of {quote(tie.image)} and may drop some, but {quote(name)} is already "
                f"{'padded' if scope[name].padded else 'in the device half'}. Swap the steps: put this one before "
                f"the {scope.first_padding}."
            )
    if tie.doubt:
        raise SchemaError(
            f"{tie.doubt}, so it is in doubt how to move {quote(boxes)}. Put that step after this one. Or, if "
            f"they still are pixels of {quote(tie.image)}, repeat Boxes after it."
        )
    if not scope[boxes].feature.dtype.is_floating:
        raise SchemaError(
            f"{quote(boxes)} is {scope[boxes].feature}, but boxes are moved by fractions of a pixel. Put their "
            "Cast after this step."
        )
    check_cuts(tie)


def _move(scope: Scope, tie: Tie, size: Value, place: Value) -> None:
    given = [scope[name] for name in tie.names]
    for name, value in zip(tie.names, given, strict=True):
        shape = BOX_LIST if name == tie.boxes else list_shape(value.feature.shape)
        scope[name] = scope.derive(value, key=name, feature=replace(value.feature, shape=shape))
    made = [scope[name] for name in tie.names]
    earlier = [tie.shares] if tie.shares else []
    shares = scope.new(made[0].key, Feature(tf.float64, (None,)), hidden=True)
    inputs, first = [*earlier, *given, size, place], len(earlier)
    scope.emit(
        MoveOp(tie.has_corners, tie.min_visible, bool(earlier)),
        inputs,
        [shares, *made],
        reads=tuple(frozenset([first + position]) for position in (0, *range(len(given)))),
        always_reads=frozenset([0, first, len(inputs) - 2, len(inputs) - 1]),
    )
    tie.shares, tie.moved = shares if tie.min_visible else None, set(made)
    tie.lists.update(made)
