"""Refuses a padded or packed batch that is too large, before any memory is set aside for it."""

import math
from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column
from tfgraph.compiler.op import Context
from tfgraph.errors import SchemaError, quote
from tfgraph.tensors import Size

# TensorFlow computes whatever depends on constants alone while it optimizes a graph, before any check can
# run. So the layouts get a larger width than this as a tensor.
_LARGEST_CONSTANT = 2**20


def is_large(size: Size | None) -> bool:
    return isinstance(size, int) and size > _LARGEST_CONSTANT


def limited_widths(sizes: Mapping[int, Sequence[Size]], context: Context) -> dict[int, Column]:
    """The widths for each output, which exist only once the check has passed.

    `sizes` has a row's shape for each input. An empty axis counts as 1, since the masks of the others are
    still built.
    """
    limit, rows = context.limits.batch_elements, tf.maximum(context.rows, 1)
    end = (
        f" elements, {context.limits.exceeded('batch_elements')} "
        "Otherwise, use smaller widths or batches, or add a Truncate."
    )
    known = {
        position: math.prod(max(size, 1) for size in shape if isinstance(size, int))
        for position, shape in sizes.items()
    }

    def start(position: int) -> str:
        return f"A padded batch of {quote(context.inputs[position].key)} would hold "

    # Static shapes share a single check.
    static = [position for position, shape in sizes.items() if all(isinstance(size, int) for size in shape)]
    shared = None
    if static:
        worst = max(static, key=known.__getitem__)
        if context.most_rows is None:
            fits = rows <= limit // known[worst]
            shared = checked(fits, fits, start(worst), rows, f" x {known[worst]}{end}")
        elif known[worst] * context.most_rows > limit:
            raise SchemaError(f"{start(worst)}{known[worst] * context.most_rows}{end}")
    widths = {}
    for position, shape in sizes.items():
        passed = shared
        if position not in static:
            # In floats, since the product of forged sizes can overflow.
            factors = tf.stack([rows, *(size for size in shape if not isinstance(size, int))])
            elements = float(known[position]) * tf.reduce_prod(tf.cast(tf.maximum(factors, 1), tf.float64))
            fits, shown = elements <= limit, tf.cast(tf.minimum(elements, 2.0**62), tf.int64)
            passed = checked(fits, fits, start(position), shown, end)
        if position in context.outputs:
            widths[position] = _once(passed, shape[: len(context.outputs[position].feature.shape)])
    return widths


def _once(passed: tf.Tensor | None, widths: Sequence[Size]) -> Column:
    if passed is None:
        return Column.of_widths(widths)
    if all(isinstance(size, int) and not is_large(size) for size in widths):
        with tf.control_dependencies([passed]):
            return Column(tf.identity(Column.of_widths(widths).values))
    # A refused width becomes 0, which is harmless even to an optimizer that knows the whole batch.
    factor = tf.cast(passed, tf.int64)
    return Column.of_widths(
        [size if isinstance(size, int) and not is_large(size) else size * factor for size in widths]
    )
