"""Works on the images of a column one by one, whether they are decoded already or not."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.column import Column, positions_of
from tfgraph.columns.looping import end_to_end
from tfgraph.columns.shapes import box_sizes, from_boxes
from tfgraph.compiler.op import Choose, Columns, Context, Decoder, SizeFor
from tfgraph.compiler.scope import Scope
from tfgraph.decoding.windows import cut
from tfgraph.errors import SchemaError, quote
from tfgraph.steps._keys import unpadded_names
from tfgraph.steps.image._annotations import holds_points
from tfgraph.steps.selection.selections import Keys

# From an image's position among the present ones to a window of it, and its whole size.
_Read = Callable[[tf.Tensor, Choose], tuple[tf.Tensor, tf.Tensor]]

NO_IMAGE = "so it is no image. Fill them up in a Map."
MOVE_BOTH = (
    "Leave it out of the keys. Boxes move with their image after Boxes(key, image=). For points, move them and "
    "the image in one Map that is per_record and seeded."
)


class Made(NamedTuple):
    """What became of one input."""

    column: Column
    # For each record, the int64 sizes that it had on the axes that were worked on. An absent one has zeros.
    sizes: tf.Tensor


def image_names(scope: Scope, keys: Keys, step: str, for_points: str = MOVE_BOTH) -> list[str]:
    found = unpadded_names(scope, keys, step)
    for name in found:
        feature = scope[name].feature
        if len(feature.shape) not in (2, 3):
            fix = "Decode it first." if feature.dtype == tf.string else "Reshape it first."
            raise SchemaError(
                f"{quote(name)} is {feature}, but an image has the shape (height, width) or (height, width, "
                f"channels). {fix}"
            )
        refuse_points(scope, name, for_points)
    return found


def refuse_points(scope: Scope, name: str, fix: str = MOVE_BOTH) -> None:
    """For a step that would take coordinates for pixels."""
    value = scope[name]
    if holds_points(value):
        scope.refuse(
            f"{quote(name)} is {value.feature}, which looks like boxes or points, and this step would take their "
            f"numbers for pixels. {fix} If it is an image, give it a third axis with Reshape."
        )


def of_one_size(made: Mapping[int, Made], context: Context) -> dict[int, Column]:
    """The columns, once all that a record holds are known to have had the same size."""
    checks, positions = [], list(made)
    for index, position in enumerate(positions):
        for other in positions[:index]:
            a, b = made[other], made[position]
            ok = tf.reduce_all(tf.equal(a.sizes, b.sizes), axis=1)
            for each in (a, b):
                if each.column.present is not None:
                    ok |= ~each.column.present | tf.equal(each.sizes[:, 0], 0)
            message = (
                *(f"{quote(context.outputs[other].key)} has the size ", first_bad(a.sizes, ok)),
                *(f" and {quote(context.outputs[position].key)} ", first_bad(b.sizes, ok)),
                " in one record, so they cannot share a crop. Give them one size first, as with Resize, or crop "
                "them in separate steps.",
            )
            checks.append(checked(ok, ok, *message))
    columns = {position: each.column for position, each in made.items()}
    if not checks:
        return columns
    with tf.control_dependencies(checks):
        return {position: tf.nest.map_structure(tf.identity, each) for position, each in columns.items()}


def each_image(
    inputs: Columns,
    position: int,
    context: Context,
    choose: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    change: Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor] = lambda image, *_: image,
    size_for: SizeFor | None = None,
) -> Made:
    """Makes the output at `position` from the input there, with one whole image in memory at a time.

    `choose` takes a record's row and its image's size, and gives a window. `change` takes the pixels in that,
    with an axis of channels; the whole image's size; and the number of values that it has made so far. With
    `size_for`, those pixels may be a draft.
    """
    given, made = inputs[position].solid(), context.outputs[position]
    shape, present = made.feature.shape, given.present
    if present is not None and given.splits:
        present &= given.lengths() > 0
    rows = tf.range(context.rows) if present is None else positions_of(present)
    column = given if present is None else replace(given, present=None).take(rows)
    if decoder := context.decoders.get(position):
        read = _decoding(decoder, decoder.checked(column.values, context.limits), size_for)
    else:
        read = _reader(column.deepened(2), made.key)

    def one(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image, size = read(index, partial(choose, rows[index]))
        image = change(image, size, total)
        return image, tf.concat([size, tf.shape(image)[:2]], 0)

    values, sizes = end_to_end(one, tf.size(rows), [made.feature.dtype, tf.int32], at_once=1)
    before, after = tf.split(tf.cast(tf.reshape(sizes, [-1, 4]), tf.int64), 2, axis=1)
    result = from_boxes(values, after, shape)
    if present is None:
        return Made(result, before)
    return Made(
        replace(result.spread(present, shape), present=present), Column(before).spread(present, (2,)).values
    )


def _decoding(decoder: Decoder, strings: tf.Tensor, size_for: SizeFor | None) -> _Read:
    return lambda index, choose: decoder.read(strings[index], choose, size_for)


def _reader(column: Column, key: str) -> _Read:
    sizes, bounds = tf.cast(box_sizes(column, 2, key, NO_IMAGE), tf.int32), column.bounds()
    sizes = checked(
        sizes,
        sizes > 0,
        f"{quote(key)} has no pixels in a record. Drop it with a Filter, or declare it optional.",
    )

    def read(index: tf.Tensor, choose: Choose) -> tuple[tf.Tensor, tf.Tensor]:
        size, channels = sizes[index], (*column.item_shape, 1)[0]
        image = tf.reshape(column.values[bounds[index] : bounds[index + 1]], [size[0], size[1], channels])
        return cut(image, choose(size)), size

    return read
