"""One record's value is a number, bytes or nested lists of them. In a shape, `None` is a variable axis."""

import numpy as np


def flattened(value):
    if isinstance(value, list):
        return [item for each in value for item in flattened(each)]
    return [] if value is None else [value]


def on_axis(value, axis, change):
    return [on_axis(each, axis - 1, change) for each in value] if axis else change(value)


def lengths_on(value, axis):
    return [length for each in value for length in lengths_on(each, axis - 1)] if axis else [len(value)]


def longest(value, axis):
    return max(lengths_on(value, axis), default=0)


def variable_axes(shape):
    return [axis for axis, size in enumerate(shape) if size is None]


def blank(shape, zero):
    return [blank(shape[1:], zero) for _ in range(shape[0] or 0)] if shape else zero


def padded(values, shape, widths, fill, left=False):
    """The data and the mask of a batch. `widths` has one size for each variable axis."""
    sizes = iter(widths)
    data = np.full([len(values), *(next(sizes) if size is None else size for size in shape)], fill, object)
    mask = np.zeros(data.shape[: variable_axes(shape)[-1] + 2], bool)

    def lay_out(value, data, mask):
        for place, item in enumerate(value, len(mask) - len(value) if left else 0):
            if mask.ndim == 1:
                data[place], mask[place] = item, True
            else:
                lay_out(item, data[place], mask[place])

    for row, value in enumerate(values):
        lay_out(value, data[row], mask[row])
    return data, mask
