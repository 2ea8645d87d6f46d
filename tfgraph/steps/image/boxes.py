"""Boxes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.column import Column, sums_between
from tfgraph.columns.shapes import conform
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.program import ancestors
from tfgraph.compiler.scope import Refusal, Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.compiler.ties import Tie
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, one_of, quote
from tfgraph.schema import list_shape
from tfgraph.steps._constants import number
from tfgraph.steps._keys import known_names, unpadded_names
from tfgraph.steps.image._geometry import BOX_LIST, lists_of
from tfgraph.steps.image._ties import check_cuts, follow_step, holds_boxes, moving_steps, review_tie

# Fractions that were rounded can pass 1 by a little.
_MOST_FRACTION = 1.01


@register
@dataclass(frozen=True, repr=False)
class Boxes(Step):
    """Ties boxes to an image. Its later crops, flips and resizes move and clip them, and drop those no longer seen.

    Args:
        key: The feature with each record's boxes, of shape `(None, 4)`, in pixels. Integers become float32.
        image: The image that they describe, or its file's bytes.
        format: `"xywh"` is the left, the top, the width and the height. `"xyxy"` ends in the right and the bottom.
        follow: The lists with an item for each box, such as labels. They lose the item of a box that is dropped.
        min_visible: The least share of its area that a box must keep through all those steps, from 0 to 1.

    >>> schema = {"x": tg.Feature("uint8", (10, 20, 3)), "boxes": tg.Feature("float32", (None, 4))}
    >>> prep = tg.Pipeline(tg.Boxes("boxes", image="x"), tg.Resize("x", 5)).compile(schema)
    >>> boxes = prep({"x": np.zeros((1, 10, 20, 3), np.uint8), "boxes": [[[2, 4, 6, 8]]]})["boxes"]
    >>> boxes.shape, boxes.to_list()
    (TensorShape([1, None, 4]), [[[1.0, 2.0, 3.0, 3.0]]])
    """

    key: str
    _: KW_ONLY
    image: str
    format: str = "xywh"
    follow: str | Sequence[str] = ()
    min_visible: float = 0.0

    def __post_init__(self) -> None:
        one_of("Boxes: format", self.format, ("xywh", "xyxy"))
        follow = tuple(self.follow) if isinstance(self.follow, list | tuple) else (self.follow,)
        self._set("follow", follow)
        names = [self.key, self.image, *follow]
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise SchemaError(
                f"Boxes takes one name for the boxes, one for image= and others for follow=, not {names!r}."
            )
        self._set("min_visible", number("Boxes: min_visible", self.min_visible))
        if not 0 <= self.min_visible <= 1:
            raise SchemaError(f"Boxes: min_visible is a share from 0 to 1, not {self.min_visible!r}.")

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, (self.key, *self.follow)):
            if name != self.key or len(forecast.scope[name].feature.shape) == 2:
                forecast.as_list(name)
            forecast.reshaped(name)

    def plan(self, scope: Scope) -> None:
        names = [self.key, *self.follow]
        unpadded_names(scope, (*names, self.image), "Boxes")
        self._check_types(scope)
        was_tied = any(tie.boxes == self.key for tie in scope.ties)
        self._untie(scope, names)
        is_moved = self._check_moves(scope) or was_tied
        given = [scope.take_as_list(name) for name in names]
        for name, value in zip(names, given, strict=True):
            feature = replace(value.feature, shape=list_shape(value.feature.shape))
            if name == self.key:
                dtype = tf.float64 if feature.dtype == tf.float64 else tf.float32
                feature = replace(feature, dtype=dtype, shape=BOX_LIST)
            scope[name] = scope.derive(value, key=name, feature=feature, stored_key=None)
        made, has_corners = [scope[name] for name in names], self.format == "xyxy"
        reads = tuple(frozenset([0, position]) for position in range(len(names)))
        scope.emit(BoxesOp(has_corners, is_moved), given, made, reads=reads)
        tie = Tie(
            self.key,
            self.image,
            list(self.follow),
            has_corners,
            self.min_visible,
            scope.step,
            images=_forms(scope, [scope[self.image]]),
            lists=_forms(scope, made),
        )
        scope.ties.append(tie)
        scope.watchers.append(partial(follow_step, tie))
        scope.review_later(partial(review_tie, tie))

    def _check_types(self, scope: Scope) -> None:
        boxes, image = scope[self.key].feature, scope[self.image].feature
        if not holds_boxes(scope[self.key]):
            fix = (
                f"Put Reshape({self.key!r}, (None, 4)) first."
                if len(boxes.shape) == 1
                else "Make that in a Map."
            )
            raise SchemaError(
                f"{quote(self.key)} is {boxes}, but boxes are numbers of shape (None, 4). {fix}"
            )
        if len(image.shape) not in ((0,) if image.dtype == tf.string else (2, 3)):
            raise SchemaError(
                f"{quote(self.image)} is {image}, but image= takes one file's bytes, or pixels of the shape "
                "(height, width) or (height, width, channels). Reshape it first."
            )
        for name in (self.key, *self.follow):
            if scope[name].late:
                raise SchemaError(
                    f"{quote(name)} is made in the device half. Swap the steps: put Boxes before the "
                    f"{scope.first_padding}."
                )
            if scope[name].feature.shape[:1] != (None,) and None in scope[name].feature.shape:
                raise SchemaError(
                    f"{quote(name)} is {scope[name].feature}, but its first axis must be the one that varies with "
                    "the boxes. Declare that axis as None."
                )

    def _untie(self, scope: Scope, names: Sequence[str]) -> None:
        """A second Boxes of the same boxes takes the place of the first."""
        for tie in list(scope.ties):
            if tie.boxes == self.key:
                check_cuts(tie)
                scope.ties.remove(tie)
            elif tie.boxes and (shared := [name for name in names if name in tie.names]):
                raise SchemaError(
                    f"{quote(shared[0])} loses items with the boxes {quote(tie.boxes)} already. Copy it before "
                    "both Boxes steps, and name the copy here."
                )

    def _check_moves(self, scope: Scope) -> bool:
        """Gives whether earlier steps have moved the image, and the boxes with it."""
        made = ancestors(scope.nodes, [scope[self.key]])
        moves = moving_steps(scope, scope[self.image])
        if missed := moves - {node.step for node in scope.nodes if made.intersection(node.outputs)}:
            raise Refusal(
                f"Step {min(missed) + 1} has moved the pixels of {quote(self.image)} without {quote(self.key)}. "
                "Swap the steps: put Boxes before it."
            )
        return bool(moves)


def _forms(scope: Scope, values: Sequence[Value]) -> set[Value]:
    """The values, and what these features were before."""
    keys = {value.key for value in values}
    return {each for each in ancestors(scope.nodes, values) if each.key in keys}


@dataclass(frozen=True)
class BoxesOp(Op):
    """Checks the boxes and the lengths of the lists that follow them. It reads no image."""

    has_corners: bool
    # A crop, or a Map since an earlier Boxes, may have left a mere corner of a box, which is no sign of fractions.
    is_moved: bool

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        lists, key = lists_of(inputs, context.inputs), context.inputs[0].key
        if 0 in context.outputs:
            boxes = conform(lists[0], BOX_LIST, key)
            boxes = replace(boxes, values=tf.cast(boxes.values, context.made.feature.dtype))
            boxes = replace(boxes, values=self._checked(boxes.values, key))
            lists[0] = boxes if self.is_moved else _in_pixels(boxes, key)
        return lists

    def _checked(self, boxes: tf.Tensor, key: str) -> tf.Tensor:
        sides = boxes[:, 2:] - boxes[:, :2] if self.has_corners else boxes[:, 2:]
        ok = tf.reduce_all(tf.math.is_finite(boxes), axis=1) & tf.reduce_all(sides >= 0, axis=1)
        fix = (
            'If it ends in a width and a height, pass format="xywh". Otherwise, c'
            if self.has_corners
            else "C"
        )
        return checked(
            boxes,
            ok,
            *(f"{quote(key)} holds the box ", first_bad(boxes, ok)),
            f", which has a negative side or a number that is not finite. {fix}orrect it in a Map before Boxes.",
        )


def _in_pixels(boxes: Column, key: str) -> Column:
    """No image has all of its boxes inside its first pixel."""

    def any_in_record(flags: tf.Tensor) -> tf.Tensor:
        return sums_between(tf.cast(tf.reduce_any(flags, axis=1), tf.int64), boxes.splits[0]) > 0

    values = boxes.values
    ok = any_in_record(values > _MOST_FRACTION) | ~any_in_record(tf.not_equal(values, tf.round(values)))
    message = (
        f"{quote(key)} holds only numbers up to 1 in a record, which look like fractions of the image's size, but "
        "Boxes takes pixels. Multiply them by the width and the height in a per_record Map before it."
    )
    return replace(boxes, values=checked(values, ok, message))
