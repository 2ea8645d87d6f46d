"""A handle is a tensor that stands for a Python object, and keeps it alive for just as long as TensorFlow holds it."""

import secrets
import weakref
from typing import Any

import numpy as np
import tensorflow as tf

_ALIGNMENT = 64


class _Cell(np.ndarray):
    """The memory of a handle."""

    value: object


_cells = weakref.WeakValueDictionary[int, _Cell]()


def handle_for(value: object) -> tf.Tensor:
    """`value` must not hold its own handle, since Python cannot collect a cycle through TensorFlow."""
    room = np.empty(_ALIGNMENT // 8 + 1, np.int64)
    cell = room[-room.ctypes.data % _ALIGNMENT // 8 :][:1].view(_Cell)
    # A checkpoint may bring a handle from another process.
    cell[0], cell.value = secrets.randbits(63), value
    _cells[int(cell[0])] = cell
    return tf.experimental.dlpack.from_dlpack(cell.__dlpack__())


def object_of(handle: tf.Tensor) -> Any:
    """None if it is gone."""
    return getattr(_cells.get(int(np.asarray(handle)[0])), "value", None)
